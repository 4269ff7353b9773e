package protocol

import "time"

// FixedDrift covers Redis's expiry resolution of 1 ms, and the rounding of a TTL.
const FixedDrift = 2 * time.Millisecond

// endingCost is a generous time for ending one lease's context and waking whoever waits on it.
const endingCost = 5 * time.Microsecond

// Validity is the arithmetic of how long a grant can be trusted.
type Validity struct {
	Guard       time.Duration
	DriftFactor float64
}

// Span is how long a node vouches for a key set with the given TTL. It is capped at the guard, because a
// node that has lost the key votes again after that long.
func (v Validity) Span(ttl time.Duration) time.Duration {
	if v.Guard > 0 {
		return min(ttl, v.Guard)
	}
	return ttl
}

// Drift is how much sooner than the client's a node's clock may get through d.
func (v Validity) Drift(d time.Duration) time.Duration {
	return time.Duration(float64(d)*v.DriftFactor) + FixedDrift
}

// Of is how long a key is exclusive, counted from before its request left.
func (v Validity) Of(ttl time.Duration) time.Duration {
	span := v.Span(ttl)
	return span - v.Drift(span)
}

// Covering is a TTL that keeps a key for at least d of the client's time.
func (v Validity) Covering(d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	return time.Duration(float64(d+FixedDrift)/(1-v.DriftFactor)) + time.Microsecond
}

// Margin is how much earlier a lease ends because its client holds others. They may all run out in the
// same instant, and the last context must still end before its key does.
func Margin(others int, span time.Duration) time.Duration {
	return min((time.Duration(others) * endingCost).Truncate(time.Millisecond), span/10)
}

// Term is a length of time that a request asks for. A request may wait in a queue, or be sent again, so
// a term that must not pass some instant names it.
type Term struct {
	For   time.Duration
	Until Time // 0 for no limit
}

// termUntil returns the term that ends d after now, however late it is sent.
func termUntil(now Time, d time.Duration) Term {
	if d <= 0 {
		return Term{}
	}
	return Term{For: d, Until: now.Add(d)}
}

// At is what is left of the term when the request is sent.
func (t Term) At(sent Time) time.Duration {
	if t.Until == 0 {
		return t.For
	}
	return max(min(t.For, t.Until.Sub(sent)), 0)
}

// Lifetime is how long a request asks a node to keep a lease's keys.
type Lifetime struct {
	TTL     Term // the part that makes the lease valid
	MinHold Term // the keys stay this long in any case
}

// At is the TTL to give the keys when the request is sent.
func (l Lifetime) At(sent Time) time.Duration { return max(l.TTL.At(sent), l.MinHold.At(sent)) }

// Restoring is the lifetime that gives a detached lock back the time that it has left.
func Restoring(now Time, left time.Duration) Lifetime { return Lifetime{TTL: termUntil(now, left)} }
