package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
)

// inParallel calls do for 0 to n-1, from enough goroutines to fill the client's batches.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	return inTurns(ctx, 256, n, do)
}

// inTurns calls do for 0 to n-1 from a number of goroutines, each of which stops at its first error.
func inTurns(ctx context.Context, goroutines, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for first := range goroutines {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += goroutines {
				err = do(ctx, i)
			}
			return err
		})
	}
	return group.Wait()
}

// take fills all with leases.
func (all leases) take(ctx context.Context, client *redlock.Client, name func() string, opts ...redlock.LockOption) error {
	return inParallel(ctx, len(all), func(ctx context.Context, i int) (err error) {
		all[i], err = client.Lock(ctx, name(), opts...)
		return err
	})
}

func (all leases) lost() (n float64) {
	for _, held := range all {
		if errors.Is(held.Err(), redlock.ErrLost) {
			n++
		}
	}
	return n
}

// hold takes n leases, which last until the session's client is closed.
func (s *session) hold(ctx context.Context, n int, name func() string) (leases, error) {
	all := make(leases, n)
	return all, all.take(ctx, s.own, name)
}

// runRenewal holds many leases and does nothing else.
func runRenewal(ctx context.Context, s *session) error {
	all := make(leases, s.Size)
	empty := measureFootprint()
	if err := all.take(ctx, s.own, s.names.next); err != nil {
		return err
	}
	fresh := measureFootprint()
	nodeBefore, unreadBefore := s.bed.nodeCPUSeconds(ctx)
	clientBefore, start := processCPU(), time.Now()
	s.untilTheEnd(ctx)
	clientUsed, leaseSeconds := processCPU()-clientBefore, float64(s.Size)*time.Since(start).Seconds()
	nodeAfter, unreadAfter := s.bed.nodeCPUSeconds(ctx)
	renewed := measureFootprint()

	f := s.run.Figures
	f[lostLeases] = all.lost()
	f[heapPerLease] = (max(fresh.HeapMB, renewed.HeapMB) - empty.HeapMB) * 1e6 / float64(s.Size)
	f[goroutinesPerLease] = (max(fresh.Goroutines, renewed.Goroutines) - empty.Goroutines) / float64(s.Size)
	f[clientCPU] = clientUsed.Seconds() * 1e6 / leaseSeconds
	f[nodeCPU] = (nodeAfter - nodeBefore) * 1e6 / leaseSeconds
	s.timeClose()
	return errors.Join(unreadBefore, unreadAfter)
}

// settleTime lets a node finish the releases that no majority waited for, and shrink its tables.
const settleTime = 500 * time.Millisecond

// runChurn locks a number of distinct names once each, and compares memory with the client still open.
func runChurn(ctx context.Context, s *session) error {
	pause(ctx, settleTime)
	nodeBefore, unreadBefore := s.bed.nodeBytes(ctx)
	before, start := measureFootprint(), time.Now()
	callers := startCrowd(ctx, s.client, s.Callers, s.lockNewName)
	for s.names.last.Load() < int64(s.Size) && ctx.Err() == nil {
		pause(ctx, 10*time.Millisecond)
	}
	callers.stop()
	callers.callers.Wait()
	s.run.add(callers.mistakes)
	f := s.run.Figures
	f[perSecond] = float64(s.names.last.Load()-int64(s.run.Errors)) / time.Since(start).Seconds()

	pause(ctx, settleTime)
	nodeAfter, unreadAfter := s.bed.nodeBytes(ctx)
	f[heapLeft] = (measureFootprint().HeapMB - before.HeapMB) * 1e3
	f[nodeMemoryLeft] = (nodeAfter - nodeBefore) / 1e3
	return errors.Join(unreadBefore, unreadAfter, s.countKeysLeft(ctx))
}

// countKeysLeft scans the nodes side by side, so that few keys expire before they are counted.
func (s *session) countKeysLeft(ctx context.Context) error {
	var group errgroup.Group
	counts := make([]int, len(s.bed.nodes))
	for i, rdb := range s.bed.nodes {
		group.Go(func() error {
			return s.bed.scanOwnKeys(ctx, rdb, func(keys []string) error {
				counts[i] += len(keys)
				return nil
			})
		})
	}
	err := group.Wait()
	s.run.Figures[keysLeft] = float64(slices.Max(counts))
	return err
}

// runOverload holds some leases while far more callers than a node's queue takes lock distinct names.
func runOverload(ctx context.Context, s *session) error {
	held, err := s.hold(ctx, s.Size, s.names.next)
	if err != nil {
		return err
	}
	s.measure(ctx, s.lockNewName, func(ctx context.Context) {
		s.watchFootprint(ctx, lastFootprint) // a forced collection would queue behind every caller
		s.run.Figures[lostLeases] = held.lost()
	})
	return nil
}
