package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

func runDistinctNames(ctx context.Context, t trial) (outcome, error) {
	return measureDistinctNames(ctx, t, func() { pause(ctx, t.duration) })
}

// measureDistinctNames has every caller lock and unlock one new name after
// another, until meanwhile returns.
func measureDistinctNames(ctx context.Context, t trial, meanwhile func()) (outcome, error) {
	run := outcome{Figures: figures{}}
	client, err := t.contestant.open(t.addrs, t.Callers)
	if err != nil {
		return run, err
	}
	if err := prepareDistinctNames(ctx, t, client, &run); err != nil {
		return run, errors.Join(err, client.Close())
	}

	var (
		names         = namer{prefix: t.prefix}
		waits         = newHistogram()
		pairs         atomic.Int64
		before, after runtime.MemStats
	)
	runtime.ReadMemStats(&before)
	start := time.Now()
	callers := startCrowd(ctx, client, t.Callers, func(ctx context.Context, _ int) error {
		name, asked := names.next(), time.Now()
		held, err := client.Lock(ctx, name)
		if err != nil {
			return err
		}
		waits.record(time.Since(asked))
		if err := release(held); err != nil {
			return err
		}
		if ctx.Err() == nil { // otherwise it finished after the clock stopped
			pairs.Add(1)
		}
		return nil
	})
	meanwhile()
	ended := time.Now()
	closed := callers.finish()
	runtime.ReadMemStats(&after)

	run.add(callers.mistakes)
	f := run.Figures
	f[perSecond] = float64(pairs.Load()) / closed.Sub(start).Seconds()
	f[closeTime] = milliseconds(closed.Sub(ended))
	f.setRatio(allocsPerLock, float64(after.Mallocs-before.Mallocs), float64(pairs.Load()))
	f.setWaits(waits)
	if median, ok := f[waitP50]; ok {
		f.setRatio(roundTrips, median, f[roundTripP50])
	}
	return run, nil
}

// prepareDistinctNames does everything that comes before the clock starts.
func prepareDistinctNames(ctx context.Context, t trial, client locker, run *outcome) error {
	warmUp(ctx, client, t.Callers, t.prefix)
	excluded, err := probeExclusion(ctx, t, client)
	if err != nil {
		return fmt.Errorf("check exclusion: %w", err)
	}
	if !excluded {
		run.Overlaps++
	}
	if t.RoundTrip > 0 {
		pings, err := measureRoundTrips(ctx, t.addrs[0])
		if err != nil {
			return fmt.Errorf("measure the round trip: %w", err)
		}
		run.Figures.setPercentile(roundTripP50, pings, 50)
	}
	runtime.GC() // of the previous contestant's garbage
	return t.begin()
}

// probeExclusion reports whether a name that a second client holds is refused
// to client. Distinct names never collide, so the run itself cannot show that.
func probeExclusion(ctx context.Context, t trial, client locker) (bool, error) {
	rival, err := t.contestant.open(t.addrs, 1)
	if err != nil {
		return false, err
	}
	defer rival.Close()
	name := t.prefix + "probe"
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	held, err := rival.Lock(ctx, name)
	if err != nil {
		return false, err
	}
	brief, cancelBrief := context.WithTimeout(ctx, 30*time.Millisecond+3*t.RoundTrip)
	defer cancelBrief()
	second, refusal := client.Lock(brief, name)
	if refusal == nil {
		_, _ = release(second), release(held) // the overlap is the finding
		return false, nil
	}
	return true, release(held)
}

func measureRoundTrips(ctx context.Context, addr string) (*histogram, error) {
	node := redis.NewClient(&redis.Options{Addr: addr})
	defer node.Close()
	pings := newHistogram()
	for range 15 { // the first includes the handshake, which the median ignores
		sent := time.Now()
		if err := node.Ping(ctx).Err(); err != nil {
			return nil, err
		}
		pings.record(time.Since(sent))
	}
	return pings, nil
}
