package redlock_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func (r *rig) inspect(c peer, name string) redlock.State {
	r.Helper()
	state, err := c.Inspect(r.Context(), name)
	require.NoError(r, err)
	return state
}

// timeLeft is how long the only holder of a name would keep it without renewal.
func (r *rig) timeLeft(c peer, name string) time.Duration {
	r.Helper()
	holders := r.inspect(c, name).Holders
	require.Len(r, holders, 1, name)
	return holders[0].TimeLeft
}

func TestInspectShowsHoldersWaitersAndEachNode(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, operator := r.warm(redlock.WithLabel("job 1"), longTTL), r.warm()
		assert.Empty(r, r.inspect(operator, "x").Holders)
		first, second := r.lock(a, "x", redlock.Permits(2)), r.lock(a, "x", redlock.Permits(2))
		r.lockLater(r.Context(), r.client(), "x")
		r.awaitWaiters("x", 1)
		r.each(r.do("SET", "theirs", "v", "PX", 60000), all...)
		r.each(r.do("SET", "orphan", "v", "PX", 60000), 1)
		r.each(r.Freeze, 0)

		state := r.inspect(operator, "x")
		require.Len(r, state.Holders, 2)
		for i, lease := range []*redlock.Lease{first, second} {
			assert.InDelta(r, time.Hour, state.Holders[i].TimeLeft, float64(time.Minute))
			state.Holders[i].TimeLeft = 0
			assert.Equal(r, redlock.Holder{Kind: redlock.KindPermit, Permits: 2, Label: "job 1", Token: lease.Token()}, state.Holders[i])
		}
		assert.Equal(r, 1, state.Waiters)
		assert.Error(r, state.Nodes[0].Err)
		assert.Equal(r, redlock.KindForeign, r.inspect(operator, "theirs").Holders[0].Kind)
		assert.Empty(r, r.inspect(operator, "orphan").Holders)

		r.each(r.Kill, 1, 2)
		state, err := operator.Inspect(r.Context(), "x")
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
		assert.Len(r, state.Nodes[4].Holders, 2)
	})
}

func TestListYieldsEachHeldNameOnce(t *testing.T) {
	onBoth(t, func(r *rig) {
		prefix := redlock.WithPrefix("a[*]")
		a, partial := r.warm(prefix, longTTL), r.warm(prefix, longTTL)
		partial.Cut(0, 1)
		var want []string
		for i := range 600 {
			want = append(want, r.lock([]peer{a, partial}[i%2], fmt.Sprint("job:", i)).Name())
		}
		r.lock(a, "other")
		r.each(r.do("SET", "a[*]job:data", "no expiry"), all...)
		r.each(r.do("SET", "a*job:1000", "outside the prefix", "PX", 60000), all...)
		a.Settle()
		r.each(r.Freeze, 1)

		var got []string
		for state, err := range a.List(r.Context(), "job:*") {
			require.NoError(r, err)
			got = append(got, state.Name)
		}
		assert.ElementsMatch(r, want, got)
		for _, err := range a.List(r.Context(), "") {
			require.NoError(r, err)
			break
		}
		r.each(r.Kill, 3, 4)
		var last error
		for _, last = range a.List(r.Context(), "") {
			continue
		}
		assert.ErrorIs(r, last, redlock.ErrNoQuorum)
	})
}

func TestRevokeNeverMakesTwoHolders(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(longTTL), r.warm()
		for _, cutOff := range []bool{false, true} {
			leases := []*redlock.Lease{r.lock(a, "x", shared), r.lock(a, "x", shared)}
			a.Settle()
			if cutOff {
				a.Cut()
			}
			require.NoError(r, b.Revoke(r.Context(), "x"))
			next := r.lock(b, "x")
			for _, lease := range leases {
				assert.ErrorIs(r, lease.Err(), redlock.ErrLost)
				assert.Equal(r, !cutOff, strings.Contains(lease.Err().Error(), "it was revoked"))
			}
			r.unlock(next)
		}
	})
}

func TestARevokedHolderKeepsTheTimeItWasPromisedUnlessItUnlocks(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(longTTL), r.warm()
		for _, unlocks := range []bool{false, true} {
			lease := r.lock(a, "x")
			free := lease.Until()
			require.NoError(r, b.Revoke(r.Context(), "x"))
			waiting := r.lockLater(r.Context(), b, "x")
			<-lease.Context().Done()
			if time.Sleep(time.Second); unlocks {
				free = time.Now()
				assert.ErrorIs(r, lease.Unlock(r.Context()), redlock.ErrLost)
			}
			next := r.granted(waiting)
			assert.WithinRange(r, next.at, free, free.Add(prompt))
			r.unlock(next.lease)
		}
	})
}

func TestRevokeDoesNotClaimWhatTheHolderCouldOutlive(t *testing.T) {
	simulate(t, func(r *rig) {
		a, operator := r.warm(), r.warm()
		a.Cut(3, 4)
		r.lock(a, "x")
		operator.Cut(0, 1)
		assert.ErrorIs(r, operator.Revoke(r.Context(), "x"), redlock.ErrNoQuorum)
	})
}

func TestForceRevokeDeletesAtOnceButOnlyOurKeys(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		lease := r.lock(a, "x", longTTL)
		a.Settle()
		require.NoError(r, b.ForceRevoke(r.Context(), "x"))
		assert.Greater(r, r.try(b, "x").Token(), lease.Token())
		<-lease.Context().Done()

		r.each(r.do("SET", "theirs", "v"), all...)
		assert.ErrorIs(r, b.ForceRevoke(r.Context(), "theirs"), redlock.ErrBusy)
		assert.Equal(r, 5, r.copies("theirs"))
		assert.NoError(r, b.Revoke(r.Context(), "free"))
	})
}

