package redlock

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/topology"
	"github.com/redlock/redlock/internal/wire"
)

// acquire is the Redlock algorithm, https://redis.io/docs/latest/develop/clients/patterns/distributed-locks/,
// with a fencing token added. Every kind of lock is taken here.
func (c *call) acquire(b *bid) (*Lease, *Error) {
	client, votes := c.client, &b.ballot

	// 1 and 2. Note the time, and ask all nodes in parallel for the same key with the same random value.
	// Each node's goroutine reads the clock just before its request leaves.
	if !b.asked {
		client.quorum.ask(&b.round)
	}
	b.wait(c.ctx)

	// 3. The lock is acquired only if a majority granted it...
	refusal := c.refusal(b)
	if votes.Won() {
		refusal = c.storeToken(b)
	}
	if refusal == nil {
		// 4. ...and there is time left. It is valid for the TTL, less the time taken, less clock drift.
		now := client.clock.now()
		validity := client.validity.Grant(now, client.keeper.count(), c.Terms, votes)
		if validity.Usable(now, votes.Start(), b.roundTrip) && !c.interrupted() {
			return newGrant(c, b, validity, now), nil
		}
		refusal = newError(c.name, ErrNoQuorum, "the nodes took %v to grant a lease that is valid for %v",
			now.Sub(votes.Start()), client.validity.Of(b.op.Lifetime.TTL.For))
	}

	// 5. Otherwise release on all nodes, even those that seem not to have granted it.
	client.quorum.tell(c.undo(b))
	return nil, refusal
}

// quorum is the configured nodes. Each has goroutines of its own in one errgroup, which carry the requests
// of all calls in batches. So a round reaches every node in parallel without starting any.
type quorum struct {
	nodes []*node.Node
	ids   protocol.Nodes
	group errgroup.Group

	lastToken atomic.Int64 // that was proposed
}

func (q *quorum) start(masters []topology.Master, clock *clock, config node.Config) {
	config.Now, config.Go = clock.now, q.group.Go
	for _, master := range masters {
		q.nodes, q.ids = append(q.nodes, node.New(master.ID, master.Client, &config)), append(q.ids, master.ID)
	}
}

func (q *quorum) node(id protocol.NodeID) *node.Node { return q.nodes[slices.Index(q.ids, id)] }

// ask sends a round's operation to every node. Their votes go to the round.
func (q *quorum) ask(r *round) *round {
	r.open(q)
	for _, n := range q.nodes {
		r.submit(n, r.insist)
	}
	return r
}

// askPair asks for a release and then a bid on the same keys, in one request to each node.
func (q *quorum) askPair(release, bid *round) {
	release.open(q)
	bid.open(q)
	bid.op.Paired = true
	for _, n := range q.nodes {
		released, granted := n.SubmitPair(&release.op, &bid.op)
		release.known(released)
		bid.known(granted)
	}
}

// tell sends op to every node and waits for none.
func (q *quorum) tell(op *node.Op) {
	for _, n := range q.nodes {
		n.Submit(op, false)
	}
}

// each runs do for all nodes in parallel, and waits for them.
func (q *quorum) each(do func(*node.Node)) {
	var all errgroup.Group
	for _, n := range q.nodes {
		all.Go(func() error {
			do(n)
			return nil
		})
	}
	_ = all.Wait() // a node's failure is its own result, and stops no other
}

func (q *quorum) claim(keys []wire.Key) *node.Claim { return node.NewClaim(keys, q.nodes) }

// roundTrip is how long a majority takes to answer when nothing is queued.
func (q *quorum) roundTrip() time.Duration {
	trips := make([]time.Duration, 0, 8)
	for _, n := range q.nodes {
		trips = append(trips, n.RoundTrip())
	}
	return protocol.AtMost(trips)
}

func (q *quorum) knowsTime() bool {
	return slices.ContainsFunc(q.nodes, func(n *node.Node) bool { return n.RoundTrip() > 0 })
}

// timeAt is the time of the nodes, in µs, for tokens and tickets: the median of those that have answered,
// and 0 until one has. The client's own wall clock plays no part.
func (q *quorum) timeAt(t protocol.Time) int64 {
	times := make([]int64, 0, 8)
	for _, n := range q.nodes {
		if nodeTime, known := n.TimeAt(t); known {
			times = append(times, nodeTime)
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func (q *quorum) proposeToken(now protocol.Time) int64 {
	for nodeTime := q.timeAt(now); ; {
		last := q.lastToken.Load()
		if token := protocol.Propose(last, nodeTime); q.lastToken.CompareAndSwap(last, token) {
			return token
		}
	}
}

// faults lists the nodes that could not vote when they were last heard from, but for those already listed.
func (q *quorum) faults(listed []*NodeError) []*NodeError {
	for _, n := range q.nodes {
		fault := n.Fault()
		if fault != nil && !slices.ContainsFunc(listed, func(e *NodeError) bool { return e.Addr == n.ID.String() }) {
			listed = append(listed, nodeError(n.ID, fault))
		}
	}
	return listed
}
