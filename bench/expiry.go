package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// readExpiries asks the nodes when each key expires. They run on this machine, so their clock is
// that of an instant. It reports false if they are older than Redis 7, and cannot say.
func (t trial) readExpiries(ctx context.Context, all []*takeover, cutAt instant) (known bool, err error) {
	const pipelineLength = 1000
	for chunk := range slices.Chunk(all, pipelineLength) {
		expiries := make([][]instant, len(chunk))
		for _, node := range t.bed.members(t.cell) {
			pipeline, replies := t.bed.nodes[node].Pipeline(), make([]*redis.DurationCmd, len(chunk))
			for i, o := range chunk {
				replies[i] = pipeline.PExpireTime(ctx, o.name)
			}
			if _, err := pipeline.Exec(ctx); redis.HasErrorPrefix(err, "unknown command") {
				return false, nil
			} else if err != nil {
				return false, fmt.Errorf("read the keys' expiry: %w", err)
			}
			for i, reply := range replies {
				// A missing key gives a negative time, and may have been gone since the cut.
				expiries[i] = append(expiries[i], max(instantOf(time.Unix(0, 0).Add(reply.Val())), cutAt))
			}
		}
		for i, o := range chunk {
			o.expired = onMajority(expiries[i])
		}
	}
	return true, nil
}

// onMajority returns when a majority of the nodes' times have passed.
func onMajority(times []instant) instant { return slices.Sorted(slices.Values(times))[len(times)/2] }
