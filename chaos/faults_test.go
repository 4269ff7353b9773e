package chaos_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func set(t *testing.T, node *redis.Client, key string, ttl time.Duration) {
	t.Helper()
	require.NoError(t, node.Set(t.Context(), key, "1", ttl).Err())
}

func TestRestartLosesDataScriptsAndIdentity(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		node, addrs := c.Node(0), c.Addrs()
		set(t, node, "k", 0)
		set(t, c.Node(1), "k", 0)
		sha := node.ScriptLoad(t.Context(), "return 1").Val()
		require.NoError(t, node.EvalSha(t.Context(), sha, nil).Err())
		runID := info(t, node, "server", "run_id")
		require.Len(t, runID, 40)

		require.NoError(t, c.Kill(0))
		require.NoError(t, c.Kill(0))
		require.Error(t, node.Ping(t.Context()).Err())
		require.NoError(t, c.Restart(0))

		assert.Equal(t, addrs, c.Addrs())
		assert.Empty(t, keys(t, node))
		assert.ErrorContains(t, node.EvalSha(t.Context(), sha, nil).Err(), "NOSCRIPT")
		assert.NotEqual(t, runID, info(t, node, "server", "run_id"))
		assert.Less(t, len(info(t, node, "server", "uptime_in_seconds")), 3)
		assert.Equal(t, []string{"k"}, keys(t, c.Node(1)))
	})
}

func TestRestartStaleBringsBackWhatHasNotExpired(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		ctx, node := t.Context(), c.Node(0)
		set(t, node, "long", time.Hour)
		set(t, node, "short", 50*time.Millisecond)
		node.HSet(ctx, "hash", "f", "old")
		node.ZAdd(ctx, "zset", redis.Z{Score: 1, Member: "old"})
		node.RPush(ctx, "list", "old")
		node.SAdd(ctx, "set", "old")
		require.NoError(t, c.Snapshot(0))
		set(t, node, "later", 0)
		node.HSet(ctx, "hash", "f", "new")
		node.ZAdd(ctx, "zset", redis.Z{Score: 2, Member: "new"})
		node.LSet(ctx, "list", 0, "new")
		node.SAdd(ctx, "set", "new")
		time.Sleep(60 * time.Millisecond)

		require.NoError(t, c.RestartStale(0))
		assert.ElementsMatch(t, []string{"long", "hash", "zset", "list", "set"}, keys(t, node))
		assert.Equal(t, "old", node.HGet(ctx, "hash", "f").Val())
		assert.Equal(t, []string{"old"}, node.ZRange(ctx, "zset", 0, -1).Val())
		assert.Equal(t, []string{"old"}, node.LRange(ctx, "list", 0, -1).Val())
		assert.Equal(t, []string{"old"}, node.SMembers(ctx, "set").Val())
		assert.Positive(t, node.PTTL(ctx, "long").Val())
		assert.LessOrEqual(t, node.PTTL(ctx, "long").Val(), time.Hour-60*time.Millisecond)

		require.NoError(t, c.Restart(0))
		assert.Empty(t, keys(t, node))
	})
}

func TestFrozenNodeRunsAbandonedRequestsWhenThawed(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		client := impatient(t, c.NewLink().Clients()[0])
		require.NoError(t, c.Freeze(0))
		requireSilence(t, client)
		require.NoError(t, c.Thaw(0))
		awaitCount(t, c.Node(0), "1")

		require.NoError(t, c.Freeze(0))
		requireSilence(t, client)
		require.NoError(t, c.Restart(0))
		assert.Empty(t, keys(t, c.Node(0)))
	})
}

func TestRefusedWritesKeepDataIdentityAndConnections(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		ctx := t.Context()
		conn := impatient(t, c.Node(0)).Conn() // which never dials again
		defer conn.Close()
		require.NoError(t, conn.Set(ctx, "k", "1", time.Hour).Err())
		identity := func() string {
			return info(t, c.Node(0), "server", "run_id") + info(t, c.Node(0), "replication", "master_replid")
		}
		before := identity()
		for range 2 {
			require.NoError(t, c.RefuseWrites(0))
			require.NoError(t, c.RefuseWrites(0))
			for _, request := range [][]any{
				{"PING"}, {"SET", "k", "2"}, {"DEL", "k"}, {"PEXPIRE", "k", 1}, {"HSET", "h", "f", 1}, {"ZREM", "z", "m"},
				{"EVAL", "return redis.call('del', 'k')", 0},
			} {
				assert.ErrorContains(t, conn.Do(ctx, request...).Err(), "MISCONF", request)
			}
			assert.Equal(t, "1", conn.Eval(ctx, "return redis.call('GET', 'k')", nil).Val())
			assert.NoError(t, conn.Publish(ctx, "c", "m").Err())
			assert.ErrorContains(t, c.Snapshot(0), "refuses writes")
			set(t, c.Node(1), "k", 0)

			require.NoError(t, c.AcceptWrites(0))
			assert.NoError(t, conn.Incr(ctx, "n").Err())
			assert.NoError(t, c.Snapshot(0))
		}
		assert.Equal(t, before, identity())

		require.NoError(t, c.RefuseWrites(0))
		require.NoError(t, c.Restart(0))
		set(t, c.Node(0), "k", 0)
		assert.NoError(t, c.Flush(0))
	})
}

