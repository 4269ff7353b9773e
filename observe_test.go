package redlock_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

type recorder struct {
	mu     sync.Mutex
	events []redlock.Event
}

func (rec *recorder) Observe(_ context.Context, event redlock.Event) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.events = append(rec.events, event)
}

// of needs virtual time, in which it can wait for the events that are on their way.
func (rec *recorder) of(eventType redlock.EventType) []redlock.Event {
	synctest.Wait()
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rec.events), func(e redlock.Event) bool { return e.Type != eventType })
}

func TestAnObserverSeesEachLeaseBeginAndEndOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		var rec recorder
		r.warm()
		c := r.client(redlock.WithObserver(&rec))
		start := time.Now()
		lease := r.lock(c, "x", shared)
		r.refused(redlock.ErrBusy, c, "x")
		time.Sleep(4 * time.Second)
		r.unlock(lease)
		r.unlock(lease)
		lost := r.lock(c, "y", redlock.WithMaxHold(time.Second))
		time.Sleep(2 * time.Second)
		assert.ErrorIs(r, lost.Unlock(r.Context()), redlock.ErrLost)

		acquired := rec.of(redlock.EventAcquire)
		require.Len(r, acquired, 3)
		assert.Equal(r, redlock.Event{
			Type: redlock.EventAcquire, Name: "x", Kind: redlock.KindRead, Token: lease.Token(), Rounds: 1, Duration: acquired[0].Duration,
			Time: acquired[0].Time,
		}, acquired[0])
		assert.Positive(r, acquired[0].Duration)
		assert.ErrorIs(r, acquired[1].Err, redlock.ErrBusy)
		assert.WithinRange(r, acquired[0].Time, start, start.Add(prompt))
		assert.Len(r, slices.DeleteFunc(rec.of(redlock.EventRenew), func(e redlock.Event) bool { return e.Name != "x" }), 1)
		require.Len(r, rec.of(redlock.EventRelease), 1)
		assert.InDelta(r, 4*time.Second, rec.of(redlock.EventRelease)[0].Duration, float64(prompt))
		require.Len(r, rec.of(redlock.EventLoss), 1)
		assert.Equal(r, lost.Err(), rec.of(redlock.EventLoss)[0].Err)
	})
}

func TestThresholdsWarnWhileItIsStillGoingOn(t *testing.T) {
	simulate(t, func(r *rig) {
		var rec recorder
		c := r.client(redlock.WithObserver(&rec), redlock.WithThresholds(time.Second, 2*time.Second))
		r.unlock(r.lock(c, "quick"))
		lease := r.lock(c, "x")
		waiting := r.lockLater(r.Context(), c, "x")
		time.Sleep(5 * time.Second)
		require.Len(r, rec.of(redlock.EventLongWait), 1)
		require.Len(r, rec.of(redlock.EventLongHold), 1)
		assert.Equal(r, lease.Token(), rec.of(redlock.EventLongHold)[0].Token)
		assert.Empty(r, waiting)
	})
}

