package chaos_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func TestCutIsSilentAndTouchesOnlyItsOwnPath(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link := c.NewLink()
		for _, cut := range []func(...int){link.Cut, link.CutRequests} {
			client := impatient(t, link.Clients()[0])
			before := link.Requests(0)
			cut(0)
			requireSilence(t, client)
			requireSilence(t, client) // on a new connection
			assert.Equal(t, before, link.Requests(0))
			assert.NoError(t, link.Clients()[1].Ping(t.Context()).Err())
			assert.NoError(t, c.NewLink().Clients()[0].Ping(t.Context()).Err())
			link.Heal()
			assert.NoError(t, client.Ping(t.Context()).Err())
			assert.Empty(t, keys(t, c.Node(0)))
		}
	})
}

func TestCutHidesTheDeathOfANode(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link := c.NewLink()
		client := impatient(t, link.Clients()[0])
		link.Cut()
		require.NoError(t, c.Kill(0))
		requireSilence(t, client)
		requireSilence(t, client)
	})
}

func TestCutRepliesLetsTheCommandRun(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link := c.NewLink()
		client := impatient(t, link.Clients()[0])
		link.CutReplies()
		requireSilence(t, client)
		awaitCount(t, c.Node(0), "1")
	})
}

func TestHealDropsOnlyConnectionsThatLostBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testenv.Simulated(t, 1)
		ctx, link := t.Context(), c.NewLink()
		subscribe := func(channel string) *redis.PubSub {
			sub := link.Clients()[0].Subscribe(ctx, channel)
			t.Cleanup(func() { sub.Close() })
			_, err := sub.Receive(ctx)
			require.NoError(t, err)
			return sub
		}
		damaged, idle := subscribe("damaged"), subscribe("idle")
		link.Cut()
		c.Node(0).Publish(ctx, "damaged", "lost")
		time.Sleep(time.Second)
		link.Heal()
		c.Node(0).Publish(ctx, "damaged", "after the gap")
		c.Node(0).Publish(ctx, "idle", "hello")

		_, err := damaged.ReceiveTimeout(ctx, time.Second)
		assert.EqualError(t, err, "EOF")
		message, err := idle.ReceiveMessage(ctx)
		require.NoError(t, err)
		assert.Equal(t, "hello", message.Payload)
	})
}

func TestSilentConnectionsStaySilentAndNewOnesWork(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link := c.NewLink()
		first, second := impatient(t, link.Clients()[0]), impatient(t, link.Clients()[0])
		elsewhere := impatient(t, link.Clients()[1])
		link.Silence(0)
		requireSilence(t, first)
		assert.NoError(t, first.Ping(t.Context()).Err()) // on a new connection
		assert.NoError(t, elsewhere.Ping(t.Context()).Err())
		link.Heal()
		requireSilence(t, second)
		assert.Empty(t, keys(t, c.Node(0)))
	})
}

func TestNeitherEndOfASilentConnectionSeesTheOtherClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testenv.Simulated(t, 1)
		ctx, link := t.Context(), c.NewLink()
		client := impatient(t, link.Clients()[0])
		sub := client.Subscribe(ctx, "c")
		_, err := sub.Receive(ctx)
		require.NoError(t, err)
		link.Silence()
		require.NoError(t, sub.Close())
		time.Sleep(time.Minute)
		assert.Equal(t, int64(1), c.Node(0).Publish(ctx, "c", "m").Val())
		require.NoError(t, c.Restart(0))
		time.Sleep(time.Second)
		requireSilence(t, client)
	})
}

func TestThrottleIsSharedByConnectionsAndLimitsEachWay(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link, value := c.NewLink(), strings.Repeat("x", 20_000)
		clients := []*redis.Client{impatient(t, link.Clients()[0]), impatient(t, link.Clients()[0])}
		link.Throttle(400_000, 0)
		for _, request := range [][]any{{"SET", "k", value}, {"GET", "k"}} {
			start := time.Now()
			var calls sync.WaitGroup
			for _, client := range clients {
				calls.Go(func() { assert.NoError(t, client.Do(t.Context(), request...).Err()) })
			}
			calls.Wait()
			assert.GreaterOrEqual(t, time.Since(start), 100*time.Millisecond, request[0])
		}
		assert.Equal(t, value, clients[0].Get(t.Context(), "k").Val())
	})
}

