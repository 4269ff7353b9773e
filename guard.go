package redlock

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
)

// The restart guard itself is enforced on each node, by internal/node/lua/guard.lua. The client's part
// is to spare first users the wait.

// survey asks the nodes whether they are fresh.
func (c *Client) survey(ctx context.Context, decided rule) *round {
	return c.quorum.start(&round{rule: decided, op: node.Op{Kind: node.Survey}}).wait(ctx)
}

// skipGuard lets the nodes vote at once if every one of them is fresh: new to this library, up for
// longer than the guard, and never flushed, evicting or promoted. Then none can have backed a lease.
// One fresh node proves nothing, since it may have just replaced a node that did. It reports whether
// the refused round is worth repeating.
func (c *Client) skipGuard(ctx context.Context, refused *round) bool {
	if refused == nil || !slices.ContainsFunc(refused.replies, isFresh) {
		return false
	}
	surveyed := c.survey(ctx, func(t tally, replies []node.Reply) bool { return t.yes+t.pending < len(replies) })
	if surveyed.tally.yes < len(surveyed.replies) {
		return false
	}
	var servers []string
	for _, reply := range surveyed.replies {
		if reply.Server == nil {
			return false
		}
		servers = append(servers, *reply.Server)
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
	c.quorum.start(&round{rule: untilAll, op: node.Op{Kind: node.Adopt, Value: cohort, From: members}}).wait(ctx)
	return true
}

func isFresh(reply node.Reply) bool {
	fault := faultIn(&reply)
	return fault != nil && fault.Fresh
}
