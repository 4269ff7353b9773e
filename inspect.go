package redlock

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// Kind is a kind of lock.
type Kind string

// The kinds of lock.
const (
	KindWrite   Kind = "write"
	KindRead    Kind = "read"
	KindPermit  Kind = "permit"
	KindForeign Kind = "foreign" // a key that this library did not write, such as redsync's
)

func kindOf(mode node.Mode) Kind {
	switch {
	case mode.Shared:
		return KindRead
	case mode.Permits > 0:
		return KindPermit
	}
	return KindWrite
}

// State is what the nodes say about one name. It is a view for people, and may be out of date at once.
type State struct {
	Name string
	// Holders are those that have a majority, or may have one on nodes that gave no vote, in token order.
	Holders []Holder
	// Waiters counts the places in the queue. A process with many waiting goroutines has one.
	Waiters int
	Nodes   []NodeView
}

// Holder is one lease on a name, or a foreign key.
type Holder struct {
	Kind     Kind
	Permits  int    // KindPermit: how many there are
	Label    string // as its holder wrote it, so not safe to print raw; for KindForeign, the key's Redis type
	Token    int64
	TimeLeft time.Duration // until the key expires if it is not renewed; negative for never
	Revoked  bool
	Unlocked bool // the name stays taken for the rest of a minimum hold
}

// NodeView is what one node says about a name.
type NodeView struct {
	Addr    string
	Err     error // why it said nothing
	Holders []Holder
	Waiters int
}

// operatorPatience is how long the operator's calls wait for the last nodes once a majority has answered.
func (c *Client) operatorPatience() time.Duration {
	return 50*time.Millisecond + 4*c.quorum.roundTrip()
}

// look finds out which nodes answer.
func (c *Client) look(ctx context.Context) *round {
	return c.quorum.start(&round{rule: untilAll, patience: c.operatorPatience(), op: node.Op{Kind: node.Look}}).wait(ctx)
}

// ask sends an operation on one name to every node.
func (c *Client) ask(kind node.Kind, name, from string, patience time.Duration) (*round, error) {
	key, err := c.key(name)
	if err != nil {
		return nil, err
	}
	if c.open.Err() != nil {
		return nil, clientClosed(name)
	}
	op := node.Op{Kind: kind, Claim: node.NewClaim([]node.Key{key}), From: from}
	return c.quorum.start(&round{rule: untilAll, patience: patience, op: op}), nil
}

// unheard returns the error of a round in which no majority voted, or nil.
func (r *round) unheard(ctx context.Context, name string) error {
	switch {
	case r.tally.heard():
		return nil
	case ctx.Err() != nil:
		return r.noQuorum(name).interrupted(ctx.Err())
	}
	return r.noQuorum(name)
}

// Inspect reports who holds a name and how many wait for it. It changes nothing. With [ErrNoQuorum] it
// still returns the views of the nodes that answered.
func (c *Client) Inspect(ctx context.Context, name string) (State, error) {
	asked, err := c.ask(node.Inspect, name, "", c.operatorPatience())
	if err != nil {
		return State{}, err
	}
	return stateOf(name, asked.wait(ctx)), asked.unheard(ctx, name)
}

func stateOf(name string, asked *round) State {
	state := State{Name: name, Nodes: make([]NodeView, len(asked.replies))}
	copies, unsure := map[string][]Holder{}, 0
	for i, reply := range asked.replies {
		n, view := asked.quorum.nodes[i], &state.Nodes[i]
		view.Addr = n.Addr
		if reply.Status != node.Done || n.Fault() != nil {
			unsure++
		}
		if reply.Status != node.Done {
			view.Err = cmp.Or(reply.Cause, errNoAnswerYet)
			continue
		}
		var occupants []node.Occupant
		occupants, view.Waiters = reply.Report.Lock()
		state.Waiters = max(state.Waiters, view.Waiters)
		for _, occupant := range occupants {
			holder := holderOf(occupant)
			view.Holders, copies[occupant.ID] = append(view.Holders, holder), append(copies[occupant.ID], holder)
		}
	}
	for _, same := range copies {
		if len(same)+unsure >= asked.tally.majority {
			state.Holders = append(state.Holders, merge(same, asked.tally.majority))
		}
	}
	slices.SortFunc(state.Holders, func(a, b Holder) int { return cmp.Compare(a.Token, b.Token) })
	return state
}

func holderOf(o node.Occupant) Holder {
	if o.Foreign != "" {
		return Holder{Kind: KindForeign, Label: o.Foreign, TimeLeft: o.Left}
	}
	return Holder{
		Kind: kindOf(o.Mode), Permits: int(o.Mode.Permits), Label: o.Label, Token: o.Token,
		TimeLeft: o.Left, Revoked: o.Revoked, Unlocked: o.Resting,
	}
}

// merge makes one holder of the nodes' copies. It lasts as long as a majority of them do.
func merge(copies []Holder, majority int) Holder {
	slices.SortFunc(copies, func(a, b Holder) int { return cmp.Compare(uint64(b.TimeLeft), uint64(a.TimeLeft)) }) // never is longest
	merged := copies[min(majority, len(copies))-1]
	for _, holder := range copies {
		merged.Token = max(merged.Token, holder.Token)
		merged.Revoked = merged.Revoked || holder.Revoked
	}
	return merged
}

// Revoke takes a name away from its holders, safely. Their keys can no longer be renewed, and stay until
// each holder has unlocked, or the time it was promised has run out: at most a restart guard.
// Revoke does not wait for that. A free name is no error; a foreign key is left alone, with [ErrBusy].
func (c *Client) Revoke(ctx context.Context, name string) error { return c.revoke(ctx, name, "") }

// ForceRevoke deletes the holders' keys at once. A holder that is alive goes on believing that it has
// the lock until its next renewal, so there can be two: only fencing tokens protect the resource then.
func (c *Client) ForceRevoke(ctx context.Context, name string) error {
	return c.revoke(ctx, name, "force")
}

func (c *Client) revoke(ctx context.Context, name, force string) error {
	asked, err := c.ask(node.Revoke, name, force, c.operatorPatience())
	if err != nil {
		return err
	}
	if err := asked.wait(ctx).unheard(ctx, name); err != nil || asked.tally.won() {
		return err
	}
	switch t := asked.tally; {
	case t.yes == 0 && slices.ContainsFunc(asked.replies, func(reply node.Reply) bool { return reply.Status == node.Busy }):
		return asked.failure(name, ErrBusy, "only this library's locks can be revoked")
	case t.yes > 0 && t.yes+t.no < len(asked.replies):
		// A holder that cannot hear these nodes could carry on with the others.
		return asked.failure(name, ErrNoQuorum, "only a minority of nodes had the lock, and others did not answer; try again")
	}
	return nil
}
