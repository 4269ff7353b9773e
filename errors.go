package redlock

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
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

func nilContext(name string) error { return invalid(name, "the context is nil") }

func clientClosed(name string) error {
	return newError(name, ErrClosed, "the client was closed")
}

// interrupted adds to the last reason for waiting what ended the wait.
func (e *Error) interrupted(by ...error) *Error {
	combined := *e
	combined.kinds = slices.Concat(by, e.kinds)
	return &combined
}

// nodeError gives a node's cause the state that goes with it.
func nodeError(id protocol.NodeID, cause error) *NodeError {
	e := &NodeError{Addr: id.String(), State: NodeReady, Err: cause}
	if fault, ok := errors.AsType[*node.Fault](cause); ok {
		e.State = fault.State
	} else if _, ok := errors.AsType[*protocol.Duplicate](cause); ok {
		e.State = NodeUnfit
	} else if errors.Is(cause, errNoAnswerYet) {
		e.State = NodeUnknown
	}
	return e
}

// futile reports whether so many nodes are unfit that waiting cannot bring a majority.
func (e *Error) futile(nodes int) bool {
	fit := nodes
	for _, n := range e.Nodes {
		if n.State == NodeUnfit {
			fit--
		}
	}
	return !protocol.Enough(fit, nodes)
}
