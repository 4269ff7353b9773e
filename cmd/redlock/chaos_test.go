package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
)

func TestChaosPrintsVerdictsAndWritesTheReport(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "report.html")
	got := execute(t.Context(), "chaos", "--seed", "3", "--duration", "2s", "--report", path)
	require.Zero(t, got.code, "%+v", got)
	assert.Regexp(t, `\ds  \d+ leases`, got.stderr)
	assert.Regexp(t, `seed 3: \d+ leases, [1-9]\d* fault.*\n  exclusion +ok\n`, got.stdout)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(page), "scenario mixed, seed 3")
}

func TestChaosFailoverComparesThePlainLockAndStillSucceeds(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), "chaos", "--scenario", "failover", "--json")
	require.Zero(t, got.code, "%+v", got)
	var reports []chaos.Report
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &reports))
	require.Len(t, reports, 2)
	assert.Equal(t, "SET NX PX", reports[0].Library)
	assert.Equal(t, "VIOLATED", reports[0].Checks[0].Verdict)
	assert.True(t, reports[1].Passed)
}

func TestChaosFailsOnAViolation(t *testing.T) {
	t.Parallel()
	report, err := chaos.Run(t.Context(), chaos.Plan{Scenario: "failover", Library: chaos.PlainLock()})
	require.NoError(t, err)
	assert.ErrorContains(t, new(chaosFlags).conclude(io.Discard, []*chaos.Report{report}), "a promise was broken")
}

func TestChaosRefusesBadInputBeforeItStarts(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "no", "such")
	for want, c := range map[string]struct {
		code int
		args []string
	}{
		"unknown scenario":        {exitUsage, []string{"--scenario", "meteor"}},
		"must be positive":        {exitUsage, []string{"--duration", "0s"}},
		"needs --real":            {exitUsage, []string{"--server", missing}},
		"nodes of its own":        {exitUsage, []string{"--nodes", "127.0.0.1:1"}},
		"real servers do not":     {exitUsage, []string{"--real", "--scenario", "clock-step"}},
		"no redis-server":         {exitFailure, []string{"--real", "--server", missing}},
		"cannot write the report": {exitFailure, []string{"--report", missing}},
	} {
		got := execute(t.Context(), append([]string{"chaos"}, c.args...)...)
		assert.Equal(t, c.code, got.code, want)
		assert.Regexp(t, `^redlock: [^\n]*`+want+`[^\n]*\n$`, got.stderr)
		assert.Empty(t, got.stdout)
	}
}
