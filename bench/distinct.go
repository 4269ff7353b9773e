package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
)

func runDistinctNames(ctx context.Context, s *session) error {
	s.measure(ctx, s.lockNewName, s.untilTheEnd)
	return nil
}

func (s *session) lockNewName(ctx context.Context, _ int) error {
	return s.lock(ctx, s.names.next(), time.Now(), nil)
}

// runFixedRate locks distinct names on a timetable. A wait counts from the time
// at which the call was due, so a lock that falls behind cannot slow its own load.
func runFixedRate(ctx context.Context, s *session) error {
	var (
		arrivals atomic.Int64
		start    = time.Now()
		total    = int64(s.duration.Seconds() * float64(s.Rate))
	)
	due := func(arrival int64) time.Time {
		return start.Add(time.Duration(arrival) * time.Second / time.Duration(s.Rate))
	}
	s.measure(ctx, func(ctx context.Context, _ int) error {
		asked := due(arrivals.Add(1))
		time.Sleep(time.Until(asked))
		return s.lock(ctx, s.names.next(), asked, nil)
	}, s.untilTheEnd)
	for unserved := arrivals.Load() + 1; unserved <= total; unserved++ {
		s.waits.record(time.Since(due(unserved)))
	}
	s.run.Figures.setWaits(s.waits)
	return nil
}

const (
	zipfExponent = 1.1
	saleSection  = 2 * time.Millisecond
)

// runZipfNames has the callers of one process share names, a few of which are hot.
func runZipfNames(ctx context.Context, s *session) error {
	names := make([]string, s.Size)
	for i := range names {
		names[i] = s.names.next()
	}
	picks := make([]*rand.Zipf, s.Callers)
	for caller := range picks {
		picks[caller] = rand.NewZipf(rand.New(rand.NewPCG(1, uint64(caller))), zipfExponent, 1, uint64(s.Size-1))
	}
	s.share(ctx, runtime.Gosched, func(caller int) string { return names[picks[caller].Uint64()] })
	return nil
}

// runSale sends each buyer to the stripe of a random key.
func runSale(ctx context.Context, s *session) error {
	s.share(ctx, func() { time.Sleep(saleSection) }, func(int) string {
		return redlock.Stripe(s.prefix+"stock", s.names.next(), s.Size)
	})
	return nil
}
