package main

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

const fewLeases = 200

// runSmall runs a cell of the load suite briefly and with few leases.
func runSmall(t *testing.T, contestant string, c cell) figures {
	t.Helper()
	run, err := runTrial(t.Context(), contestant, trial{cell: c.sized(fewLeases), bed: realBed(t), duration: 400 * time.Millisecond})
	require.NoError(t, err)
	assert.Zero(t, run.mistakes)
	return run.Figures
}

func TestEveryLoadCellYieldsItsFigures(t *testing.T) {
	load, err := find(suites, "load")
	require.NoError(t, err)
	for _, h := range load.heats {
		t.Run(string(h.Workload), func(t *testing.T) {
			f, w := runSmall(t, redlockOpen, h.cell), workloads[h.Workload]
			assert.Contains(t, f, w.headline)
			for _, m := range w.details {
				assert.Contains(t, f, m)
			}
			for _, goal := range load.targets {
				if goal.cell == h.cell {
					assert.Contains(t, f, goal.metric)
				}
			}
			assert.Zero(t, f[lostLeases])
			assert.Zero(t, f[keysLeft])
			if w.headline == grantedLeases {
				assert.InDelta(t, fewLeases, f[grantedLeases], 0)
			}
			if h.Workload == cutOff {
				assert.LessOrEqual(t, f[expiryMargin], f[grantMargin], "no grant comes before the expiry")
			}
		})
	}
}

// expiring is redlock with leases that run out within a small run.
var expiring = contestant{name: "expiring", connect: func(addrs []string, opts ...redlock.Option) (redlockLocker, error) {
	return openRedlock(addrs, append(opts, redlock.WithTTL(300*time.Millisecond))...)
}}

func TestAStallThatOutlastsTheLeasesLosesThemAll(t *testing.T) {
	assert.InDelta(t, fewLeases, runSmall(t, expiring.name, stalled)[lostLeases], 0)
}

func TestLatenessCountsContextsThatEndAfterTheirDeadline(t *testing.T) {
	const ms = instant(time.Millisecond)
	granted := func(o *takeover) instant { return o.granted }
	all := []*takeover{{ended: 10 * ms, granted: 40 * ms}, {ended: 20 * ms, granted: 25 * ms}}
	late, margin := lateness(all, granted)
	assert.Equal(t, []float64{0, 5}, []float64{late, margin})

	late, margin = lateness(append(all, &takeover{ended: 30 * ms, granted: 28 * ms}), granted)
	assert.Equal(t, []float64{1, -2}, []float64{late, margin})
}

func TestALockIsFreeOnceAMajorityOfItsKeysHaveExpired(t *testing.T) {
	assert.Equal(t, instant(30), onMajority([]instant{50, 10, 40, 20, 30}))
	assert.Equal(t, instant(30), onMajority([]instant{40, 10, 30, 20}))
}

func TestOwnServersGetNoLoadCellWithAFaultOrALink(t *testing.T) {
	opts, err := parseOptions([]string{"--suites=load"})
	require.NoError(t, err)
	var kept []workloadName
	for _, h := range runnable(opts.suites, make([]string, baseNodes), io.Discard)[0].heats {
		kept = append(kept, h.Workload)
	}
	assert.Equal(t, []workloadName{waiters, admission, permits, closing}, kept)
}
