package node

import (
	"context"

	"github.com/redis/go-redis/v9"
)

const scanCount = 500

// Scan returns one page of the node's string keys that match a pattern, and the next cursor.
func (n *Node) Scan(ctx context.Context, cursor uint64, pattern string) ([]string, uint64, *Fault) {
	keys, next, err := n.pool.rdb.ScanType(ctx, cursor, pattern, scanCount, "string").Result()
	if err != nil {
		return nil, 0, n.requestFault(err)
	}
	return keys, next, nil
}

// Lacking returns the keys that the node does not have.
func (n *Node) Lacking(ctx context.Context, keys []string) ([]string, *Fault) {
	if len(keys) == 0 {
		return nil, nil
	}
	// Nodes nearly always agree, and then one command is enough.
	if present, err := n.pool.rdb.Exists(ctx, keys...).Result(); err == nil && present == int64(len(keys)) {
		return nil, nil
	}
	replies, err := n.pool.rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range keys {
			pipe.Exists(ctx, key)
		}
		return nil
	})
	if err != nil && !isRefusal(err) {
		return keys, n.requestFault(err)
	}
	var lacking []string
	for i, reply := range replies {
		// A key that the ACL denies is none of this client's locks.
		if present, err := reply.(*redis.IntCmd).Result(); err == nil && present == 0 {
			lacking = append(lacking, keys[i])
		}
	}
	return lacking, nil
}
