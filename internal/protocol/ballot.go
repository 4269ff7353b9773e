package protocol

import (
	"iter"
	"time"
)

// Answer is the gist of a Vote.
type Answer uint8

// The answers.
const (
	Pending   Answer = iota // none yet
	Done                    // granted, kept or released
	Unstamped               // granted, but the token was not stored
	Busy                    // something else has the key, or is ahead in its queue
	Gone                    // the owner does not have the key
	Revoked                 // the owner has the key and may not keep it
	Failed                  // the node gives no vote
	Skipped                 // the node is known to be down, and was not asked
)

// Vote is one node's answer to one request.
type Vote struct {
	Node     NodeID
	Server   ServerID
	Slot     int32 // the permit granted
	Answer   Answer
	Room     uint8     // Done: at most this many more permits are to be had
	Sent     Time      // read before the request left
	Mark     int64     // Unstamped: the node's token mark
	Rival    int64     // Done: the ticket of the first waiter left behind, or 0
	Obstacle *Obstacle // Busy: what was in the way
	Cause    error     // Busy, Failed and Skipped: the reason, for people
}

// Granted reports whether the node did what was asked.
func (v *Vote) Granted() bool { return v.Answer == Done || v.Answer == Unstamped }

func (v *Vote) counts() bool { return v.Answer != Pending && v.Answer != Failed && v.Answer != Skipped }

// Obstacle is what kept a bid from a key on one node.
type Obstacle struct {
	Key     int           // which of the bid's keys
	ID      string        // equal on nodes that are blocked by the same thing
	Left    time.Duration // until it goes by itself; negative for never
	Foreign bool          // not made by this library, so its release will wake nobody
	Full    bool          // a group of permit holders, who may be different ones on each node
}

// Duplicate is why a node has no vote: the same server has already voted for another.
type Duplicate struct{ Of NodeID }

func (d *Duplicate) Error() string {
	return "is the same server as " + d.Of.String() + " and has only one vote; list each server once"
}

// Ballot is the votes of one round, one for each node. It must not be copied once it is open.
type Ballot struct {
	Votes []Vote

	yes     int   // the most nodes that agree on a grant; permits must be for the same slot
	no      int   // the other nodes that voted
	pending int   // may yet vote
	slot    int32 // of the yes votes
	revoked bool
	inline  [5]Vote
}

// Open makes the vote of each node pending.
func (b *Ballot) Open(nodes Nodes) {
	b.Votes, b.pending = b.inline[:0], len(nodes)
	for _, node := range nodes {
		b.Votes = append(b.Votes, Vote{Node: node})
	}
}

// Cast records a node's vote, in place of any earlier one. A server has one vote, however many nodes lead to it.
func (b *Ballot) Cast(vote *Vote) {
	var own, twin *Vote
	for i := range b.Votes {
		switch other := &b.Votes[i]; {
		case other.Node == vote.Node:
			own = other
		case other.Server == vote.Server && vote.Server != 0 && other.counts():
			twin = other
		}
	}
	*own = *vote
	if twin != nil && vote.counts() {
		*own = Vote{Node: vote.Node, Answer: Failed, Cause: &Duplicate{Of: twin.Node}}
	}
	b.tally()
}

func (b *Ballot) tally() {
	b.yes, b.no, b.pending, b.slot, b.revoked = 0, 0, 0, 0, false
	for i := range b.Votes {
		vote := &b.Votes[i]
		if vote.Answer == Pending {
			b.pending++
		}
		if !vote.counts() {
			continue
		}
		b.no++
		b.revoked = b.revoked || vote.Answer == Revoked
		if vote.Granted() && (b.yes == 0 || vote.Slot != b.slot) {
			if votes := b.votesFor(vote.Slot); votes > b.yes {
				b.yes, b.slot = votes, vote.Slot
			}
		}
	}
	b.no -= b.yes
}

func (b *Ballot) votesFor(slot int32) (votes int) {
	for i := range b.Votes {
		if b.Votes[i].Granted() && b.Votes[i].Slot == slot {
			votes++
		}
	}
	return votes
}

