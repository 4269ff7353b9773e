//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

const testPatience = 15 * time.Second

var buildProgram = sync.OnceValues(func() (path string, err error) {
	if buildDir, err = os.MkdirTemp("", "redlock-build-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "redlock")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// rig runs the built program against three real servers, in a directory of its own.
type rig struct {
	*testing.T
	cluster *chaos.Cluster
	program string
	dir     string
	nodes   []string
	flags   []string
}

// newRig turns the guard off, which new servers would have to wait out.
func newRig(t *testing.T, opts ...chaos.Option) *rig {
	t.Helper()
	t.Parallel()
	cluster := testenv.Real(t, 3, opts...)
	program, err := buildProgram()
	require.NoError(t, err)
	return &rig{T: t, cluster: cluster, program: program, dir: t.TempDir(), nodes: cluster.Addrs(), flags: []string{"--restart-guard=0", "--node-timeout=2s"}}
}

// via returns a rig that reaches the nodes at other addresses.
func (r *rig) via(nodes ...string) *rig {
	other := *r
	other.nodes = nodes
	return &other
}

// with returns a rig with more global flags.
func (r *rig) with(flags ...string) *rig {
	other := *r
	other.flags = append(append([]string{}, r.flags...), flags...)
	return &other
}

func (r *rig) client() *redlock.Client {
	client, err := redlock.Open(r.nodes, redlock.WithRestartGuard(0), redlock.WithNodeTimeout(5*time.Second))
	require.NoError(r, err)
	r.Cleanup(func() { client.Close() })
	return client
}

func (r *rig) onEveryNode(command ...any) {
	for i := range r.cluster.Addrs() {
		require.NoError(r, r.cluster.Node(i).Do(r.Context(), command...).Err())
	}
}

func (r *rig) command(args ...string) *exec.Cmd {
	return r.prepare(exec.Command(r.program, append(append([]string{}, r.flags...), args...)...))
}

func (r *rig) prepare(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), nodesVariable+"="+strings.Join(r.nodes, ","))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	return cmd
}

// transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type started struct {
	rig            *rig
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

func (r *rig) launch(cmd *exec.Cmd) *started {
	p := &started{rig: r, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	}
	cmd.WaitDelay = time.Second
	require.NoError(r, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
	}()
	r.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.done
	})
	return p
}

func (r *rig) start(args ...string) *started { return r.launch(r.command(args...)) }

func (r *rig) do(args ...string) outcome {
	r.Helper()
	return r.start(args...).wait()
}

// ok runs a command line that must succeed in silence, and returns its output.
func (r *rig) ok(args ...string) string {
	r.Helper()
	got := r.do(args...)
	require.Equal(r, outcome{stdout: got.stdout}, got)
	return got.stdout
}

func decode[T any](r *rig, text string) (value T) {
	r.Helper()
	require.NoError(r, json.Unmarshal([]byte(text), &value), text)
	return value
}

func (r *rig) status(name string) lockView {
	return decode[lockView](r, r.ok("status", "--json", name))
}

// hold starts a run whose shell script has printed its first line, which must be process ids.
func (r *rig) hold(script string, args ...string) (*started, []int) {
	r.Helper()
	p := r.start(append(append([]string{"run"}, args...), "--", "sh", "-c", script)...)
	r.await(&p.stdout, "\n")
	var pids []int
	line, _, _ := strings.Cut(p.stdout.String(), "\n")
	for field := range strings.FieldsSeq(line) {
		pid, err := strconv.Atoi(field)
		require.NoError(r, err)
		pids = append(pids, pid)
	}
	return p, pids
}

func (r *rig) eventually(what any, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(testPatience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(r, time.Now().Before(deadline), "timed out: %v", what)
	}
}

func (r *rig) await(output *transcript, text string) {
	r.Helper()
	r.eventually([]any{"waiting for", text, "in", output}, func() bool { return strings.Contains(output.String(), text) })
}

func (p *started) signal(sig os.Signal) { require.NoError(p.rig, p.cmd.Process.Signal(sig)) }

func (p *started) wait() outcome {
	p.rig.Helper()
	select {
	case <-p.done:
	case <-time.After(testPatience):
		p.rig.Fatalf("%v did not exit: %s", p.cmd.Args, &p.stderr)
	}
	return outcome{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// running reports whether any of the processes exists, other than as a zombie.
func running(pids ...int) bool {
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			return true
		}
	}
	return false
}
