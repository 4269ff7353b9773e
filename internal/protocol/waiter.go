package protocol

import "time"

const (
	// PollInterval is how often a waiter asks again.
	PollInterval = 275 * time.Millisecond
	// PlaceLife is how long a node keeps the place of a waiter that it has not heard from. That is also the
	// longest that dead waiters, however many, hold up the next.
	PlaceLife = 400 * time.Millisecond

	// PollBudget is how many polls a second a client sends, however many names it waits for.
	PollBudget = 4000
	// FullRatePollers is how many waiters of one client can each poll every PollInterval.
	FullRatePollers = int64(PollBudget * PollInterval / time.Second)

	// firstPoll is the first pause of a waiter that nobody will wake. It doubles up to PollInterval.
	firstPoll = 2 * time.Millisecond
)

// Conditions is what a call knows of its client when it decides what to do next.
type Conditions struct {
	Now         Time
	Nodes       int
	RoundTrip   time.Duration // in which a majority answers when nothing is queued
	NodeTimeout time.Duration
	Random      float64 // from 0 up to 1
}

// Patience is how long a bid waits for the last nodes when those that have voted disagree. It starts
// short, since one of them may be frozen, and grows with each split vote, since it may only be slow.
func (c Conditions) Patience(splits int) time.Duration {
	return min((2*time.Millisecond+c.RoundTrip)<<min(splits, 16), c.NodeTimeout)
}

// backoff is a random pause that grows with each split vote, so that rivals fall out of step.
func (c Conditions) backoff(splits int) time.Duration {
	return time.Duration(c.Random * float64(min((500*time.Microsecond+c.RoundTrip)<<min(splits, 16), PollInterval)))
}

// Waiter decides when a call that waits for a lock bids again. The zero value is ready to use.
type Waiter struct {
	Splits int // split votes in a row

	polls   int
	share   time.Duration // the shortest time between its polls that keeps its client within PollBudget
	free    Nodes         // granted the last bid, or have woken the waiter since
	pollAt  Time
	hurried bool
}

// Pace fits the waiter's polls to the number of its client's calls that are polling. It returns how much
// longer than PlaceLife the nodes must keep its place for that.
func (w *Waiter) Pace(polling int) (extraLife time.Duration) {
	w.share = time.Duration(polling) * time.Second / PollBudget
	if w.share <= PollInterval {
		return 0
	}
	return 2 * w.share
}

// Refused plans the wait after a bid that gave no lease; ballot is nil if none was made. The waiter bids
// again at pollAt, or when Woken says so, but heeds no wake-up before listenAt. listening says whether
// wake-ups are arriving at all.
func (w *Waiter) Refused(c Conditions, ballot *Ballot, listening bool) (listenAt, pollAt Time) {
	soon := firstPoll << min(w.polls, 16)
	w.polls++
	if ballot == nil || !ballot.Busy() {
		w.Splits = 0
		return c.Now, w.pause(c, nil, soon)
	}
	grants, limit := ballot.grants(), PollInterval
	scattered := ballot.enough(len(grants)) // a majority granted permits, but not the same one
	if scattered || ballot.winnable() {
		w.Splits++ // slow nodes, or another slot, may yet make a majority
		limit = c.backoff(w.Splits)
	} else {
		w.Splits = 0
	}
	if !listening {
		limit = min(limit, soon)
	}
	for obstacle := range ballot.obstacles() {
		if obstacle.Foreign {
			limit = min(limit, soon)
		}
		if obstacle.Left >= 0 {
			limit = min(limit, obstacle.Left+FixedDrift)
		}
	}
	pollAt = w.pause(c, grants, limit)
	if scattered {
		// Rivals for a slot give back their votes together, so wake-ups would keep them in step.
		return min(pollAt, c.Now.Add(c.backoff(min(w.Splits, 4)))), pollAt
	}
	return c.Now, pollAt
}

// Behind plans the wait of a call that has taken its place behind a holder, without a bid.
func (w *Waiter) Behind(c Conditions, listening bool) (pollAt Time) {
	if !listening {
		return w.pause(c, nil, firstPoll)
	}
	return w.pause(c, nil, PollInterval)
}

func (w *Waiter) pause(c Conditions, free Nodes, limit time.Duration) Time {
	pause := max(limit, w.share)
	if w.share > PollInterval {
		// Spread out, since waiters that came together would otherwise poll together.
		pause = w.share + time.Duration(c.Random*float64(w.share)/2)
	} else if beat := PollInterval - time.Duration(c.Now)%PollInterval; beat < pause {
		pause = beat // all of a client's waiters poll on the same beat, and so share their requests
	}
	w.free, w.pollAt, w.hurried = free, c.Now.Add(pause), false
	return w.pollAt
}

// Woken returns when to bid, now that some nodes have said that it is the waiter's turn. That is at once
// if a majority is free for it. Otherwise it could overtake the release on the other nodes, so it waits a
// little; but no longer, as their messages may be lost.
func (w *Waiter) Woken(c Conditions, by Nodes) Time {
	if w.free = w.free.With(by...); Enough(len(w.free), c.Nodes) {
		return c.Now
	}
	if !w.hurried {
		w.hurried, w.pollAt = true, min(w.pollAt, c.Now.Add(c.Patience(0)))
	}
	return w.pollAt
}
