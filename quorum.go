package redlock

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/node"
)

// quorum is the configured nodes. Their traffic is carried by the goroutines of one errgroup, so a
// round reaches all of them in parallel without starting any.
type quorum struct {
	nodes []*node.Node
	group errgroup.Group
}

func majorityOf(nodes int) int { return nodes/2 + 1 }

func (q *quorum) majority() int { return majorityOf(len(q.nodes)) }

// send hands op to every node and waits for none.
func (q *quorum) send(op *node.Op) {
	for _, n := range q.nodes {
		n.Submit(op, false)
	}
}

// roundTrip is how long a majority takes to answer when nothing is queued.
func (q *quorum) roundTrip() time.Duration {
	trips := make([]time.Duration, 0, 8)
	for _, n := range q.nodes {
		trips = append(trips, n.RoundTrip())
	}
	slices.Sort(trips)
	return trips[q.majority()-1]
}

// flush waits until every node has confirmed or failed the releases sent to it.
func (q *quorum) flush() {
	var flushes sync.WaitGroup
	for _, n := range q.nodes {
		flushes.Go(n.Flush)
	}
	flushes.Wait()
}

// tally is the count of one round's replies.
type tally struct {
	majority int
	yes      int   // the most nodes that agree on a grant; permits must be for the same slot
	no       int   // the other nodes that voted
	pending  int   // may yet vote
	skipped  int   // were not asked
	slot     int32 // the slot of the yes votes
	revoked  bool
}

func granted(reply *node.Reply) bool {
	return reply.Status == node.Done || reply.Status == node.Unstamped
}

func count(replies []node.Reply) tally {
	t := tally{majority: majorityOf(len(replies))}
	for i := range replies {
		switch reply := &replies[i]; reply.Status {
		case node.Pending:
			t.pending++
		case node.Skipped:
			t.skipped++
		case node.Failed:
		default:
			t.no++
			t.revoked = t.revoked || reply.Status == node.Revoked
			if granted(reply) && (t.yes == 0 || reply.Slot != t.slot) {
				if votes := votesFor(replies[i:], reply.Slot); votes > t.yes {
					t.yes, t.slot = votes, reply.Slot
				}
			}
		}
	}
	t.no -= t.yes
	return t
}

func votesFor(replies []node.Reply, slot int32) (votes int) {
	for i := range replies {
		if granted(&replies[i]) && replies[i].Slot == slot {
			votes++
		}
	}
	return votes
}

func (t tally) won() bool      { return t.yes >= t.majority }
func (t tally) winnable() bool { return t.yes+t.pending >= t.majority }
func (t tally) denied() bool   { return t.no >= t.majority }
func (t tally) deniable() bool { return t.no+t.pending >= t.majority }

// heard reports whether a majority has voted, one way or the other; hopeless, that none can.
func (t tally) heard() bool    { return t.yes+t.no >= t.majority }
func (t tally) hopeless() bool { return t.yes+t.no+t.pending < t.majority }

// A rule says whether a round's replies so far are all that its caller needs. Every round is also
// decided when no reply is pending.
type rule func(t tally, replies []node.Reply) bool

func untilHeard(t tally, _ []node.Reply) bool { return t.heard() || t.hopeless() }

func untilAll(tally, []node.Reply) bool { return false }

func untilWonOrLost(t tally, _ []node.Reply) bool {
	return t.won() || t.hopeless() || t.heard() && !t.winnable()
}

func untilKeptOrLost(t tally, _ []node.Reply) bool {
	return t.won() || t.denied() || t.revoked || !t.winnable() && !t.deniable()
}

func untilReleased(t tally, _ []node.Reply) bool {
	return t.denied() || t.hopeless() || t.heard() && !t.deniable()
}

// round is one operation sent to all nodes. Once it is decided, tally and replies no longer change.
type round struct {
	op     node.Op
	quorum *quorum
	rule   rule
	insist bool // ask even the nodes that are known to be down
	// If patience is set, wait gives the remaining nodes that long once a majority has voted.
	patience time.Duration
	then     func()        // if set, is called on the decision, and nobody waits
	progress chan struct{} // otherwise signals the decision, and a majority's vote if there is patience

	mu       sync.Mutex
	tally    tally
	replies  []node.Reply
	inline   [5]node.Reply
	decided  bool
	insisted node.Set
	lease    *Lease   // is told of replies that disagree with the decision
	strays   node.Set // such nodes, until there is a lease
}

// start sends the round's operation to every node.
func (q *quorum) start(r *round) *round {
	q.prepare(r)
	for _, n := range q.nodes {
		n.Submit(&r.op, r.insist)
	}
	return r
}