// Recall returns the skipped nodes if there is no majority without them, since they may be back. Their
// votes are pending again, and keep their Cause in case the caller gives up first.
func (b *Ballot) Recall() (skipped Nodes) {
	if !b.Hopeless() {
		return nil
	}
	for i := range b.Votes {
		if vote := &b.Votes[i]; vote.Answer == Skipped {
			vote.Answer, skipped = Pending, append(skipped, vote.Node)
		}
	}
	b.pending += len(skipped)
	return skipped
}

func (b *Ballot) enough(votes int) bool { return Enough(votes, len(b.Votes)) }

// Won reports whether a majority agreed.
func (b *Ballot) Won() bool { return b.enough(b.yes) }

// Denied reports whether a majority voted no.
func (b *Ballot) Denied() bool { return b.enough(b.no) }

// Heard reports whether a majority has voted, one way or the other.
func (b *Ballot) Heard() bool { return b.enough(b.yes + b.no) }

// Hopeless reports whether too many nodes have failed for a majority to vote.
func (b *Ballot) Hopeless() bool { return !b.enough(b.yes + b.no + b.pending) }

// Revoked reports whether any node said that the lease is revoked.
func (b *Ballot) Revoked() bool { return b.revoked }

// Unanimous reports whether every node agreed.
func (b *Ballot) Unanimous() bool { return b.yes == len(b.Votes) }

// Slot is the permit that most nodes granted.
func (b *Ballot) Slot() int32 { return b.slot }

func (b *Ballot) winnable() bool { return b.enough(b.yes + b.pending) }
func (b *Ballot) deniable() bool { return b.enough(b.no + b.pending) }

// winners yields the votes that agree.
func (b *Ballot) winners() iter.Seq[*Vote] {
	return func(yield func(*Vote) bool) {
		for i := range b.Votes {
			if vote := &b.Votes[i]; vote.Granted() && vote.Slot == b.slot && !yield(vote) {
				return
			}
		}
	}
}

// Dissents reports whether a vote, which may have come after the decision, leaves its node at odds with
// the lease that this ballot granted or kept.
func (b *Ballot) Dissents(vote *Vote) bool {
	return vote.counts() && (!vote.Granted() || vote.Slot != b.slot)
}

// A Rule says whether the votes so far are all that a round's caller needs.
type Rule func(*Ballot) bool

// Decided reports whether the rule is met, or no vote is pending.
func (b *Ballot) Decided(rule Rule) bool { return b.pending == 0 || rule(b) }

// UntilAll waits for every node.
func UntilAll(*Ballot) bool { return false }

// UntilHeard waits for a majority to vote.
func UntilHeard(b *Ballot) bool { return b.Heard() || b.Hopeless() }

// UntilUnanimousOrNot waits for as long as every node may agree.
func UntilUnanimousOrNot(b *Ballot) bool { return b.yes+b.pending < len(b.Votes) }

// UntilWonOrLost is the rule of a bid that will wait if it is refused.
func UntilWonOrLost(b *Ballot) bool { return b.Won() || b.Hopeless() || b.Heard() && !b.winnable() }

// UntilWonOrTaken is the rule of a bid that will give up if it is refused, and so needs to know by whom.
func UntilWonOrTaken(b *Ballot) bool { return b.Won() || b.Hopeless() || b.taken() }

// UntilWonOrAll is the rule of a bid that needs every vote if it is refused.
func UntilWonOrAll(b *Ballot) bool { return b.Won() || b.Hopeless() }

// UntilKeptOrLost is the rule of a round that extends a lease.
func UntilKeptOrLost(b *Ballot) bool {
	return b.Won() || b.Denied() || b.revoked || !b.winnable() && !b.deniable()
}

// UntilReleased is the rule of a release, whose caller wants to know whether the lease had been lost.
func UntilReleased(b *Ballot) bool { return b.Denied() || b.Hopeless() || b.Heard() && !b.deniable() }
