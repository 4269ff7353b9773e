package chaos_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

// The real servers in this test check the expectations themselves.
func TestScriptsBehaveAsOnRedis(t *testing.T) {
	results := map[string]any{
		`return {1, 'two', {3.9, true}, false, nil, 'unreached'}`:                             []any{int64(1), "two", []any{int64(3), int64(1)}, nil},
		`return {#KEYS, #ARGV, KEYS[1], ARGV[1]}`:                                             []any{int64(1), int64(1), "k", "名 \x00\r\n"},
		`return redis.call('SET', KEYS[1], 1).ok`:                                             "OK",
		`return redis.status_reply('FINE')`:                                                   "FINE",
		`return redis.call('GET', 'none') == false`:                                           int64(1),
		`redis.call('SET', KEYS[1], 2^53 - 1) return redis.call('GET', KEYS[1])`:              "9007199254740991",
		`return string.format('%d', 2^53 - 1)`:                                                "9007199254740991",
		`redis.call('HSET', 'h', 'a', 1) return redis.call('HMGET', 'h', 'z', 'a')`:           []any{nil, "1"},
		`return redis.call('ZRANGE', 'none', 0, -1)`:                                          []any{},
		`return redis.call('PTTL', 'none')`:                                                   int64(-2),
		`return redis.call('PUBLISH', 'c', 'm')`:                                              int64(0),
		`return #redis.call('TIME')`:                                                          int64(2),
		`return type(redis.pcall('NOSUCH').err)`:                                              "string",
		`return (pcall(redis.call, 'NOSUCH')) == false`:                                       int64(1),
		`return cjson.decode(cjson.encode({7}))`:                                              []any{int64(7)},
		`local t = {} for i = 1, 7000 do t[i] = i end return redis.call('EXISTS', unpack(t))`: int64(0),
	}
	failures := map[string]string{
		`redis.call('SET', KEYS[1], 1) return redis.call('HGET', KEYS[1], 'f')`: "WRONGTYPE",
		`return redis.error_reply('MINE went wrong')`:                           "MINE went wrong",
		`error('thrown')`:              "thrown",
		`leak = 1`:                     "ERR",
		`return missing`:               "nonexistent global variable 'missing'",
		`return redis.call('GET', {})`: "must be strings or integers",
		`return redis.call('MULTI')`:   "not allowed from script",
		`return (`:                     "Error compiling script",
	}
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		eval := func(script string) *redis.Cmd {
			return c.Node(0).Eval(t.Context(), script, []string{"k"}, "名 \x00\r\n")
		}
		for script, want := range failures {
			assert.ErrorContains(t, eval(script).Err(), want, script)
		}
		for script, want := range results {
			got, err := eval(script).Result()
			assert.NoError(t, err, script)
			assert.Equal(t, want, got, script)
		}
	})
}

func TestScriptsUseTheCallersDatabaseAndTransaction(t *testing.T) {
	onEveryKind(t, func(t *testing.T, c *chaos.Cluster) {
		t.Helper()
		ctx := t.Context()
		incr := redis.NewScript("return redis.call('INCR', 'n')")
		conn := impatient(t, c.Node(0)).Conn()
		defer conn.Close()
		require.NoError(t, conn.Select(ctx, 3).Err())
		assert.Equal(t, int64(1), incr.Run(ctx, conn, nil).Val())
		assert.Equal(t, int64(1), incr.Run(ctx, c.Node(0), nil).Val())

		transaction := conn.TxPipeline()
		second := incr.EvalSha(ctx, transaction, nil)
		_, err := transaction.Exec(ctx)
		require.NoError(t, err)
		assert.Equal(t, int64(2), second.Val())

		require.NoError(t, conn.ScriptFlush(ctx).Err())
		assert.ErrorContains(t, incr.EvalSha(ctx, conn, nil).Err(), "NOSCRIPT")
	})
}

func BenchmarkEmbeddedScript(b *testing.B) {
	node := testenv.Simulated(b, 1).Node(0)
	script := redis.NewScript("redis.call('TIME') redis.call('INFO', 'server') return redis.call('SET', 'k', 1, 'PX', 1000)")
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, script.Run(b.Context(), node, nil).Err())
	}
}
