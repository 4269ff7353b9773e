package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (d dice) conditions(nodes int) Conditions {
	return Conditions{Now: Time(1).Add(d.upTo(time.Hour)), Nodes: nodes, RoundTrip: d.upTo(5 * time.Millisecond), NodeTimeout: time.Second / 2, Random: d.Float64()}
}

func heldBy(id string, left time.Duration) Vote {
	return Vote{Answer: Busy, Obstacle: &Obstacle{ID: id, Left: left}}
}

func TestAWaiterPollsBeforeItsPlaceLapses(t *testing.T) {
	repeat(20000, func(d dice) {
		var w Waiter
		ballot := ballotOf(d.votes()...)
		c, life := d.conditions(len(ballot.Votes)), PlaceLife+w.Pace(d.IntN(1<<d.IntN(20)))
		listenAt, pollAt := w.Refused(c, ballot, d.IntN(2) == 0)
		require.Less(t, pollAt.Sub(c.Now), life-100*time.Millisecond)
		require.LessOrEqual(t, listenAt, pollAt)
	})
}

func TestAClientsPollsStayWithinItsBudget(t *testing.T) {
	const period = time.Minute
	repeat(200, func(d dice) {
		var w Waiter
		ballot, waiters, polls := ballotOf(d.votes()...), 100+d.IntN(1<<d.IntN(17)), 0
		c := d.conditions(len(ballot.Votes))
		for end := c.Now.Add(period); c.Now < end; polls++ {
			w.Pace(waiters)
			c.Random = d.Float64()
			_, c.Now = w.Refused(c, ballot, false)
		}
		// A waiter that is hurried by the beat can poll twice in its share.
		require.LessOrEqual(t, float64((polls-1)*waiters)/period.Seconds(), 2.0*PollBudget, "%d waiters", waiters)
		if int64(waiters) > FullRatePollers {
			require.LessOrEqual(t, float64((polls-1)*waiters)/period.Seconds(), 1.0*PollBudget, "%d waiters", waiters)
		}
	})
}

func TestAWaiterFollowsAnExpiryAndSlowsDownBehindAForeignKey(t *testing.T) {
	c := Conditions{Now: Time(PollInterval), Nodes: 1}
	_, pollAt := new(Waiter).Refused(c, ballotOf(heldBy("a", 40*time.Millisecond)), true)
	assert.Equal(t, 40*time.Millisecond+FixedDrift, pollAt.Sub(c.Now))

	var w Waiter
	foreign := ballotOf(Vote{Answer: Busy, Obstacle: &Obstacle{Left: -1, Foreign: true}})
	for want := firstPoll; want < time.Second; want *= 2 {
		_, pollAt := w.Refused(c, foreign, true)
		assert.Equal(t, min(want, PollInterval), pollAt.Sub(c.Now))
	}
}

func TestAWaiterBidsAtOnceOnlyWhenAMajorityIsFreeForIt(t *testing.T) {
	repeat(2000, func(d dice) {
		votes := make([]Vote, 1+d.IntN(7))
		for i := range votes {
			votes[i] = heldBy("a", time.Hour)
		}
		var w Waiter
		c, nodes := d.conditions(len(votes)), nodeIDs(len(votes))
		_, pollAt := w.Refused(c, ballotOf(votes...), true)
		for woken, i := range d.Perm(len(nodes)) {
			want := min(pollAt, c.Now.Add(c.Patience(0)))
			if Enough(woken+1, len(nodes)) {
				want = c.Now
			}
			require.Equal(t, want, w.Woken(c, Nodes{nodes[i], nodes[i]}))
		}
	})
}

// race has callers take each node in a random order, give back their votes when refused, and try again while
// decide says so. It returns how many won.
func race(d dice, refused func(holder string) Vote, decide func(*Race, Conditions, *Ballot) (time.Duration, bool)) (winners int) {
	type caller struct {
		Race
		id    string
		votes []Vote
		next  []int // the nodes that it has yet to reach
	}
	holders, callers := make([]string, 1+d.IntN(7)), []*caller(nil)
	for i := range 2 + d.IntN(3) {
		callers = append(callers, &caller{id: string(rune('a' + i))})
	}
	for len(callers) > 0 {
		i := d.IntN(len(callers))
		c := callers[i]
		if len(c.next) == 0 {
			c.votes, c.next = make([]Vote, len(holders)), d.Perm(len(holders))
		}
		// The longer a caller has backed off, the likelier it is to get through without meeting another.
		for range min(1+d.IntN(1<<min(c.Splits, 8)), len(c.next)) {
			node := c.next[0]
			if c.next, c.votes[node] = c.next[1:], refused(holders[node]); holders[node] == "" {
				holders[node], c.votes[node] = c.id, Vote{Answer: Done}
			}
		}
		if len(c.next) > 0 {
			continue
		}
		ballot, again := ballotOf(c.votes...), false
		if ballot.Won() {
			winners++
		} else {
			_, again = decide(&c.Race, Conditions{Now: 1}, ballot)
			for node := range holders {
				if holders[node] == c.id {
					holders[node] = ""
				}
			}
		}
		if !again {
			callers = append(callers[:i], callers[i+1:]...)
		}
	}
	return winners
}

func TestExactlyOneOfRacingCallsWins(t *testing.T) {
	repeat(3000, func(d dice) {
		require.Equal(t, 1, race(d, func(holder string) Vote { return heldBy(holder, time.Second) }, (*Race).Retry), "TryLock")
		require.Equal(t, 1, race(d, func(string) Vote { return Vote{Answer: Gone} }, (*Race).RetryResume), "Resume")
	})
}

func TestARivalWhoseVotesStayCountsAsAHolder(t *testing.T) {
	var r Race
	split := ballotOf(heldBy("a", time.Second), Vote{Answer: Done}, Vote{Answer: Failed})
	_, again := r.Retry(Conditions{Now: 1}, split)
	assert.True(t, again)
	_, again = r.Retry(Conditions{Now: Time(2 * settleTime)}, split)
	assert.False(t, again)
}
