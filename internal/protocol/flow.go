package protocol

import "time"

const (
	minBytes   = 1 << 10
	firstBytes = 32 << 10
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
// More would only wait in the network, where it cannot be put in order or withdrawn, and then time out.
type Flow struct {
	timeout   time.Duration
	limit     Load
	promptAt  Time          // when a request last came back in good time
	base      time.Duration // what the last light request took, or a later and faster one
	roundTrip time.Duration
	shortest  time.Duration // of the round trips under a light load since periodAt
	periodAt  Time
}

// NewFlow returns the flow of a node that has not answered yet.
func NewFlow(nodeTimeout time.Duration) Flow {
	return Flow{timeout: nodeTimeout, limit: Load{Bytes: firstBytes, Requests: firstRequests}}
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
	return Load{Bytes: f.limit.Bytes, Requests: min(requests, f.limit.Requests)}
}

// Answered takes a request that came back at now. load is what was in flight when it left, itself included.
func (f *Flow) Answered(now Time, took time.Duration, load Load) {
	f.measure(now, max(took, 1), load)
	// Only the time above the base is the load's doing. If that is slow too, sending less would not help.
	if f.base == 0 || took < f.base || load.Light() {
		f.base = took
	}
	allowed := max((f.timeout-f.base)/2, f.timeout/8)
	scale := min(max(float64(allowed)/float64(max(took-f.base, 1)), 0.5), 2)
	fit := Load{Bytes: int(float64(load.Bytes) * scale), Requests: int(float64(load.Requests) * scale)}
	switch {
	case scale >= 1:
		f.limit = Load{Bytes: min(max(f.limit.Bytes, fit.Bytes), maxBytes), Requests: min(max(f.limit.Requests, fit.Requests), MaxRequests)}
		f.promptAt = now
	case f.promptAt <= now.Add(-took): // or else others were prompt meanwhile, and this one may have had a handshake
		f.limit = Load{Bytes: max(min(f.limit.Bytes, fit.Bytes), minBytes), Requests: max(min(f.limit.Requests, fit.Requests), 1)}
	}
}

// TimedOut takes a request that did not come back.
func (f *Flow) TimedOut() { f.limit = Load{Bytes: minBytes, Requests: 1} }

// measure lets any request lower the round trip, but only a light one raise it: the time that a node
// takes over our own backlog is no distance.
func (f *Flow) measure(now Time, took time.Duration, load Load) {
	if f.roundTrip == 0 || took < f.roundTrip {
		f.roundTrip = took
	}
	if f.shortest == 0 && load.Light() || took < f.shortest {
		f.shortest = took
	}
	if now.Sub(f.periodAt) > roundTripPeriod {
		f.roundTrip, f.shortest, f.periodAt = max(f.roundTrip, f.shortest), 0, now
	}
}