func TestANodesStateIsReportedOncePerChange(t *testing.T) {
	simulate(t, func(r *rig) {
		var rec recorder
		var log strings.Builder
		r.warm()
		c := r.warm(redlock.WithObserver(&rec), redlock.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		var token int64
		work := func() {
			for range 20 {
				lease := r.lock(c, "x")
				token = lease.Token()
				r.unlock(lease)
				time.Sleep(100 * time.Millisecond)
			}
		}
		r.each(r.Kill, 0)
		work()
		r.each(r.Restart, 0)
		work()
		time.Sleep(r.guard) // the end of the guard is noticed without traffic
		require.NoError(r, c.Close())

		var seen []string
		for _, event := range rec.of(redlock.EventNode)[5:] {
			seen = append(seen, event.State.String()+strconv.Itoa(event.Spare))
		}
		assert.Equal(r, []string{"down1", "guarded1", "ready2"}, seen)
		assert.Equal(r, 1, strings.Count(log.String(), "node is down"))
		assert.Contains(r, log.String(), `msg="redlock: release" name=x token=`+strconv.FormatInt(token, 10))
	})
}

// handlerFunc is a log handler for every level.
type handlerFunc func(slog.Record)

func (handlerFunc) Enabled(context.Context, slog.Level) bool { return true }
func (f handlerFunc) WithAttrs([]slog.Attr) slog.Handler     { return f }
func (f handlerFunc) WithGroup(string) slog.Handler          { return f }

func (f handlerFunc) Handle(_ context.Context, record slog.Record) error {
	f(record)
	return nil
}

// withBadUserCode runs test with a logger or an observer that blocks or panics, once broken is set.
func withBadUserCode(t *testing.T, test func(r *rig, bad redlock.Option, broken *atomic.Bool)) {
	t.Helper()
	for who, option := range map[string]func(func()) redlock.Option{
		"logger": func(f func()) redlock.Option {
			return redlock.WithLogger(slog.New(handlerFunc(func(slog.Record) { f() })))
		},
		"observer": func(f func()) redlock.Option {
			return redlock.WithObserver(observerFunc(func(context.Context, redlock.Event) { f() }))
		},
	} {
		for does, fault := range map[string]func(context.Context){
			"blocks": func(ctx context.Context) { <-ctx.Done() },
			"panics": func(context.Context) { panic("user code") },
		} {
			t.Run(who+" "+does, func(t *testing.T) {
				simulate(t, func(r *rig) {
					var broken atomic.Bool
					ctx := r.within(10 * r.guard)
					test(r, option(func() {
						if broken.Load() {
							fault(ctx)
						}
					}), &broken)
				})
			})
		}
	}
}

func TestUserCodeCannotDelayARenewalOrAnExpiry(t *testing.T) {
	withBadUserCode(t, func(r *rig, bad redlock.Option, broken *atomic.Bool) {
		a, b := r.warm(bad), r.warm()
		ended := r.lock(a, "x").Context().Done()
		r.lock(a, "brief", redlock.WithMaxHold(time.Second))
		broken.Store(true)
		rival := r.lockLater(r.Context(), b, "x")
		time.Sleep(2 * r.guard)
		assert.Empty(r, rival, "the lease was not renewed")
		a.Cut()
		r.granted(rival)
		select {
		case <-ended:
		default:
			r.Error("the context outlived its lock")
		}
	})
}

func TestUserCodeCannotDelayACallOrLeakALease(t *testing.T) {
	withBadUserCode(t, func(r *rig, bad redlock.Option, broken *atomic.Bool) {
		c, start := r.warm(bad), time.Now()
		broken.Store(true)
		lease := r.try(c, "x", longTTL)
		require.NoError(r, lease.Extend(r.Context(), time.Hour))
		r.refused(redlock.ErrBusy, c, "x")
		r.unlock(lease)
		r.try(c, "left to Close", longTTL)
		assert.Less(r, time.Since(start), 2*prompt)
		require.NoError(r, c.Close())
		assert.Less(r, time.Since(start), time.Second+4*prompt)
		r.awaitClean()
	})
}

func TestUserCodeCannotSilenceAnotherObserver(t *testing.T) {
	simulate(t, func(r *rig) {
		var rec recorder
		stuck := r.within(r.guard)
		c := r.client(
			redlock.WithLogger(slog.New(handlerFunc(func(record slog.Record) {
				if strings.Contains(record.Message, "acquire") {
					<-stuck.Done()
				}
			}))),
			redlock.WithObserver(observerFunc(func(_ context.Context, event redlock.Event) {
				if event.Type == redlock.EventRelease {
					panic("user code")
				}
			})),
			redlock.WithObserver(&rec))
		for range 3 {
			r.unlock(r.lock(c, "x"))
		}
		assert.Len(r, rec.of(redlock.EventRelease), 3)
		assert.NoError(r, stuck.Err())
	})
}

func TestASlowObserverGetsEventsInOrderWithTheCallersValues(t *testing.T) {
	simulate(t, func(r *rig) {
		type key struct{}
		var seen []redlock.EventType
		c := r.warm(redlock.WithObserver(observerFunc(func(ctx context.Context, event redlock.Event) {
			if ctx.Value(key{}) != nil {
				time.Sleep(100 * time.Millisecond)
				seen = append(seen, event.Type)
			}
		})))
		require.NoError(r, c.Do(context.WithValue(r.Context(), key{}, true), "x", func(ctx context.Context, lease *redlock.Lease) error {
			return lease.Extend(ctx, time.Minute)
		}))
		require.NoError(r, c.Close())
		assert.Equal(r, []redlock.EventType{redlock.EventAcquire, redlock.EventRenew, redlock.EventRelease}, seen)
	})
}

func TestEventsBeyondTheQueueAreCountedAndLeasesStillEndForTheObserver(t *testing.T) {
	simulate(t, func(r *rig) {
		const queue = 1 << 16
		var rec recorder
		var log strings.Builder
		stuck, unstick := context.WithCancel(r.Context())
		c := r.warm(redlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))), redlock.WithObserver(&rec),
			redlock.WithObserver(observerFunc(func(_ context.Context, event redlock.Event) {
				if event.Name == "seen" {
					<-stuck.Done()
				}
			})))
		seen := r.lock(c, "seen")
		synctest.Wait()
		ended := r.within(0)
		for range queue + 5 {
			_, _ = c.TryLock(ended, "filler")
		}
		unseen := r.lock(c, "unseen")
		r.unlock(seen)
		unstick()
		synctest.Wait()
		r.unlock(unseen)

		dropped := 0
		for _, event := range rec.of(redlock.EventDropped) {
			dropped += event.Dropped
		}
		assert.Equal(r, 5+2, dropped)
		released := rec.of(redlock.EventRelease)
		assert.Equal(r, "seen", released[len(released)-1].Name)
		assert.Contains(r, log.String(), `msg="redlock: events were dropped, because an observer is too slow" count=6`)
	})
}
