package node

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// idleNode returns a node whose senders never start, so that a test can take its batches.
func idleNode(t *testing.T) *Node {
	t.Helper()
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"})
	n := New(protocol.NewNodeID("node"), rdb, &Config{
		Timeout: time.Hour, Now: func() protocol.Time { return 1 }, Go: func(func() error) {}, Changed: func(*Node) {},
	})
	t.Cleanup(func() {
		n.Stop()
		rdb.Close()
	})
	return n
}

// submit queues an operation of an owner that has the key on the node.
func submit(n *Node, verb wire.Verb, key string, due protocol.Time) *Op {
	claim := NewClaim([]wire.Key{wire.NewKey(key)}, []*Node{n})
	claim.traces[0].sent = true
	claim.holdUntil(protocol.Never)
	op := claim.Op(wire.Op{Verb: verb})
	op.Due = due
	n.Submit(&op, false)
	return &op
}

func nextBatch(n *Node) *batch {
	b := &batch{}
	n.fill(b, 1<<20)
	n.flying.add(b)
	return b
}

func TestReleasesAndRenewalsLeaveBeforeBidsAndRenewalsByDueTime(t *testing.T) {
	n := idleNode(t)
	bid, late, soon, release := submit(n, wire.Acquire, "a", 0), submit(n, wire.Renew, "b", 9), submit(n, wire.Renew, "c", 5), submit(n, wire.Release, "d", 0)
	assert.Equal(t, []*Op{release, soon, late, bid}, nextBatch(n).ops)
}

func TestNeitherReleasesNorRenewalsStarveAndBidsWaitForBoth(t *testing.T) {
	n := idleNode(t)
	submit(n, wire.Acquire, "bid", 0)
	for i := range 3000 {
		submit(n, wire.Release, "release"+strconv.Itoa(i), 0)
		submit(n, wire.Renew, "renew"+strconv.Itoa(i), 5)
	}
	verbs := map[wire.Verb]int{}
	for _, op := range nextBatch(n).ops {
		verbs[op.Verb]++
	}
	assert.Equal(t, map[wire.Verb]int{wire.Release: maxOrdered / 2, wire.Renew: wire.MaxKeys - maxOrdered/2}, verbs)
}

func TestOperationsOnOneKeyKeepTheirOrderAcrossBatches(t *testing.T) {
	n := idleNode(t)
	submit(n, wire.Release, "x", 0)
	first := nextBatch(n)
	same, other := submit(n, wire.Acquire, "x", 0), submit(n, wire.Acquire, "y", 0)
	assert.Equal(t, []*Op{other}, nextBatch(n).ops)
	n.land(first)
	assert.Equal(t, []*Op{same}, nextBatch(n).ops)
}

func TestAReleaseWaitsForItsOwnRenewalAndReplacesOneThatHasNotLeft(t *testing.T) {
	n := idleNode(t)
	renewal := submit(n, wire.Renew, "x", 5)
	first := nextBatch(n)
	n.Submit(renewal, false)
	renewal.Claim.End()
	release := renewal.Claim.Op(wire.Op{Verb: wire.Release})
	n.Submit(&release, false)
	assert.Empty(t, nextBatch(n).ops)
	n.land(first)
	assert.Equal(t, []*Op{&release}, nextBatch(n).ops)
}

func TestAFailureKeepsReleasesAndRenewalsQueued(t *testing.T) {
	n := idleNode(t)
	release, renewal := submit(n, wire.Release, "a", 0), submit(n, wire.Renew, "b", 5)
	submit(n, wire.Acquire, "c", 0)
	failed := nextBatch(n)
	later := submit(n, wire.Renew, "d", 9)
	n.batchFailed(failed, errOverloaded)

	n.mu.Lock()
	defer n.mu.Unlock()
	n.land(failed)
	require.Equal(t, []*Op{release, renewal, later}, nextBatch(n).ops)
}

// The node changes the options of a copy of the client, which go-redis does not promise to keep apart.
func TestTheUsersOptionsStayAsTheyAre(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1", MaxRetries: 7, ContextTimeoutEnabled: true})
	defer rdb.Close()
	n := New(protocol.NewNodeID("node"), rdb, &Config{Timeout: time.Second})
	defer n.Stop()
	assert.Zero(t, n.pool.rdb.Options().MaxRetries)
	assert.Equal(t, 7, rdb.Options().MaxRetries)
	assert.True(t, rdb.Options().ContextTimeoutEnabled)
}
