package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
)

// probePatience is how long a held name must be refused, on loopback.
const probePatience = 30 * time.Millisecond

// A session is a run whose callers are goroutines of this process, on one client.
type session struct {
	trial
	client locker
	own    *redlock.Client // nil for a peer
	names  namer
	waits  *histogram
	turns  atomic.Int64 // that have succeeded
	run    outcome
}

func newSession(t trial, client locker) *session {
	s := &session{trial: t, waits: newHistogram(), run: outcome{Figures: figures{}}}
	s.names.prefix = t.prefix + strings.Repeat("n", max(t.NameLength-len(t.prefix), 0))
	if own, ok := client.(redlockLocker); ok {
		s.own, client = own.client, own.taking(t.cell)
	}
	s.client = closedOnce{client, sync.OnceValue(client.Close)}
	return s
}

// inSession makes a workload of measure, which gets a warm client with the fault applied,
// unless it strikes by itself.
func inSession(measure func(context.Context, *session) error) func(context.Context, trial) (outcome, error) {
	return func(ctx context.Context, t trial) (outcome, error) {
		client, err := t.contestant.dial(t.addrs, t.Callers)
		if err != nil {
			return outcome{}, err
		}
		s := newSession(t, client)
		defer s.client.Close()
		if err := s.prepare(ctx); err != nil {
			return outcome{}, err
		}
		err = measure(ctx, s)
		return s.run, err
	}
}

type closedOnce struct {
	locker
	close func() error
}

func (c closedOnce) Close() error { return c.close() }

// prepare does everything that comes before the clock starts.
func (s *session) prepare(ctx context.Context) error {
	if s.contestant.role != floor {
		overlaps, err := probeAlone(ctx, s.trial)
		if err != nil {
			return err
		}
		s.run.Overlaps += overlaps
	}
	warmUp(ctx, s.client, min(s.Callers, maxCallers), s.prefix)
	if s.RoundTrip > 0 {
		pings, err := measureRoundTrips(ctx, s.addrs[0])
		if err != nil {
			return fmt.Errorf("measure the round trip: %w", err)
		}
		s.run.Figures.setPercentile(roundTripP50, pings, 50)
	}
	runtime.GC() // of the previous contestant's garbage
	if workloads[s.Workload].strikes {
		return nil
	}
	return s.begin()
}

func (s *session) untilTheEnd(ctx context.Context) { pause(ctx, s.duration) }

// timeClose closes the client. Releases that it could not confirm count as an error, and the figures stand.
func (s *session) timeClose() {
	closing := time.Now()
	s.run.note(s.client.Close())
	s.run.Figures[closeTime] = milliseconds(time.Since(closing))
}

// measure has every caller take turn after turn until meanwhile returns, and then closes the client.
func (s *session) measure(ctx context.Context, turn func(ctx context.Context, caller int) error, meanwhile func(context.Context)) {
	var before, after runtime.MemStats
	requestsBefore, unreadBefore := s.bed.requests(ctx, s.contestant)
	runtime.ReadMemStats(&before)
	start := time.Now()
	callers := startCrowd(ctx, s.client, s.Callers, func(ctx context.Context, caller int) error {
		err := turn(ctx, caller)
		if err == nil && ctx.Err() == nil { // otherwise it finished after the clock stopped
			s.turns.Add(1)
		}
		return err
	})
	meanwhile(ctx)
	ended := time.Now()
	if workloads[s.Workload].contended {
		callers.cancel() // a queue that drains is not the load that is being measured
	}
	closed := callers.finish()
	runtime.ReadMemStats(&after)
	requestsAfter, unreadAfter := s.bed.requests(ctx, s.contestant)

	s.run.add(callers.mistakes)
	f, turns := s.run.Figures, float64(s.turns.Load())
	f[perSecond] = turns / closed.Sub(start).Seconds()
	f[closeTime] = milliseconds(closed.Sub(ended))
	f.setRatio(allocsPerLock, float64(after.Mallocs-before.Mallocs), turns)
	if s.contestant.etcd == nil && errors.Join(unreadBefore, unreadAfter) == nil {
		f.setRatio(requestsPerLock, float64(requestsAfter-requestsBefore), turns)
	}
	f.setWaits(s.waits)
	if median, ok := f[waitP50]; ok {
		f.setRatio(roundTrips, median, f[roundTripP50])
	}
}

// lock takes name, records the wait since asked, runs inside if there is one, and unlocks.
func (s *session) lock(ctx context.Context, name string, asked time.Time, inside func()) error {
	held, err := s.client.Lock(ctx, name)
	if err == nil || ctx.Err() != nil {
		s.waits.record(time.Since(asked))
	}
	if err != nil {
		return err
	}
	if inside != nil {
		inside()
	}
	return release(held)
}

// share measures callers that compete for names, and counts the sections that overlap.
func (s *session) share(ctx context.Context, section func(), pick func(caller int) string) {
	var (
		occupied sync.Map
		overlaps atomic.Int64
	)
	s.measure(ctx, func(ctx context.Context, caller int) error {
		name := pick(caller)
		return s.lock(ctx, name, time.Now(), func() {
			// Once the run is over, Close lets go of the leases under their holders.
			if _, taken := occupied.LoadOrStore(name, nil); taken && ctx.Err() == nil {
				overlaps.Add(1)
			}
			section()
			occupied.Delete(name)
		})
	}, s.untilTheEnd)
	s.run.Overlaps += int(overlaps.Load())
}

// probeAlone checks exclusion with clients of its own. One that has waited keeps a
// subscription, which an uncontended run would otherwise pay for.
func probeAlone(ctx context.Context, t trial) (overlaps int, err error) {
	client, err := t.contestant.dial(t.addrs, 1)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	s := newSession(t, client)
	if err := lockOnce(ctx, s.client, t.prefix+"warm-probe"); err != nil { // a handshake must not pass for a refusal
		return 0, err
	}
	err = s.probeExclusion(ctx, probePatience+3*t.RoundTrip)
	return s.run.Overlaps, err
}

// probeExclusion checks that a name that a second client holds is refused for
// as long as patience. Distinct names never collide, so the run itself cannot show that.
func (s *session) probeExclusion(ctx context.Context, patience time.Duration) error {
	rival, err := s.contestant.dial(s.addrs, 1)
	if err != nil {
		return err
	}
	defer rival.Close()
	name := s.prefix + "probe"
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	held, err := rival.Lock(ctx, name)
	if err != nil {
		return fmt.Errorf("check exclusion: %w", err)
	}
	brief, cancelBrief := context.WithTimeout(ctx, patience)
	defer cancelBrief()
	if second, refusal := s.client.Lock(brief, name); refusal == nil {
		s.run.Overlaps++
		_, _ = release(second), release(held) // the overlap is the finding
		return nil
	}
	return release(held)
}

func measureRoundTrips(ctx context.Context, addr string) (*histogram, error) {
	node := redis.NewClient(&redis.Options{Addr: addr})
	defer node.Close()
	pings := newHistogram()
	for range 9 { // the first includes the handshake, which the median ignores
		sent := time.Now()
		if err := node.Ping(ctx).Err(); err != nil {
			return nil, err
		}
		pings.record(time.Since(sent))
	}
	return pings, nil
}
