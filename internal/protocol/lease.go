package protocol

import (
	"cmp"
	"time"
)

// A lease is renewed this many times a span, and a renewal that has not succeeded is retried this many.
const (
	renewalsPerSpan = 3
	retriesPerSpan  = 10
)

// Loss is why a lease ended before it was unlocked.
type Loss uint8

// The losses.
const (
	NotLost     Loss = iota
	LostTTL          // it was not to be renewed
	LostMaxHold      // it reached its maximum hold
	LostRenewal      // no majority renewed it in time
	LostKey          // a majority no longer has its key
	LostRevoked      // a node says that it is revoked
)

// Lease decides how long one grant is valid, and which nodes to ask to keep it.
//
// Each node vouches for the lease for a span from when its last request left, and the lease is valid
// while a majority vouches. So a renewal is retried only on the nodes that have yet to confirm it, and no
// node is asked again before it has answered.
type Lease struct {
	validity  *Validity
	ttl       time.Duration // 0 if the lease is not renewed
	keepUntil Time          // the keys are to last until then, even without renewal
	minUntil  Time          // the end of the minimum hold
	maxUntil  Time          // the end of the maximum hold, or Never
	until     Time
	due       Time // of the next renewal or retry; Never if none could move until
	renewing  Time // when the unfinished renewal began, or 0
	atMaxHold bool
	nodes     []standing
}

// standing is what a lease knows of one node.
type standing struct {
	node    NodeID
	sent    Time          // the node vouches from then
	span    time.Duration // for this long; 0 if it does not
	server  ServerID
	pending request
	lacks   bool // the key is to be restored there
	gone    bool // it answered the last renewal that it did not have the key
}

type request uint8

const (
	noRequest request = iota
	renewal
	restoration
)

// fresh reports whether the node has vouched lately enough to count for a renewal that began at since.
func (s *standing) fresh(since Time) bool { return s.sent.Add(s.span/(2*renewalsPerSpan)) > since }

// Step is what to do for a lease. Each node named must answer through Hear, once.
type Step struct {
	Renew   Nodes // ask these to keep the keys
	Restore Nodes // ask these to put the keys back, if they have room
	Renewed Time  // if not 0, the renewal that began then has succeeded
	Late    Time  // if not 0, the renewal that began then has not, and is being retried
	Loss    Loss
}

// Grant returns the lease of a won bid, whose client holds others besides. It may be used only if it is Usable.
func (v *Validity) Grant(now Time, others int, terms Terms, won *Ballot) Lease {
	l := Lease{validity: v, minUntil: now.Add(terms.MinHold), maxUntil: Never, nodes: make([]standing, len(won.Votes))}
	if !terms.NoRenewal {
		l.ttl = terms.TTL
	}
	if terms.MaxHold > 0 {
		l.maxUntil = now.Add(terms.MaxHold)
	}
	for i := range won.Votes {
		l.nodes[i].node = won.Votes[i].Node
	}
	l.adopt(others, won, v.Bid(terms), terms.TTL)
	return l
}

// Usable reports whether a new lease has time left. One that depends on renewal also needs time for that: a
// load that took half of its validity, beyond the distance to the nodes, would take the other half too.
func (l *Lease) Usable(now, start Time, roundTrip time.Duration) bool {
	return now < l.until && (l.due == Never || now.Sub(start)-2*roundTrip < l.until.Sub(start)/2)
}

// Until is the end of the lease's validity. It never moves back.
func (l *Lease) Until() Time { return l.until }

// Due is when to call Renew.
func (l *Lease) Due() Time { return l.due }

// Expired returns why the lease's time is up, or NotLost.
func (l *Lease) Expired(now Time) Loss {
	switch {
	case now < l.until:
		return NotLost
	case l.atMaxHold:
		return LostMaxHold
	case l.due == Never:
		return LostTTL
	}
	return LostRenewal
}

// Lifetime is what a renewal asks for: as long as the lease needs and at least least, within the maximum hold.
func (l *Lease) Lifetime(now Time, least time.Duration) Lifetime {
	ttl := Term{For: max(least, l.ttl)}
	if left := l.keepUntil.Sub(now); left > ttl.For {
		ttl = termUntil(now, left)
	}
	if l.maxUntil != Never {
		ttl.Until = min(cmp.Or(ttl.Until, Never), now.Add(l.validity.Covering(l.maxUntil.Sub(now))))
	}
	return Lifetime{TTL: ttl, MinHold: l.Release(now).MinHold}
}

// Release is what a release leaves of the keys: the rest of the minimum hold.
func (l *Lease) Release(now Time) Lifetime {
	return Lifetime{MinHold: termUntil(now, l.validity.Covering(l.minUntil.Sub(now)))}
}

// Detach returns how long the keys last from now if nobody renews them, and how much of that is the minimum hold.
func (l *Lease) Detach(now Time) (left, minHold time.Duration) {
	return max(l.keepUntil, l.until, l.minUntil).Sub(now), max(l.minUntil.Sub(now), 0)
}

