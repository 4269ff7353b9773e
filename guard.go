package redlock

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// The restart guard itself is enforced on each node, by internal/wire/lua/guard.lua. The client's part
// is to spare first users the wait.

// survey asks the nodes whether they are fresh.
func (c *Client) survey(ctx context.Context, rule protocol.Rule) *round {
	return c.quorum.ask(&round{rule: rule, op: node.Op{Op: wire.Op{Verb: wire.Survey}}}).wait(ctx)
}

// skipGuard lets the nodes vote at once if every one of them is fresh: new to this library, up for
// longer than the guard, and never flushed, evicting or promoted. Then none can have backed a lease.
// One fresh node proves nothing, since it may have just replaced a node that did. It reports whether
// the refused round is worth repeating.
func (c *Client) skipGuard(ctx context.Context, refused *protocol.Ballot) bool {
	if !slices.ContainsFunc(refused.Votes, isFresh) {
		return false
	}
	surveyed := c.survey(ctx, protocol.UntilUnanimousOrNot)
	if !surveyed.ballot.Unanimous() {
		return false
	}
	var servers []string
	for _, reply := range surveyed.replies {
		if reply.RunID == "" {
			return false
		}
		servers = append(servers, reply.RunID)
	}
	slices.Sort(servers)
	members := strings.Join(servers, " ")
	digest := sha256.Sum256([]byte(members))
	cohort := hex.EncodeToString(digest[:16])

	// Another client may be part of the way through doing the same, but only for these very servers.
	for _, reply := range surveyed.replies {
		if reply.Report != nil && reply.Report.Cohort() != cohort {
			return false
		}
	}
	c.quorum.ask(&round{rule: protocol.UntilAll, op: node.Op{Op: wire.Op{Verb: wire.Adopt, Value: cohort, Other: members}}}).wait(ctx)
	return true
}

func isFresh(vote protocol.Vote) bool {
	fault, ok := errors.AsType[*node.Fault](vote.Cause)
	return ok && fault.Fresh
}
