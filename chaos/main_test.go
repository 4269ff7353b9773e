package chaos_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func TestMain(m *testing.M) {
	chaos.ServeWorker()
	logging.Disable()
	goleak.VerifyTestMain(m)
}

// onEveryKind runs a test on two nodes of each kind of cluster.
func onEveryKind(t *testing.T, test func(*testing.T, *chaos.Cluster)) {
	t.Helper()
	t.Run("simulated", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, testenv.Simulated(t, 2)) })
	})
	t.Run("embedded", func(t *testing.T) { test(t, testenv.Embedded(t, 2)) })
	t.Run("real", func(t *testing.T) { test(t, testenv.Real(t, 2)) })
}

// info reads a field of INFO from inside a script, as the lock does.
func info(t *testing.T, node *redis.Client, section, field string) string {
	t.Helper()
	text, err := node.Eval(t.Context(), "return redis.call('INFO', ARGV[1])", nil, section).Text()
	require.NoError(t, err)
	_, rest, _ := strings.Cut(text, "\r\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

// impatient returns a connected client of the same address that sends each command
// once and soon gives up on the reply.
func impatient(t *testing.T, like *redis.Client) *redis.Client {
	t.Helper()
	opts := like.Options()
	client := redis.NewClient(&redis.Options{
		Addr: opts.Addr, Dialer: opts.Dialer, MaintNotificationsConfig: opts.MaintNotificationsConfig,
		MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
	})
	t.Cleanup(func() { client.Close() })
	require.NoError(t, client.Ping(t.Context()).Err())
	return client
}

// requireSilence sends INCR n and requires that it times out.
func requireSilence(t *testing.T, client *redis.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err := client.Incr(ctx, "n").Err()
	require.NotErrorIs(t, err, io.EOF)
	var timeout interface{ Timeout() bool }
	require.ErrorAs(t, err, &timeout)
	require.True(t, timeout.Timeout(), "%v", err)
}

func awaitCount(t *testing.T, node *redis.Client, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return node.Get(t.Context(), "n").Val() == want }, 5*time.Second, time.Millisecond)
}

func keys(t *testing.T, node *redis.Client) []string {
	t.Helper()
	found, err := node.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	return found
}
