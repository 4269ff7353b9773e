package protocol

import (
	"iter"
	"math"
	"time"
)

// Terms is what a call asks for, as far as time goes.
type Terms struct {
	TTL       time.Duration
	MinHold   time.Duration
	MaxHold   time.Duration // 0 for none
	NoRenewal bool
}

// Bid is the lifetime that a bid asks for. It is within the maximum hold, so that a crash cannot exceed that.
func (v Validity) Bid(terms Terms) Lifetime {
	ttl := terms.TTL
	if terms.MaxHold > 0 {
		ttl = min(ttl, v.Covering(terms.MaxHold))
	}
	return Lifetime{TTL: Term{For: ttl}, MinHold: Term{For: v.Covering(terms.MinHold)}}
}

// Propose returns a token that the nodes will most likely accept: their time in µs, or just above the
// client's last proposal. Safety never rests on it. A last proposal far ahead means that the clocks went back.
func Propose(last, nodeTime int64) int64 {
	const maxLead = 100_000
	if last >= nodeTime && last-nodeTime < maxLead {
		return last + 1
	}
	return nodeTime
}

// Token returns the token of a won bid: one that is above the marks of the majority that granted. It is
// the proposal if a majority stored that. Otherwise a second round must store it before it is used.
func (b *Ballot) Token(proposal int64) (token int64, stored bool) {
	stamped, highest := 0, int64(0)
	for vote := range b.winners() {
		if vote.Answer == Done {
			stamped, highest = stamped+1, max(highest, proposal)
		} else {
			highest = max(highest, vote.Mark)
		}
	}
	if b.enough(stamped) {
		return proposal, true
	}
	return highest + 1, false
}

// Start is when the first of the requests that won the ballot left.
func (b *Ballot) Start() Time {
	start := Never
	for vote := range b.winners() {
		start = min(start, vote.Sent)
	}
	return start
}

// Room is how many more calls of the same mode the nodes that granted a bid would admit.
func (b *Ballot) Room(mode Mode) int {
	room := max(int(mode.Permits)-1, 0)
	if mode.Shared {
		room = math.MaxInt
	}
	for vote := range b.winners() {
		room = min(room, int(vote.Room))
	}
	return room
}

// Rival is the earliest ticket that a won bid left waiting, or 0.
func (b *Ballot) Rival() (ticket int64) {
	for vote := range b.winners() {
		if vote.Rival != 0 && (ticket == 0 || vote.Rival < ticket) {
			ticket = vote.Rival
		}
	}
	return ticket
}

// NextSlot is the permit to ask for after a refusal: the furthest that any node offered. Each offers its
// first free slot from the one asked for, so this finds one that is free on all of them if there is any.
func (b *Ballot) NextSlot(asked, permits int32) int32 {
	if permits == 0 {
		return 0
	}
	var furthest int32
	for i := range b.Votes {
		if vote := &b.Votes[i]; vote.Granted() {
			furthest = max(furthest, (vote.Slot-asked+permits)%permits)
		}
	}
	return (asked + furthest) % permits
}

// Busy reports whether a majority voted on a bid, and refused it.
func (b *Ballot) Busy() bool { return b.Heard() && !b.Won() }

// BlockedKey is which of a refused bid's keys to wait for.
func (b *Ballot) BlockedKey() int {
	for obstacle := range b.obstacles() {
		return obstacle.Key
	}
	return 0
}

func (b *Ballot) obstacles() iter.Seq[*Obstacle] {
	return func(yield func(*Obstacle) bool) {
		for i := range b.Votes {
			if obstacle := b.Votes[i].Obstacle; obstacle != nil && !yield(obstacle) {
				return
			}
		}
	}
}

// grants returns the nodes that granted a bid, whatever the slot.
func (b *Ballot) grants() (nodes Nodes) {
	for i := range b.Votes {
		if b.Votes[i].Granted() {
			nodes = append(nodes, b.Votes[i].Node)
		}
	}
	return nodes
}
