package node

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Report is the body of a reply to Survey, Inspect or Examine.
type Report struct{ fields []string }

func parseReport(values []any) *Report {
	report := &Report{fields: make([]string, len(values))}
	for i, value := range values {
		report.fields[i] = text(value)
	}
	return report
}

func (r *Report) field(i int) string {
	if i < len(r.fields) {
		return r.fields[i]
	}
	return ""
}

func (r *Report) number(i int) int64 {
	n, _ := strconv.ParseInt(r.field(i), 10, 64) // the script writes only digits here
	return n
}

// Cohort names the set of nodes with which a surveyed node skipped its guard.
func (r *Report) Cohort() string { return r.field(0) }

// Occupant is one thing that an inspected key holds.
type Occupant struct {
	Holder
	ID      string // equal on nodes that hold the same thing
	Foreign string // the Redis type, if it is not this library's
	Left    time.Duration
}

// Lock reads the reply to Inspect.
func (r *Report) Lock() (occupants []Occupant, waiters int) {
	for i := 1; i+1 < len(r.fields); i += 2 {
		what := r.fields[i]
		occupant := Occupant{ID: what, Left: time.Duration(r.number(i+1)) * time.Millisecond, Foreign: "string"}
		if holder, ours := ParseHolder(what); ours {
			occupant.Holder, occupant.ID, occupant.Foreign = holder, string(holder.Owner[:]), ""
		} else if redisType, ok := strings.CutPrefix(what, "type "); ok {
			occupant.Foreign = redisType
		}
		occupants = append(occupants, occupant)
	}
	return occupants, int(r.number(0))
}

// Server is what Examine learns of a node's server.
type Server struct {
	Version  string
	TopMark  int64
	Problems []string // with their remedies
	Blocked  State    // Down or Unfit if one of them keeps it from granting locks
}

// Server reads the reply to Examine.
func (r *Report) Server() Server {
	info := map[string]string{}
	for line := range strings.Lines(r.field(0) + r.field(1)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	server := Server{Version: info["redis_version"], TopMark: r.number(2)}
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
	for i := 3; i+1 < len(r.fields); i += 2 {
		switch command, fault := r.fields[i], refusalFault(r.fields[i+1], nil); {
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

const channelAdvice = "denies %s on " + channelPrefix + "*, so waiters must poll; allow it and &" + channelPrefix + "* in the user's ACL"

// CheckSubscribe returns a problem if the node refuses this client its wake-ups, and otherwise "".
func (n *Node) CheckSubscribe(ctx context.Context) string {
	subscription := n.rdb.Subscribe(ctx, channelPrefix+n.config.ClientID)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, n.config.Timeout); isRefusal(err) {
		return fmt.Sprintf(channelAdvice, "SUBSCRIBE")
	}
	return ""
}

const scanCount = 500

// Scan returns one page of the node's string keys that match a pattern, and the next cursor.
func (n *Node) Scan(ctx context.Context, cursor uint64, pattern string) ([]string, uint64, *Fault) {
	keys, next, err := n.rdb.ScanType(ctx, cursor, pattern, scanCount, "string").Result()
	if err != nil {
		return nil, 0, requestFault(err, n.config.Timeout)
	}
	return keys, next, nil
}

// Lacking returns the keys that the node does not have.
func (n *Node) Lacking(ctx context.Context, keys []string) ([]string, *Fault) {
	if len(keys) == 0 {
		return nil, nil
	}
	// Nodes nearly always agree, and then one command is enough.
	if present, err := n.rdb.Exists(ctx, keys...).Result(); err == nil && present == int64(len(keys)) {
		return nil, nil
	}
	replies, err := n.rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range keys {
			pipe.Exists(ctx, key)
		}
		return nil
	})
	if err != nil && !isRefusal(err) {
		return keys, requestFault(err, n.config.Timeout)
	}
	var lacking []string
	for i, reply := range replies {
		// A key that the ACL denies is none of this client's locks.
		if present, err := reply.(*redis.IntCmd).Result(); err == nil && present == 0 {
			lacking = append(lacking, keys[i])
		}
	}
	return lacking, nil
}
