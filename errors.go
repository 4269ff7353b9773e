package redlock

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
)

// The kinds of error, for [errors.Is].
var (
	// ErrBusy means that a majority of nodes answered, and someone else holds the lock or is next.
	ErrBusy = errors.New("busy")
	// ErrNoQuorum means that too few nodes could vote. It says nothing about who holds the lock.
	ErrNoQuorum = errors.New("no quorum")
	// ErrLost means that a lease ended before its holder unlocked it. Another may hold the lock now.
	ErrLost = errors.New("lease lost")
	// ErrClosed means that the client was closed, or that the lease was unlocked or detached.
	ErrClosed = errors.New("closed")
	// ErrInvalid means a bad argument. No node was touched.
	ErrInvalid = errors.New("invalid argument")
)

// Error is the error of an operation on one lock. Get it with [errors.As].
type Error struct {
	Name  string       // the lock; empty if the error is about none
	Nodes []*NodeError // every node that did not agree, with its cause

	kinds  []error
	detail string
}

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString("redlock")
	if e.Name != "" {
		fmt.Fprintf(&text, " %.200q", e.Name)
	}
	for _, kind := range e.kinds {
		text.WriteString(": " + kind.Error())
	}
	if e.detail != "" {
		text.WriteString(": " + e.detail)
	}
	// Nodes with the same cause are listed together.
	var causes []string
	addrs := map[string][]string{}
	for _, n := range e.Nodes {
		cause := n.Err.Error()
		if addrs[cause] == nil {
			causes = append(causes, cause)
		}
		addrs[cause] = append(addrs[cause], n.Addr)
	}
	for _, cause := range causes {
		fmt.Fprintf(&text, " [%s: %s]", strings.Join(addrs[cause], ", "), cause)
	}
	return text.String()
}

// Is spares the common checks of an error's kind the allocations of Unwrap.
func (e *Error) Is(target error) bool {
	return slices.ContainsFunc(e.kinds, func(kind error) bool { return errors.Is(kind, target) })
}

// Unwrap returns the error's kind, the context's error if that ended the call, and the nodes' errors.
func (e *Error) Unwrap() []error {
	errs := slices.Clone(e.kinds)
	for _, n := range e.Nodes {
		errs = append(errs, n)
	}
	return errs
}

// NodeState says whether a node can vote.
type NodeState = node.State

// The states of a node.
const (
	NodeUnknown    = node.Unknown    // has not answered yet
	NodeReady      = node.Ready      // votes
	NodeDown       = node.Down       // unreachable, or failing for now
	NodeGuarded    = node.Guarded    // waiting out its restart guard
	NodeMismatched = node.Mismatched // in use by clients with another restart guard
	NodeUnfit      = node.Unfit      // will not vote until it, or the client's settings, are changed
)

// NodeError is why one node did not agree.
type NodeError struct {
	Addr  string
	State NodeState
	Err   error
}

func (e *NodeError) Error() string { return e.Addr + ": " + e.Err.Error() }
func (e *NodeError) Unwrap() error { return e.Err }

func newError(name string, kind error, format string, args ...any) *Error {
	return &Error{Name: name, kinds: []error{kind}, detail: fmt.Sprintf(format, args...)}
}

func invalid(name, format string, args ...any) error {
	return newError(name, ErrInvalid, format, args...)
}

func clientClosed(name string) error {
	return newError(name, ErrClosed, "the client was closed")
}

// interrupted adds to the last reason for waiting what ended the wait.
func (e *Error) interrupted(by ...error) *Error {
	combined := *e
	combined.kinds = slices.Concat(by, e.kinds)
	return &combined
}

var (
	errNoAnswerYet = errors.New("no answer yet")
	errKeyGone     = errors.New("does not have this lease's key")
	errKeyRevoked  = errors.New("the lease was revoked")
)

func faultIn(reply *node.Reply) *node.Fault {
	fault, _ := errors.AsType[*node.Fault](reply.Cause)
	return fault
}

func obstacleIn(reply *node.Reply) *node.Obstacle {
	obstacle, _ := errors.AsType[*node.Obstacle](reply.Cause)
	return obstacle
}

// failure explains a decided round, as an error of the given kind.
func (r *round) failure(name string, kind error, detail string) *Error {
	e := &Error{Name: name, kinds: []error{kind}, detail: detail}
	for i := range r.replies {
		reply := &r.replies[i]
		problem := &NodeError{Addr: r.quorum.nodes[i].Addr, State: NodeReady, Err: reply.Cause}
		fault := faultIn(reply)
		switch {
		case granted(reply), reply.Status == node.Gone && r.op.Kind == node.Survey:
			continue
		case reply.Status == node.Gone:
			problem.Err = errKeyGone
		case reply.Status == node.Revoked:
			problem.Err = errKeyRevoked
		case fault != nil:
			problem.State = fault.State
		case reply.Status == node.Pending && !errors.Is(kind, ErrNoQuorum):
			continue
		case reply.Status == node.Pending:
			// The round was decided without this node, but what it said last may be the real cause.
			problem.State, problem.Err = NodeUnknown, errNoAnswerYet
			if fault := r.quorum.nodes[i].Fault(); fault != nil {
				problem.State, problem.Err = fault.State, fault
			} else if r.tally.hopeless() {
				continue // its vote would have changed nothing
			}
		}
		e.Nodes = append(e.Nodes, problem)
	}
	return e
}

func (r *round) noQuorum(name string) *Error {
	return r.failure(name, ErrNoQuorum, fmt.Sprintf("%d of %d nodes must agree", r.tally.majority, len(r.replies)))
}

// futile reports whether so many nodes are unfit that waiting cannot bring a majority.
func (e *Error) futile(nodes int) bool {
	fit := nodes
	for _, n := range e.Nodes {
		if n.State == NodeUnfit {
			fit--
		}
	}
	return fit < majorityOf(nodes)
}
