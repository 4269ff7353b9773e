package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const timeout = 500 * time.Millisecond

// saturate keeps as much in flight as the flow allows, on a node that takes as long as took says. It
// returns the last load, and how many requests timed out.
func saturate(f *Flow, now *Time, requests int, took func(Load) time.Duration) (load Load, timeouts int) {
	for range requests {
		load = f.Limit(true)
		*now = now.Add(min(took(load), timeout))
		if took(load) > timeout {
			f.TimedOut()
			timeouts++
		} else {
			f.Answered(now.Add(-took(load)), *now, load)
		}
	}
	return load, timeouts
}

func TestTheLoadComesToFitALinkThatChanges(t *testing.T) {
	repeat(500, func(d dice) {
		f, now, distance := NewFlow(timeout), Time(1), d.upTo(timeout/3)
		for range 4 {
			bytesPerSecond := 10_000 << d.IntN(9)
			took := func(load Load) time.Duration {
				return distance + time.Duration(load.Bytes)*time.Second/time.Duration(bytesPerSecond)
			}
			_, timeouts := saturate(&f, &now, 20, took)
			require.LessOrEqual(t, timeouts, 1)
			load, timeouts := saturate(&f, &now, 20, took)
			require.Zero(t, timeouts)
			require.Greater(t, took(load)-distance, timeout/8, "the link is mostly idle")
		}
	})
}

func TestASlowNodeIsNotMistakenForADistantOne(t *testing.T) {
	repeat(200, func(d dice) {
		each := 20*time.Millisecond + d.upTo(150*time.Millisecond)
		slow, distant, now := NewFlow(timeout), NewFlow(timeout), Time(1)
		for _, f := range []*Flow{&slow, &distant} {
			f.Answered(now.Add(-each), now, Load{Bytes: 100, Requests: 1})
		}
		_, timeouts := saturate(&slow, &now, 200, func(load Load) time.Duration { return each * time.Duration(load.Requests) })
		require.LessOrEqual(t, timeouts, 1)
		require.Equal(t, each, slow.RoundTrip())
		load, _ := saturate(&distant, &now, 200, func(Load) time.Duration { return each })
		require.Equal(t, MaxRequests, load.Requests)
	})
}

func TestADelayThatIsNotTheLoadsDoingDoesNotStarveTheNode(t *testing.T) {
	f, now := NewFlow(timeout), Time(1)
	saturate(&f, &now, 20, func(Load) time.Duration { return 100 * time.Microsecond })
	load, _ := saturate(&f, &now, 200, func(Load) time.Duration { return timeout * 2 / 3 })
	assert.Greater(t, load.Bytes, 100*minBytes)
}

func TestOnABusyNodeRenewalsGetTheLargerShare(t *testing.T) {
	const bytesPerSecond = 1 << 20
	renewer, bidder, now := NewFlow(timeout), NewFlow(timeout), Time(1)
	for _, f := range []*Flow{&renewer, &bidder} {
		f.Answered(now, now+1, Load{Bytes: 100, Requests: 1})
	}
	var renewals, bids int
	for range 200 {
		sent, loads := now, []int{renewer.Limit(true).Bytes, bidder.BidBytes()}
		now = now.Add(time.Duration(loads[0]+loads[1]) * time.Second / bytesPerSecond)
		renewer.Answered(sent, now, Load{Bytes: loads[0], Requests: 1})
		bidder.Answered(sent, now, Load{Bytes: loads[1], Requests: 1})
		renewals, bids = renewals+loads[0], bids+loads[1]
	}
	assert.Greater(t, renewals, 10*bids)
}
