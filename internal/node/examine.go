package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/wire"
)

// Server is what Examine learns of a node's server.
type Server struct {
	Version  string
	TopMark  int64
	Problems []string // with their remedies
	Blocked  State    // Down or Unfit if one of them keeps it from granting locks
}

// Diagnose finds the problems in the reply to Examine.
func Diagnose(e wire.Examination) Server {
	info := e.Info
	server := Server{Version: info["redis_version"], TopMark: e.TopMark}
	problem := func(format string, args ...any) {
		server.Problems = append(server.Problems, fmt.Sprintf(format, args...))
	}
	var major, minor int
	if _, err := fmt.Sscanf(server.Version, "%d.%d", &major, &minor); err == nil && (major < 6 || major == 6 && minor < 2) {
		problem("is version %s; upgrade to Redis 6.2 or later", server.Version)
	}
	if valkey := info["valkey_version"]; valkey != "" {
		server.Version = "valkey " + valkey
	}
	if info["redis_mode"] == "cluster" || info["server_mode"] == "cluster" {
		problem(clusterAdvice)
		server.Blocked = Unfit
	}
	if policy := info["maxmemory_policy"]; policy != "" && policy != "noeviction" && info["maxmemory"] != "0" {
		problem("evicts keys when full (%s), and each eviction costs it its vote for a guard; set maxmemory-policy noeviction", policy)
	}
	var denied []string
	for _, refused := range e.Refused {
		switch command, fault := refused.Name, refusalFault(string(refused.Refusal), nil); {
		case fault.advice == aclAdvice && command == "PUBLISH":
			problem(channelAdvice, command)
		case fault.advice == aclAdvice:
			denied = append(denied, command)
		case fault.advice == memoryAdvice && !slices.Contains(server.Problems, memoryAdvice):
			problem(memoryAdvice)
			server.Blocked = Down
		}
	}
	if denied != nil {
		problem("denies %s, or the keys they need; allow them in the user's ACL", strings.Join(denied, ", "))
		server.Blocked = Unfit
	}
	return server
}

const channelAdvice = "denies %s on " + wire.ChannelPrefix + "*, so waiters must poll; allow it and &" + wire.ChannelPrefix + "* in the user's ACL"

// CheckSubscribe returns a problem if the node refuses this client its wake-ups, and otherwise "".
func (n *Node) CheckSubscribe(ctx context.Context) string {
	subscription := n.pool.rdb.Subscribe(ctx, wire.ChannelPrefix+n.config.ClientID)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, n.config.Timeout); isRefusal(err) {
		return fmt.Sprintf(channelAdvice, "SUBSCRIBE")
	}
	return ""
}
