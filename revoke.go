package redlock

import (
	"context"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/wire"
)

// Revoke takes a name away from its holders, safely. Their keys can no longer be renewed, and stay until
// each holder has unlocked, or the time it was promised has run out: at most a restart guard.
// Revoke does not wait for that. A free name is no error; a foreign key is left alone, with [ErrBusy].
//
// It first looks who holds the name, and touches nobody else, however late its requests arrive.
func (c *Client) Revoke(ctx context.Context, name string) error { return c.revoke(ctx, name, false) }

// ForceRevoke is like [Client.Revoke], but deletes the holders' keys at once. A holder that is alive goes on
// believing that it has the lock until its next renewal, so there can be two: only fencing tokens protect
// the resource then.
func (c *Client) ForceRevoke(ctx context.Context, name string) error {
	return c.revoke(ctx, name, true)
}

// revokesPerRound bounds the time for which one request blocks a node.
const revokesPerRound = 256

func (c *Client) revoke(ctx context.Context, name string, force bool) error {
	inspected, err := c.ask(ctx, name, wire.Op{Verb: wire.Inspect})
	if err != nil {
		return err
	}
	if err := inspected.wait(ctx).unheard(ctx, name); err != nil {
		return err
	}
	seen := sight(inspected)
	owners := seen.owners(true)
	if len(owners) == 0 {
		// Keys on a minority hold nothing, and may yet block a bid. They may also be a bid that is about
		// to win, so they are never deleted by force.
		owners, force = seen.owners(false), false
	}
	if len(owners) == 0 && len(seen.copies) > 0 {
		return seen.foreignKey(name)
	}
	for owners := range slices.Chunk(owners, revokesPerRound) {
		revoked, err := c.ask(ctx, name, wire.Op{Verb: wire.Revoke, Value: strings.Join(owners, " "), Force: force})
		if err != nil {
			return err
		}
		if err := revoked.wait(ctx).unheard(ctx, name); err != nil {
			return err
		}
		if revoked.ballot.Outlivable() {
			return revoked.failure(name, ErrNoQuorum, "only a minority of nodes had the lock, and others did not answer; try again")
		}
	}
	return nil
}

// owners returns this library's owners among those seen: all, or only those that may hold the name.
func (s sighting) owners(holding bool) (owners []string) {
	for id, copies := range s.copies {
		if copies[0].Kind != KindForeign && (!holding || s.mayHold(copies)) {
			owners = append(owners, id)
		}
	}
	return owners
}

func (s sighting) foreignKey(name string) error {
	e := newError(name, ErrBusy, "only this library's locks can be revoked")
	for _, view := range s.views {
		for _, holder := range view.Holders {
			e.Nodes = append(e.Nodes, &NodeError{Addr: view.Addr, State: NodeReady, Err: wire.ForeignKey(holder.Label, holder.TimeLeft)})
		}
	}
	return e
}
