package redlock_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

const (
	recordKey   = "__redlock:node"
	nodeTimeout = 500 * time.Millisecond // the default
)

var quiet = redlock.WithLogger(slog.New(slog.DiscardHandler))

// rig is some nodes, five unless the test says otherwise, and the test that uses them.
type rig struct {
	*testing.T
	*chaos.Cluster
	guard time.Duration // also the default TTL
	slack time.Duration // how long a request may take to reach a node
	opts  []redlock.Option
}

// simulate runs test with default settings, in virtual time.
func simulate(t *testing.T, test func(*rig), opts ...chaos.Option) {
	t.Helper()
	simulateOn(t, len(all), test, opts...)
}

// simulateOn is simulate with another number of nodes.
func simulateOn(t *testing.T, nodes int, test func(*rig), opts ...chaos.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&rig{T: t, Cluster: testenv.Simulated(t, nodes, opts...), guard: 10 * time.Second, slack: prompt})
	})
}

// onReal runs test on real servers, with a short guard that has already passed.
func onReal(t *testing.T, test func(*rig), opts ...chaos.Option) {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, Cluster: testenv.Real(t, 5, opts...), guard: 1500 * time.Millisecond, slack: time.Second}
	r.opts = []redlock.Option{redlock.WithRestartGuard(r.guard), redlock.WithTTL(r.guard)}
	r.skipFirstGuard()
	test(r)
}

// onBoth runs test in simulation and on real servers.
func onBoth(t *testing.T, test func(*rig)) {
	t.Helper()
	t.Parallel()
	t.Run("simulated", func(t *testing.T) { simulate(t, test) })
	t.Run("real", func(t *testing.T) { onReal(t, test) })
}

// skipFirstGuard backdates the records of servers that have only just started.
func (r *rig) skipFirstGuard() {
	c := r.client()
	for i := range r.Addrs() {
		r.eventually("a record", func() bool {
			_, _ = c.TryLock(r.Context(), "first use")
			return r.Node(i).Exists(r.Context(), recordKey).Val() == 1
		})
	}
	require.NoError(r, c.Close())
	for i := range r.Addrs() {
		require.NoError(r, r.Node(i).HSet(r.Context(), recordKey, "since", 0).Err())
	}
}

// peer is a client with a network path of its own.
type peer struct {
	*redlock.Client
	*chaos.Link
}

func (r *rig) client(opts ...redlock.Option) peer {
	link := r.NewLink()
	c, err := redlock.New(link.Clients(), slices.Concat([]redlock.Option{quiet}, r.opts, opts)...)
	require.NoError(r, err)
	r.Cleanup(func() { c.Close() })
	return peer{c, link}
}

// warm returns a client that is connected to every node, so that a fault hits a command and not a handshake.
func (r *rig) warm(opts ...redlock.Option) peer {
	p := r.client(opts...)
	lease := r.lock(p, "warm-up")
	p.Settle()
	require.NoError(r, lease.Unlock(r.Context()))
	r.awaitKey("warm-up", 0)
	p.Settle()
	return p
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) lock(p peer, name string, opts ...redlock.LockOption) *redlock.Lease {
	r.Helper()
	lease, err := p.Lock(r.within(5*r.guard), name, opts...)
	require.NoError(r, err)
	return lease
}

func (r *rig) try(p peer, name string, opts ...redlock.LockOption) *redlock.Lease {
	r.Helper()
	lease, err := p.TryLock(r.Context(), name, opts...)
	require.NoError(r, err)
	return lease
}

func (r *rig) refused(kind error, p peer, name string, opts ...redlock.LockOption) {
	r.Helper()
	_ = r.refusal(kind, p, name, opts...)
}

func (r *rig) refusal(kind error, p peer, name string, opts ...redlock.LockOption) error {
	r.Helper()
	_, err := p.TryLock(r.Context(), name, opts...)
	require.ErrorIs(r, err, kind)
	return err
}

func (r *rig) unlock(lease *redlock.Lease) {
	r.Helper()
	require.NoError(r, lease.Unlock(r.Context()))
}

// eachKind has a name for each way in which the nodes store a lease.
var eachKind = map[string][]redlock.LockOption{
	"writer": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(1)}, "several": {redlock.And("more")},
}

