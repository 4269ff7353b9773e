package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
)

// grantsAll is a lock that excludes nobody.
type grantsAll struct{}

func (g grantsAll) Lock(context.Context, string) (lease, error) { return g, nil }
func (grantsAll) Unlock(context.Context) error                  { return nil }
func (grantsAll) Close() error                                  { return nil }

// failsUnlock is redlock with an Unlock that works but reports an error for most names.
type failsUnlock struct{ locker }

type failingLease struct{ lease }

func (f failsUnlock) Lock(ctx context.Context, name string) (lease, error) {
	held, err := f.locker.Lock(ctx, name)
	if err != nil || strings.HasSuffix(name, "probe") {
		return held, err
	}
	return failingLease{held}, nil
}

func (f failingLease) Unlock(ctx context.Context) error {
	return errors.Join(f.lease.Unlock(ctx), assert.AnError)
}

// neverUnlocks leaves its keys on the nodes.
type neverUnlocks struct{ locker }

func (n neverUnlocks) Lock(ctx context.Context, name string) (lease, error) {
	_, err := n.locker.Lock(ctx, name)
	return leases{}, err
}

// sharedBed spares each test its own wait for the restart guard.
var sharedBed *testbed

func TestMain(m *testing.M) {
	contestants = append(contestants, expiring,
		contestant{name: "grants-all", open: func([]string, int) (locker, error) { return grantsAll{}, nil }},
		contestant{name: "unreachable", open: func([]string, int) (locker, error) { return nil, assert.AnError }},
		contestant{name: "never-unlocks", open: func(addrs []string, callers int) (locker, error) {
			client, err := redsyncSettings{dial: dialRueidis}.open(addrs, callers)
			return neverUnlocks{client}, err
		}},
		contestant{name: "fails-unlock", open: func(addrs []string, _ int) (locker, error) {
			client, err := openRedlock(addrs)
			return failsUnlock{client}, err
		}})
	if isWorker() {
		main()
		return
	}
	silenceLibraries()
	m.Run()
	if sharedBed != nil {
		_ = sharedBed.close()
	}
}

func realBed(t *testing.T) *testbed {
	t.Helper()
	if sharedBed == nil {
		var err error
		sharedBed, err = startTestbed(t.Context(), nil, io.Discard)
		if errors.Is(err, chaos.ErrNoServer) && os.Getenv("CI") != "true" {
			t.Skip("skipped: this test needs redis-server on the PATH")
		}
		require.NoError(t, err)
	}
	return sharedBed
}

// runCommand returns the report as read back from its JSON, the table, and the command's error.
func runCommand(t *testing.T, args ...string) (report, string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.json")
	opts, err := parseOptions(append([]string{"--runs=1", "--duration=100ms", "--json", path}, args...))
	require.NoError(t, err)
	var printed bytes.Buffer
	failure := benchmark(t.Context(), realBed(t), opts, &printed)
	encoded, err := os.ReadFile(path)
	require.NoError(t, err, "the command failed with: %v", failure)
	var rep report
	require.NoError(t, json.Unmarshal(encoded, &rep))
	return rep, printed.String(), failure
}

func TestEveryWorkloadCatchesABrokenLock(t *testing.T) {
	rep, _, err := runCommand(t, "--contestants=grants-all", "--suites=throughput,contention,kinds", "--callers=4",
		"--cells=(callers=4|processes=.|stripes=1) healthy")
	require.ErrorContains(t, err, "grants-all broke exclusion")
	for _, title := range []string{apart(4).title(), together(4).title(), relay.title(), "sale"} {
		assert.ErrorContains(t, err, title)
	}
	assert.Positive(t, rep.Suites[0].Cells[0].Entries[0].Overlaps)
}

func TestErrorsAreCounted(t *testing.T) {
	rep, printed, err := runCommand(t, "--contestants=fails-unlock", "--suites=throughput,contention", "--callers=2", "--cells=name.*(=2|=8) healthy")
	require.NoError(t, err)
	require.Len(t, rep.Suites, 2)
	for _, s := range rep.Suites {
		assert.Positive(t, s.Cells[0].Entries[0].Errors, s.Name)
	}
	assert.Zero(t, rep.Suites[0].Cells[0].Entries[0].Summary[perSecond].Median, "a failed pair is not throughput")
	assert.Contains(t, printed, assert.AnError.Error())
}

