package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/node"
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
	if c.open.Err() != nil {
		return Health{}, clientClosed("")
	}
	probe := node.NewClaim([]node.Key{node.NewKey(c.prefix + "redlock health probe")})
	examined := c.quorum.start(&round{rule: untilAll, insist: true, op: node.Op{Kind: node.Examine, Claim: probe}}).wait(ctx)
	// The first exchange may have included a handshake, which says little about latency or clocks.
	c.look(ctx)

	allFresh := !slices.ContainsFunc(examined.replies, func(reply node.Reply) bool { return !isFresh(reply) })
	health := Health{Nodes: make([]NodeHealth, len(c.quorum.nodes)), Spare: -c.quorum.majority()}
	var checks sync.WaitGroup
	for i, reply := range examined.replies {
		if allFresh {
			reply.Cause = nil // first use will skip the guard
		}
		checks.Go(func() { health.Nodes[i] = c.nodeHealth(ctx, c.quorum.nodes[i], reply) })
	}
	checks.Wait()

	unfit := newError("", ErrNoQuorum, "%d of %d nodes must be ready", c.quorum.majority(), len(health.Nodes))
	for _, n := range health.Nodes {
		if n.State == NodeReady {
			health.Spare++
		} else {
			unfit.Nodes = append(unfit.Nodes, &NodeError{Addr: n.Addr, State: n.State, Err: errors.New(n.Problems[0])})
		}
	}
	switch {
	case ctx.Err() != nil:
		return health, fmt.Errorf("redlock: %w", ctx.Err())
	case health.Spare < 0:
		return health, unfit
	}
	return health, nil
}

func (c *Client) nodeHealth(ctx context.Context, n *node.Node, reply node.Reply) NodeHealth {
	h := NodeHealth{Addr: n.Addr, State: NodeReady}
	if fault := faultIn(&reply); fault != nil {
		h.State, h.GuardLeft, h.Problems = fault.State, fault.Left, []string{fault.Error()}
	} else if reply.Report == nil {
		h.State, h.Problems = NodeUnknown, []string{errNoAnswerYet.Error()}
	}
	if reply.Report == nil {
		return h
	}
	server, now := reply.Report.Server(), c.now()
	nodeTime, _ := n.TimeAt(now)
	h.Version, h.Latency = server.Version, n.RoundTrip()
	h.ClockSkew = time.Duration(nodeTime-c.clock.at(now)) * time.Microsecond
	h.Problems = append(h.Problems, server.Problems...)
	if server.Blocked != node.Unknown && h.State == NodeReady {
		h.State = server.Blocked
	}

	// Tokens survive a loss of data only while no two clocks are more than half a guard apart.
	tolerance := cmp.Or(c.guard, defaultGuard) / 2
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
