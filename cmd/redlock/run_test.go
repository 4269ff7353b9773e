//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

const (
	idle = `echo $$; exec sleep 30`
	// stubborn and its child survive TERM. Their output is closed so that only their ids give them away.
	stubborn = `trap '' TERM; sleep 30 >&- 2>&- & trap 'echo TERM' TERM; echo $$ $!; wait; wait`
)

func TestRunPassesOnInputEnvironmentAndStatus(t *testing.T) {
	r := newRig(t)
	cmd := r.command("run", "--", "-a b", "--", "sh", "-c", `cat; echo "$REDLOCK_NAME"; echo oops >&2; exit 7`)
	cmd.Stdin = strings.NewReader("input\n")
	assert.Equal(t, outcome{7, "input\n-a b\n", "oops\n"}, r.launch(cmd).wait())
	assert.Equal(t, outcome{code: 128 + 9}, r.do("run", "-n", "--", "-a b", "--", "sh", "-c", "kill -9 $$"))

	first := r.ok("run", "x", "--", "printenv", "REDLOCK_TOKEN")
	nested := r.ok("run", "y", "--", r.program, "--restart-guard=0", "run", "x", "--", "printenv", "REDLOCK_NAME", "REDLOCK_TOKEN")
	assert.Regexp(t, `^x\n\d{16}\n$`, nested)
	assert.Greater(t, nested[2:], first)
}

func TestRunFailsAsAShellDoes(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "data"), nil, 0o600))
	for command, code := range map[string]int{"no-such-command": 127, "./missing": 127, "./data": 126, "/": 126} {
		got := r.do("run", "--min-hold=1h", "x", "--", command)
		assert.Equal(t, code, got.code, command)
		assert.Regexp(t, `^redlock: cannot run "[^\n]*\n$`, got.stderr)
	}
	r.ok("run", "-n", "x", "--", "sh", "-c", `echo 'echo "$1"' >bare; echo '#!/no/such' >broken; chmod +x bare broken`)
	assert.Equal(t, 127, r.do("run", "x", "--", "./broken").code)
	assert.Equal(t, "hello\n", r.ok("run", "-n", "x", "--", "./bare", "hello"))
}

func TestRunOnABusyLock(t *testing.T) {
	r := newRig(t)
	holder, _ := r.hold(idle, "--label=first", "x")
	for flag, code := range map[string]int{"-n": 75, "-w0": 75, "-w0.2": 75, "-w1us": 75, "-nE9": 9, "-ns": 75} {
		got := r.do("run", flag, "x", "--", "echo", "ran")
		assert.Equal(t, code, got.code, flag)
		assert.Empty(t, got.stdout)
		assert.Regexp(t, `^redlock: "x": [^\n]*busy[^\n]*first[^\n]*\n$`, got.stderr)
	}
	assert.Empty(t, r.ok("run", "-n", "-E", "0", "x", "--", "echo", "ran"))

	quitter := r.start("run", "x", "--", "echo", "ran")
	r.eventually("a waiter", func() bool { return r.status("x").Waiters == 1 })
	waiter := r.start("run", "-w", "1m", "x", "--", "echo", "ran")
	r.eventually("two waiters", func() bool { return r.status("x").Waiters == 2 })
	quitter.signal(syscall.SIGTERM)
	assert.Equal(t, outcome{130, "", "redlock: interrupted\n"}, quitter.wait())
	holder.signal(syscall.SIGTERM)
	assert.Equal(t, 128+15, holder.wait().code)
	assert.Equal(t, outcome{stdout: "ran\n"}, waiter.wait())
}

func TestRunSharesReadLocksAndPermits(t *testing.T) {
	r := newRig(t)
	r.hold(idle, "-s", "read")
	r.ok("run", "-ns", "read", "--", "true")
	assert.Equal(t, exitBusy, r.do("run", "-n", "read", "--", "true").code)
	r.hold(idle, "--permits=2", "pool")
	r.hold(idle, "--permits=2", "pool")
	assert.Equal(t, exitBusy, r.do("run", "-n", "--permits=2", "pool", "--", "true").code)
}

func TestRunWithNodesDown(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.cluster.Freeze(0))
	r.with("--node-timeout=1h").ok("run", "x", "--", "true") // a silent node is not waited for
	require.NoError(t, r.cluster.Kill(0))
	require.NoError(t, r.cluster.Kill(1))
	for _, flag := range []string{"-nE0", "-w0.1"} {
		got := r.do("run", flag, "x", "--", "echo", "ran")
		assert.Equal(t, exitNoQuorum, got.code)
		assert.Empty(t, got.stdout)
		assert.Contains(t, got.stderr, r.nodes[1])
	}
	waiter := r.start("run", "x", "--", "echo", "ran")
	r.await(&waiter.stderr, `waiting: "x": no quorum`)
	require.NoError(t, r.cluster.Restart(1))
	assert.Equal(t, "ran\n", waiter.wait().stdout)
}

func TestNonblockingRunWaitsOutARestartGuard(t *testing.T) {
	r := newRig(t).with("--restart-guard=1s")
	r.onEveryNode("FLUSHALL")
	got := r.do("run", "-n", "x", "--", "echo", "ran")
	assert.Zero(t, got.code)
	assert.Equal(t, "ran\n", got.stdout)
	assert.Regexp(t, `^redlock: waiting up to 1s for the restart guard[^\n]*\n$`, got.stderr)
}

