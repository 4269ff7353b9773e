package protocol

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var defaults = Validity{Guard: 10 * time.Second, DriftFactor: 0.01}

// world is a lease, and nodes that keep its key as the script does, behind a network of its choosing.
type world struct {
	*testing.T
	dice
	Lease
	now     Time
	terms   Terms
	granted Time
	ids     Nodes
	expiry  map[NodeID]Time // of the key, as the fastest clock allowed counts
	silent  map[NodeID]Time // until then
	flights []flight
	asks    int
	loss    Loss
}

type flight struct {
	node    NodeID
	restore bool
	asked   Lifetime
	sent    Time
	arrives Time
}

func newWorld(t *testing.T, d dice, nodes, others int, terms Terms) *world {
	t.Helper()
	w := &world{T: t, dice: d, now: 1, terms: terms, ids: nodeIDs(nodes), expiry: map[NodeID]Time{}, silent: map[NodeID]Time{}}
	votes := make([]Vote, nodes)
	for i, id := range w.ids {
		votes[i] = Vote{Answer: Done, Sent: w.now}
		w.keep(id, w.now, defaults.Bid(terms))
	}
	w.granted = w.now.Add(d.upTo(time.Millisecond))
	w.now, w.Lease = w.granted, defaults.Grant(w.granted, others, terms, ballotOf(votes...))
	return w
}

func (w *world) keep(node NodeID, sent Time, asked Lifetime) {
	w.expiry[node] = max(w.expiry[node], sent.Add(time.Duration(float64(asked.At(sent))/(1+defaults.DriftFactor))))
}

// run plays the lease until the given time or its loss, and checks on the way what must always hold.
func (w *world) run(until Time, delay time.Duration) {
	for w.loss == NotLost {
		next := min(w.Due(), w.Until())
		for _, f := range w.flights {
			next = min(next, f.arrives)
		}
		if next > until {
			w.now = until
			return
		}
		w.now = max(w.now, next)
		before := w.Until()
		var step Step
		if i := slices.IndexFunc(w.flights, func(f flight) bool { return f.arrives <= w.now }); i >= 0 {
			f := w.flights[i]
			w.flights = slices.Delete(w.flights, i, i+1)
			step = w.Hear(w.now, 0, w.answer(f), f.asked)
		} else {
			step = w.Renew(w.now)
		}
		w.loss = step.Loss
		w.send(step.Renew, false, delay)
		w.send(step.Restore, true, delay)
		require.GreaterOrEqual(w, w.Until(), before, "Until moved back")
		if w.Until() > before {
			require.Less(w, w.now, before, "a lease that had run out came back")
			require.True(w, Enough(w.keeping(w.Until()), len(w.ids)), "valid for longer than a majority keeps the key")
		}
	}
}

func (w *world) send(nodes Nodes, restore bool, delay time.Duration) {
	for _, node := range nodes {
		require.False(w, slices.ContainsFunc(w.flights, func(f flight) bool { return f.node == node }), "two requests are pending for one node")
		sent := max(w.now, w.silent[node]).Add(w.upTo(delay))
		w.flights = append(w.flights, flight{node, restore, w.Lifetime(w.now, 0), sent, sent.Add(1 + w.upTo(delay))})
		w.asks++
	}
}

func (w *world) answer(f flight) *Vote {
	vote := &Vote{Node: f.node, Answer: Gone, Sent: f.sent}
	if w.expiry[f.node] > w.now {
		vote.Answer = Done
	}
	if vote.Answer == Done || f.restore {
		w.keep(f.node, f.sent, f.asked)
	}
	return vote
}

func (w *world) keeping(until Time) (nodes int) {
	for _, expiry := range w.expiry {
		if expiry >= until {
			nodes++
		}
	}
	return nodes
}

func (d dice) terms() Terms {
	return Terms{
		TTL:     pick(d, time.Second, 10*time.Second, time.Hour),
		MinHold: pick(d, 0, 0, 5*time.Second), MaxHold: pick(d, 0, 0, 500*time.Millisecond, 25*time.Second), NoRenewal: d.IntN(3) == 0,
	}
}

func TestALeaseIsNeverValidForLongerThanAMajorityKeepsItsKey(t *testing.T) {
	renewed := 0
	repeat(1000, func(d dice) {
		w := newWorld(t, d, 1+d.IntN(6), 0, d.terms())
		for range 20 {
			w.silent[pick(d, w.ids...)] = w.now.Add(d.upTo(8 * time.Second))
			w.run(w.now.Add(d.upTo(3*time.Second)), pick(d, time.Millisecond, time.Second))
		}
		renewed += w.asks
	})
	assert.Greater(t, renewed, 5000)
}

func TestOnHealthyNodesALeaseLastsAsItsTermsSayAndLeavesNoKeyLonger(t *testing.T) {
	const horizon = 2 * time.Minute
	repeat(300, func(d dice) {
		terms := d.terms()
		w := newWorld(t, d, 1+d.IntN(6), 0, terms)
		w.run(w.now.Add(horizon), time.Millisecond)
		length, want := w.now.Sub(w.granted), NotLost
		switch {
		case terms.MaxHold > 0 && (!terms.NoRenewal || terms.MaxHold < terms.TTL):
			want = LostMaxHold
			require.Equal(t, terms.MaxHold, length)
			require.Zero(t, w.keeping(w.granted.Add(max(terms.MaxHold, terms.MinHold)*101/100+5*time.Millisecond)), "%+v", terms)
		case terms.NoRenewal && terms.TTL < horizon:
			want = LostTTL
			require.InDelta(t, terms.TTL, length, float64(defaults.Drift(defaults.Span(terms.TTL))+time.Millisecond))
		}
		require.Equal(t, want, w.loss, "%+v", terms)
	})
}

