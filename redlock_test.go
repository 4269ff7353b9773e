package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testenv"
)

func TestALockIsAPlainKeyThatExcludesOthersUntilUnlocked(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.client(redlock.WithPrefix("app:"), redlock.WithLabel("worker 7")), r.client(redlock.WithPrefix("app:"))
		for _, name := range []string{"stock", "库存 42", "a\x00\r\n\xff'\"]]", strings.Repeat("n", 4096)} {
			first := r.try(a, name)
			r.awaitKey("app:"+name, 5)
			assert.Equal(r, name, first.Name())
			assert.Contains(r, r.Node(0).Get(r.Context(), "app:"+name).Val(), fmt.Sprintf(" %d worker 7", first.Token()))
			assert.Positive(r, r.Node(0).PTTL(r.Context(), "app:"+name).Val())
			assert.ErrorContains(r, r.refusal(redlock.ErrBusy, b, name), `held by "worker 7"`)
			r.refused(redlock.ErrBusy, a, name)

			r.unlock(first)
			second := r.try(b, name)
			assert.Greater(r, second.Token(), first.Token())
			assert.Less(r, second.Token(), int64(1)<<53)
			r.unlock(second)
		}
		r.awaitClean()
	})
}

func TestAnyNumberOfNodesWorks(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 7, 70} {
		simulateOn(t, n, func(r *rig) {
			a, b := r.warm(), r.client()
			for i := range (n - 1) / 2 {
				r.each(r.Kill, i)
			}
			lease := r.try(a, "x")
			r.refused(redlock.ErrBusy, b, "x")
			r.unlock(lease)
			r.each(r.Kill, n-1)
			r.refused(redlock.ErrNoQuorum, a, "x")
		})
	}
}

func TestGoroutinesOfSeveralClientsNeverOverlap(t *testing.T) {
	onBoth(t, func(r *rig) {
		var inside, lastToken atomic.Int64
		var wg sync.WaitGroup
		for range 3 {
			c := r.client()
			for range 4 {
				wg.Go(func() {
					for range 10 {
						assert.NoError(r, c.Do(r.Context(), "x", func(_ context.Context, lease *redlock.Lease) error {
							assert.Equal(r, int64(1), inside.Add(1))
							assert.Greater(r, lease.Token(), lastToken.Swap(lease.Token()))
							time.Sleep(time.Millisecond)
							inside.Add(-1)
							return nil
						}))
					}
				})
			}
		}
		wg.Wait()
		r.awaitClean()
	})
}

func TestForeignKeysAreBusyAndLeftAlone(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.each(r.do("SET", "theirs", "s3cret", "PX", 60000), all...)
		r.each(r.do("SET", "forever", "redlock1 almost ours"), all...)
		r.each(r.do("HSET", "table", "f", "v"), all...)
		c := r.client()
		err := r.refusal(redlock.ErrBusy, c, "theirs")
		assert.ErrorContains(r, err, "another client's value")
		assert.NotContains(r, err.Error(), "s3cret")
		assert.ErrorContains(r, r.refusal(redlock.ErrBusy, c, "forever"), "no expiry")
		assert.ErrorContains(r, r.refusal(redlock.ErrBusy, c, "table"), "a Redis hash")
		require.NoError(r, c.Close())
		for _, key := range []string{"theirs", "forever", "table"} {
			assert.Equal(r, 5, r.copies(key))
		}
		assert.Equal(r, time.Duration(-1), r.Node(0).PTTL(r.Context(), "forever").Val())
	})
}

func TestDoUnlocksOnPanicAndReportsBothErrors(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.client()
		assert.PanicsWithValue(r, "boom", func() {
			_ = c.Do(r.Context(), "x", func(context.Context, *redlock.Lease) error { panic("boom") })
		})
		r.unlock(r.try(c, "x"))

		own, start := errors.New("own"), time.Now()
		err := c.Do(r.Context(), "x", func(ctx context.Context, _ *redlock.Lease) error {
			<-ctx.Done()
			assert.ErrorIs(r, context.Cause(ctx), redlock.ErrLost)
			return own
		}, redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		assert.ErrorIs(r, err, own)
		assert.ErrorIs(r, err, redlock.ErrLost)
		assert.LessOrEqual(r, time.Since(start), time.Second)

		err = c.Do(r.within(time.Second), "x", func(ctx context.Context, lease *redlock.Lease) error {
			<-ctx.Done()
			assert.NoError(r, lease.Err(), "the lock is held until the function returns")
			return ctx.Err()
		})
		assert.Equal(r, context.DeadlineExceeded, err)
	})
}

