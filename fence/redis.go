package fence

import (
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	markPrefix = "redlock-fence:"
	maxArgs    = 7000 // Lua's unpack stops just short of 8,000
)

//go:embed fenced.lua
var fencedSource string

var fenced = redis.NewScript(fencedSource)

// Get is GET through [Do]. Like a write, it shuts out every lower token, so an earlier holder cannot
// change the value between this read and the write that follows. A missing key gives [redis.Nil], and is
// fenced too.
func Get(ctx context.Context, rdb redis.Scripter, token int64, key string) (string, error) {
	return Do(ctx, rdb, token, "GET", key).Text()
}

// Set is SET through [Do].
func Set(ctx context.Context, rdb redis.Scripter, token int64, key string, value any) error {
	return Do(ctx, rdb, token, "SET", key, value).Err()
}

// Do runs a command on one key, such as HGET, RPUSH or DEL, or fails with [ErrStale] if the key has been
// used with a higher token. In the same atomic step it raises the key's mark, which never expires and
// outlives the key. Every user of a key must take its token from the same lock name.
//
// The command runs in Lua, so it cannot block, its reply has the RESP2 shape, and an integer reply beyond
// 2^53 is rounded. As with any command, go-redis may send it again after a network error.
func Do(ctx context.Context, rdb redis.Scripter, token int64, command, key string, args ...any) *redis.Cmd {
	err := checkToken(token)
	_, pipelined := rdb.(redis.Pipeliner)
	switch {
	case rdb == nil:
		err = invalid("the Redis client is nil")
	case pipelined:
		err = invalid("a pipeline would hide a refusal until Exec; pass a client")
	case command == "":
		err = invalid("the command is empty")
	case key == "" || strings.HasPrefix(key, markPrefix):
		err = invalid("a key cannot be empty or start with %q", markPrefix)
	case len(args) > maxArgs:
		err = invalid("%d arguments are too many; the limit is %d", len(args), maxArgs)
	}
	if err != nil {
		return redis.NewCmdResult(nil, about(key, err))
	}
	cmd := fenced.Run(ctx, rdb, []string{key, markKey(key)}, append([]any{token, command}, args...)...)
	if err = cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
		var mark int64
		if _, mismatch := fmt.Sscanf(err.Error(), "STALETOKEN %d", &mark); mismatch == nil {
			err = stale(token, mark)
		}
		cmd.SetErr(about(key, err))
	}
	return cmd
}

// markKey returns where key's mark is. Later releases must look in the same place.
func markKey(key string) string {
	return markPrefix + "{" + slotTag(key) + "}:" + key
}

// slotTag returns the hash tag that has key's Redis Cluster slot. A key with a "}" but no tag of its own
// cannot be put in braces, and gets none.
func slotTag(key string) string {
	if !strings.Contains(key, "}") {
		return key
	}
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed {
		return tag
	}
	return ""
}
