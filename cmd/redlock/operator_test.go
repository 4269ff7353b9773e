//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

func TestStatusAndListShowHolders(t *testing.T) {
	r := newRig(t)
	assert.Contains(t, r.ok("status", "job:1"), "job:1 is free")
	assert.Empty(t, r.ok("list"))
	lease, err := r.client().TryLock(t.Context(), "job:1", redlock.Permits(3), redlock.WithLabel("web-1"))
	require.NoError(t, err)
	r.onEveryNode("SET", "other", "value", "EX", 100)

	assert.Regexp(t, fmt.Sprintf(`(?m)^permit/3 +%d +\S+s +web-1$`, lease.Token()), r.ok("status", "job:1"))
	view := r.status("job:1")
	require.Len(t, view.Holders, 1)
	assert.Equal(t, lease.Token(), view.Holders[0].Token)
	assert.Len(t, view.Nodes, 3)

	assert.Regexp(t, `(?m)^other +foreign +- `, r.ok("list"))
	assert.Regexp(t, `^NAME .*\njob:1 +permit/3 .* web-1\n$`, r.ok("list", "job:*"))
	assert.Equal(t, "1", decode[lockView](r, r.ok("list", "--json", "--prefix", "job:")).Name)
	assert.Equal(t, "job:1\n:4\n", r.do("__complete", "revoke", "--restart-guard=0", "jo").stdout)
}

func TestNamesAndLabelsCannotReachTheTerminal(t *testing.T) {
	r := newRig(t)
	const hostile = "a\x1b[2J\u009b\x9b\x7f\u202e\U000e0001\r\n\tb"
	_, err := r.client().TryLock(t.Context(), hostile, redlock.WithLabel(hostile))
	require.NoError(t, err)
	view := r.status(hostile)
	assert.Equal(t, hostile, string(view.Raw))
	assert.Equal(t, strings.ToValidUTF8(hostile, "\uFFFD"), view.Holders[0].Label)
	assert.Equal(t, ":4\n", r.do("__complete", "status", "--restart-guard=0", "").stdout)

	for _, args := range [][]string{
		{"list"}, {"list", "--json"}, {"status", hostile}, {"status", "--json", hostile},
		{"run", "-n", hostile, "--", "true"}, {"revoke", hostile},
	} {
		got := r.do(args...)
		output := strings.ReplaceAll(got.stdout+got.stderr, "\n", "")
		assert.Contains(t, output, "[2J")
		assert.True(t, utf8.ValidString(output) && !strings.ContainsFunc(output, unprintable), "%q", output)
	}
}

func TestWatchFollowsChangesThroughAnOutage(t *testing.T) {
	r := newRig(t)
	status, list := r.start("status", "x", "--watch", "--interval=50ms"), r.start("list", "--watch", "--json", "--interval=50ms")
	r.await(&status.stdout, "is free")
	require.NoError(t, r.cluster.Kill(0))
	require.NoError(t, r.cluster.Kill(1))
	r.await(&status.stdout, "in doubt")
	r.await(&list.stderr, "no quorum")
	got := r.do("status", "--json", "x")
	assert.Equal(t, exitNoQuorum, got.code)
	assert.Contains(t, decode[lockView](r, got.stdout).Error, "no quorum")

	require.NoError(t, r.cluster.Restart(0))
	r.hold(idle, "--label=newcomer", "x")
	for _, watcher := range []*started{status, list} {
		r.await(&watcher.stdout, "newcomer")
		watcher.signal(syscall.SIGTERM)
		assert.Zero(t, watcher.wait().code)
	}
}

func TestRevokeAndForce(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, "x was not held\n", r.ok("revoke", "x"))
	_, err := r.client().TryLock(t.Context(), "x", redlock.WithoutRenewal())
	require.NoError(t, err)
	assert.Len(t, decode[lockView](r, r.ok("revoke", "--json", "x")).Holders, 1)
	assert.Contains(t, r.ok("list"), "(revoked)")
	got := r.do("revoke", "--force", "x")
	assert.Zero(t, got.code)
	assert.Contains(t, got.stderr, "two may run at once")
	r.ok("run", "-n", "x", "--", "true")

	r.onEveryNode("SET", "data", "value")
	assert.Equal(t, exitBusy, r.do("revoke", "--force", "data").code)
	assert.Contains(t, r.ok("status", "data"), "no expiry")
}

func TestDoctorGivesRemediesAndAVerdict(t *testing.T) {
	r := newRig(t)
	assert.Contains(t, r.ok("doctor"), "Fit: 3 of 3 nodes ready; the quorum survives 1 more failure.")
	assert.Zero(t, r.cluster.Node(0).DBSize(t.Context()).Val())

	require.NoError(t, r.cluster.Node(0).ConfigSet(t.Context(), "maxmemory", "1gb").Err())
	require.NoError(t, r.cluster.Node(0).ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	require.NoError(t, r.cluster.Kill(1))
	got := r.do("doctor")
	assert.Equal(t, exitFailure, got.code)
	assert.Regexp(t, r.nodes[0]+": .*set maxmemory-policy noeviction", got.stdout)
	assert.Regexp(t, r.nodes[1]+" +down", got.stdout)
	assert.Contains(t, got.stdout, "survives no more failures")

	got = r.with("--restart-guard=1h").do("doctor", "--json")
	assert.Equal(t, exitNoQuorum, got.code)
	report := decode[struct {
		Spare int
		Nodes []map[string]any
	}](r, got.stdout)
	assert.Equal(t, -2, report.Spare)
	assert.Equal(t, "guarded", report.Nodes[2]["state"])
	assert.Positive(t, report.Nodes[2]["guardLeftMs"])
	assert.Contains(t, got.stdout, "counted from the next lock request")
	assert.NotContains(t, got.stdout, "WithRestartGuard")
}

func TestDevPrintsNodesThatWork(t *testing.T) {
	r := newRig(t)
	r.flags = nil
	dev := r.start("dev")
	r.await(&dev.stdout, "\n")
	list, found := strings.CutPrefix(dev.stdout.String(), "export REDLOCK_NODES=")
	require.True(t, found)
	assert.Equal(t, "ran\n", r.via(list).ok("run", "-n", "x", "--", "echo", "ran"))
	assert.Contains(t, r.via(list).ok("doctor"), "5 of 5")
	dev.signal(os.Interrupt)
	assert.Zero(t, dev.wait().code)
}