func TestRunForwardsSignalsToTheGroup(t *testing.T) {
	r := newRig(t)
	p, _ := r.hold(`trap : HUP INT USR1 TERM; sh -c '
		for s in HUP INT USR1; do trap "echo $s" $s; done; trap "exit 3" TERM; echo $$; while :; do sleep 1; done'`, "x")
	for name, sig := range map[string]os.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "USR1": syscall.SIGUSR1} {
		p.signal(sig)
		r.await(&p.stdout, name)
	}
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 3, p.wait().code)
	assert.Empty(t, r.status("x").Holders)
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	r := newRig(t)
	script := `trap '' HUP INT; exec "$0" --restart-guard=0 run x -- sh -c 'kill -HUP $$; kill -INT $$; echo survived'`
	assert.Equal(t, outcome{stdout: "survived\n"}, r.launch(r.prepare(exec.Command("sh", "-c", script, r.program))).wait())
}

func TestTheLockIsRenewedUntilTheWholeGroupHasEnded(t *testing.T) {
	r := newRig(t)
	p, pids := r.hold(`sleep 30 & echo $!; exit 4`, "--ttl=1", "x")
	r.await(&p.stderr, "left running")
	assert.Equal(t, exitBusy, r.do("run", "-w0.3", "x", "--", "true").code)
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGTERM))
	assert.Equal(t, 4, p.wait().code)
	r.ok("run", "-n", "x", "--", "true")
}

// succeed waits for the lock, and checks that the last holder's processes are dead by then.
func (r *rig) succeed(name string, pids []int) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), testPatience)
	defer cancel()
	require.NoError(r, r.client().Do(ctx, name, func(context.Context, *redlock.Lease) error {
		assert.False(r, running(pids...), "the command outlived its lock")
		return nil
	}))
}

func TestACutOffWrapperKillsItsGroupBeforeTheNextStarts(t *testing.T) {
	r := newRig(t)
	link := r.cluster.NewLink()
	first, pids := r.via(link.Addrs()...).with("--node-timeout=500ms").hold(stubborn, "--ttl=2", "x")
	link.Cut()
	check := `for pid; do if kill -0 $pid 2>&-; then echo $pid is alive; fi; done`
	assert.Empty(t, r.ok("run", "x", "--", "sh", "-c", check, "sh", strconv.Itoa(pids[0]), strconv.Itoa(pids[1])))
	got := first.wait()
	assert.Equal(t, exitLost, got.code)
	assert.Contains(t, got.stdout, "TERM")
	assert.Regexp(t, `^redlock: "x": lease lost[^\n]*command was ended[^\n]*\n$`, got.stderr)
}

func TestACommandThatObeysTermStillExits70(t *testing.T) {
	r := newRig(t)
	link := r.cluster.NewLink()
	p, _ := r.via(link.Addrs()...).hold(`trap 'echo TERM; sleep 1; echo tidied; exit 0' TERM; echo $$; sleep 30 & wait`, "--ttl=3", "x")
	link.HoldRequests()
	r.await(&p.stdout, "TERM")
	link.Heal() // renewals resume, so the KILL is put off
	got := p.wait()
	assert.Equal(t, exitLost, got.code)
	assert.Contains(t, got.stdout, "tidied")
}

func TestTheGroupIsDeadByTheMaximumHold(t *testing.T) {
	r := newRig(t)
	p, pids := r.hold(stubborn, "--max-hold=1.5", "x")
	r.succeed("x", pids)
	got := p.wait()
	assert.Equal(t, exitLost, got.code)
	assert.Contains(t, got.stdout, "TERM")
	assert.Contains(t, got.stderr, "--max-hold 1.5s")
}

func TestRevokingKillsTheGroup(t *testing.T) {
	r := newRig(t)
	p, pids := r.hold(stubborn, "--ttl=2", "--label=victim", "x")
	assert.Contains(t, r.ok("revoke", "x"), "revoked x from victim")
	r.succeed("x", pids)
	got := p.wait()
	assert.Equal(t, exitLost, got.code)
	assert.Contains(t, got.stderr, "revoked")
}

func TestTheGroupDoesNotOutliveAKilledWrapper(t *testing.T) {
	r := newRig(t)
	p, pids := r.hold(stubborn, "--ttl=1h", "x")
	p.signal(syscall.SIGKILL)
	r.eventually("the group's death", func() bool { return !running(pids...) })
}

func TestTheGroupDoesNotOutliveTheLeaseOfAStoppedWrapper(t *testing.T) {
	r := newRig(t)
	p, pids := r.hold(stubborn, "--ttl=2", "x")
	p.signal(syscall.SIGSTOP)
	r.succeed("x", pids)
	p.signal(syscall.SIGCONT)
	assert.Equal(t, exitLost, p.wait().code)
}

func TestACronJobWithAMinimumHoldRunsOnceATick(t *testing.T) {
	r := newRig(t)
	for range 2 {
		var ran strings.Builder
		for _, host := range []string{"early", "late"} {
			ran.WriteString(r.ok("run", "-n", "-E0", "--min-hold=1.5", "tick", "--", "sh", "-c", "sleep 0.01; echo "+host))
			time.Sleep(200 * time.Millisecond)
		}
		assert.Equal(t, "early\n", ran.String())
		r.eventually("the next tick", func() bool { return len(r.status("tick").Holders) == 0 })
	}
}

func TestWaitingForAKeyThatNeverExpiresSaysSo(t *testing.T) {
	r := newRig(t)
	r.onEveryNode("SET", "data", "1")
	got := r.do("run", "-w2", "data", "--", "true")
	assert.Equal(t, exitBusy, got.code)
	assert.Regexp(t, `waiting: .*no expiry.*\n.*timed out`, got.stderr)
}
