package redlock

import (
	"context"
	"slices"

	"github.com/redlock/redlock/internal/node"
)

// leaseKey is the context key of the innermost lease that a context was derived from.
type leaseKey struct{}

func leaseIn(ctx context.Context) *Lease {
	lease, _ := ctx.Value(leaseKey{}).(*Lease)
	return lease
}

// nesting is the part of a Lease that deals with re-entry. The root's mutex guards it.
type nesting struct {
	root   *Lease // the lease that the nodes know; itself, unless it is a re-entry
	outer  *Lease
	inners map[*Lease]struct{}
	gate   chan struct{} // holds a value while a re-entry that excludes others is open
	gated  bool          // this re-entry put that value in the outer lease's gate
}

// carried returns the innermost live lease of this client in the call's context that has any of its keys.
func (r *request) carried() *Lease {
	for l := leaseIn(r.ctx); l != nil; l = leaseIn(l.values) {
		if l.client == r.client && slices.ContainsFunc(r.keys, l.has) && l.Err() == nil {
			return l
		}
	}
	return nil
}

func (l *Lease) has(key node.Key) bool { return slices.Contains(l.claim.Keys, key) }

// reenter enters outer, waiting for other re-entries if wait is set.
func (r *request) reenter(outer *Lease, wait bool) (*Lease, error) {
	gate, err := r.admission(outer)
	if err != nil {
		return nil, err
	}
	if gate != nil {
		if err := r.passGate(outer, gate, wait); err != nil {
			return nil, err
		}
	}
	outer.enter()
	defer outer.exit()
	if err := r.checkEntry(outer); err != nil { // it may have ended, or been downgraded, meanwhile
		if gate != nil {
			<-gate
		}
		return nil, err
	}
	inner := &Lease{
		client: r.client, name: r.name, values: r.ctx, token: outer.token, claim: outer.claim, mode: r.mode,
		nesting: nesting{root: outer.root, outer: outer, gated: gate != nil},
	}
	if outer.inners == nil {
		outer.inners = map[*Lease]struct{}{}
	}
	outer.inners[inner] = struct{}{}
	return inner, nil
}

// admission returns the gate that the call must pass to enter outer, if there is one.
func (r *request) admission(outer *Lease) (chan struct{}, error) {
	outer.enter()
	defer outer.exit()
	if err := r.checkEntry(outer); err != nil || outer.mode.Shared {
		return nil, err
	}
	if outer.gate == nil {
		outer.gate = make(chan struct{}, 1)
	}
	return outer.gate, nil
}

func (r *request) checkEntry(outer *Lease) error {
	switch {
	case outer.ended != nil:
		return outer.ended
	case !r.reentrant:
		return invalid(r.name, "the context already carries a lease on it, so waiting could deadlock; pass Reentrant() to enter that lease")
	case slices.ContainsFunc(r.keys, func(key node.Key) bool { return !outer.has(key) }):
		return invalid(r.name, "the context carries a lease on only some of the names; lock them all at the outset")
	case outer.mode.Shared && r.mode.Exclusive():
		return invalid(r.name, "the context carries a read lease on it, and a write lock would wait for that for ever; take the write lock first, then Downgrade")
	case outer.mode.Permits != r.mode.Permits:
		return invalid(r.name, "the context carries a lease of another kind on it")
	}
	return nil
}

func (r *request) passGate(outer *Lease, gate chan struct{}, wait bool) error {
	select {
	case gate <- struct{}{}:
		return nil
	default:
	}
	busy := newError(r.name, ErrBusy, "another goroutine has re-entered the same lease")
	if !wait {
		return busy
	}
	select {
	case gate <- struct{}{}:
		return nil
	case <-outer.Context().Done():
		return outer.Err()
	case <-r.ctx.Done():
		if err := outer.Err(); err != nil {
			return err
		}
		return r.interruption(busy)
	}
}

// unnest takes a re-entry that has ended out of its outer lease.
func (l *Lease) unnest() {
	delete(l.outer.inners, l)
	if l.gated {
		<-l.outer.gate
	}
}

// checkAlone refuses to change a lease that has ended, or that others rely on as it is.
func (l *Lease) checkAlone(change string) error {
	switch {
	case l.ended != nil:
		return l.ended
	case l.outer != nil:
		return invalid(l.name, "cannot %s a re-entry; only the outermost lease", change)
	case len(l.inners) > 0:
		return invalid(l.name, "cannot %s while a re-entry is open", change)
	}
	return nil
}
