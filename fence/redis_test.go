package fence_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/fence"
	"github.com/redlock/redlock/internal/testenv"
)

func TestSetRefusesOnlyLowerTokens(t *testing.T) {
	for kind, start := range map[string]func(testing.TB, int, ...chaos.Option) *chaos.Cluster{
		"real": testenv.Real, "embedded": testenv.Embedded,
	} {
		t.Run(kind, func(t *testing.T) {
			rdb, ctx := start(t, 1).Node(0), t.Context()
			for _, token := range []int64{9, 10, 10, maxToken - 1, maxToken} {
				require.NoError(t, fence.Set(ctx, rdb, token, "a", token))
			}
			err := fence.Set(ctx, rdb, maxToken-1, "a", "late")
			require.ErrorIs(t, err, fence.ErrStale)
			assert.ErrorContains(t, err, `"a": stale token: 9007199254740990 is below 9007199254740991`)
			assert.Equal(t, "9007199254740991", rdb.Get(ctx, "a").Val())
			assert.NoError(t, fence.Set(ctx, rdb, 1, "b", ""))
		})
	}
}

func TestAReadShutsOutEarlierHolders(t *testing.T) {
	rdb, ctx := testenv.Real(t, 1).Node(0), t.Context()
	_, err := fence.Get(ctx, rdb, 6, "a")
	require.Equal(t, redis.Nil, err)
	require.ErrorIs(t, fence.Set(ctx, rdb, 5, "a", "late"), fence.ErrStale)

	const text = "STALETOKEN 9\x00\xff"
	require.NoError(t, fence.Set(ctx, rdb, 6, "a", text))
	value, err := fence.Get(ctx, rdb, 7, "a")
	require.NoError(t, err)
	assert.Equal(t, text, value)
	require.ErrorIs(t, fence.Set(ctx, rdb, 6, "a", "late"), fence.ErrStale)
	_, err = fence.Get(ctx, rdb, 6, "a")
	assert.ErrorIs(t, err, fence.ErrStale)
}

func TestDoRunsAnyCommandAndTheMarkOutlivesTheKey(t *testing.T) {
	rdb, ctx := testenv.Real(t, 1).Node(0), t.Context()
	require.NoError(t, fence.Do(ctx, rdb, 6, "RPUSH", "a", "x", 2).Err())
	items, err := fence.Do(ctx, rdb, 6, "LRANGE", "a", 0, -1).StringSlice()
	require.NoError(t, err)
	assert.Equal(t, []string{"x", "2"}, items)
	assert.Equal(t, int64(7002), fence.Do(ctx, rdb, 6, "RPUSH", "a", make([]any, 7000)...).Val())

	_, err = fence.Get(ctx, rdb, 6, "a")
	assert.True(t, redis.HasErrorPrefix(err, "WRONGTYPE"), "got %v", err)

	assert.Equal(t, int64(1), fence.Do(ctx, rdb, 6, "DEL", "a").Val())
	assert.ErrorIs(t, fence.Do(ctx, rdb, 5, "RPUSH", "a", "late").Err(), fence.ErrStale)
	assert.Zero(t, rdb.Exists(ctx, "a").Val())
}

func TestBadArgumentsTouchNoKey(t *testing.T) {
	rdb, ctx := testenv.Embedded(t, 1).Node(0), t.Context()
	for _, token := range badTokens {
		assert.ErrorIs(t, fence.Set(ctx, rdb, token, "a", 1), redlock.ErrInvalid)
	}
	assert.ErrorIs(t, fence.Set(ctx, rdb, 1, "", 1), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Set(ctx, rdb, 1, "redlock-fence:{a}:a", 1), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Do(ctx, rdb, 1, "", "a").Err(), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Do(ctx, rdb, 1, "RPUSH", "a", make([]any, 7001)...).Err(), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Set(ctx, rdb.Pipeline(), 1, "a", 1), redlock.ErrInvalid)
	assert.Empty(t, rdb.Keys(ctx, "*").Val())
}

func TestADamagedMarkAdmitsNobody(t *testing.T) {
	rdb, ctx := testenv.Real(t, 1).Node(0), t.Context()
	require.NoError(t, rdb.Set(ctx, "redlock-fence:{a}:a", "nan", 0).Err())
	assert.ErrorContains(t, fence.Set(ctx, rdb, 5, "a", 1), "not a token")
	assert.Zero(t, rdb.Exists(ctx, "a").Val())
}

// Marks outlive releases, so a change that fails this test needs a migration.
func TestRedisFormat(t *testing.T) {
	rdb, ctx := testenv.Real(t, 1).Node(0), t.Context()
	for key, mark := range map[string]string{
		"stock":         "redlock-fence:{stock}:stock",
		"{stock}":       "redlock-fence:{stock}:{stock}",
		"cart:{u7}:{x}": "redlock-fence:{u7}:cart:{u7}:{x}",
		"a{b":           "redlock-fence:{a{b}:a{b",
		"a}b":           "redlock-fence:{}:a}b",
		"a}{b":          "redlock-fence:{}:a}{b",
		"a{}{b}":        "redlock-fence:{}:a{}{b}",
	} {
		require.NoError(t, fence.Do(ctx, rdb, 1798908000123457, "SET", key, "v", "EX", 60).Err())
		assert.Equal(t, "v", rdb.Get(ctx, key).Val())
		assert.Equal(t, "1798908000123457", rdb.Get(ctx, mark).Val(), key)
		assert.Equal(t, time.Duration(-1), rdb.TTL(ctx, mark).Val(), "the mark of %q must not expire", key)

		require.NoError(t, rdb.Set(ctx, mark, "1798908000123459", 0).Err())
		assert.ErrorIs(t, fence.Set(ctx, rdb, 1798908000123458, key, "late"), fence.ErrStale)
	}
}

func TestAMarkIsInItsKeysClusterSlot(t *testing.T) {
	rdb, ctx := testenv.Real(t, 1).Node(0), t.Context()
	// The part of a key that Redis Cluster hashes, by its specification.
	hashed := func(key string) string {
		if open := strings.IndexByte(key, '{'); open >= 0 {
			if length := strings.IndexByte(key[open+1:], '}'); length > 0 {
				return key[open+1 : open+1+length]
			}
		}
		return key
	}
	for _, key := range []string{"stock", "{stock}", "cart:{u7}:{x}", "a{b", "a}{b}", "{{a}}"} {
		require.NoError(t, rdb.FlushAll(ctx).Err())
		require.NoError(t, fence.Set(ctx, rdb, 1, key, "v"))
		keys := rdb.Keys(ctx, "*").Val()
		require.Len(t, keys, 2)
		assert.Equal(t, hashed(keys[0]), hashed(keys[1]))
	}
}
