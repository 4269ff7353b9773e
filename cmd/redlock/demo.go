package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
)

const (
	demoNodes = 5
	demoGuard = time.Second // short enough to see restarted nodes return
	demoTTL   = time.Second // of the two leases that faults hit
)

func newDemoCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run a flash sale under faults and check that nothing is oversold",
		Long: `Run a flash sale on five embedded nodes. Two nodes are killed in the middle of a
lease, and one holder is paused until its lease has run out. The restart guard is 1s
unless you set it. The exit code is 1 if the books do not balance.

With --nodes or ` + nodesVariable + `, the sale runs on those servers, without faults.
It takes one lock with a random name, and keeps the stock in memory.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nodes, err := g.nodes()
			if err != nil {
				return err
			}
			s := newSale(cmd.OutOrStdout(), &fencedStock{left: saleUnits})
			if nodes != nil {
				return sellOnServers(cmd.Context(), s, g, nodes)
			}
			settings := *g
			if !cmd.Flags().Changed("restart-guard") {
				settings.guard = demoGuard
			}
			return sellUnderFaults(cmd.Context(), s, &settings)
		},
	}
}

// sellOnServers runs the sale on the user's nodes.
func sellOnServers(ctx context.Context, s *sale, g *globals, nodes []string) error {
	defer s.closeShops()
	for range saleShops {
		if err := s.openShop(g, nodes); err != nil {
			return err
		}
	}
	s.say("Flash sale: %d units, %d buyers, %d shops, and your %d node(s). No faults.", saleUnits, saleBuyers, saleShops, len(nodes))
	if err := awaitQuorum(ctx, s, len(nodes), g.guard); err != nil {
		return err
	}
	return s.finish(ctx)
}

// awaitQuorum waits for nodes that are in their restart guard, but not for nodes that
// are down: those are more likely a mistake in the list.
func awaitQuorum(ctx context.Context, s *sale, nodes int, guard time.Duration) error {
	lease, err := s.shops[0].TryLock(ctx, s.name)
	if onlyGuarded(err, nodes) {
		s.say("Waiting for a majority: %s", oneLine(err.Error()))
		ctx, cancel := context.WithTimeout(ctx, guard+5*time.Second)
		defer cancel()
		lease, err = s.shops[0].Lock(ctx, s.name)
	}
	if err != nil {
		return err
	}
	return lease.Unlock(ctx)
}

// sellUnderFaults runs the sale on embedded nodes, and breaks things on the way.
func sellUnderFaults(ctx context.Context, s *sale, g *globals) (err error) {
	// An uptime beyond the guard spares unused nodes the wait.
	cluster, err := chaos.StartEmbedded(demoNodes, chaos.WithUptime(max(g.guard, 0)+time.Hour))
	if err != nil {
		return err
	}
	defer func() {
		s.closeShops()
		err = errors.Join(err, cluster.Close())
	}()
	firstShop := cluster.NewLink()
	if err := s.openShop(g, firstShop.Addrs()); err != nil {
		return err
	}
	for range saleShops - 1 {
		if err := s.openShop(g, cluster.Addrs()); err != nil {
			return err
		}
	}

	s.say("Flash sale: %d units, %d buyers, %d shops, %d embedded Redis nodes.", saleUnits, saleBuyers, saleShops, demoNodes)
	s.say("Each buyer takes the lock, reads the stock, pays, and writes the stock back.")
	if err := s.crowd(ctx, 20); err != nil {
		return err
	}
	if err := killNodesMidLease(ctx, s, cluster, g.guard); err != nil {
		return err
	}
	if err := pauseHolder(ctx, s, firstShop); err != nil {
		return err
	}
	s.heading("The rest of the crowd")
	return s.finish(ctx)
}

func killNodesMidLease(ctx context.Context, s *sale, cluster *chaos.Cluster, guard time.Duration) error {
	s.heading("Two nodes die in the middle of a lease")
	err := s.buy(ctx, s.shops[0], func(lease *redlock.Lease, left int) error {
		s.say("A slow buyer holds the lock (token %d, TTL %v) and reads %d left.", lease.Token(), demoTTL, left)
		if err := errors.Join(cluster.Kill(0), cluster.Kill(1)); err != nil {
			return err
		}
		s.say("Killed nodes 0 and 1.")
		if err := sleep(ctx, 3*demoTTL/2); err != nil {
			return err
		}
		if err := lease.Err(); err != nil {
			return err
		}
		s.say("The lease has outlived its TTL: it is being renewed on the other three.")
		_, err := s.shops[1].TryLock(ctx, s.name)
		switch {
		case err == nil:
			return errors.New("a second buyer got the lock while the first held it")
		case errors.Is(err, redlock.ErrBusy):
			s.say("Another shop tries the lock and is told that it is busy.")
			return nil
		}
		return err
	}, redlock.WithTTL(demoTTL))
	if err != nil {
		return err
	}
	s.say("The slow buyer pays. The sale goes on with three nodes.")
	if err := s.crowd(ctx, 20); err != nil {
		return err
	}
	if err := errors.Join(cluster.Restart(0), cluster.Restart(1)); err != nil {
		return err
	}
	s.say("Restarted nodes 0 and 1, empty. They may have forgotten a lock, so they get no vote for %v.", guard)
	return nil
}

// pauseHolder stands in for a stopped process: the buyer does nothing, and no renewal
// leaves its shop, whose network path is link.
func pauseHolder(ctx context.Context, s *sale, link *chaos.Link) error {
	s.heading("A holder is paused until its lease has run out")
	var paused *redlock.Lease
	err := s.buy(ctx, s.shops[0], func(lease *redlock.Lease, left int) error {
		paused = lease
		s.say("A buyer holds the lock (token %d, TTL %v), reads %d left, and stalls. So do its renewals.", lease.Token(), demoTTL, left)
		link.Cut()
		defer link.Heal()
		if err := s.crowdAt(ctx, s.shops[1:], 10); err != nil {
			return err
		}
		if !errors.Is(lease.Err(), redlock.ErrLost) {
			return errors.New("the paused lease was not reported lost, though others have held the lock since")
		}
		s.say("The buyer wakes, and its lease's Err already says %q.", redlock.ErrLost)
		s.say("It does not look, and writes %d left, which would undo those sales.", left-1)
		return nil
	}, redlock.WithTTL(demoTTL))
	switch {
	case errors.Is(err, errStaleToken):
		s.say("The stock refuses the write: it has seen a token above %d.", paused.Token())
	case err == nil:
		s.say("The stock accepted the stale write.")
	default:
		return err
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
