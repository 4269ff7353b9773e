package redlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// round is one operation sent to all nodes, for a caller that waits. Once it is decided, its ballot and
// replies no longer change.
type round struct {
	op     node.Op
	rule   protocol.Rule
	insist bool // ask even the nodes that are known to be down
	// If patience is set, wait gives the remaining nodes that long once a majority has voted.
	patience time.Duration

	quorum   *quorum
	progress chan struct{} // signals the decision, and a majority's vote if there is patience

	mu       sync.Mutex
	ballot   protocol.Ballot
	replies  map[protocol.NodeID]wire.Reply // whole, if the operation is a question
	decided  bool
	dissent  []protocol.Vote // that came after the decision, until there is a listener
	listener dissentListener
}

// dissentListener is told of the votes that are at odds with a round's decision, however late they come.
type dissentListener interface{ dissent(*protocol.Vote) }

func (r *round) open(q *quorum) {
	r.quorum, r.op.To, r.progress = q, r, make(chan struct{}, 1)
	r.ballot.Open(q.ids)
}

func (r *round) submit(n *node.Node, insist bool) { r.known(n.Submit(&r.op, insist)) }

// known counts a vote that a node gave without being asked, unless it is pending.
func (r *round) known(vote protocol.Vote) {
	if vote.Answer != protocol.Pending {
		r.Receive(&r.op, &wire.Reply{Vote: vote})
	}
}

// Receive counts one node's vote.
func (r *round) Receive(_ *node.Op, reply *wire.Reply) {
	r.mu.Lock()
	if r.decided {
		dissents, listener := r.ballot.Dissents(&reply.Vote), r.listener
		if dissents && listener == nil && r.op.Verb.Holds() {
			r.dissent = append(r.dissent, reply.Vote)
		}
		r.mu.Unlock()
		if dissents && listener != nil {
			listener.dissent(new(reply.Vote))
		}
		return
	}
	wasHeard := r.ballot.Heard()
	r.ballot.Cast(&reply.Vote)
	if r.op.Claim == nil {
		r.keep(reply)
	}
	recalled := r.ballot.Recall()
	r.decided = r.ballot.Decided(r.rule)
	progressed := r.decided || r.patience > 0 && !wasHeard && r.ballot.Heard()
	r.mu.Unlock()

	for _, id := range recalled {
		r.submit(r.quorum.node(id), true)
	}
	if progressed {
		select {
		case r.progress <- struct{}{}:
		default:
		}
	}
}

func (r *round) keep(reply *wire.Reply) {
	if r.replies == nil {
		r.replies = map[protocol.NodeID]wire.Reply{}
	}
	r.replies[reply.Node] = *reply
}

// wait blocks until the round is decided. If ctx or the patience ends first, the ballot
// stands as it is.
func (r *round) wait(ctx context.Context) *round {
	var outOfPatience <-chan time.Time
	for {
		giveUp := true
		select {
		case <-r.progress:
			giveUp = false
		case <-outOfPatience:
		case <-ctx.Done():
		}
		r.mu.Lock()
		r.decided = r.decided || giveUp
		decided := r.decided
		r.mu.Unlock()
		if decided {
			return r
		}
		outOfPatience = time.After(r.patience)
	}
}

// follow tells listener of every vote at odds with the decided round, now and from now on.
func (r *round) follow(listener dissentListener) {
	r.mu.Lock()
	r.listener = listener
	late := r.dissent
	r.mu.Unlock()
	for _, votes := range [...][]protocol.Vote{r.ballot.Votes, late} {
		for i := range votes {
			if r.ballot.Dissents(&votes[i]) {
				listener.dissent(&votes[i])
			}
		}
	}
}

var (
	errNoAnswerYet = errors.New("no answer yet")
	errKeyGone     = errors.New("does not have this lease's key")
	errKeyRevoked  = errors.New("the lease was revoked")
)

// failure explains a decided round, as an error of the given kind.
func (r *round) failure(name string, kind error, detail string) *Error {
	e := &Error{Name: name, kinds: []error{kind}, detail: detail}
	for i := range r.ballot.Votes {
		vote := &r.ballot.Votes[i]
		cause := causeOf(vote)
		switch {
		case vote.Granted(), vote.Answer == protocol.Gone && r.op.Verb == wire.Survey:
			continue
		case cause != nil:
		case !errors.Is(kind, ErrNoQuorum):
			continue
		default:
			// The round was decided without this node, but what it said last may be the real cause.
			if fault := r.quorum.node(vote.Node).Fault(); fault != nil {
				cause = fault
			} else if cause = errNoAnswerYet; r.ballot.Hopeless() {
				continue // its vote would have changed nothing
			}
		}
		e.Nodes = append(e.Nodes, nodeError(vote.Node, cause))
	}
	return e
}

// causeOf returns why a node did not agree, or nil if it did or has yet to say.
func causeOf(vote *protocol.Vote) error {
	switch vote.Answer {
	case protocol.Gone:
		return errKeyGone
	case protocol.Revoked:
		return errKeyRevoked
	}
	return vote.Cause
}

func (r *round) noQuorum(name string) *Error {
	nodes := len(r.ballot.Votes)
	return r.failure(name, ErrNoQuorum, fmt.Sprintf("%d of %d nodes must agree", protocol.Majority(nodes), nodes))
}

// unheard returns the error of a round in which no majority voted, or nil.
func (r *round) unheard(ctx context.Context, name string) error {
	switch {
	case r.ballot.Heard():
		return nil
	case ctx.Err() != nil:
		return r.noQuorum(name).interrupted(ctx.Err())
	}
	return r.noQuorum(name)
}
