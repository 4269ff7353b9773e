package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// State says whether a node can vote.
type State uint8

// The states.
const (
	Unknown    State = iota // not heard from yet
	Ready                   // votes
	Down                    // unreachable, or failing for now
	Guarded                 // waiting out its restart guard
	Mismatched              // in use with another guard
	Unfit                   // will not vote until someone changes it or the client's settings
)

func (s State) String() string {
	return [...]string{"unknown", "ready", "down", "guarded", "mismatched", "unfit"}[s]
}

// MarshalText gives the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Fault is why a node gave no vote, with the remedy where there is one.
type Fault struct {
	State  State
	Left   time.Duration // Guarded: the time to go
	Fresh  bool          // Guarded: the node shows no sign of a loss, and may skip the wait
	text   string
	advice string // of the refusal that it is, if any
	cause  error
}

func (f *Fault) Error() string { return f.text }
func (f *Fault) Unwrap() error { return f.cause }

// Denied reports whether an ACL is the cause.
func (f *Fault) Denied() bool { return f.advice == aclAdvice }

const (
	aclAdvice     = "denies a command or key; allow it in the user's ACL"
	memoryAdvice  = "is out of memory; free some or raise maxmemory"
	clusterAdvice = "runs in cluster mode; use independent masters"
)

var (
	errStopped    = &Fault{State: Down, text: "the client is closed"}
	errOverloaded = &Fault{State: Down, text: fmt.Sprintf("over %d operations are queued for it; try again", maxQueued)}
	errEnded      = &Fault{State: Ready, text: "the lease had ended"}
	errReplica    = &Fault{State: Unfit, text: "is a read-only replica; list only independent masters"}
	errBlind      = &Fault{State: Unfit, text: "its INFO is denied or lacks run_id, so a restart would go unnoticed; " +
		"allow +info in its ACL (for miniredis, use redlocktest.New or WithRestartGuard(0))"}
)

// Duplicate is the fault of an address that leads to the same server as another.
func Duplicate(other string) *Fault {
	return &Fault{State: Unfit, text: "is the same server as " + other + " and has only one vote; list each server once"}
}

// fitnessFault reads the verdict of lua/guard.lua. It is nil for a node that votes.
func fitnessFault(fitness string, number int64, guard time.Duration) *Fault {
	millis := time.Duration(number) * time.Millisecond
	switch fitness {
	case "ready", "unknown":
		return nil
	case "guarded", "fresh":
		return &Fault{State: Guarded, Left: millis, Fresh: fitness == "fresh", text: fmt.Sprintf(
			"is new, or restarted, was flushed, failed over or evicted keys; its restart guard ends in %v "+
				"(in tests, WithRestartGuard(0) skips the wait)", roughly(millis-1))}
	case "mismatch":
		return &Fault{State: Mismatched, text: fmt.Sprintf(
			"is in use with a restart guard of %v, not %v; give every client the same WithRestartGuard, "+
				"or wait until the old one has gone unused for %[1]v", millis, guard)}
	case "replica":
		return errReplica
	case "blind":
		return errBlind
	}
	return &Fault{State: Unfit, text: fmt.Sprintf("holds data in format %d, newer than this client reads; upgrade redlock", number)}
}

// refusals maps what a server says to what it means. Redis 6.2 wraps errors raised in scripts, so
// these are looked for anywhere in the message.
var refusals = []struct {
	signs  []string
	state  State
	advice string
}{
	{[]string{"WRONGPASS", "NOAUTH", "unauthenticated", "invalid password", "without any password configured"}, Unfit,
		"refuses the login; check the user name and password"},
	{[]string{"NOPERM", "ACL failure", "The user executing the script"}, Unfit, aclAdvice},
	{[]string{"READONLY", "read only replica", "MASTERDOWN"}, Unfit, errReplica.text},
	{[]string{"OOM "}, Down, memoryAdvice},
	{[]string{"MOVED ", "CLUSTERDOWN", "CROSSSLOT", "non local key", "same slot"}, Unfit, clusterAdvice},
	{[]string{"unknown command"}, Unfit, "lacks a command that is needed; use Redis 6.2 or later with scripting on"},
	{[]string{"DB index is out of range"}, Unfit, "has no such database; check the number in its URL"},
}

// refusalFault explains an error message from the server.
func refusalFault(message string, cause error) *Fault {
	// An unknown command is echoed with its arguments, and those of AUTH are the password.
	if short, _, echoed := strings.Cut(message, ", with args beginning with"); echoed {
		message, cause = short, nil
	}
	for _, refusal := range refusals {
		for _, sign := range refusal.signs {
			if strings.Contains(message, sign) {
				return &Fault{State: refusal.state, text: refusal.advice + " (" + message + ")", advice: refusal.advice, cause: cause}
			}
		}
	}
	return &Fault{State: Down, text: message, cause: cause}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[redis.Error](err)
	return refused
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errLate)
}

func isDialFailure(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}

// requestFault explains a failed request.
func requestFault(err error, timeout time.Duration) *Fault {
	switch {
	case isRefusal(err):
		return refusalFault(err.Error(), err)
	case isTimeout(err):
		// Not wrapped: context.DeadlineExceeded in an error must mean the caller's own context.
		return &Fault{State: Down, text: fmt.Sprintf("no answer within %v", timeout)}
	case errors.Is(err, context.Canceled):
		return errStopped
	case errors.Is(err, redis.ErrClosed):
		return &Fault{State: Unfit, text: "its redis.Client was closed; close it only after the lock client", cause: err}
	}
	return &Fault{State: Down, text: err.Error(), cause: err}
}
