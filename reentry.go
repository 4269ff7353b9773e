package redlock

import (
	"context"
	"slices"

	"github.com/redlock/redlock/internal/wire"
)

func leaseIn(ctx context.Context) *Lease {
	lease, _ := ctx.Value(leaseKey{}).(*Lease)
	return lease
}

// nesting is the part of a Lease that it has only if it is a re-entry, or has been re-entered.
type nesting struct {
	outer  *Lease
	inners map[*Lease]struct{}
	gate   chan struct{} // holds a value while a re-entry that excludes others is open
	gated  bool          // this re-entry put that value in the outer lease's gate
}

// unnest takes a lease that has ended out of its outer one, if it has one.
func (n *nesting) unnest(l *Lease) {
	if n.outer != nil {
		delete(n.outer.inners, l)
	}
	if n.gated {
		<-n.outer.gate
	}
}

// carried returns the innermost live lease of this client in the call's context that has any of its keys.
func (c *call) carried() *Lease {
	for l := leaseIn(c.ctx); l != nil; l = leaseIn(l.values) {
		if l.grant.client == c.client && slices.ContainsFunc(c.keys, l.grant.has) && l.Err() == nil {
			return l
		}
	}
	return nil
}

func (g *grant) has(key wire.Key) bool { return slices.Contains(g.claim.Keys, key) }

// reenter enters outer, waiting for other re-entries unless the call only tries.
func (c *call) reenter(outer *Lease) (*Lease, error) {
	gate, err := c.gateOf(outer)
	if err == nil && gate != nil {
		err = c.passGate(outer, gate)
	}
	if err != nil {
		return nil, err
	}
	g := outer.grant
	g.lock()
	defer g.mu.Unlock()
	if err := c.checkEntry(outer); err != nil { // it may have ended, or been downgraded, meanwhile
		if gate != nil {
			<-gate
		}
		return nil, err
	}
	inner := &Lease{grant: g, name: c.name, values: c.ctx, mode: c.mode, runs: c.manner == runs, nesting: &nesting{outer: outer, gated: gate != nil}}
	if outer.inners[inner] = struct{}{}; inner.runs {
		g.running++
	}
	return inner, nil
}

// gateOf returns the gate that the call must pass to enter outer, if there is one.
func (c *call) gateOf(outer *Lease) (chan struct{}, error) {
	outer.grant.lock()
	defer outer.grant.mu.Unlock()
	if err := c.checkEntry(outer); err != nil {
		return nil, err
	}
	if outer.nesting == nil {
		outer.nesting = &nesting{}
	}
	if outer.inners == nil {
		outer.inners, outer.gate = map[*Lease]struct{}{}, make(chan struct{}, 1)
	}
	if outer.mode.Shared {
		return nil, nil
	}
	return outer.gate, nil
}

func (c *call) checkEntry(outer *Lease) error {
	switch {
	case outer.ended != nil:
		return outer.ended
	case !c.reentrant:
		return invalid(c.name, "the context already carries a lease on it, so waiting could deadlock; pass Reentrant() to enter that lease")
	case slices.ContainsFunc(c.keys, func(key wire.Key) bool { return !outer.grant.has(key) }):
		return invalid(c.name, "the context carries a lease on only some of the names; lock them all at the outset")
	case outer.mode.Shared && c.mode.Exclusive():
		return invalid(c.name, "the context carries a read lease on it, and a write lock would wait for that for ever; take the write lock first, then Downgrade")
	case outer.mode.Permits != c.mode.Permits:
		return invalid(c.name, "the context carries a lease of another kind on it")
	}
	return nil
}

func (c *call) passGate(outer *Lease, gate chan struct{}) error {
	select {
	case gate <- struct{}{}:
		return nil
	default:
	}
	busy := newError(c.name, ErrBusy, "another goroutine has re-entered the same lease")
	if c.manner == tries {
		return busy
	}
	select {
	case gate <- struct{}{}:
		return nil
	case <-outer.Context().Done():
		return outer.Err()
	case <-c.ctx.Done():
		if err := outer.Err(); err != nil {
			return err
		}
		return c.interruption(busy)
	}
}

// checkAlone refuses to change a lease that has ended, or that others rely on as it is.
func (l *Lease) checkAlone(change string) error {
	switch {
	case l.ended != nil:
		return l.ended
	case l != &l.grant.root:
		return invalid(l.name, "cannot %s a re-entry; only the outermost lease", change)
	case l.nesting != nil && len(l.inners) > 0:
		return invalid(l.name, "cannot %s while a re-entry is open", change)
	}
	return nil
}