func TestFlushShowsOnlyInCommandStats(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		node := c.Node(0)
		set(t, node, "k", 0)
		runID := info(t, node, "server", "run_id")
		require.Empty(t, info(t, node, "commandstats", "cmdstat_flushall"))
		require.NoError(t, c.Flush(0))
		assert.Empty(t, keys(t, node))
		assert.Contains(t, info(t, node, "commandstats", "cmdstat_flushall"), "calls=1,")
		assert.Equal(t, runID, info(t, node, "server", "run_id"))
	})
}

func TestEvictTakesExpiringKeys(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		node := c.Node(0)
		set(t, node, "record", 0)
		set(t, node, "lock", time.Hour)
		for range 2 { // the second time there is nothing to take
			before := info(t, node, "stats", "evicted_keys")
			require.NoError(t, c.Evict(0))
			assert.Equal(t, []string{"record"}, keys(t, node))
			assert.NotEqual(t, before, info(t, node, "stats", "evicted_keys"))
		}
		assert.Equal(t, "0", info(t, node, "memory", "maxmemory"))
		assert.Equal(t, "noeviction", info(t, node, "memory", "maxmemory_policy"))
	})
}

func TestFailoverPromotesTheLaggingReplica(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		node := c.Node(0)
		require.Equal(t, strings.Repeat("0", 40), info(t, node, "replication", "master_replid2"))
		for range 2 { // a promoted replica can fail over in turn
			set(t, node, "replicated", time.Hour)
			require.NoError(t, c.LagReplica(0))
			set(t, node, "lost", time.Hour)
			runID, replID := info(t, node, "server", "run_id"), info(t, node, "replication", "master_replid")

			require.NoError(t, c.Failover(0))
			assert.Equal(t, []string{"replicated"}, keys(t, node))
			assert.Equal(t, "master", info(t, node, "replication", "role"))
			assert.NotEqual(t, runID, info(t, node, "server", "run_id"))
			assert.NotEqual(t, replID, info(t, node, "replication", "master_replid"))
			assert.Equal(t, replID, info(t, node, "replication", "master_replid2"))
		}
		require.NoError(t, c.Restart(0))
		assert.Empty(t, keys(t, node))
	})
}

func TestKeyLivesThroughItsLastMillisecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := testenv.Simulated(t, 1).Node(0)
		time.Sleep(400 * time.Microsecond)
		require.NoError(t, node.Eval(t.Context(), "return redis.call('set', 'k', 1, 'px', 100)", nil).Err())
		assert.Equal(t, 100*time.Millisecond, node.PTTL(t.Context(), "k").Val())
		time.Sleep(100*time.Millisecond + 599*time.Microsecond)
		assert.Equal(t, []string{"k"}, keys(t, node))
		assert.Zero(t, node.PTTL(t.Context(), "k").Val())
		time.Sleep(time.Microsecond)
		assert.Empty(t, keys(t, node))
	})
}

func TestTimeExpiryAndUptimeFollowTheNodesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testenv.Simulated(t, 1, chaos.WithUptime(time.Minute))
		ctx, node := t.Context(), c.Node(0)
		ahead := func() time.Duration { return time.Until(node.Time(ctx).Val()) }
		set(t, node, "k", time.Minute)

		require.NoError(t, c.StepClock(0, -10*time.Second))
		assert.Equal(t, -10*time.Second, ahead())
		assert.Equal(t, 70*time.Second, node.PTTL(ctx, "k").Val())
		assert.Equal(t, "50", info(t, node, "server", "uptime_in_seconds"))

		require.NoError(t, c.DriftClock(0, 1.5))
		time.Sleep(40 * time.Second)
		assert.Equal(t, 10*time.Second, ahead())
		assert.Equal(t, 10*time.Second, node.PTTL(ctx, "k").Val())

		require.NoError(t, c.StepClock(0, 11*time.Second))
		assert.Empty(t, keys(t, node))
		require.NoError(t, c.Restart(0))
		assert.Equal(t, 21*time.Second, ahead())

		for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
			assert.ErrorContains(t, c.DriftClock(0, rate), "rate must be positive")
		}
	})
}

func TestRealClocksCannotBeMoved(t *testing.T) {
	c := testenv.Real(t, 1)
	assert.ErrorIs(t, c.StepClock(0, time.Second), errors.ErrUnsupported)
	assert.ErrorIs(t, c.DriftClock(0, 1.01), errors.ErrUnsupported)
}

func TestImpossibleFaultsSayWhy(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		assert.EqualError(t, c.Kill(2), "chaos: kill node 2: the nodes are 0 to 1")
		assert.ErrorContains(t, c.RestartStale(0), "call Snapshot first")
		assert.ErrorContains(t, c.Failover(0), "call LagReplica first")
		require.NoError(t, c.Freeze(0))
		assert.ErrorContains(t, c.Flush(0), "frozen")
		require.NoError(t, c.Kill(1))
		assert.ErrorContains(t, c.Evict(1), "dead")
		assert.ErrorContains(t, c.Freeze(1), "dead")
		assert.ErrorContains(t, c.RefuseWrites(1), "dead")
		require.NoError(t, c.Close())
		assert.ErrorContains(t, c.Restart(0), "closed")
	})
}