func (r *rig) lockEachKind(p peer, opts ...redlock.LockOption) (leases []*redlock.Lease) {
	r.Helper()
	for name, kind := range eachKind {
		leases = append(leases, r.lock(p, name, slices.Concat(kind, opts)...))
	}
	return leases
}

// unlockUnheard unlocks leases whose releases no majority confirms.
func (r *rig) unlockUnheard(leases []*redlock.Lease) {
	var wg sync.WaitGroup
	for _, lease := range leases {
		wg.Go(func() { assert.ErrorIs(r, lease.Unlock(r.Context()), redlock.ErrNoQuorum, lease.Name()) })
	}
	wg.Wait()
}

type outcome struct {
	lease *redlock.Lease
	err   error
	at    time.Time
}

// lockLater starts a Lock and returns where its outcome will arrive.
func (r *rig) lockLater(ctx context.Context, p peer, name string, opts ...redlock.LockOption) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		lease, err := p.Lock(ctx, name, opts...)
		done <- outcome{lease, err, time.Now()}
	}()
	return done
}

type arrivalKey struct{}

type observerFunc func(context.Context, redlock.Event)

func (f observerFunc) Observe(ctx context.Context, event redlock.Event) { f(ctx, event) }

// arrivals lets arrive see a call that waits inside its client, which no node's queue shows.
var arrivals = redlock.WithObserver(observerFunc(func(ctx context.Context, event redlock.Event) {
	if waiting, ok := ctx.Value(arrivalKey{}).(chan struct{}); ok && event.Type == redlock.EventLongWait {
		close(waiting)
	}
}))

// arrive starts a Lock of x on a client with arrivals. It returns once the call has waited for longer
// than two clients can disagree about the nodes' time, so any later call is behind it.
func (r *rig) arrive(ctx context.Context, p peer, opts ...redlock.LockOption) <-chan outcome {
	r.Helper()
	waiting := make(chan struct{})
	done := r.lockLater(context.WithValue(ctx, arrivalKey{}, waiting), p, "x", append(opts, redlock.WithThresholds(20*time.Millisecond, 0))...)
	select {
	case <-waiting:
	case <-time.After(5 * r.guard):
		require.FailNow(r, "the call did not wait")
	}
	return done
}

func (r *rig) granted(done <-chan outcome) outcome {
	r.Helper()
	select {
	case got := <-done:
		require.NoError(r, got.err)
		return got
	case <-time.After(5 * r.guard):
		require.FailNow(r, "the lock was not granted")
		return outcome{}
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(3 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(r, time.Now().Before(deadline), "still waiting for %s", what)
	}
}

// copies counts the nodes that have a key, among the given ones or all.
func (r *rig) copies(key string, nodes ...int) (n int) {
	for i := range r.Addrs() {
		if len(nodes) == 0 || slices.Contains(nodes, i) {
			n += int(r.Node(i).Exists(r.Context(), key).Val())
		}
	}
	return n
}

func (r *rig) awaitKey(key string, copies int, nodes ...int) {
	r.Helper()
	r.eventually("the right number of copies of "+key, func() bool { return r.copies(key, nodes...) == copies })
}

func (r *rig) awaitWaiters(name string, n int) {
	r.Helper()
	for i := range r.Addrs() {
		r.eventually("the waiters", func() bool {
			return r.Node(i).ZCard(r.Context(), "__redlock:queue:"+name).Val() == int64(n)
		})
	}
}

// awaitClean waits until every node has nothing but its record.
func (r *rig) awaitClean() {
	r.Helper()
	for i := range r.Addrs() {
		r.eventually("a clean keyspace", func() bool {
			return slices.Equal([]string{recordKey}, r.Node(i).Keys(r.Context(), "*").Val())
		})
	}
}

// each applies a fault to several nodes.
func (r *rig) each(fault func(int) error, nodes ...int) {
	r.Helper()
	for _, i := range nodes {
		require.NoError(r, fault(i))
	}
}

func (r *rig) do(args ...any) func(int) error {
	return func(i int) error { return r.Node(i).Do(r.Context(), args...).Err() }
}

var all = []int{0, 1, 2, 3, 4}
