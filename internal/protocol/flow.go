package protocol

import "time"

const (
	minBytes   = 1 << 10
	firstBytes = 4 << 10
	maxBytes   = 4 << 20

	// MaxRequests is the most requests that are in flight to one node.
	MaxRequests   = 16
	firstRequests = 4
	// A node near by gets one request at a time while they are small, as a second would only halve them. For
	// a distant one, each overlapStep of round trip allows one more, so that a call need not wait for the
	// previous request to come back.
	overlapStep = 400 * time.Microsecond

	// roundTripPeriod is how long a shortest round trip is remembered, at least.
	roundTripPeriod = 5 * time.Second
)

// Load is what is in flight to a node.
type Load struct{ Bytes, Requests int }

// Light reports whether the load is too small to be the reason why a node is slow.
func (l Load) Light() bool { return l.Bytes <= 2*minBytes && l.Requests == 1 }

// Flow decides how much may be in flight to one node: what it answers in about half the node timeout.
// More would only wait in the network, where it cannot be put in order or withdrawn, and then time out. A
// client with short leases allows less.
//
// Bids stop at a quarter of that delay, whoever causes it. So on a node that is busy, every client's bids give
// way to every client's renewals.
type Flow struct {
	timeout                   time.Duration
	bytes, bidBytes, requests limit
	base                      time.Duration // what the last light request took, or a later and faster one
	span                      time.Duration // the shortest that was renewed lately
	spanUntil                 Time

	roundTrip time.Duration
	idleTrip  time.Duration // like roundTrip, but slow to rise, so that it is not raised by other clients' load
	shortest  time.Duration // of the round trips under a light load since periodAt
	periodAt  Time
}

// limit is one bound on a load, which follows the delay that the load causes.
type limit struct {
	value, least, most int
	promptAt           Time // when a request last came back within the delay allowed
}

// pace is the most by which one request may scale a limit down, and up.
type pace struct{ down, up float64 }

var yielding = pace{down: 0.5, up: 2}

// fit scales the load that a request met by how far its delay was from the one allowed.
func (l *limit) fit(sent, now Time, load int, delay, allowed time.Duration, p pace) {
	fitting := int(float64(load) * min(max(float64(allowed)/float64(max(delay, 1)), p.down), p.up))
	switch {
	case delay <= allowed:
		l.value, l.promptAt = min(max(l.value, fitting), l.most), now
	case l.promptAt <= sent: // or else others were prompt meanwhile, and this one may have had a handshake
		l.value = max(min(l.value, fitting), l.least)
	}
}

// NewFlow returns the flow of a node that has not answered yet.
func NewFlow(nodeTimeout time.Duration) Flow {
	bytes := limit{value: firstBytes, least: minBytes, most: maxBytes}
	return Flow{timeout: nodeTimeout, bytes: bytes, bidBytes: bytes, requests: limit{value: firstRequests, least: 1, most: MaxRequests}}
}

// RoundTrip is the node's distance: the shortest recent time for a request, or 0 until it has answered.
func (f *Flow) RoundTrip() time.Duration { return f.roundTrip }

// Limit is how much may be in flight. With ample work queued there may be two requests, so that the
// node works on one while the client deals with the other.
func (f *Flow) Limit(ample bool) Load {
	requests := max(int(f.roundTrip/overlapStep), 1)
	if ample {
		requests = max(requests, 2)
	}
	return Load{Bytes: f.bytes.value, Requests: min(requests, f.requests.value)}
}

// BidBytes is how much may be in flight for bids to be added to it.
func (f *Flow) BidBytes() int { return min(f.bidBytes.value, f.bytes.value) }

// Answered takes a request that came back. load is what was in flight when it left, itself included.
func (f *Flow) Answered(sent, now Time, load Load) {
	took := max(now.Sub(sent), 1)
	f.measure(now, took, load)
	// Only the time above the base is the load's doing. If the base is slow too, sending less would not help.
	if f.base == 0 || took < f.base || load.Light() {
		f.base = took
	}
	delay, allowed := took-f.base, max((f.timeout-f.base)/2, f.timeout/8)
	if now < f.spanUntil {
		allowed = min(allowed, max(f.span/retriesPerSpan, f.timeout/16))
	}
	// What keeps leases gives way slowly, as the delay may be other clients' doing. It comes back fast, but
	// without timing out even if all the time was its own doing.
	holding := pace{down: 0.9, up: min(max(0.9*float64(f.timeout)/float64(took), 1), 4)}
	f.bytes.fit(sent, now, load.Bytes, delay, allowed, holding)
	f.bidBytes.fit(sent, now, load.Bytes, took-f.idleTrip, allowed/4+f.idleTrip/4, yielding) // a long path also varies more
	f.requests.fit(sent, now, load.Requests, delay, allowed, yielding)
}

// Renewing notes that a lease with the given span is being renewed.
func (f *Flow) Renewing(now Time, span time.Duration) {
	if now >= f.spanUntil || span <= f.span {
		f.span, f.spanUntil = span, now.Add(span)
	}
}

// TimedOut takes a request that did not come back.
func (f *Flow) TimedOut() { f.bytes.value, f.bidBytes.value, f.requests.value = minBytes, minBytes, 1 }

// measure lets any request lower the round trip, but only a light one raise it: the time that a node
// takes over our own backlog is no distance.
func (f *Flow) measure(now Time, took time.Duration, load Load) {
	if f.roundTrip == 0 || took < f.roundTrip {
		f.roundTrip = took
	}
	if f.idleTrip == 0 || took < f.idleTrip {
		f.idleTrip = took
	}
	if f.shortest == 0 && load.Light() || took < f.shortest {
		f.shortest = took
	}
	if now.Sub(f.periodAt) > roundTripPeriod {
		f.roundTrip, f.shortest, f.periodAt = max(f.roundTrip, f.shortest), 0, now
		f.idleTrip += (f.roundTrip - f.idleTrip) / 16
	}
}
