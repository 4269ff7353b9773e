package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// Health is how fit the nodes are to hold locks.
type Health struct {
	Nodes []NodeHealth
	Spare int // how many more nodes may fail with locks still granted; negative if too many have
}

// Fit reports whether no node has a problem.
func (h Health) Fit() bool {
	return len(h.Nodes) > 0 && !slices.ContainsFunc(h.Nodes, func(n NodeHealth) bool { return len(n.Problems) > 0 })
}

// NodeHealth is how fit one node is.
type NodeHealth struct {
	Addr      string
	State     NodeState
	Version   string
	Latency   time.Duration // the shortest recent round trip
	ClockSkew time.Duration // ahead of the nodes' median
	GuardLeft time.Duration
	Problems  []string // each names its cause and its remedy
}

// Health examines every node, waiting up to the node timeout for each. It changes nothing and needs no
// CONFIG. The error is an [ErrNoQuorum] if no lock could be granted now; the report is complete even then.
func (c *Client) Health(ctx context.Context) (Health, error) {
	if err := c.usable(ctx, ""); err != nil {
		return Health{}, err
	}
	probe := wire.Op{Verb: wire.Examine, Keys: []wire.Key{wire.NewKey(c.prefix + "redlock health probe")}}
	examined := c.quorum.ask(&round{rule: protocol.UntilAll, insist: true, op: node.Op{Op: probe}}).wait(ctx)
	// The first exchange may have included a handshake, which says little about latency or clocks.
	c.look(ctx)

	votes := examined.ballot.Votes
	allFresh := !slices.ContainsFunc(votes, func(vote protocol.Vote) bool { return !isFresh(vote) })
	health := Health{Nodes: make([]NodeHealth, len(votes))}
	c.quorum.each(func(n *node.Node) {
		i := slices.IndexFunc(votes, func(vote protocol.Vote) bool { return vote.Node == n.ID })
		cause := votes[i].Cause
		if allFresh {
			cause = nil // first use will skip the guard
		}
		health.Nodes[i] = c.nodeHealth(ctx, n, cause, examined.replies[n.ID].Report)
	})

	unfit := newError("", ErrNoQuorum, "%d of %d nodes must be ready", protocol.Majority(len(votes)), len(votes))
	for _, n := range health.Nodes {
		if n.State != NodeReady {
			unfit.Nodes = append(unfit.Nodes, &NodeError{Addr: n.Addr, State: n.State, Err: errors.New(n.Problems[0])})
		}
	}
	health.Spare = protocol.Spare(len(votes)-len(unfit.Nodes), len(votes))
	switch {
	case ctx.Err() != nil:
		return health, fmt.Errorf("redlock: %w", ctx.Err())
	case health.Spare < 0:
		return health, unfit
	}
	return health, nil
}

func (c *Client) nodeHealth(ctx context.Context, n *node.Node, cause error, report *wire.Report) NodeHealth {
	h := NodeHealth{Addr: n.ID.String(), State: NodeReady}
	if cause == nil && report == nil {
		cause = errNoAnswerYet
	}
	if cause != nil {
		h.State, h.Problems = nodeError(n.ID, cause).State, []string{cause.Error()}
	}
	if fault, ok := errors.AsType[*node.Fault](cause); ok {
		h.GuardLeft = fault.Left
	}
	if report == nil {
		return h
	}
	server, now := node.Diagnose(report.Examination()), c.clock.now()
	nodeTime, _ := n.TimeAt(now)
	h.Version, h.Latency = server.Version, n.RoundTrip()
	h.ClockSkew = time.Duration(nodeTime-c.quorum.timeAt(now)) * time.Microsecond
	h.Problems = append(h.Problems, server.Problems...)
	if server.Blocked != node.Unknown && h.State == NodeReady {
		h.State = server.Blocked
	}

	// Tokens survive a loss of data only while no two clocks are more than half a guard apart.
	tolerance := cmp.Or(c.validity.Guard, defaultGuard) / 2
	if h.ClockSkew.Abs() > tolerance/2 {
		h.Problems = append(h.Problems, fmt.Sprintf(
			"its clock is %v off the other nodes', and tokens could fall after a restart; keep the clocks within %v of each other with NTP",
			h.ClockSkew.Round(time.Millisecond), tolerance))
	}
	if ahead := time.Duration(server.TopMark-nodeTime) * time.Microsecond; ahead > tolerance {
		h.Problems = append(h.Problems, fmt.Sprintf(
			"its token marks are %v ahead of its clock, so a clock is or was wrong; fix it, and restart no majority of the nodes for that long",
			ahead.Round(time.Second)))
	}
	if denied := n.CheckSubscribe(ctx); denied != "" {
		h.Problems = append(h.Problems, denied)
	}
	return h
}
