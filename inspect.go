package redlock

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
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

func kindOf(mode protocol.Mode) Kind {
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

// question returns a round for the operator's calls, which wait a little for the last nodes once a majority
// has answered.
func (c *Client) question(op wire.Op) *round {
	return c.quorum.ask(&round{rule: protocol.UntilAll, patience: 50*time.Millisecond + 4*c.quorum.roundTrip(), op: node.Op{Op: op}})
}

// look finds out which nodes answer.
func (c *Client) look(ctx context.Context) *round {
	return c.question(wire.Op{Verb: wire.Look}).wait(ctx)
}

// ask sends an operation on one name to every node.
func (c *Client) ask(ctx context.Context, name string, op wire.Op) (*round, error) {
	key, err := c.key(name)
	if err = cmp.Or(err, c.usable(ctx, name)); err != nil {
		return nil, err
	}
	op.Keys = []wire.Key{key}
	return c.question(op), nil
}

// Inspect reports who holds a name and how many wait for it. It changes nothing. With [ErrNoQuorum] it
// still returns the views of the nodes that answered.
func (c *Client) Inspect(ctx context.Context, name string) (State, error) {
	inspected, err := c.ask(ctx, name, wire.Op{Verb: wire.Inspect})
	if err != nil {
		return State{}, err
	}
	return sight(inspected.wait(ctx)).state(name), inspected.unheard(ctx, name)
}

// sighting is what a round of Inspect saw.
type sighting struct {
	views  []NodeView
	copies map[string][]Holder // of each owner or foreign value, one for each node that has it
	unsure int                 // nodes that said nothing, or may have lost data
}

func sight(inspected *round) sighting {
	s := sighting{copies: map[string][]Holder{}}
	for _, vote := range inspected.ballot.Votes {
		view := NodeView{Addr: vote.Node.String()}
		if !vote.Granted() || inspected.quorum.node(vote.Node).Fault() != nil {
			s.unsure++
		}
		var occupants []wire.Occupant
		if vote.Granted() {
			occupants, view.Waiters = inspected.replies[vote.Node].Report.Lock()
		} else {
			view.Err = cmp.Or(vote.Cause, errNoAnswerYet)
		}
		for _, occupant := range occupants {
			holder := holderOf(occupant)
			view.Holders, s.copies[occupant.ID] = append(view.Holders, holder), append(s.copies[occupant.ID], holder)
		}
		s.views = append(s.views, view)
	}
	return s
}

func (s sighting) mayHold(copies []Holder) bool {
	return protocol.Enough(len(copies)+s.unsure, len(s.views))
}

func (s sighting) state(name string) State {
	state := State{Name: name, Nodes: s.views}
	for _, view := range s.views {
		state.Waiters = max(state.Waiters, view.Waiters)
	}
	for _, copies := range s.copies {
		if s.mayHold(copies) {
			state.Holders = append(state.Holders, merge(copies, len(s.views)))
		}
	}
	slices.SortFunc(state.Holders, func(a, b Holder) int { return cmp.Compare(a.Token, b.Token) })
	return state
}

func holderOf(o wire.Occupant) Holder {
	if o.Foreign != "" {
		return Holder{Kind: KindForeign, Label: o.Foreign, TimeLeft: o.Left}
	}
	return Holder{
		Kind: kindOf(o.Mode), Permits: int(o.Mode.Permits), Label: o.Label, Token: o.Token,
		TimeLeft: o.Left, Revoked: o.Revoked, Unlocked: o.Resting,
	}
}

// merge makes one holder of the nodes' copies. It lasts as long as a majority of them do.
func merge(copies []Holder, nodes int) Holder {
	merged := protocol.AtLeast(copies, nodes, func(a, b Holder) int {
		return cmp.Compare(uint64(a.TimeLeft), uint64(b.TimeLeft)) // never is longest
	})
	for _, holder := range copies {
		merged.Token = max(merged.Token, holder.Token)
		merged.Revoked = merged.Revoked || holder.Revoked
	}
	return merged
}
