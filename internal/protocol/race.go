package protocol

import "time"

const (
	// settleTime is how long a rival's votes must stay for it to count as a holder.
	settleTime = 50 * time.Millisecond
	maxSplits  = 40
	// maxResumeSplits is lower, as a spent ticket looks like a split for as long as any node has its old owner.
	maxResumeSplits = 16
	maxBackoff      = 6 // doublings
)

// Race decides whether a call that does not wait for a holder should bid again. It gives up only on
// evidence that someone else has the lock or will get it. Being outvoted is no such evidence: rivals can
// split the nodes so that each is outvoted, and then nobody would win. The zero value is ready to use.
type Race struct {
	Splits int // bids refused so far

	firstSeen map[string]Time // by obstacle
}

// Retry takes the ballot of a refused bid, and returns the pause before the next, if there is to be one.
func (r *Race) Retry(c Conditions, ballot *Ballot) (pause time.Duration, again bool) {
	if !ballot.Busy() || ballot.taken() || ballot.full() || r.Splits >= maxSplits {
		return 0, false
	}
	// No rival shows on a majority. It may be a holder whose other nodes are silent: a racer soon takes
	// its votes back, and a holder's stay.
	if r.firstSeen == nil {
		r.firstSeen = map[string]Time{}
	}
	blocked, settled := false, true
	for obstacle := range ballot.obstacles() {
		if _, seen := r.firstSeen[obstacle.ID]; !seen {
			r.firstSeen[obstacle.ID] = c.Now
		}
		blocked = true
		settled = settled && c.Now.Sub(r.firstSeen[obstacle.ID]) > settleTime+4*c.RoundTrip
	}
	if blocked && settled && !ballot.winnable() {
		return 0, false
	}
	return r.split(c), true
}

// Spent reports whether the ballot of a bid with a ticket from Detach shows the ticket to be of no more
// use to this call. A bid that got some nodes gives them back and tries again, so one of the racers
// always stays; one that got none can leave it to them.
func (r *Race) Spent(ballot *Ballot) bool {
	return ballot.Denied() && (ballot.yes == 0 || r.Splits >= maxResumeSplits)
}

// RetryResume is Retry for a bid with a ticket from Detach.
func (r *Race) RetryResume(c Conditions, ballot *Ballot) (pause time.Duration, again bool) {
	if !ballot.Busy() || r.Spent(ballot) || r.Splits >= maxResumeSplits {
		return 0, false
	}
	// Racers keep each other out for as long as a bid takes, so the pause must be long beside that.
	if ballot.yes > 0 {
		c.RoundTrip = max(c.RoundTrip, c.Now.Sub(ballot.Start()))
	}
	return r.split(c), true
}

func (r *Race) split(c Conditions) time.Duration {
	r.Splits++
	return c.backoff(min(r.Splits-1, maxBackoff))
}

// taken reports whether one rival has a majority, or rivals have every node that can vote. The last
// racer to ask can see neither unless one of the others has won.
func (b *Ballot) taken() bool {
	if !b.Heard() {
		return false
	}
	if b.yes == 0 && b.pending == 0 {
		return true
	}
	for first := range b.obstacles() {
		same := 0
		for other := range b.obstacles() {
			if other.ID == first.ID {
				same++
			}
		}
		if !first.Full && b.enough(same) {
			return true
		}
	}
	return false
}

// full reports whether every node that voted in time had all its permits out.
func (b *Ballot) full() bool {
	for obstacle := range b.obstacles() {
		if !obstacle.Full {
			return false
		}
	}
	return b.yes == 0
}
