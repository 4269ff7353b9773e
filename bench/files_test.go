package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func saveThroughput(t *testing.T, platform string, cells ...cellResult) string {
	t.Helper()
	for _, c := range cells {
		c.conclude()
	}
	path := filepath.Join(t.TempDir(), "report.json")
	rep := report{Platform: platform, Suites: []suiteResult{{Name: "throughput", Cells: cells}}}
	require.NoError(t, destinations{json: path}.save(rep))
	return path
}

func duel(c cell, mine, theirs float64) cellResult {
	return cellResult{c, time.Second, []entry{entryOf(redlockOpen, perSecond, mine), entryOf(redsyncDefault, perSecond, theirs)}}
}

func TestLaterReportsReplaceCellsAndLossesShow(t *testing.T) {
	const platform = "a <b> & c"
	first := saveThroughput(t, platform, duel(apart(1), 9000, 1000), duel(apart(16), 60_000, 2000))
	second := saveThroughput(t, platform, duel(apart(1), 500, 1000),
		cellResult{apart(4), time.Second, []entry{entryOf(redlockOpen, perSecond, 7)}})
	rep, err := loadReports([]string{first, second})
	require.NoError(t, err)

	page := markdown(rep)
	assert.Contains(t, page, "| distinct-names callers=1 | locks/s | 500 | 1,000 | **0.5x** |")
	assert.Contains(t, page, "| distinct-names callers=4 | locks/s | 7 |  |  |")
	assert.Contains(t, page, "| distinct-names callers=16 | locks/s | 60,000 | 2,000 | 30x |")
	assert.Contains(t, page, "| distinct-names callers=1 | locks/s times better than redsync | ≥ 1.5 | **0.5, missed** |")

	dir := t.TempDir()
	require.NoError(t, writeCharts(rep, dir))
	svg, err := os.ReadFile(filepath.Join(dir, "throughput.svg"))
	require.NoError(t, err)
	var parsed struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &parsed))
	require.Len(t, parsed.Bars, 4)
	assert.InDelta(t, 0.5, parsed.Bars[0].Width/parsed.Bars[1].Width, 0.01)
	assert.FileExists(t, filepath.Join(dir, "headline.svg"))

	_, err = loadReports([]string{first, saveThroughput(t, "elsewhere")})
	assert.ErrorContains(t, err, "another machine")
}

func TestEveryCellWithAPeerHasATarget(t *testing.T) {
	for c, bound := range map[cell]float64{base.on(7): 2, apart(1): 1, distant: 1, together(32): 1} {
		result := duel(c, 300, 200)
		result.conclude()
		verdicts := suite{}.judge(suiteResult{Cells: []cellResult{result}})
		require.Len(t, verdicts, 1, c.title())
		assert.InDelta(t, bound, verdicts[0].Bound, 0, c.title())
	}
}

func TestTheRunsFitTheirStatedTimes(t *testing.T) {
	quick, err := parseOptions([]string{"--quick"})
	require.NoError(t, err)
	assert.Less(t, guardTime+estimate(quick.suites), 2*time.Minute)
	assert.Less(t, guardTime+estimate(suites), 21*time.Minute)
}