func TestThrottledConnectionsTakeTurnsUntilHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, link := t.Context(), testenv.Simulated(t, 1).NewLink()
		bulk, other := impatient(t, link.Clients()[0]), impatient(t, link.Clients()[0])
		upload := func() time.Duration {
			start := time.Now()
			assert.NoError(t, bulk.Set(ctx, "k", strings.Repeat("x", 10_000), 0).Err())
			return time.Since(start)
		}
		link.Throttle(10_000)
		before := link.Requests(0)
		assert.InDelta(t, time.Second, upload(), float64(10*time.Millisecond))
		assert.Equal(t, before+1, link.Requests(0))

		time.AfterFunc(100*time.Millisecond, func() {
			assert.NoError(t, other.Ping(ctx).Err())
			link.Heal()
		})
		assert.Less(t, upload(), 120*time.Millisecond)
	})
}

func TestHeldRequestArrivesAfterALaterOne(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		link := c.NewLink()
		for _, release := range []func(...int){link.Deliver, link.Heal} {
			client := impatient(t, link.Clients()[0])
			link.HoldRequests(0)
			requireSilence(t, client) // and the client closes that connection
			link.PassNew(0)
			require.NoError(t, client.Set(t.Context(), "n", 10, 0).Err())
			require.Equal(t, "10", c.Node(0).Get(t.Context(), "n").Val())
			release(0)
			awaitCount(t, c.Node(0), "11")
		}
	})
}

func TestDelayIsPaidOncePerPipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := testenv.Simulated(t, 1).NewLink()
		client := impatient(t, link.Clients()[0])
		send := func() {
			_, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
				for range 500 {
					p.Incr(t.Context(), "n")
				}
				return nil
			})
			require.NoError(t, err)
		}
		send() // go-redis keeps separate connections for pipelines
		link.Delay(10 * time.Millisecond)
		start, before := time.Now(), link.Requests(0)
		send()
		assert.WithinRange(t, time.Now(), start.Add(10*time.Millisecond), start.Add(10500*time.Microsecond))
		assert.Equal(t, before+1, link.Requests(0))
	})
}

func TestDelayAndResetWorkThroughTheProxies(t *testing.T) {
	link := testenv.Embedded(t, 1).NewLink()
	client := redis.NewClient(&redis.Options{Addr: link.Addrs()[0]})
	defer client.Close()
	sub := client.Subscribe(t.Context(), "c")
	defer sub.Close()
	_, err := sub.Receive(t.Context())
	require.NoError(t, err)

	link.Delay(20 * time.Millisecond)
	start := time.Now()
	require.NoError(t, sub.Ping(t.Context()))
	_, err = sub.Receive(t.Context())
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(start), 20*time.Millisecond)

	link.Reset()
	_, err = sub.Receive(t.Context())
	assert.Error(t, err)
	assert.NoError(t, client.Ping(t.Context()).Err())
}

func TestIdleConnectionToARestartedNodeIsNotReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testenv.Simulated(t, 1)
		client := impatient(t, c.NewLink().Clients()[0])
		require.NoError(t, c.Restart(0))
		time.Sleep(time.Millisecond)
		assert.NoError(t, client.Ping(t.Context()).Err())
	})
}

func TestSeedDecidesMessageDelays(t *testing.T) {
	run := func(seed uint64) (took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			client := testenv.Simulated(t, 1, chaos.WithSeed(seed)).NewLink().Clients()[0]
			start := time.Now()
			for range 20 {
				require.NoError(t, client.Ping(t.Context()).Err())
			}
			took = time.Since(start)
		})
		return took
	}
	first := run(1)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first, run(2))
}
