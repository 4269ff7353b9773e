package chaos_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/chaos/internal/history"
)

func runReal(ctx context.Context, t *testing.T, plan chaos.Plan) (*chaos.Report, error) {
	t.Helper()
	plan.Kind = chaos.Real
	report, err := chaos.Run(ctx, plan)
	if errors.Is(err, chaos.ErrNoServer) && os.Getenv("CI") != "true" {
		t.Skipf("skipping a real-server test: %v", err)
	}
	return report, err
}

func TestEveryScenarioPassesInSimulation(t *testing.T) {
	for _, scenario := range chaos.Scenarios() {
		t.Run(scenario.Name, func(t *testing.T) {
			report := simulate(t, chaos.Plan{Scenario: scenario.Name, Seed: 1})
			requirePass(t, report)
			assert.Positive(t, report.Faults)
			assert.Greater(t, report.Leases, 4)
		})
	}
}

func TestScenariosInjectTheirFaults(t *testing.T) {
	for scenario, want := range map[string][]string{
		"renewal": {"silent connections", "overload", "stalled observer", "stalled logger", "panicking observer", "panicking logger"},
		"release": {"client close", "revoke", "forced revoke", "client kill", "lost replies", "refused writes"},
	} {
		t.Run(scenario, func(t *testing.T) {
			report := simulate(t, chaos.Plan{Scenario: scenario, Seed: 5, Duration: 15 * time.Second})
			var (
				text  bytes.Buffer
				h     history.History
				kinds []string
			)
			require.NoError(t, report.WriteHistory(&text))
			require.NoError(t, json.Unmarshal(text.Bytes(), &h))
			for _, fault := range h.Faults {
				kinds = append(kinds, fault.Kind)
			}
			assert.Subset(t, kinds, want)
			requirePass(t, report)
		})
	}
}

func TestScenariosPassOnRealProcesses(t *testing.T) {
	for _, scenario := range []string{"mixed", "pause", "renewal", "release", "failover"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			report, err := runReal(t.Context(), t, chaos.Plan{Scenario: scenario, Seed: 1, Duration: 3 * time.Second})
			require.NoError(t, err)
			requirePass(t, report)
			assert.Positive(t, report.Faults)
		})
	}
}

func TestAClockStepOverlapsLeasesButFencingHolds(t *testing.T) {
	report := simulate(t, chaos.Plan{Scenario: "clock-step", Seed: 1, Duration: time.Minute})
	requirePass(t, report)
	assert.Equal(t, "expected", verdicts(report)["exclusion"])
	assert.Equal(t, "expected", verdicts(report)["context"])
	assert.Equal(t, "ok", verdicts(report)["fenced register"])
	assert.Positive(t, report.StaleWrites)
}

func TestAPauseLosesAnUpdateWithoutTokens(t *testing.T) {
	got := verdicts(simulate(t, chaos.Plan{Scenario: "pause", Library: chaos.PlainLock(), Duration: time.Minute}))
	assert.Equal(t, "ok", got["exclusion"])
	assert.Equal(t, "n/a", got["context"])
	assert.Equal(t, "n/a", got["token order"])
	assert.Equal(t, "VIOLATED", got["fenced register"])
}

func TestARealFailoverGivesAPlainLockTwoHolders(t *testing.T) {
	t.Parallel()
	report, err := runReal(t.Context(), t, chaos.Plan{Scenario: "failover", Library: chaos.PlainLock()})
	require.NoError(t, err)
	assert.Equal(t, "VIOLATED", verdicts(report)["exclusion"])
	assert.False(t, report.Passed)
}

// immortal is a lock whose keys practically never expire.
type immortal struct{ chaos.Locker }

func (l immortal) TryLock(ctx context.Context, name string, _ time.Duration) (chaos.Lease, error) {
	return l.Locker.TryLock(ctx, name, time.Hour)
}

func TestALockThatOutlivesItsHolderIsStuck(t *testing.T) {
	library := &chaos.Library{Name: "immortal", SingleNode: true, Open: func(nodes []*redis.Client) chaos.Locker {
		return immortal{chaos.PlainLock().Open(nodes)}
	}}
	report := simulate(t, chaos.Plan{Scenario: "pause", Library: library, Duration: 30 * time.Second})
	progress := report.Checks[len(report.Checks)-1]
	require.Equal(t, "VIOLATED", progress.Verdict)
	assert.Contains(t, progress.Findings[0], "could not lock")
	assert.Contains(t, progress.Findings[len(progress.Findings)-1], "node 0 still had")
}

func TestAnInterruptedRunLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// goleak, in TestMain, would find the goroutine that waits for each process.
	_, err := runReal(ctx, t, chaos.Plan{Scenario: "pause", Duration: time.Hour, Progress: func(time.Duration, chaos.Counts) {
		time.AfterFunc(80*time.Millisecond, cancel) // in the middle of the next faults
	}})
	require.ErrorIs(t, err, context.Canceled)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// refusing is a lock that is never to be had.
type refusing struct{}

func (refusing) TryLock(context.Context, string, time.Duration) (chaos.Lease, error) {
	return nil, errors.New("refused")
}

func TestAnInterruptEndsWaitsForTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := chaos.Run(ctx, chaos.Plan{Kind: chaos.Simulated, Library: &chaos.Library{
			Name: "refusing", Open: func([]*redis.Client) chaos.Locker { return refusing{} },
		}})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, time.Since(began), 5*time.Second, "closing a simulated cluster takes 2 s")
	})
}

func TestABadPlanIsRefused(t *testing.T) {
	unserved := chaos.PlainLock()
	unserved.Name = "unserved"
	for want, plan := range map[string]chaos.Plan{
		"the scenarios are mixed,":  {Scenario: "meteor"},
		"unknown kind":              {Kind: "cloud"},
		"must not be negative":      {Duration: -1},
		"needs Open and a Name":     {Library: &chaos.Library{Name: "x"}},
		"real servers do not allow": {Kind: chaos.Real, Scenario: "clock-step"},
		"chaos.ServeWorker":         {Kind: chaos.Real, Library: unserved},
		"no redis-server":           {Kind: chaos.Real, Options: []chaos.Option{chaos.WithServer("/no/such/server")}},
	} {
		_, err := chaos.Run(t.Context(), plan)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, plan.Validate(), want)
	}
}
