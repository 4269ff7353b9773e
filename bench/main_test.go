package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

// sharedBed spares each test its own wait for the restart guard.
var sharedBed *testbed

func TestMain(m *testing.M) {
	contestants = append(contestants,
		contestant{name: "grants-all", open: func([]string, int) (locker, error) { return grantsAll{}, nil }},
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
	rep, _, err := runCommand(t, "--contestants=grants-all", "--suites=throughput,contention", "--callers=4", "--cells=healthy")
	require.ErrorContains(t, err, "grants-all broke exclusion")
	for _, title := range []string{apart(4).title(), together(4).title(), relay.title()} {
		assert.ErrorContains(t, err, title)
	}
	assert.Positive(t, rep.Suites[0].Cells[0].Entries[0].Overlaps)
}

func TestErrorsAreCounted(t *testing.T) {
	rep, printed, err := runCommand(t, "--contestants=fails-unlock", "--suites=throughput,contention", "--callers=2", "--cells=name.*healthy")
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

func TestSmoke(t *testing.T) {
	for _, args := range [][]string{
		{"--suites=throughput", "--callers=16"},
		{"--suites=latency,soak", "--contestants=redlock", "--cells=rtt|frozen"},
		{"--suites=contention", "--contestants=redlock,redsync", "--cells=callers=(2|32) .*healthy"},
		{"--suites=minority", "--contestants=redlock"}, // last, since it leaves two nodes guarded
	} {
		rep, printed, err := runCommand(t, args...)
		require.NoError(t, err)
		assert.Regexp(t, "met|MISSED", printed)
		for _, s := range rep.Suites {
			assert.NotEmpty(t, s.Verdicts, s.Name)
			for _, c := range s.Cells {
				assert.Contains(t, printed, c.title())
				for _, e := range c.Entries {
					assert.Positive(t, e.Summary[workloads[c.Workload].headline].Median, "%s in %s", e.Contestant, c.title())
					assert.Zero(t, e.Errors, "%s in %s: %s", e.Contestant, c.title(), e.FirstError)
				}
			}
		}
	}
}
