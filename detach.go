package redlock

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// handover is what a ticket says. A ticket is ticketPrefix, then in URL-safe base64 the CRC-32 of the
// JSON and the JSON. Later releases must read it.
type handover struct {
	Name    []byte   `json:"name"`
	Names   [][]byte `json:"names"`             // all of them, without the prefix
	Value   []byte   `json:"value"`             // what the nodes store
	MinHold int64    `json:"minHold,omitempty"` // ms still to run
}

const ticketPrefix = "redlock1."

func (h handover) ticket() string {
	body, _ := json.Marshal(h) // bytes and a number always encode
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
	return ticketPrefix + base64.RawURLEncoding.EncodeToString(append(sum, body...))
}

func parseTicket(ticket string) (h handover, holder node.Holder, err error) {
	encoded, ours := strings.CutPrefix(strings.TrimSpace(ticket), ticketPrefix)
	if !ours {
		return h, holder, invalid("", "that is not a ticket from Detach, or it is from a newer release")
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err == nil && len(raw) > crc32.Size && binary.BigEndian.Uint32(raw) == crc32.ChecksumIEEE(raw[crc32.Size:]) &&
		json.Unmarshal(raw[crc32.Size:], &h) == nil {
		if holder, ok := node.ParseHolder(string(h.Value)); ok {
			return h, holder, nil
		}
	}
	return h, holder, invalid("", "the ticket is damaged")
}

// Detach ends the lease in this process without releasing the lock, and returns a ticket with which
// [Client.Resume] takes it over. Nobody renews the lock meanwhile, so it lasts for what is left of its
// TTL: [Lease.Extend] it first if the hand-over is slow.
func (l *Lease) Detach() (string, error) {
	now := l.enter()
	defer l.exit()
	if err := l.checkAlone("detach"); err != nil {
		return "", err
	}
	h := handover{Name: []byte(l.name), Value: []byte(l.value), MinHold: millis(max(l.minUntil.Sub(now), 0))}
	for _, key := range l.claim.Keys {
		h.Names = append(h.Names, []byte(strings.TrimPrefix(key.String(), l.client.prefix)))
	}
	l.end(now, newError(l.name, ErrClosed, "the lease was detached"))
	l.unreported = true
	l.client.leases.Remove(&l.entry)
	return h.ticket(), nil
}

// Resume takes over a detached lock as a new lease, of the same kind and with a higher token. A ticket
// works once: it fails with [ErrLost] if it has been used or the lock has expired. After [ErrNoQuorum]
// it may be tried again.
func (c *Client) Resume(ctx context.Context, ticket string, opts ...LockOption) (*Lease, error) {
	h, old, err := parseTicket(ticket)
	if err != nil {
		return nil, err
	}
	var stated bool
	r, err := c.newRequest(ctx, string(h.Name), append(opts[:len(opts):len(opts)], lockOption(func(t *terms) {
		stated, t.kind = !t.plain(), kind{shared: old.Mode.Shared}
		if old.Mode.Permits > 0 {
			t.permits = new(int(old.Mode.Permits))
		}
		if len(h.Names) > 1 {
			for _, name := range h.Names {
				t.also = append(t.also, string(name))
			}
		}
		t.minHold = max(t.minHold, time.Duration(h.MinHold)*time.Millisecond)
	})))
	if err != nil {
		return nil, err
	}
	if stated {
		return nil, invalid(r.name, "the ticket says what kind of lock it is; Resume takes no kind")
	}
	r.slot, r.detached = old.Slot, string(h.Value)
	return r.run((*request).resume)
}

func (r *request) resume() (*Lease, error) {
	lease, refused := r.attempt(untilKeptOrLost, 0, false)
	switch {
	case lease != nil:
		// Nodes that missed the swap still have the old owner.
		r.client.quorum.send(&node.Op{Kind: node.Rollback, Claim: node.Inherited(r.keys), Value: r.detached})
		return lease, nil
	case refused.round == nil:
	case refused.round.tally.denied():
		r.detached = "" // it is spent, so there is nothing to restore
		r.withdraw(refused)
		return nil, refused.round.failure(r.name, ErrLost, "the ticket has been used, or its lock has expired or was revoked")
	default:
		r.withdraw(refused)
		if refused.busy {
			refused.reason = refused.round.noQuorum(r.name)
		}
	}
	if err := r.interruption(refused.reason); err != nil {
		return nil, err
	}
	return nil, refused.reason
}
