package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func entryOf(contestant string, m metric, values ...float64) entry {
	e := entry{Contestant: contestant}
	for _, value := range values {
		e.Runs = append(e.Runs, outcome{Figures: figures{m: value}})
	}
	return e
}

func TestTargetsAreJudgedOnMedians(t *testing.T) {
	healthy, hurt := apart(16), apart(16).with(dead, 2)
	result := suiteResult{Cells: []cellResult{
		{healthy, 0, []entry{
			entryOf(redlockOpen, perSecond, 900, 100, 600),
			entryOf(redsyncDefault, perSecond, 90, 110),
			entryOf(redsyncRueidis, perSecond, 300),
		}},
		{hurt, 0, []entry{entryOf(redlockOpen, perSecond, 480), entryOf(redsyncDefault, perSecond, 0)}},
		{relay, 0, []entry{entryOf(redlockOpen, handOffP50, 2), entryOf(redsyncDefault, handOffP50, 70)}},
	}}
	for _, c := range result.Cells {
		c.conclude()
	}
	assert.Equal(t, summary{Median: 600, Min: 100, Max: 900}, result.Cells[0].Entries[0].Summary[perSecond])
	assert.InDelta(t, 6, result.Cells[0].Entries[1].Lead, 1e-9)

	for name, tc := range map[string]struct {
		target   target
		measured float64
		met      bool
	}{
		"one peer":        {beats(healthy, perSecond, 5, redsyncDefault), 6, true},
		"the best peer":   {beats(healthy, perSecond, 2.5, redsyncDefault, redsyncRueidis), 2, false},
		"lower is better": {beats(relay, handOffP50, 30, redsyncDefault), 35, true},
		"another cell":    {keeps(hurt, perSecond, 0.9, healthy), 0.8, false},
		"under a limit":   {stays(relay, handOffP50, 3), 2, true},
		"over a limit":    {stays(relay, handOffP50, 1), 2, false},
	} {
		verdicts := judge([]target{tc.target}, result)
		require.Len(t, verdicts, 1, name)
		assert.InDelta(t, tc.measured, verdicts[0].Measured, 1e-9, name)
		assert.Equal(t, tc.met, verdicts[0].Met, name)
	}
	assert.Empty(t, judge([]target{beats(healthy, perSecond, 1, fourWays...)}, result), "two of the four did not run")
	assert.Empty(t, judge([]target{beats(hurt, perSecond, 1, redsyncDefault)}, result), "no ratio to zero")
}

func TestHistoryCountsOverlapsRetakesAndStarvation(t *testing.T) {
	const ms = instant(time.Millisecond)
	var h history
	h.merge(history{Sections: []section{{0, 0, 0, 10 * ms}, {0, 10 * ms, 11 * ms, 12 * ms}}})
	h.merge(history{Sections: []section{{1, 0, 15 * ms, 30 * ms}}, Unserved: []section{{Caller: 2, Entered: 500 * ms}}})
	assert.Zero(t, h.outcome().Overlaps)

	gaps, retakes := h.successions()
	f := figures{}
	f.setWaits(h.waits())
	f.setPercentile(gapP50, gaps, 50)
	assert.Equal(t, 1, retakes)
	assert.InEpsilon(t, 3, f[gapP50], 0.01)
	assert.InEpsilon(t, 500, f[waitMax], 0.01)

	h.merge(history{Sections: []section{{3, 0, 16 * ms, 17 * ms}, {4, 0, 20 * ms, 21 * ms}}})
	assert.Equal(t, 2, h.outcome().Overlaps, "both lie inside the long section")
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for arg, cause := range map[string]string{
		"--suites=speed":   `"speed" is not one of throughput`,
		"--contestants=zk": `"zk" is not one of redlock`,
		"--callers=0":      "0 is not between",
		"--duration=-1s":   "negative",
		"--cells=(":        "--cells",
		"--cells=nowhere":  "nothing to run",
		"--nodes=,":        "--nodes: the list is empty",
		"--nodes=http://a": "unknown scheme",
		"throughput":       "unexpected argument",
	} {
		_, err := parseOptions([]string{arg})
		assert.ErrorContains(t, err, cause, arg)
	}
}

func TestEveryTargetHasItsCell(t *testing.T) {
	for _, s := range suites {
		var cells []cell
		for _, h := range s.heats {
			cells = append(cells, h.cell)
			for _, name := range h.contestants {
				who, err := find(contestants, name)
				require.NoError(t, err)
				assert.True(t, h.admits(who), "%s in %s", name, h.title())
			}
		}
		for _, goal := range s.targets {
			assert.Contains(t, cells, goal.cell, s.name)
		}
	}
}
