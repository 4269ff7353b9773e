package main

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

const soakSamples = 60

// A footprint is the size of the process at one moment of a soak.
type footprint struct {
	Goroutines float64 `json:"goroutines"`
	HeapMB     float64 `json:"heap_mb"`
}

// runSoak samples the process at even intervals while it locks distinct names.
// Growth is counted from the second quarter, by when bounded queues have filled.
func runSoak(ctx context.Context, t trial) (outcome, error) {
	samples := make([]footprint, soakSamples)
	run, err := measureDistinctNames(ctx, t, func() {
		start := time.Now()
		for i := range samples {
			pause(ctx, t.duration*time.Duration(i+1)/soakSamples-time.Since(start))
			samples[i] = measureFootprint()
		}
	})
	if err != nil {
		return run, err
	}
	const quarter = soakSamples / 4
	early, late := medianFootprint(samples[quarter:2*quarter]), medianFootprint(samples[3*quarter:])
	run.Footprints = samples
	run.Figures[goroutinesLate] = late.Goroutines
	run.Figures[heapLate] = late.HeapMB
	run.Figures.setRatio(goroutineGrowth, late.Goroutines, early.Goroutines)
	run.Figures.setRatio(heapGrowth, late.HeapMB, early.HeapMB)
	return run, nil
}

func measureFootprint() footprint {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return footprint{Goroutines: float64(runtime.NumGoroutine()), HeapMB: float64(live[0].Value.Uint64()) / 1e6}
}

func medianFootprint(samples []footprint) footprint {
	var goroutines, heap []float64
	for _, s := range samples {
		goroutines = append(goroutines, s.Goroutines)
		heap = append(heap, s.HeapMB)
	}
	return footprint{summarize(goroutines).Median, summarize(heap).Median}
}
