// Command redlock is the command line of the redlock quorum lock.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/job"
)

const (
	exitFailure     = 1
	exitUsage       = 64 // EX_USAGE
	exitNoQuorum    = 69 // EX_UNAVAILABLE
	exitLost        = 70 // EX_SOFTWARE
	exitBusy        = 75 // EX_TEMPFAIL
	exitCannotRun   = 126
	exitNotFound    = 127
	exitInterrupted = 130
)

func main() {
	job.ServeWatchdog()
	logging.Disable() // go-redis logs each failed dial, and our errors already name them
	stoppers := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(os.Interrupt) { // as it is in a script's background job
		stoppers = append(stoppers, os.Interrupt)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stoppers...)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run executes a command line and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletionCommand(root)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message, code := explain(err), exitFailure
	switch exit, chosen := errors.AsType[*exitError](err); {
	case chosen:
		if code = exit.code; exit.reraise != nil {
			exit.reraise()
		}
	case errors.As(err, &usageError{}), errors.Is(err, redlock.ErrInvalid):
		message, code = fmt.Sprintf("%s (see '%s --help')", message, command.CommandPath()), exitUsage
	case errors.Is(err, redlock.ErrLost):
		code = exitLost
	case ctx.Err() != nil:
		message, code = "interrupted", exitInterrupted
	case errors.Is(err, redlock.ErrNoQuorum):
		code = exitNoQuorum
	case errors.Is(err, redlock.ErrBusy):
		code = exitBusy
	}
	if message != "" {
		fmt.Fprintln(stderr, "redlock:", message)
	}
	return code
}

// exitError ends the program with a code of its own.
type exitError struct {
	code    int
	cause   error  // printed, if there is one
	reraise func() // called last, if there is one
}

func (e *exitError) Error() string { return errorText(e.cause) }

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
