package history

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	write = Mode{}
	read  = Mode{Shared: true}
	two   = Mode{Permits: 2}
	three = Mode{Permits: 3}
)

func lease(mode Mode, token int64, begin, end time.Duration, changes ...func(*Lease)) Lease {
	l := Lease{Names: []string{"a"}, Mode: mode, Token: token, Asked: begin - 1, Begin: begin, End: end}
	for _, change := range changes {
		change(&l)
	}
	return l
}

func on(names ...string) func(*Lease)     { return func(l *Lease) { l.Names = names } }
func asked(at time.Duration) func(*Lease) { return func(l *Lease) { l.Asked = at } }
func heldFor20(l *Lease)                  { l.MinHold = 20 }
func lost(l *Lease)                       { l.Lost = true }
func downgraded(l *Lease)                 { l.Downgraded = true }

func live(until time.Duration, stalls ...Span) func(*Lease) {
	return func(l *Lease) { l.Context = &Context{End: until, Stalls: stalls} }
}

func leases(all ...Lease) *History { return &History{Leases: all} }

func (h *History) under(f Fault) *History { return &History{Leases: h.Leases, Faults: []Fault{f}} }

func (h *History) with(effect Effect, at time.Duration) *History {
	return h.under(Fault{Client: NoClient, Effect: effect, Begin: at, End: at})
}

func (h *History) withSlackOf5() *History {
	return &History{Leases: h.Leases, Slack: 5}
}

func (h *History) forced(name string, begin, end time.Duration) *History {
	return h.under(Fault{Effect: Forced, Name: name, Begin: begin, End: end})
}

func accesses(all ...Access) *History { return &History{Accesses: all} }

// breaches returns the verdicts that are not plainly good.
func breaches(h *History) map[string]Verdict {
	found := map[string]Verdict{}
	for _, check := range h.Check(time.Minute) {
		if check.Verdict != Held && check.Verdict != NotApplicable {
			found[check.Name] = check.Verdict
		}
	}
	return found
}