// startPair starts two rounds on the same keys, in one request to each node.
func (q *quorum) startPair(first, second *round) {
	q.prepare(first)
	q.prepare(second)
	second.op.Paired = true
	for _, n := range q.nodes {
		n.SubmitPair(&first.op, &second.op)
	}
}

func (q *quorum) prepare(r *round) {
	r.quorum, r.op.To = q, r
	r.replies = append(r.inline[:0], make([]node.Reply, len(q.nodes))...)
	if r.then == nil {
		r.progress = make(chan struct{}, 1)
	}
}

// Receive counts one node's reply.
func (r *round) Receive(index int, reply node.Reply) {
	r.mu.Lock()
	if r.decided {
		lease := r.lease
		stray := r.strayed(&reply)
		if stray {
			r.strays |= node.SetOf(index)
		}
		r.mu.Unlock()
		if stray && lease != nil {
			lease.mend(index, reply.Status == node.Revoked)
		}
		return
	}
	r.record(index, reply)
	wasHeard := r.tally.majority > 0 && r.tally.heard()
	r.tally = count(r.replies)
	reserves := r.callUpReserves()
	r.decided = r.tally.pending == 0 || r.rule(r.tally, r.replies)
	decided, newlyHeard := r.decided, r.patience > 0 && !wasHeard && r.tally.heard()
	r.mu.Unlock()

	for _, n := range reserves {
		n.Submit(&r.op, true)
	}
	switch {
	case decided && r.then != nil:
		r.then()
	case decided || newlyHeard:
		select {
		case r.progress <- struct{}{}:
		default:
		}
	}
}

func (r *round) record(index int, reply node.Reply) {
	if reply.Server != nil && reply.Status != node.Failed {
		for i := range r.replies {
			if other := &r.replies[i]; other.Server != nil && other.Status != node.Failed && *other.Server == *reply.Server {
				reply.Status, reply.Cause = node.Failed, node.Duplicate(r.quorum.nodes[i].Addr)
				break
			}
		}
	}
	// A node that skipped a release has also kept it for later, so it may now run twice.
	if reply.Status == node.Gone && r.op.Kind == node.Release && r.insisted&node.SetOf(index) != 0 {
		reply.Status = node.Done
	}
	r.replies[index] = reply
}

// callUpReserves returns the skipped nodes if there is no majority without them: they may be back.
func (r *round) callUpReserves() (reserves []*node.Node) {
	if r.tally.skipped == 0 || !r.tally.hopeless() {
		return nil
	}
	for i := range r.replies {
		if r.replies[i].Status == node.Skipped {
			r.replies[i].Status = node.Pending // its Cause stays, in case the caller gives up first
			r.insisted |= node.SetOf(i)
			reserves = append(reserves, r.quorum.nodes[i])
		}
	}
	r.tally = count(r.replies)
	return reserves
}

// strayed reports whether a node's reply leaves it at odds with the lease that this round took or kept.
func (r *round) strayed(reply *node.Reply) bool {
	switch reply.Status {
	case node.Busy, node.Gone, node.Revoked:
		return true
	default:
		return granted(reply) && reply.Slot != r.tally.slot
	}
}

// follow has the lease mend every node that disagreed with it in this decided round, or still will.
func (r *round) follow(lease *Lease) {
	r.mu.Lock()
	r.lease = lease
	strays := r.strays
	r.mu.Unlock()
	for i := range r.replies {
		if strays&node.SetOf(i) != 0 || r.strayed(&r.replies[i]) {
			lease.mend(i, false)
		}
	}
}

// closeSplit decides a round that nobody waits for, if a majority has voted and some have voted no.
func (r *round) closeSplit() {
	r.mu.Lock()
	split := !r.decided && r.tally.no > 0 && r.tally.heard()
	r.decided = r.decided || split
	r.mu.Unlock()
	if split {
		r.then()
	}
}

// wait blocks until the round is decided. If ctx or the patience ends first, it closes the count
// as it stands. No wait outlasts the node timeouts.
func (r *round) wait(ctx context.Context) *round {
	var outOfPatience <-chan time.Time
	for {
		giveUp := true
		select {
		case <-r.progress:
			giveUp = false
		case <-outOfPatience:
		case <-ctx.Done():
		}
		r.mu.Lock()
		if giveUp && !r.decided {
			r.decided, r.tally = true, count(r.replies)
		}
		decided := r.decided
		r.mu.Unlock()
		if decided {
			return r
		}
		outOfPatience = time.After(r.patience)
	}
}