// Renew begins a renewal, or retries the one that is unfinished, if that is due.
func (l *Lease) Renew(now Time) (step Step) {
	if step.Loss = l.Expired(now); step.Loss != NotLost || now < l.due {
		return step
	}
	step.Late, l.renewing = l.renewing, cmp.Or(l.renewing, now)
	l.due = now.Add(max(l.validity.Span(l.Lifetime(now, 0).TTL.At(now))/retriesPerSpan, time.Millisecond))

	// Keys are restored only on the word of a majority, or a deleted lock would come back node by node.
	heard := Enough(l.count(func(s *standing) bool { return s.gone || s.fresh(l.renewing) }), len(l.nodes))
	if heard {
		step.Restore = l.restore()
	}
	step.Renew = make(Nodes, 0, len(l.nodes))
	for i := range l.nodes {
		if s := &l.nodes[i]; s.pending == noRequest && !s.fresh(l.renewing) {
			s.pending, s.gone = renewal, false
			step.Renew = append(step.Renew, s.node)
		}
	}
	return step
}

// Hear takes a node's answer to a Step's request, which asked for the given lifetime.
func (l *Lease) Hear(now Time, others int, vote *Vote, asked Lifetime) (step Step) {
	if step.Loss = l.Expired(now); step.Loss != NotLost {
		return step
	}
	s := l.standing(vote.Node)
	answered := s.pending
	s.pending = noRequest
	switch {
	case vote.Answer == Revoked:
		return Step{Loss: LostRevoked}
	case vote.Granted():
		l.vouch(vote, asked)
		step.Renewed = l.confirm(others)
	case vote.Answer == Gone && answered == renewal:
		s.span, s.lacks, s.gone = 0, true, true
		if Enough(l.count(func(s *standing) bool { return s.gone }), len(l.nodes)) {
			return Step{Loss: LostKey}
		}
	}
	if l.renewing == 0 {
		step.Restore = l.restore()
	}
	return step
}

// Extend takes the decided ballot of a round that asked for the given lifetime, to make the lock last ttl.
func (l *Lease) Extend(now Time, others int, ballot *Ballot, asked Lifetime, ttl time.Duration) (step Step) {
	switch step.Loss = l.Expired(now); {
	case step.Loss != NotLost:
	case ballot.Revoked():
		step.Loss = LostRevoked
	case ballot.Won():
		l.adopt(others, ballot, asked, ttl)
	case ballot.Denied():
		step.Loss = LostKey
	}
	return step
}

// Dissent takes a vote that Dissents from a ballot which granted or extended the lease. A single node's
// word that the lease is revoked ends it.
func (l *Lease) Dissent(vote *Vote) Step {
	if vote.Answer == Revoked {
		return Step{Loss: LostRevoked}
	}
	l.standing(vote.Node).lacks = true
	return Step{Restore: l.restore()}
}

func (l *Lease) adopt(others int, won *Ballot, asked Lifetime, ttl time.Duration) {
	l.keepUntil = max(l.keepUntil, won.Start().Add(ttl))
	for vote := range won.winners() {
		l.vouch(vote, asked)
	}
	l.confirm(others)
}

func (l *Lease) vouch(vote *Vote, asked Lifetime) {
	for i := range l.nodes {
		// One server is one vote. Its latest word is the one that stands.
		if other := &l.nodes[i]; other.server == vote.Server && vote.Server != 0 && other.node != vote.Node {
			other.span = 0
		}
	}
	s, word := l.standing(vote.Node), standing{sent: vote.Sent, span: l.validity.Span(asked.TTL.At(vote.Sent))}
	if s.lacks, s.gone = false, false; s.span == 0 || l.validUntil(&word) >= l.validUntil(s) {
		s.sent, s.span, s.server = word.sent, word.span, vote.Server
	}
}

func (l *Lease) validUntil(s *standing) Time { return s.sent.Add(l.validity.Of(s.span)) }

// confirm moves until and due to what a majority vouches for. If that finishes a renewal, it returns when that began.
func (l *Lease) confirm(others int) (renewed Time) {
	vouching := make([]*standing, 0, 8)
	for i := range l.nodes {
		if l.nodes[i].span > 0 {
			vouching = append(vouching, &l.nodes[i])
		}
	}
	if !Enough(len(vouching), len(l.nodes)) {
		return 0
	}
	last := AtLeast(vouching, len(l.nodes), func(a, b *standing) int { return cmp.Compare(l.validUntil(a), l.validUntil(b)) })
	l.until = max(l.until, min(l.validUntil(last).Add(-Margin(others, last.span)), l.maxUntil))
	l.atMaxHold = l.atMaxHold || l.validUntil(last) >= l.maxUntil

	switch {
	case l.atMaxHold || l.ttl == 0 && last.sent.Add(last.span) >= l.keepUntil:
		l.due = Never
	case l.renewing != 0 && !last.fresh(l.renewing):
		return 0
	default:
		l.due = last.sent.Add(last.span / renewalsPerSpan)
	}
	renewed, l.renewing = l.renewing, 0
	return renewed
}

// restore returns the nodes that lack the key and can be asked now. A restored key counts from the next
// renewal that finds it.
func (l *Lease) restore() (nodes Nodes) {
	for i := range l.nodes {
		if s := &l.nodes[i]; s.lacks && s.pending == noRequest {
			s.pending, s.lacks = restoration, false
			nodes = append(nodes, s.node)
		}
	}
	return nodes
}

func (l *Lease) standing(node NodeID) *standing {
	for i := range l.nodes {
		if l.nodes[i].node == node {
			return &l.nodes[i]
		}
	}
	panic("protocol: a vote from a node that was not asked")
}

func (l *Lease) count(holds func(*standing) bool) (n int) {
	for i := range l.nodes {
		if holds(&l.nodes[i]) {
			n++
		}
	}
	return n
}