func TestCloseEndsWaitsAndReleasesLeases(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.client(), r.client()
		theirs, mine := r.lock(b, "theirs"), r.lock(a, "mine")
		waits := []<-chan outcome{r.lockLater(r.Context(), a, "theirs"), r.lockLater(r.Context(), a, "theirs")}
		r.awaitWaiters("theirs", 1)

		require.NoError(r, a.Close())
		assert.Zero(r, r.copies("mine"))
		assert.Zero(r, r.copies("__redlock:queue:theirs"))
		for _, wait := range waits {
			assert.ErrorIs(r, (<-wait).err, redlock.ErrClosed)
		}
		assert.ErrorIs(r, context.Cause(mine.Context()), redlock.ErrClosed)
		assert.ErrorIs(r, mine.Unlock(r.Context()), redlock.ErrLost)
		r.refused(redlock.ErrClosed, a, "other")
		assert.NoError(r, a.Close())
		assert.NoError(r, a.Clients()[0].Ping(r.Context()).Err(), "the caller's clients stay open")
		r.unlock(theirs)
	})
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	r := &rig{T: t, Cluster: testenv.Real(t, 5), guard: time.Second}
	r.each(r.Kill, 0)
	r.each(r.Freeze, 1)
	before := goleak.IgnoreCurrent()
	c, err := redlock.Open(r.Addrs(), quiet, redlock.WithRestartGuard(0))
	require.NoError(t, err)
	p := peer{Client: c}
	r.lock(p, "x")
	_, err = c.Lock(r.within(700*time.Millisecond), "x")
	require.ErrorIs(t, err, redlock.ErrBusy)
	require.NoError(t, c.Close())
	goleak.VerifyNone(t, before)
}

func TestStateDoesNotGrowWithNamesUsed(t *testing.T) {
	onReal(t, func(r *rig) {
		c := r.client()
		first := r.lock(c, "old")
		r.unlock(first)
		var wg sync.WaitGroup
		for g := range 100 {
			wg.Go(func() {
				for i := range 200 {
					assert.NoError(r, c.Do(r.Context(), fmt.Sprint(g, "/", i), func(context.Context, *redlock.Lease) error { return nil }))
				}
			})
		}
		wg.Wait()
		r.awaitClean()
		assert.LessOrEqual(r, r.Node(0).HLen(r.Context(), recordKey).Val(), int64(4096+9))
		assert.Greater(r, r.lock(r.client(), "old").Token(), first.Token())
	})
}

// What the first release stored must mean the same to every later one.
func TestStoredFormatOne(t *testing.T) {
	onBoth(t, func(r *rig) {
		c := r.warm()
		mark := time.Now().Add(time.Hour).UnixMicro()
		r.each(r.do("HSET", recordKey, "600", mark, "top", mark), all...)
		r.each(r.do("SET", "held", "redlock1 AAAAAAAAAAAAAAAA00000001001 +w 1700000000000000 old host:1", "PX", 60000), all...)
		assert.Equal(r, mark+1, r.try(c, "stock").Token())
		assert.ErrorContains(r, r.refusal(redlock.ErrBusy, c, "held"), `held by "old host:1"`)

		r.each(r.do("HSET", recordKey, "format", 2), all...)
		_, err := c.Lock(r.Context(), "x")
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
		assert.ErrorContains(r, err, "format 2, newer than this client reads; upgrade")
	})
}

func TestPastTheQueueLimitCallersWaitAndLeasesStillRenew(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm(redlock.WithNodeTimeout(5 * time.Second))
		held := r.lock(c, "held")
		c.Settle()
		c.HoldRequests()
		ctx, cancel := context.WithCancel(r.Context())
		var wg sync.WaitGroup
		for i := range 8192 {
			wg.Go(func() { _, _ = c.TryLock(ctx, fmt.Sprint(i)) })
		}
		synctest.Wait()
		_, err := c.TryLock(r.within(time.Second), "impatient")
		assert.ErrorContains(r, err, "8192 other calls of this client were waiting")
		patient := r.lockLater(r.Context(), c, "patient")
		wg.Go(func() { assert.NoError(r, held.Extend(r.Context(), time.Minute)) })
		synctest.Wait()
		cancel()
		synctest.Wait()
		c.Deliver()
		wg.Wait()
		r.unlock(held)
		r.unlock(r.granted(patient).lease)
		r.awaitClean()
	})
}

func TestTheRootPackageLinksOnlyGoRedisAndXSync(t *testing.T) {
	modules := func(packages ...string) []string {
		out, err := exec.Command("go", append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)...).Output()
		require.NoError(t, err)
		return strings.Fields(string(out))
	}
	allowed := append(modules("github.com/redis/go-redis/v9", "golang.org/x/sync/errgroup"), "github.com/redlock/redlock")
	assert.Subset(t, allowed, modules("."))
}
