package redlock

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// List yields the state of every held name that matches a Redis glob pattern; "" matches all. It uses
// SCAN and holds one page at a time, so it is no snapshot, comes in no order, and on rare occasions
// repeats a name. Any string key with an expiry looks like a foreign lock. An error ends the sequence.
func (c *Client) List(ctx context.Context, pattern string) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		if c.open.Err() != nil {
			yield(State{}, clientClosed(""))
			return
		}
		looked := c.look(ctx)
		// A copy, because failed scans are counted into it while late replies may still read the round.
		reached := &round{quorum: &c.quorum, replies: slices.Clone(looked.replies), tally: looked.tally}
		l := listing{client: c, ctx: ctx, pattern: globEscaper.Replace(c.prefix) + cmp.Or(pattern, "*"), yield: yield}
		for i, n := range c.quorum.nodes {
			if !reached.tally.heard() {
				break
			}
			if reached.replies[i].Status != node.Done {
				continue
			}
			if fault := l.scan(n); l.stopped {
				return
			} else if fault != nil {
				reached.replies[i] = node.Reply{Status: node.Failed, Cause: fault}
				reached.tally = count(reached.replies)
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
		asked, err := l.client.ask(node.Inspect, name, "", l.client.operatorPatience())
		if err != nil {
			l.yield(State{}, err)
			return false
		}
		names, rounds = append(names, name), append(rounds, asked)
	}
	for i, asked := range rounds {
		if err := asked.wait(l.ctx).unheard(l.ctx, names[i]); err != nil {
			if slices.ContainsFunc(asked.replies, deniedKey) {
				continue
			}
			l.yield(State{}, err)
			return false
		}
		state := stateOf(names[i], asked)
		isLock := slices.ContainsFunc(state.Holders, func(h Holder) bool { return h.Kind != KindForeign || h.TimeLeft >= 0 })
		if isLock && !l.yield(state, nil) {
			return false
		}
	}
	return true
}

// deniedKey reports whether a node ran the batch but would not show this key: SCAN ignores ACLs.
func deniedKey(reply node.Reply) bool {
	fault := faultIn(&reply)
	return fault != nil && fault.Denied() && reply.Server != nil
}
