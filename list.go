package redlock

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// List yields the state of every held name that matches a Redis glob pattern; "" matches all. It uses
// SCAN and holds one page at a time, so it is no snapshot, comes in no order, and on rare occasions
// repeats a name. Any string key with an expiry looks like a foreign lock. An error ends the sequence.
func (c *Client) List(ctx context.Context, pattern string) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		if err := c.usable(ctx, ""); err != nil {
			yield(State{}, err)
			return
		}
		// A ballot of its own, because failed scans are counted into it while late votes may still read the other.
		reached := &round{quorum: &c.quorum}
		reached.ballot.Open(c.quorum.ids)
		for _, vote := range c.look(ctx).ballot.Votes {
			reached.ballot.Cast(&vote)
		}
		l := listing{client: c, ctx: ctx, pattern: globEscaper.Replace(c.prefix) + cmp.Or(pattern, "*"), yield: yield}
		for _, vote := range reached.ballot.Votes {
			if !reached.ballot.Heard() || !vote.Granted() {
				continue
			}
			if fault := l.scan(c.quorum.node(vote.Node)); l.stopped {
				return
			} else if fault != nil {
				reached.ballot.Cast(&protocol.Vote{Node: vote.Node, Answer: protocol.Failed, Cause: fault})
			}
		}
		if err := reached.unheard(ctx, ""); err != nil {
			yield(State{}, err)
		}
	}
}

// listing scans one node after another. A name belongs to the first that has it, which needs no memory
// of the names already yielded.
type listing struct {
	client  *Client
	ctx     context.Context
	pattern string
	yield   func(State, error) bool
	scanned []*node.Node
	stopped bool
}

func (l *listing) scan(n *node.Node) *node.Fault {
	for cursor := uint64(0); ; {
		keys, next, fault := n.Scan(l.ctx, cursor, l.pattern)
		if fault != nil {
			return fault
		}
		l.scanned = slices.DeleteFunc(l.scanned, func(earlier *node.Node) bool {
			keys, fault = earlier.Lacking(l.ctx, keys)
			return fault != nil // repeats are better than a timeout on every page
		})
		if l.stopped = !l.page(keys); l.stopped {
			return nil
		}
		if cursor = next; cursor == 0 {
			l.scanned = append(l.scanned, n)
			return nil
		}
	}
}

// page inspects its keys together, and reports whether to go on.
func (l *listing) page(keys []string) bool {
	names, rounds := make([]string, 0, len(keys)), make([]*round, 0, len(keys))
	for _, key := range keys {
		name := strings.TrimPrefix(key, l.client.prefix)
		if _, err := l.client.key(name); err != nil {
			continue // no lock can have this name
		}
		asked, err := l.client.ask(l.ctx, name, wire.Op{Verb: wire.Inspect})
		if err != nil {
			l.yield(State{}, err)
			return false
		}
		names, rounds = append(names, name), append(rounds, asked)
	}
	for i, asked := range rounds {
		if err := asked.wait(l.ctx).unheard(l.ctx, names[i]); err != nil {
			if slices.ContainsFunc(asked.ballot.Votes, deniedKey) {
				continue
			}
			l.yield(State{}, err)
			return false
		}
		state := sight(asked).state(names[i])
		isLock := slices.ContainsFunc(state.Holders, func(h Holder) bool { return h.Kind != KindForeign || h.TimeLeft >= 0 })
		if isLock && !l.yield(state, nil) {
			return false
		}
	}
	return true
}

// deniedKey reports whether a node ran the batch but would not show this key: SCAN ignores ACLs.
func deniedKey(vote protocol.Vote) bool { return node.IsDenied(vote.Cause) && vote.Server != 0 }
