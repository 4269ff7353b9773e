package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/wire"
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

// IsDenied reports whether an ACL is the cause of a vote.
func IsDenied(cause error) bool {
	fault, ok := errors.AsType[*Fault](cause)
	return ok && fault.advice == aclAdvice
}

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

// fitnessFault reads the verdict of lua/guard.lua. It is nil for a node that votes.
func fitnessFault(result wire.Result, guard time.Duration) *Fault {
	millis := time.Duration(result.Number) * time.Millisecond
	switch result.Fitness {
	case wire.Ready, wire.Unexamined:
		return nil
	case wire.Guarded, wire.Fresh:
		return &Fault{State: Guarded, Left: millis, Fresh: result.Fitness == wire.Fresh, text: fmt.Sprintf(
			"is new, or restarted, was flushed, failed over or evicted keys; its restart guard ends in %v "+
				"(in tests, WithRestartGuard(0) skips the wait)", wire.Roughly(millis-1))}
	case wire.Mismatched:
		return &Fault{State: Mismatched, text: fmt.Sprintf(
			"is in use with a restart guard of %v, not %v; give every client the same WithRestartGuard, "+
				"or wait until the old one has gone unused for %[1]v", millis, guard)}
	case wire.Replica:
		return errReplica
	case wire.Blind:
		return errBlind
	}
	return &Fault{State: Unfit, text: fmt.Sprintf("holds data in format %d, newer than this client reads; upgrade redlock", result.Number)}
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

func isReadOnly(err error) bool {
	return isRefusal(err) && refusalFault(err.Error(), nil).advice == errReplica.text
}

// neverSent reports whether a request failed before it could reach the node, in a way that another
// connection would not mend.
func neverSent(err error) bool {
	opErr, isOp := errors.AsType[*net.OpError](err)
	_, isLogin := errors.AsType[*Fault](err)
	return isOp && opErr.Op == "dial" || isLogin || tlsAdvice(err) != "" || errors.Is(err, redis.ErrClosed) || gotNoConnection(err)
}

// gotNoConnection reports whether a request's context ended, which bounds only the wait for a connection.
func gotNoConnection(err error) bool {
	return err == context.DeadlineExceeded || errors.Is(err, redis.ErrPoolTimeout) //nolint:errorlint // a socket's timeout can match it too
}

// tlsAdvice explains a handshake that will fail again until someone changes a setting, and is "" for other errors.
func tlsAdvice(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "its certificate is not trusted; check the CA, the host name and the dates"
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return "does not speak TLS on that port"
	}
	// The server's alert has no type of its own.
	if message := err.Error(); strings.Contains(message, "tls: ") && strings.Contains(message, "certificate") {
		return "refuses the client's certificate, or wants one"
	}
	return ""
}

// requestFault explains a failed request.
func (n *Node) requestFault(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	switch advice := tlsAdvice(err); {
	case advice != "":
		return &Fault{State: Unfit, text: advice + " (" + err.Error() + ")", cause: err}
	case isRefusal(err):
		return refusalFault(err.Error(), err)
	case isTimeout(err) || gotNoConnection(err):
		// Not wrapped: context.DeadlineExceeded in an error must mean the caller's own context.
		fault := &Fault{State: Down, text: fmt.Sprintf("no answer within %v", n.config.Timeout)}
		if stats := n.pool.rdb.PoolStats(); gotNoConnection(err) && stats.IdleConns == 0 && int(stats.TotalConns) >= n.pool.rdb.Options().PoolSize {
			fault.text = fmt.Sprintf("all %d connections of its pool stayed in use for %v; raise PoolSize, or give the lock a redis.Client of its own", stats.TotalConns, n.config.Timeout)
		} else if n.RoundTrip() == 0 && n.pool.rdb.Options().TLSConfig != nil {
			fault.text += "; check that its port speaks TLS"
		}
		return fault
	case errors.Is(err, context.Canceled):
		return errStopped
	case errors.Is(err, redis.ErrClosed):
		return &Fault{State: Unfit, text: "its redis.Client was closed; close it only after the lock client", cause: err}
	}
	return &Fault{State: Down, text: err.Error(), cause: err}
}
