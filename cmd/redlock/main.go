// Command redlock is the command line of the redlock quorum lock.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"unicode"

	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock"
)

const (
	exitFailure     = 1
	exitUsage       = 64 // EX_USAGE
	exitInterrupted = 130
)

func main() {
	logging.Disable() // go-redis logs each failed dial, and our errors already name them
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run executes a command line and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message, code := strings.TrimPrefix(oneLine(err.Error()), "redlock: "), exitFailure
	switch {
	case errors.As(err, &usageError{}), errors.Is(err, redlock.ErrInvalid):
		message, code = fmt.Sprintf("%s (see '%s --help')", message, command.CommandPath()), exitUsage
	case ctx.Err() != nil:
		message, code = "interrupted", exitInterrupted
	}
	fmt.Fprintln(stderr, "redlock:", message)
	return code
}

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A misplaced URL is quoted back in usage errors, and may carry a password.
var credentials = regexp.MustCompile(`://(?:[^"\\]|\\.)*@`)

// oneLine makes text safe to print as one line on a terminal.
func oneLine(text string) string {
	text = credentials.ReplaceAllString(text, "://***@")
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}