func TestEachRuleTellsAGoodHistoryFromABadOne(t *testing.T) {
	for rule, pair := range map[string]struct {
		check     string
		good, bad *History
	}{
		"writers do not overlap": {"exclusion",
			leases(lease(write, 1, 10, 20), lease(write, 2, 20, 30)),
			leases(lease(write, 2, 19, 30), lease(write, 1, 10, 20))},
		"no reader beside a writer": {"exclusion",
			leases(lease(read, 1, 10, 20), lease(read, 2, 15, 30)),
			leases(lease(read, 1, 10, 20), lease(write, 2, 15, 30))},
		"no more than n permits": {"exclusion",
			leases(lease(two, 1, 10, 20), lease(two, 2, 11, 30), lease(two, 3, 20, 30)),
			leases(lease(two, 1, 10, 21), lease(two, 2, 11, 30), lease(two, 3, 20, 30))},
		"permits of different limits conflict": {"exclusion",
			leases(lease(three, 1, 10, 20), lease(three, 2, 15, 30)),
			leases(lease(three, 1, 10, 20), lease(two, 2, 15, 30))},
		"every name of a lease counts": {"exclusion",
			leases(lease(write, 1, 10, 20, on("a", "b")), lease(write, 2, 15, 30, on("c"))),
			leases(lease(write, 1, 10, 20, on("a", "b")), lease(write, 2, 15, 30, on("c", "b")))},
		"a lease that was never valid overlaps nothing": {"exclusion",
			leases(lease(write, 1, 10, 20), lease(write, 2, 15, 14)),
			leases(lease(write, 1, 10, 20), lease(write, 2, 15, 16))},
		"a context ends before the next grant": {"context",
			leases(lease(write, 1, 10, 20, live(25)), lease(write, 2, 25, 30, live(30))),
			leases(lease(write, 1, 10, 20, live(26)), lease(write, 2, 25, 30, live(30)))},
		"only a conflicting grant needs the context ended": {"context",
			leases(lease(read, 1, 10, 20, live(40)), lease(read, 2, 25, 30)),
			leases(lease(read, 1, 10, 20, live(40)), lease(write, 2, 25, 30))},
		"a live context counts as a permit": {"context",
			leases(lease(two, 1, 10, 20, live(25)), lease(two, 2, 11, 30, live(30)), lease(two, 3, 25, 30)),
			leases(lease(two, 1, 10, 20, live(26)), lease(two, 2, 11, 30, live(30)), lease(two, 3, 25, 30))},
		"a lease that was never valid must not have a live context": {"context",
			leases(lease(write, 1, 10, 9, live(10)), lease(write, 2, 25, 30)),
			leases(lease(write, 1, 10, 9, live(26)), lease(write, 2, 25, 30))},
		"a paused holder's context ends as soon as it runs again": {"context",
			leases(lease(write, 1, 10, 20, live(50, Span{15, 50})), lease(write, 2, 25, 30)),
			leases(lease(write, 1, 10, 20, live(51, Span{15, 50})), lease(write, 2, 25, 30))},
		"a pause after the grant is no excuse": {"context",
			leases(lease(write, 1, 10, 20, live(50, Span{25, 50})), lease(write, 2, 25, 30)),
			leases(lease(write, 1, 10, 20, live(50, Span{26, 50})), lease(write, 2, 25, 30))},
		"scheduling may take the slack, in all": {"context",
			leases(lease(write, 1, 10, 20, live(52, Span{15, 30}, Span{33, 50}, Span{60, 70})), lease(write, 2, 25, 30)).withSlackOf5(),
			leases(lease(write, 1, 10, 20, live(53, Span{15, 30}, Span{33, 50}, Span{60, 70})), lease(write, 2, 25, 30)).withSlackOf5()},
		"tokens rise strictly": {"token order",
			leases(lease(write, 1, 10, 20), lease(write, 2, 30, 40)),
			leases(lease(write, 1, 10, 20), lease(write, 1, 30, 40))},
		"a writer is above every earlier permit, which have no order": {"token order",
			leases(lease(two, 5, 10, 20), lease(two, 3, 21, 25), lease(write, 6, 30, 40)),
			leases(lease(two, 5, 10, 20), lease(two, 3, 21, 25), lease(write, 4, 30, 40))},
		"a grant seen late is ordered by when it was asked for": {"token order",
			leases(lease(write, 2, 10, 20), lease(write, 1, 30, 8, asked(5))),
			leases(lease(write, 2, 10, 20), lease(write, 1, 30, 28, asked(25)))},
		"only a downgrade keeps its token": {"token order",
			leases(lease(write, 1, 10, 20), lease(read, 1, 20, 30, downgraded)),
			leases(lease(write, 1, 10, 20), lease(read, 1, 20, 30))},
		"a clock step does not excuse a low token": {"token order",
			leases(lease(write, 1, 10, 20), lease(write, 2, 30, 40)).with(OutsideModel, 15),
			leases(lease(write, 2, 10, 20), lease(write, 1, 30, 40)).with(OutsideModel, 15)},
		"a minimum hold outlasts its lease": {"minimum hold",
			leases(lease(write, 1, 10, 12, heldFor20), lease(write, 2, 30, 40)),
			leases(lease(write, 1, 10, 12, heldFor20), lease(write, 2, 25, 40))},
		"a minimum hold needs its data": {"minimum hold",
			leases(lease(write, 1, 10, 12, heldFor20), lease(write, 2, 25, 40)).with(LosesData, 15),
			leases(lease(write, 1, 10, 12, heldFor20), lease(write, 2, 25, 40)).with(LosesData, 27)},
		"no update is lost": {"fenced register",
			accesses(Access{Call: 1, Return: 9}, Access{Call: 2, Return: 3, Wrote: true}),
			accesses(Access{Call: 1, Return: 9, Wrote: true}, Access{Call: 2, Return: 3, Wrote: true})},
		"no read is stale": {"fenced register",
			accesses(Access{Call: 1, Return: 2, Wrote: true}, Access{Call: 3, Return: 4, Value: 1}),
			accesses(Access{Call: 1, Return: 2, Wrote: true}, Access{Call: 3, Return: 4})},
		"a renewing lease is not lost for nothing": {"progress",
			leases(lease(write, 1, 10, 20)),
			leases(lease(write, 1, 10, 20, lost))},
		"a harmless fault excuses no loss": {"progress",
			leases(lease(write, 1, 10, 20, lost)).with("", 15),
			leases(lease(write, 1, 10, 20, lost)).with(Harmless, 15)},
		"only a fault during the lease excuses its loss": {"progress",
			leases(lease(write, 1, 10, 20, lost)).with(LosesData, 9),
			leases(lease(write, 1, 10, 20, lost)).with(LosesData, 8)},
		"another client's fault excuses no loss": {"progress",
			leases(lease(write, 1, 10, 20, lost)).under(Fault{Client: 0, End: 15}),
			leases(lease(write, 1, 10, 20, lost)).under(Fault{Client: 1, End: 15})},
		"a revoke excuses only the loss of its name": {"progress",
			leases(lease(write, 1, 10, 20, lost)).under(Fault{Client: 1, Name: "a", End: 15}),
			leases(lease(write, 1, 10, 20, lost)).under(Fault{Client: 0, Name: "b", End: 15})},
		"only a stall beyond the slack excuses a loss": {"progress",
			leases(lease(write, 1, 10, 20, lost, live(20, Span{12, 18}))).withSlackOf5(),
			leases(lease(write, 1, 10, 20, lost, live(20, Span{12, 17}))).withSlackOf5()},
		"nothing is stuck": {"progress", &History{}, &History{Stuck: []string{"a call"}}},
	} {
		t.Run(rule, func(t *testing.T) {
			assert.Empty(t, breaches(pair.good))
			assert.Equal(t, map[string]Verdict{pair.check: Violated}, breaches(pair.bad))
		})
	}
}