var revokes = map[string]func(*redlock.Client, context.Context, string) error{
	"Revoke": (*redlock.Client).Revoke, "ForceRevoke": (*redlock.Client).ForceRevoke,
}

func TestAResentRevokeSparesTheNextHolder(t *testing.T) {
	for name, revoke := range revokes {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				a, b, operator := r.warm(longTTL), r.warm(arrivals), r.warm(redlock.WithNodeTimeout(10*time.Second))
				revoked := r.lock(a, "x")
				first, second := r.arrive(r.Context(), b), r.arrive(r.Context(), r.warm(arrivals))
				operator.Delay(400 * time.Millisecond)
				done := make(chan error, 1)
				go func() { done <- revoke(operator.Client, r.Context(), "x") }()
				r.eventually("the revoke", func() bool {
					holders := r.inspect(a, "x").Holders
					return len(holders) == 0 || holders[0].Revoked || holders[0].Token != revoked.Token()
				})
				operator.HoldRequests()
				operator.Reset()                // loses the replies
				_ = revoked.Unlock(r.Context()) // lost or not, as far as the revoke has got
				next := r.granted(first).lease
				operator.Heal()
				require.NoError(r, <-done)
				operator.Settle()
				assert.NoError(r, next.Extend(r.Context(), time.Minute))
				assert.Empty(r, second)
			})
		})
	}
}

func TestARevokeThatArrivesLateSparesTheNextHolder(t *testing.T) {
	for name, revoke := range revokes {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				a, operator := r.warm(), r.warm()
				first := r.lock(a, "x")
				operator.HoldRequests()
				require.ErrorIs(r, revoke(operator.Client, r.Context(), "x"), redlock.ErrNoQuorum)
				r.unlock(first)
				next, requests := r.lock(a, "x"), operator.Requests(0)
				a.Settle()
				operator.Deliver()
				r.eventually("the revoke", func() bool { return operator.Requests(0) > requests })
				operator.Settle()
				assert.NoError(r, next.Extend(r.Context(), time.Minute))
			})
		})
	}
}

func (r *rig) problems(c peer) (redlock.Health, []string) {
	health, _ := c.Health(r.Context())
	var problems []string
	for _, n := range health.Nodes {
		problems = append(problems, strings.Join(n.Problems, "\n"))
	}
	return health, problems
}

func TestHealthChangesNothingAndFindsClockFaults(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.client()
		health, err := c.Health(r.Context())
		require.NoError(r, err)
		assert.True(r, health.Fit(), "%+v", health)
		assert.Equal(r, 2, health.Spare)
		assert.Zero(r, r.Node(0).DBSize(r.Context()).Val())

		r.warm()
		require.NoError(r, r.StepClock(0, 3*time.Second))
		r.each(r.do("HSET", recordKey, "top", time.Now().Add(time.Hour).UnixMicro()), 1)
		r.each(r.Restart, 2)
		r.each(r.Freeze, 3)
		health, problems := r.problems(c)
		for i, want := range []string{"its clock is 3s off", "ahead of its clock", "restart guard ends", "no answer within"} {
			assert.Contains(r, problems[i], want)
		}
		assert.Empty(r, problems[4])
		assert.Equal(r, r.guard, health.Nodes[2].GuardLeft)
		assert.Zero(r, health.Spare)
		assert.False(r, health.Fit())

		r.each(r.Kill, 4)
		_, err = c.Health(r.Context())
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
	})
}

func TestHealthFindsMisconfiguredServers(t *testing.T) {
	onReal(t, func(r *rig) {
		r.each(r.do("ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", "-config"), all...)
		urls := r.urls("redis://app:pw@")
		health, _ := r.problems(r.open(urls))
		require.True(r, health.Fit(), "%+v", health)
		assert.NotEmpty(r, health.Nodes[0].Version)
		assert.Positive(r, health.Nodes[0].Latency)
		r.awaitClean()

		r.each(r.do("CONFIG", "SET", "maxmemory", "1gb"), 0)
		r.each(r.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru"), 0)
		r.each(r.do("ACL", "SETUSER", "app", "-hset", "-zadd"), 1)
		r.each(r.do("ACL", "SETUSER", "app", "resetchannels"), 2)
		r.each(r.do("REPLICAOF", "127.0.0.1", strings.Split(r.Addrs()[4], ":")[1]), 3)
		r.each(r.do("CONFIG", "SET", "maxmemory", "1"), 4)
		_, problems := r.problems(r.open(append(urls, "redis://app:pw@"+r.NewLink().Addrs()[0])))
		for i, want := range []string{"noeviction", "denies HSET, ZADD", "denies SUBSCRIBE", "replica", "out of memory"} {
			assert.Contains(r, problems[i], want)
		}
		assert.Contains(r, problems[2], "denies PUBLISH")
		assert.Contains(r, problems[0]+problems[5], "the same server")
	})
}

func TestClusterModeIsExplained(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, Cluster: testenv.Real(t, 1, chaos.WithServerArgs("--cluster-enabled", "yes"))}
	_, err := r.open(r.Addrs()).Health(context.Background())
	assert.ErrorContains(t, err, "cluster mode")
}
