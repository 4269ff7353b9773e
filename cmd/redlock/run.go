package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/job"
)

// shortestSpan leaves 10 ms between killing a command and the end of its lease.
const shortestSpan = 100 * time.Millisecond

type runFlags struct {
	nonblock, shared            bool
	wait, ttl, minHold, maxHold seconds
	busyCode, permits           int
	label                       string
}

func newRunCommand(g *globals) *cobra.Command {
	f := runFlags{ttl: seconds(10 * time.Second)}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command while holding a lock",
		Long: `Wait for the lock, run the command, and release the lock when the command and its
process group have ended. The command gets REDLOCK_NAME and REDLOCK_TOKEN. If the lock
cannot be renewed, the group gets TERM and then KILL before anyone else can have it.

The exit code is the command's, or: 75 busy, 69 no quorum, 70 lock lost, 64 usage,
126 cannot run the command, 127 no such command.`,
		Example: `  redlock run migrate -- ./migrate.sh
  redlock run -n -E 0 --min-hold 30s nightly -- ./report.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, command, err := splitAtDash(args, cmd.ArgsLenAtDash())
			if err != nil {
				return err
			}
			return f.run(cmd, g, name, command)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.HasPrefix(err.Error(), "unknown ") {
			return usagef("%w; the command and its flags go after --", err)
		}
		return usageError{err}
	})
	flags := cmd.Flags()
	flags.BoolVarP(&f.nonblock, "nonblock", "n", false, "do not wait for a holder (a restart guard is still waited out)")
	flags.VarP(&f.wait, "wait", "w", "give up after this long, in seconds or as in 1m30s (default never)")
	flags.BoolVarP(&f.shared, "shared", "s", false, "take a read lock, which excludes only writers")
	flags.IntVarP(&f.busyCode, "conflict-exit-code", "E", exitBusy, "exit `code` when the lock is busy; 0 also prints nothing")
	flags.IntVar(&f.permits, "permits", 0, "take one of `n` permits")
	flags.Var(&f.ttl, "ttl", "how long the lock outlives a crash of this process")
	flags.Var(&f.minHold, "min-hold", "keep the name taken for this long, even if the command ends sooner")
	flags.Var(&f.maxHold, "max-hold", "end the command in time to free the lock after this long")
	flags.StringVar(&f.label, "label", "", "`text` that status shows for this holder (default host:pid)")
	return cmd
}

// splitAtDash insists on the dash, without which the command's flags would be taken for ours.
func splitAtDash(args []string, dash int) (name string, command []string, err error) {
	if dash == 0 && len(args) > 1 && args[1] == "--" { // a name that starts with a dash
		args, dash = slices.Delete(slices.Clone(args), 1, 2), 1
	}
	switch {
	case len(args) == 0 || dash == 0:
		return "", nil, usagef("the lock's name is missing: redlock run NAME -- COMMAND")
	case len(args) == 1:
		return "", nil, usagef("the command is missing: redlock run NAME -- COMMAND")
	case dash < 0:
		return "", nil, usagef("put -- before the command: redlock run NAME -- COMMAND")
	case dash > 1:
		return "", nil, usagef("there must be one name before --, not %d", dash)
	}
	return args[0], args[1:], nil
}

func (f *runFlags) run(cmd *cobra.Command, g *globals, name string, command []string) error {
	options, err := f.lockOptions(cmd)
	if err != nil {
		return err
	}
	span := time.Duration(min(f.ttl, cmp.Or(f.maxHold, f.ttl), cmp.Or(seconds(g.guard), f.ttl)))
	if span < shortestSpan {
		return usagef("--ttl, --max-hold and --restart-guard must be at least %v, to leave time for ending the command; got %v", shortestSpan, span)
	}
	conn, err := g.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	// A command that cannot run must not take a turn, or use up a minimum hold.
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(fmt.Errorf("cannot run %q: %w", command[0], errors.Unwrap(err)))
	}
	notice := func(format string, args ...any) { noticef(cmd.ErrOrStderr(), format, args...) }
	nodes, _ := g.nodes() // connect has checked them
	lease, err := f.acquire(cmd, lockRequest{conn: conn, nodes: len(nodes), name: name, options: options, guard: g.guard, notice: notice})
	if errors.Is(err, redlock.ErrBusy) && cmd.Context().Err() == nil {
		if f.busyCode == 0 {
			return nil
		}
		return &exitError{code: f.busyCode, cause: err}
	}
	if err = cmp.Or(err, cmd.Context().Err()); err != nil {
		return err
	}

	granted := time.Now()
	result, err := job.Job{Path: path, Args: command, Env: environment(lease), Span: span, Notice: notice}.Run(lease)
	lastUntil := lease.Until()
	released := lease.Unlock(context.WithoutCancel(cmd.Context()))
	switch {
	case err != nil:
		return cannotRun(err)
	case result.CutShort && f.maxHold > 0 && lastUntil.Sub(granted) > time.Duration(f.maxHold)-span/10 && !errors.Is(released, redlock.ErrLost):
		return &exitError{code: exitLost, cause: fmt.Errorf("%q: the command was ended to keep within --max-hold %v", name, &f.maxHold)}
	case result.CutShort && errors.Is(released, redlock.ErrLost):
		return fmt.Errorf("%w; the command was ended", released)
	case result.CutShort:
		return fmt.Errorf("%q: %w: it was not renewed in time, so the command was ended; try 'redlock doctor'", name, redlock.ErrLost)
	case errors.Is(released, redlock.ErrLost):
		return fmt.Errorf("%w; the command had exited with %d", released, result.Code)
	case released != nil:
		notice("the release was not confirmed, so the lock may stay taken for up to %v", &f.ttl)
	}
	return &exitError{code: result.Code, reraise: result.Reraise}
}

func (f *runFlags) lockOptions(cmd *cobra.Command) ([]redlock.LockOption, error) {
	given := cmd.Flags().Changed
	switch {
	case f.nonblock && f.wait > 0:
		return nil, usagef("-n and -w do not go together")
	case f.shared && given("permits"):
		return nil, usagef("-s and --permits do not go together")
	case given("permits") && f.permits < 1:
		return nil, usagef("--permits must be at least 1, got %d", f.permits)
	case f.busyCode < 0 || f.busyCode > math.MaxUint8:
		return nil, usagef("-E must be from 0 to 255, got %d", f.busyCode)
	}
	options := []redlock.LockOption{
		redlock.WithTTL(time.Duration(f.ttl)), redlock.WithMinHold(time.Duration(f.minHold)), redlock.WithMaxHold(time.Duration(f.maxHold)),
	}
	if f.shared {
		options = append(options, redlock.Shared())
	}
	if given("permits") {
		options = append(options, redlock.Permits(f.permits))
	}
	if given("label") {
		options = append(options, redlock.WithLabel(f.label))
	}
	return options, nil
}

func (f *runFlags) acquire(cmd *cobra.Command, request lockRequest) (*redlock.Lease, error) {
	if f.nonblock || f.wait == 0 && cmd.Flags().Changed("wait") {
		return request.try(cmd.Context())
	}
	return request.wait(cmd.Context(), time.Duration(f.wait))
}

// environment replaces the variables of an outer run: of two with one name, programs differ on which wins.
func environment(lease *redlock.Lease) []string {
	const name, token = "REDLOCK_NAME=", "REDLOCK_TOKEN="
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, name) || strings.HasPrefix(v, token) })
	return append(inherited, name+lease.Name(), token+strconv.FormatInt(lease.Token(), 10))
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{code: exitNotFound, cause: err}
	}
	return &exitError{code: exitCannotRun, cause: err}
}
