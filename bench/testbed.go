package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/chaos"
)

const (
	baseNodes = 5
	mostNodes = 7
	// spareNodes take the place of the nodes that a cell kills. A restarted node
	// has no vote for a while, which every later cell would have to wait out.
	spareNodes = 2
	guardTime  = 11 * time.Second // redlock's default restart guard, and the start of the servers
)

// A testbed is the servers that every run shares, and the faults applied to them.
type testbed struct {
	urls     []string        // without the spare nodes
	nodes    []*redis.Client // for figures and cleaning up
	base     int             // how many nodes a cell has unless it says otherwise
	prefix   string          // of every name
	progress io.Writer

	cluster *chaos.Cluster // nil on the user's own servers
	link    *chaos.Link    // started by the first cell that needs one
	struck  cell           // whose fault is in force
	etcd    map[etcdSetup]*etcdCluster
	binary  string // the redlock command, once built
}

// startTestbed uses the servers at urls, or starts its own if there are none.
// It returns once every node can vote.
func startTestbed(ctx context.Context, urls []string, progress io.Writer) (_ *testbed, err error) {
	b := &testbed{urls: urls, base: len(urls), prefix: "redlock-bench:" + rand.Text()[:6] + ":", progress: progress}
	b.etcd = map[etcdSetup]*etcdCluster{}
	if len(urls) == 0 {
		if b.cluster, err = chaos.StartReal(mostNodes + spareNodes); err != nil {
			return nil, err
		}
		b.urls, b.base = b.cluster.Addrs()[:mostNodes], baseNodes
	}
	for _, url := range b.urls {
		options, err := parseAddress(url)
		if err != nil {
			return nil, errors.Join(err, b.close())
		}
		b.nodes = append(b.nodes, redis.NewClient(options))
	}
	if err := b.awaitGuard(ctx); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *testbed) close() error {
	b.stopEtcd()
	err := errors.Join(closeAll(b.nodes), b.removeBinary())
	if b.cluster != nil {
		err = errors.Join(err, b.cluster.Close())
	}
	return err
}

// awaitGuard takes a lock on each node alone, since a majority would hide a guarded minority.
func (b *testbed) awaitGuard(ctx context.Context) error {
	fmt.Fprintf(b.progress, "waiting until all %d nodes can vote\n", len(b.urls))
	ctx, cancel := context.WithTimeout(ctx, 2*guardTime)
	defer cancel()
	var group errgroup.Group
	for i, url := range b.urls {
		group.Go(func() error {
			if err := b.nodes[i].Ping(ctx).Err(); err != nil {
				return fmt.Errorf("node %s: %w", b.nodes[i].Options().Addr, err)
			}
			client, err := openRedlock([]string{url})
			if err != nil {
				return err
			}
			return errors.Join(lockOnce(ctx, client, b.prefix+"guard"), client.Close())
		})
	}
	return group.Wait()
}

// members numbers the nodes of a cell. Its fault strikes the last ones.
func (b *testbed) members(c cell) []int {
	members := make([]int, cmp.Or(c.Nodes, b.base))
	for i := range members {
		members[i] = i
		if fromEnd := len(members) - 1 - i; c.Fault.Kind == dead && fromEnd < c.Fault.Nodes {
			members[i] = mostNodes + fromEnd
		}
	}
	return members
}

func (b *testbed) victims(c cell) []int {
	members := b.members(c)
	return members[len(members)-c.Fault.Nodes:]
}

// addrs returns where the contestant finds the cell's nodes: directly, or behind the link.
func (b *testbed) addrs(ctx context.Context, c cell, who contestant) ([]string, error) {
	if who.etcd != nil {
		return b.etcdEndpoints(ctx, *who.etcd)
	}
	if !c.linked() {
		return b.directAddrs(c), nil
	}
	if b.link == nil {
		b.link = b.cluster.NewLink()
	}
	b.link.Delay(c.RoundTrip)
	return b.addrsOfMembers(c, b.link.Addrs()), nil
}

// directAddrs bypass the link.
func (b *testbed) directAddrs(c cell) []string {
	if b.cluster == nil {
		return b.addrsOfMembers(c, b.urls)
	}
	return b.addrsOfMembers(c, b.cluster.Addrs())
}

func (b *testbed) addrsOfMembers(c cell, all []string) (addrs []string) {
	for _, i := range b.members(c) {
		addrs = append(addrs, all[i])
	}
	return addrs
}

// strike applies the cell's fault and its bandwidth.
func (b *testbed) strike(c cell) (err error) {
	b.struck = c
	if c.Bandwidth > 0 {
		b.link.Throttle(c.Bandwidth)
	}
	for _, i := range b.victims(c) {
		switch c.Fault.Kind {
		case frozen:
			err = errors.Join(err, b.cluster.Freeze(i))
		case dead:
			err = errors.Join(err, b.cluster.Kill(i))
		case cut:
			b.link.Cut(i)
		}
	}
	return err
}

// cure undoes strike. A repeat does nothing.
func (b *testbed) cure() (err error) {
	c := b.struck
	b.struck = cell{}
	if c.linked() {
		b.link.Heal()
	}
	for _, i := range b.victims(c) {
		switch c.Fault.Kind {
		case frozen:
			err = errors.Join(err, b.cluster.Thaw(i))
		case dead:
			err = errors.Join(err, b.cluster.Restart(i))
		}
	}
	return err
}

// restore ends the fault and deletes the keys that a run has left.
func (b *testbed) restore(ctx context.Context) error {
	err := b.cure()
	for _, rdb := range b.nodes {
		err = errors.Join(err, b.scanOwnKeys(ctx, rdb, func(keys []string) error { return rdb.Unlink(ctx, keys...).Err() }))
	}
	return err
}

// scanOwnKeys visits the keys that have the prefix anywhere in them: libraries put their own before it.
func (b *testbed) scanOwnKeys(ctx context.Context, rdb *redis.Client, visit func(keys []string) error) error {
	for cursor := uint64(0); ; {
		keys, next, err := rdb.Scan(ctx, cursor, "*"+b.prefix+"*", 1000).Result()
		if err == nil && len(keys) > 0 {
			err = visit(keys)
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}

// runnable leaves out, with a message, what cannot run here.
func runnable(chosen []suite, urls []string, progress io.Writer) []suite {
	told := map[string]bool{}
	skip := func(reason string) bool {
		if reason != "" && !told[reason] {
			told[reason] = true
			fmt.Fprintln(progress, "skipped:", reason)
		}
		return reason != ""
	}
	var kept []suite
	for _, s := range chosen {
		var heats []heat
		for _, h := range s.heats {
			if len(urls) > 0 && skip(unfitForOwnServers(h.cell, len(urls))) {
				continue
			}
			h.contestants = slices.DeleteFunc(slices.Clone(h.contestants), func(name string) bool {
				who, err := find(contestants, name)
				return err == nil && who.etcd != nil && skip(who.etcd.obstacle(len(urls) > 0))
			})
			if len(h.contestants) > 0 {
				heats = append(heats, h)
			}
		}
		if s.heats = heats; len(heats) > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}

func unfitForOwnServers(c cell, nodes int) string {
	switch {
	case c.Fault.Nodes > 0 || c.linked():
		return "cells with faults, added delay or slow links, which are never applied to --nodes"
	case c.Nodes > nodes:
		return fmt.Sprintf("cells with more than %d nodes", nodes)
	}
	return ""
}
