package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlock/redlock"
)

// runInspect inspects held names.
func runInspect(ctx context.Context, s *session) error {
	held, err := s.hold(ctx, s.Callers, s.names.next)
	if err != nil {
		return err
	}
	s.measure(ctx, func(ctx context.Context, caller int) error {
		asked := time.Now()
		state, err := s.own.Inspect(ctx, held[caller].Name())
		s.waits.record(time.Since(asked))
		if err == nil && len(state.Holders) != 1 {
			return fmt.Errorf("%s has one holder, but Inspect shows %d", state.Name, len(state.Holders))
		}
		return err
	}, s.untilTheEnd)
	s.run.Figures[callsPerSecond] = s.run.Figures[perSecond]
	delete(s.run.Figures, perSecond)
	return nil
}

// runList lists many locks, and samples the live heap ten times on the way.
func runList(ctx context.Context, s *session) error {
	if err := s.plant(ctx, s.prefix+"listed:"); err != nil {
		return err
	}
	before := measureFootprint().HeapMB
	peak, listed, start := before, 0, time.Now()
	var sampling time.Duration
	for _, err := range s.own.List(ctx, s.prefix+"listed:*") {
		if err != nil {
			return err
		}
		if listed++; listed%max(s.Size/10, 1) == 0 {
			paused := time.Now()
			peak = max(peak, measureFootprint().HeapMB)
			sampling += time.Since(paused)
		}
	}
	if listed < s.Size {
		return fmt.Errorf("only %d of %d locks were listed", listed, s.Size)
	}
	s.run.Figures[namesPerSecond] = float64(listed) / (time.Since(start) - sampling).Seconds()
	s.run.Figures[peakHeap] = peak - before
	return nil
}

// plant leaves detached locks on the nodes, so that no holder's heap or renewals are measured.
func (s *session) plant(ctx context.Context, prefix string) error {
	planter, err := s.contestant.connect(s.addrs)
	if err != nil {
		return err
	}
	names := namer{prefix: prefix}
	err = inParallel(ctx, s.Size, func(ctx context.Context, _ int) error {
		held, err := planter.client.Lock(ctx, names.next(), redlock.WithTTL(trialGrace))
		if err == nil {
			_, err = held.Detach()
		}
		return err
	})
	return errors.Join(err, planter.Close())
}