func TestAnOverlapIsExpectedOnlyIfAClockStepHitOneOfItsLeases(t *testing.T) {
	overlap := leases(lease(write, 1, 10, 20), lease(write, 2, 15, 30))
	assert.Equal(t, Expected, breaches(overlap.with(OutsideModel, 12))["exclusion"])
	assert.Equal(t, Violated, breaches(overlap.with(OutsideModel, 5))["exclusion"])
	assert.Equal(t, Violated, breaches(overlap.with(OutsideModel, 25))["exclusion"])
	assert.Equal(t, Violated, breaches(overlap.with(LosesData, 12))["exclusion"])
}

func TestALateContextIsExpectedOnlyIfAClockStepHitOneOfItsLeases(t *testing.T) {
	late := leases(lease(write, 1, 10, 20, live(28)), lease(write, 2, 25, 30))
	assert.Equal(t, map[string]Verdict{"context": Expected}, breaches(late.with(OutsideModel, 12)))
	assert.Equal(t, map[string]Verdict{"context": Violated}, breaches(late.with(OutsideModel, 26)))
	assert.Equal(t, map[string]Verdict{"context": Violated}, breaches(late.with(LosesData, 12)))
}

func TestAForcedRevokeExcusesOnlyThoseWhoHeldItsNameWhenItBegan(t *testing.T) {
	overlap := leases(lease(write, 1, 10, 20, live(20), asked(1)), lease(write, 2, 15, 30, asked(1)))
	both := func(v Verdict) map[string]Verdict { return map[string]Verdict{"exclusion": v, "context": v} }
	assert.Equal(t, both(Expected), breaches(overlap.forced("a", 12, 13)))
	assert.Equal(t, both(Violated), breaches(overlap.forced("b", 12, 13)))
	assert.Equal(t, both(Violated), breaches(overlap.forced("a", 5, 18)), "both were waiting")
	assert.Equal(t, both(Violated), breaches(overlap.forced("a", 16, 18)))
}

func TestASearchThatRunsOutOfTimeDoesNotPass(t *testing.T) {
	// Every subset of the concurrent reads must be tried before the last one is known to fit nowhere.
	h := History{Accesses: append(make([]Access, 60), Access{Value: 1})}
	check := h.checkCounters(time.Millisecond)
	assert.Equal(t, Unknown, check.Verdict)
	assert.False(t, check.Verdict.Passes())
}

func TestTheCounterNeedsTokensToRefuseAStaleHolder(t *testing.T) {
	race := func(stale, fresh int64) (h *History) {
		synctest.Test(t, func(*testing.T) {
			r := NewRecorder(1, 2)
			lateWrite := r.Increment("a", stale)
			time.Sleep(time.Second)
			r.Increment("a", fresh)()
			lateWrite()
			r.Peek("a")
			h = &r.history
		})
		return h
	}
	assert.Empty(t, breaches(race(1, 2)))
	assert.True(t, race(1, 2).Accesses[1].Refused)
	assert.Equal(t, map[string]Verdict{"fenced register": Violated}, breaches(race(0, 0)))
}
