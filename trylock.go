package redlock

import (
	"time"

	"github.com/redlock/redlock/internal/node"
)

// tryLock gives up only on evidence that someone else has the lock or will get it. Being outvoted is
// no such evidence: rivals can split the nodes so that each is outvoted, and then nobody would win.
func (r *request) tryLock() (*Lease, error) {
	c := r.client
	var firstSeen map[string]time.Time
	for splits := 0; ; splits++ {
		lease, refused := r.attempt(untilWonOrTaken, c.patience(splits), false)
		if lease != nil {
			return lease, nil
		}
		r.withdraw(refused)
		if err := r.interruption(refused.reason); err != nil {
			return nil, err
		}
		if !refused.busy || taken(refused.round.tally, refused.round.replies) || refused.full() {
			return nil, refused.reason
		}

		// No rival shows on a majority. It may be a holder whose other nodes are silent: a racer soon
		// takes its votes back, and a holder's stay.
		if firstSeen == nil {
			firstSeen = map[string]time.Time{}
		}
		now, blocked, settled := c.now(), false, true
		for obstacle := range refused.obstacles {
			if _, seen := firstSeen[obstacle.ID]; !seen {
				firstSeen[obstacle.ID] = now
			}
			blocked = true
			settled = settled && now.Sub(firstSeen[obstacle.ID]) > settleTime+4*c.quorum.roundTrip()
		}
		if blocked && settled && !refused.round.tally.winnable() || splits >= maxSplits {
			return nil, refused.reason
		}
		r.pause(c.backoff(min(splits, 6)))
	}
}

const (
	settleTime = 50 * time.Millisecond
	maxSplits  = 40
)

func untilWonOrTaken(t tally, replies []node.Reply) bool {
	return t.won() || t.hopeless() || taken(t, replies)
}

// taken reports whether one rival has a majority, or rivals have every node that can vote. The last
// racer to ask can see neither unless one of the others has won.
func taken(t tally, replies []node.Reply) bool {
	if !t.heard() {
		return false
	}
	if t.yes == 0 && t.pending == 0 {
		return true
	}
	for i := range replies {
		first := obstacleIn(&replies[i])
		if first == nil || first.Full {
			continue
		}
		same := 0
		for j := range replies {
			if other := obstacleIn(&replies[j]); other != nil && other.ID == first.ID {
				same++
			}
		}
		if same >= t.majority {
			return true
		}
	}
	return false
}

// full reports whether every node that voted in time had all its permits out.
func (f refusal) full() bool {
	for obstacle := range f.obstacles {
		if !obstacle.Full {
			return false
		}
	}
	return f.round.tally.yes == 0
}
