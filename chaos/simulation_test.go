package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
	onlyCheck = flag.String("check", "", "fail only seeds that violate the check of this name")
)

func simulate(t *testing.T, plan chaos.Plan) (report *chaos.Report) {
	t.Helper()
	// Virtual time stands still while a goroutine spins or waits for a mutex, so this timer is a real one.
	defer time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d hangs", plan.Seed))
	}).Stop()
	plan.Kind = chaos.Simulated
	synctest.Test(t, func(t *testing.T) {
		var err error
		report, err = chaos.Run(t.Context(), plan)
		require.NoError(t, err, "seed %d", plan.Seed)
	})
	return report
}

func planOf(seed uint64) chaos.Plan {
	plan := chaos.Plan{Seed: seed, Duration: 3 * time.Second}
	if seed%10 == 0 {
		plan.Scenario = "clock-step"
	}
	return plan
}

// TestSimulation runs the seeds on every core, and stops at the first that fails.
func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the live heap is tiny
	if testing.Short() {
		*seeds = min(*seeds, 30)
	}
	var (
		next, ran, leases, faults, staleWrites atomic.Uint64
		cores                                  sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			for n := next.Add(1); n <= *seeds && !t.Failed(); n = next.Add(1) {
				seed := *firstSeed + n - 1
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					report := simulate(t, planOf(seed))
					ran.Add(1)
					leases.Add(uint64(report.Leases))
					faults.Add(uint64(report.Faults))
					staleWrites.Add(uint64(report.StaleWrites))
					if *onlyCheck == "" || verdicts(report)[*onlyCheck] == "VIOLATED" {
						requirePass(t, report)
					}
				})
			}
		})
	}
	cores.Wait()
	fmt.Printf("%d seeds: %v\n", ran.Load(), chaos.Counts{Leases: int(leases.Load()), Faults: int(faults.Load()), StaleWrites: int(staleWrites.Load())})
}

// requirePass saves the history of a run that failed, where it outlasts the test.
func requirePass(t *testing.T, report *chaos.Report) {
	t.Helper()
	if report.Passed {
		return
	}
	for _, check := range report.Checks {
		if len(check.Findings) > 0 {
			t.Errorf("%s %s: %s", check.Name, check.Verdict, check.Findings[0])
		}
	}
	dir, err := os.MkdirTemp("", "redlock-history-") //nolint:usetesting // it must outlast the test
	require.NoError(t, err)
	page, err := os.Create(filepath.Join(dir, "report.html"))
	require.NoError(t, err)
	history, err := os.Create(filepath.Join(dir, "history.json"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(chaos.WriteHTML(page, report), report.WriteHistory(history), page.Close(), history.Close()))
	t.Fatalf("%v\nthe history is in %s", report, dir)
}

func verdicts(report *chaos.Report) map[string]string {
	byName := map[string]string{}
	for _, check := range report.Checks {
		byName[check.Name] = check.Verdict
	}
	return byName
}