func TestRequestsLeaveOutWhatScriptsRun(t *testing.T) {
	bed := realBed(t)
	who, err := find(contestants, redsyncDefault)
	require.NoError(t, err)
	client := connect(t, redsyncDefault)
	require.NoError(t, lockOnce(t.Context(), client, t.Name())) // connects and loads the script

	before, err := bed.requests(t.Context(), who)
	require.NoError(t, err)
	for range 10 {
		require.NoError(t, lockOnce(t.Context(), client, t.Name()))
	}
	after, err := bed.requests(t.Context(), who)
	require.NoError(t, err)
	assert.Equal(t, 20, after-before, "one SET and one EVALSHA a lock")
}

func TestEveryWorkloadAndContestantRuns(t *testing.T) {
	heats := []heat{
		{apart(2), slices.Concat(uncontended, []string{redlockObserved})},
		{apart(2).on(1), oneNode[2:]},
		{apart(2).on(3), withEtcd[2:]},
		{apart(2).of(tenNames).over(2 * time.Millisecond), alone},
		{apart(2).of(tenInTurn).with(dead, 2), alone},
		{cell{Workload: manyProcesses, Callers: 2, Processes: 2, Skew: time.Hour}, alone},
		{cell{Workload: oneName, Callers: 4, Processes: 2}, alone},
		{cell{Workload: zipfNames, Callers: 4, Size: 10}, alone},
		{cell{Workload: overload, Callers: 4, Size: 10}.with(frozen, 2), alone},
		{arriving(200), alone}, {relay, alone}, {entering, alone}, {joining.of(permit).sized(10), alone},
		{selling.sized(10), alone}, {renewing.sized(100), alone}, {churning.sized(100), alone},
		{cell{Workload: inspect, Callers: 1}, alone}, {listing.sized(100), alone}, {shell, alone},
	}
	s := runnable([]suite{{name: "smoke", runs: 1, duration: 100 * time.Millisecond, heats: heats}}, nil, t.Output())[0]
	result := runSuite(t.Context(), realBed(t), s, "")
	require.Len(t, result.Cells, len(s.heats))
	for _, c := range result.Cells {
		for _, e := range c.Entries {
			where := e.Contestant + " in " + c.title()
			assert.Empty(t, e.Failure, where)
			assert.Zero(t, e.mistakes, where)
			assert.Contains(t, e.Summary, workloads[c.Workload].headline, where)
		}
	}
}

func TestAFailedRunKeepsTheOthersResults(t *testing.T) {
	rep, printed, err := runCommand(t, "--contestants=unreachable,redlock", "--suites=throughput", "--callers=2")
	require.ErrorContains(t, err, "unreachable failed in")
	assert.Contains(t, printed, "FAILED: unreachable")
	assert.Positive(t, rep.Suites[0].Cells[0].entry(redlockOpen).Summary[perSecond].Median)
}

func TestOwnServersGetNoFaultsAndKeepOnlyTheirOwnKeys(t *testing.T) {
	owner := realBed(t)
	opts, err := parseOptions([]string{
		"--nodes", "redis://" + strings.Join(owner.urls[:3], ",\r\n") + ",", "--suites=minority",
		"--contestants=never-unlocks", "--runs=1", "--duration=50ms",
	})
	require.NoError(t, err)
	var progress strings.Builder
	opts.suites = runnable(opts.suites, opts.nodes, &progress)
	assert.Contains(t, progress.String(), "skipped: cells with faults")
	bed, err := startTestbed(t.Context(), opts.nodes, io.Discard)
	require.NoError(t, err)
	defer bed.close()

	require.NoError(t, owner.nodes[0].Set(t.Context(), "users-own", "kept", time.Minute).Err())
	require.NoError(t, benchmark(t.Context(), bed, opts, io.Discard))
	for _, rdb := range bed.nodes {
		assert.Empty(t, rdb.Keys(t.Context(), "*"+bed.prefix+"*").Val())
	}
	assert.Equal(t, "kept", owner.nodes[0].Get(t.Context(), "users-own").Val())
}
