package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	driver "github.com/go-redsync/redsync/v4/redis"
	goredisdriver "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/redlock/redlock/chaos"
)

// safetyCommand is the first argument that asks for the safety table in place of the timings.
const safetyCommand = "safety"

// The peers keep their default settings, apart from the TTL that the workload asks for.
var peers = []*chaos.Library{
	{Name: "redsync", Open: func(nodes []*redis.Client) chaos.Locker {
		var pools []driver.Pool
		for _, node := range nodes {
			pools = append(pools, goredisdriver.NewPool(node))
		}
		return safetyRedsync{redsync.New(pools...)}
	}},
	{Name: "bsm/redislock", SingleNode: true, Open: func(nodes []*redis.Client) chaos.Locker {
		return safetyRedislock{redislock.New(nodes[0])}
	}},
}

// The clients of a chaos run are this program, run again.
func init() { chaos.ServeWorker(peers...) }

// runSafety plays the same scenarios against redlock and each peer, on real servers, and prints a
// Markdown table. Only a promise that redlock broke is an error.
func runSafety(args []string, out, progress io.Writer) error {
	flags := pflag.NewFlagSet("bench "+safetyCommand, pflag.ContinueOnError)
	scenarios := flags.StringSlice("scenarios", []string{"failover", "restart", "pause", "partition"}, "scenarios to run")
	duration := flags.Duration("duration", 20*time.Second, "how long faults go on in one run")
	seed := flags.Uint64("seed", 1, "picks the faults and the workload")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: choose scenarios with --scenarios", flags.Arg(0))
	}
	var plans []chaos.Plan
	for _, scenario := range *scenarios {
		for _, library := range append([]*chaos.Library{nil}, peers...) {
			plan := chaos.Plan{Kind: chaos.Real, Scenario: scenario, Seed: *seed, Duration: *duration, Library: library}
			if err := plan.Validate(); err != nil {
				return err
			}
			plans = append(plans, plan)
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	table := "| Scenario | Library | Nodes | Leases | Faults | Overlaps | Token order | Register | Progress |\n" +
		"|---|---|--:|--:|--:|--:|---|---|---|\n"
	var broken error
	for _, plan := range plans {
		report, err := chaos.Run(ctx, plan)
		if err != nil {
			return err
		}
		fmt.Fprintln(progress, report)
		table += safetyRow(report)
		if plan.Library == nil && !report.Passed {
			broken = errors.Join(broken, fmt.Errorf("%v: %v", report, report.Checks))
		}
	}
	_, err := io.WriteString(out, table)
	return errors.Join(broken, err)
}

func safetyRow(r *chaos.Report) string {
	checks := map[string]chaos.Check{}
	for _, check := range r.Checks {
		checks[check.Name] = check
	}
	return fmt.Sprintf("| %s | %s | %d | %d | %d | %d | %s | %s | %s |\n", r.Scenario, r.Library, r.Nodes, r.Leases, r.Faults,
		len(checks["exclusion"].Findings), checks["token order"].Verdict, checks["fenced register"].Verdict, checks["progress"].Verdict)
}

// unfenced is the lease of a library without fencing tokens.
type unfenced struct {
	until  time.Time
	unlock func(context.Context) error
}

func (unfenced) Token() int64                       { return 0 }
func (l unfenced) Until() time.Time                 { return l.until }
func (l unfenced) Unlock(ctx context.Context) error { return l.unlock(ctx) }

type safetyRedsync struct{ client *redsync.Redsync }

func (l safetyRedsync) TryLock(ctx context.Context, name string, ttl time.Duration) (chaos.Lease, error) {
	mutex := l.client.NewMutex(name, redsync.WithExpiry(ttl))
	if err := mutex.TryLockContext(ctx); err != nil {
		return nil, err
	}
	return unfenced{mutex.Until(), redsyncLease{mutex}.Unlock}, nil
}

type safetyRedislock struct{ client *redislock.Client }

// The library reports no deadline, so its lease gets the most cautious one: the TTL from before the call.
func (l safetyRedislock) TryLock(ctx context.Context, name string, ttl time.Duration) (chaos.Lease, error) {
	until := time.Now().Add(ttl)
	lock, err := l.client.Obtain(ctx, name, ttl, nil)
	if err != nil {
		return nil, err
	}
	return unfenced{until, lock.Release}, nil
}