func TestAStallCostsEachNodeOneRequestAndNotTheLease(t *testing.T) {
	repeat(300, func(d dice) {
		w := newWorld(t, d, 1+d.IntN(6), 0, Terms{TTL: 10 * time.Second})
		w.run(w.now.Add(d.upTo(time.Minute)), time.Millisecond)
		end, before := w.now.Add(6*time.Second), w.asks
		for _, id := range w.ids {
			w.silent[id] = end
		}
		w.run(end, time.Millisecond)
		require.LessOrEqual(t, w.asks-before, 2*len(w.ids), "one renewal may have been under way")
		w.run(end.Add(time.Minute), time.Millisecond)
		require.Equal(t, NotLost, w.loss)
	})
}

func TestAKeyIsRestoredOnAMinorityAndLostWithAMajority(t *testing.T) {
	repeat(500, func(d dice) {
		w := newWorld(t, d, 1+d.IntN(7), 0, Terms{TTL: 10 * time.Second})
		deleted := d.Perm(len(w.ids))[:d.IntN(len(w.ids)+1)]
		for _, i := range deleted {
			w.expiry[w.ids[i]] = 0
		}
		w.run(w.now.Add(time.Minute), 10*time.Millisecond)
		if Enough(len(deleted), len(w.ids)) {
			require.Equal(t, LostKey, w.loss)
			require.False(t, Enough(w.keeping(w.now), len(w.ids)), "the key came back")
		} else {
			require.Equal(t, NotLost, w.loss)
			require.Equal(t, len(w.ids), w.keeping(w.now))
		}
	})
}

func TestOneServerVouchesOnce(t *testing.T) {
	repeat(1, func(d dice) {
		w := newWorld(t, d, 3, 0, Terms{TTL: 10 * time.Second})
		until, now := w.Until(), w.Due()
		for _, node := range w.Renew(now).Renew[:2] {
			w.Hear(now, 0, &Vote{Node: node, Server: 7, Answer: Done, Sent: now}, w.Lifetime(now, 0))
		}
		assert.Equal(t, until, w.Until())
	})
}

func TestOneNodesWordRevokes(t *testing.T) {
	repeat(1, func(d dice) {
		w := newWorld(t, d, 5, 0, Terms{TTL: time.Second})
		revoked := Vote{Node: w.ids[4], Answer: Revoked}
		assert.Equal(t, LostRevoked, w.Dissent(&revoked).Loss)
		assert.Equal(t, LostRevoked, w.Hear(w.now, 0, &revoked, Lifetime{}).Loss)
		yes := Vote{Answer: Done, Sent: w.now}
		assert.Equal(t, LostRevoked, w.Extend(w.now, 0, ballotOf(yes, yes, yes, yes, revoked), Lifetime{}, time.Hour).Loss)
	})
}

func TestALeaseAmongManyEndsEarlierByItsMargin(t *testing.T) {
	repeat(1, func(d dice) {
		terms := Terms{TTL: 10 * time.Second}
		alone, crowded := newWorld(t, d, 3, 0, terms), newWorld(t, d, 3, 100_000, terms)
		assert.Equal(t, 500*time.Millisecond, alone.Until().Sub(crowded.Until()))
	})
}

func TestAReleaseLeavesTheRestOfTheMinimumHoldHoweverLateItIsSent(t *testing.T) {
	repeat(1000, func(d dice) {
		const hold = 20 * time.Second
		w := newWorld(t, d, 3, 0, Terms{TTL: time.Hour, MinHold: hold})
		unlocked := w.now.Add(d.upTo(hold))
		sent := unlocked.Add(d.upTo(2 * hold))
		end := sent.Add(w.Release(unlocked).At(sent))
		require.GreaterOrEqual(t, end, w.granted.Add(hold))
		require.LessOrEqual(t, end, max(sent, w.granted.Add(defaults.Covering(hold))))
	})
}

func TestASlowGrantIsUsableOnlyIfItCanLastUntilItIsRenewed(t *testing.T) {
	for _, c := range []struct {
		took, roundTrip time.Duration
		noRenewal, want bool
	}{
		{took: 4 * time.Second, want: true},
		{took: 6 * time.Second},
		{took: 6 * time.Second, roundTrip: time.Second, want: true},
		{took: 9 * time.Second, noRenewal: true, want: true},
		{took: 10 * time.Second, noRenewal: true},
	} {
		now := Time(1).Add(c.took)
		won := ballotOf(Vote{Answer: Done, Sent: 1}, Vote{Answer: Done, Sent: now}, Vote{})
		lease := defaults.Grant(now, 0, Terms{TTL: 10 * time.Second, NoRenewal: c.noRenewal}, won)
		assert.Equal(t, c.want, lease.Usable(now, won.Start(), c.roundTrip), "%+v", c)
	}
}
