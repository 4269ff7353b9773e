package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/chaos"
)

const (
	nodeCount = 5
	// guardLimit is well past redlock's default restart guard.
	guardLimit = 30 * time.Second
)

// A testbed is the cluster that every run shares, and the faults applied to it.
type testbed struct {
	cluster  *chaos.Cluster
	link     *chaos.Link // started by the first cell that has a round-trip time
	progress io.Writer
	struck   fault // in force now
	guarded  int   // how many of the last nodes may be in their restart guard
}

func startTestbed(progress io.Writer) (*testbed, error) {
	cluster, err := chaos.StartReal(nodeCount)
	if err != nil {
		return nil, err
	}
	return &testbed{cluster: cluster, progress: progress, guarded: nodeCount}, nil
}

func (b *testbed) close() { b.cluster.Close() }

// addrs returns the nodes' addresses: direct, or behind a link that adds roundTrip.
func (b *testbed) addrs(roundTrip time.Duration) []string {
	if roundTrip == 0 {
		return b.cluster.Addrs()
	}
	if b.link == nil {
		b.link = b.cluster.NewLink()
	}
	b.link.Delay(roundTrip)
	return b.link.Addrs()
}

// awaitGuard returns once every node that the coming fault spares can vote.
// It takes a lock on each node alone, since a majority would hide a guarded minority.
func (b *testbed) awaitGuard(ctx context.Context, coming fault) error {
	if b.guarded <= coming.Nodes {
		return nil
	}
	fmt.Fprintf(b.progress, "waiting out the restart guard on %d fresh nodes\n", b.guarded)
	ctx, cancel := context.WithTimeout(ctx, guardLimit)
	defer cancel()
	var group errgroup.Group
	for _, addr := range b.cluster.Addrs()[nodeCount-b.guarded:] {
		group.Go(func() error {
			client, err := openRedlock([]string{addr}, 1)
			if err != nil {
				return err
			}
			return errors.Join(lockOnce(ctx, client, "bench:guard"), client.Close())
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("wait out the restart guard: %w", err)
	}
	b.guarded = 0
	return nil
}

func (b *testbed) strike(f fault) error {
	b.struck = f
	for i := nodeCount - f.Nodes; i < nodeCount; i++ {
		harm := b.cluster.Freeze
		if f.Kind == dead {
			harm = b.cluster.Kill
		}
		if err := harm(i); err != nil {
			return err
		}
	}
	return nil
}

// heal undoes strike, and returns once the nodes answer again.
func (b *testbed) heal(ctx context.Context) error {
	f := b.struck
	b.struck = fault{}
	for i := nodeCount - f.Nodes; i < nodeCount; i++ {
		cure := b.cluster.Thaw
		if f.Kind == dead {
			cure = b.cluster.Restart
			b.guarded = max(b.guarded, f.Nodes)
		}
		if err := cure(i); err != nil {
			return err
		}
		if err := b.cluster.Node(i).Ping(ctx).Err(); err != nil {
			return fmt.Errorf("node %d did not recover: %w", i, err)
		}
	}
	return nil
}

// clientCommands cannot be called from a script, or never are.
var clientCommands = []string{
	"eval", "evalsha", "fcall", "script", "subscribe", "unsubscribe", "psubscribe", "punsubscribe", "ping", "hello", "client",
}

// requests counts the commands that clients have sent to the first node, which
// no fault strikes. Redis counts the commands that scripts run along with
// those, so only clientCommands and the contestant's plainCommands are added up.
func (b *testbed) requests(ctx context.Context, c contestant) (int, error) {
	info, err := b.cluster.Node(0).InfoMap(ctx, "commandstats").Result()
	if err != nil {
		return 0, err
	}
	total := 0
	for key, stats := range info["Commandstats"] { // cmdstat_client|setinfo: calls=2,usec=...
		command, _, _ := strings.Cut(strings.TrimPrefix(key, "cmdstat_"), "|")
		if !slices.Contains(clientCommands, command) && !slices.Contains(c.plainCommands, command) {
			continue
		}
		field, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
		calls, err := strconv.Atoi(field)
		if err != nil {
			return 0, fmt.Errorf("INFO commandstats, %s: %w", key, err)
		}
		total += calls
	}
	return total, nil
}
