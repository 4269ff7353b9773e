package redlock

import (
	"context"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/wire"
)

// Detach ends the lease in this process without releasing the lock, and returns a ticket with which
// [Client.Resume] takes it over. Nobody renews the lock meanwhile, so it lasts for what is left of its
// TTL: [Lease.Extend] it first if the hand-over is slow.
func (l *Lease) Detach() (string, error) {
	if l == nil {
		return "", errNilLease
	}
	g := l.grant
	now := g.lock()
	defer g.mu.Unlock()
	if err := l.checkAlone("detach"); err != nil {
		return "", err
	}
	left, minHold := g.validity.Detach(now)
	h := wire.Handover{Name: []byte(l.name), Value: []byte(g.value), MinHold: wire.Millis(minHold), Expires: g.client.quorum.timeAt(now.Add(left))}
	for _, key := range g.claim.Keys {
		h.Names = append(h.Names, []byte(strings.TrimPrefix(key.String(), g.client.prefix)))
	}
	g.end(now, newError(l.name, ErrClosed, "the lease was detached"))
	g.admitSuccessor()
	g.client.keeper.remove(g)
	g.reportEnd(EventRelease, nil)
	return h.Ticket(), nil
}

// Resume takes over a detached lock as a new lease, of the same kind, with a higher token and a TTL of its
// own. A ticket works once: of several calls that race with it exactly one wins, and it fails with [ErrLost]
// if it has been used or the lock has expired. After [ErrNoQuorum] it may be tried again.
func (c *Client) Resume(ctx context.Context, ticket string, opts ...LockOption) (*Lease, error) {
	h, old, err := wire.ParseTicket(ticket)
	if err != nil {
		return nil, invalid("", "%v", err)
	}
	var stated bool
	call, err := c.newCall(ctx, string(h.Name), append(opts[:len(opts):len(opts)], lockOption(func(t *terms) {
		stated, t.kind = !t.plain(), kind{shared: old.Mode.Shared}
		if old.Mode.Permits > 0 {
			t.permits = new(int(old.Mode.Permits))
		}
		if len(h.Names) > 1 {
			for _, name := range h.Names {
				t.also = append(t.also, string(name))
			}
		}
		t.MinHold = max(t.MinHold, time.Duration(h.MinHold)*time.Millisecond)
	})), resumes)
	if err != nil {
		return nil, err
	}
	if stated {
		return nil, invalid(call.name, "the ticket says what kind of lock it is; Resume takes no kind")
	}
	call.slot, call.detached = old.Slot, h
	return call.run()
}
