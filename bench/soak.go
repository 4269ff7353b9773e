package main

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

// A footprint is the size of the process at one moment of a soak.
type footprint struct {
	Goroutines float64 `json:"goroutines"`
	HeapMB     float64 `json:"heap_mb"`
}

func runSoak(ctx context.Context, s *session) error {
	s.measure(ctx, s.lockNewName, func(ctx context.Context) { s.watchFootprint(ctx, measureFootprint) })
	return nil
}

// watchFootprint samples the process at even intervals until the end of the run.
// Growth is counted from the second quarter, by when bounded queues have filled.
func (s *session) watchFootprint(ctx context.Context, sample func() footprint) {
	const count = 60
	samples, start := make([]footprint, count), time.Now()
	for i := range samples {
		pause(ctx, s.duration*time.Duration(i+1)/count-time.Since(start))
		samples[i] = sample()
	}
	const quarter = count / 4
	early, late := medianFootprint(samples[quarter:2*quarter]), medianFootprint(samples[3*quarter:])
	s.run.Footprints = samples
	f := s.run.Figures
	f[goroutinesLate] = late.Goroutines
	f[heapLate] = late.HeapMB
	f.setRatio(goroutineGrowth, late.Goroutines, early.Goroutines)
	f.setRatio(heapGrowth, late.HeapMB, early.HeapMB)
}

func measureFootprint() footprint {
	runtime.GC()
	return lastFootprint()
}

// lastFootprint has the heap that the latest collection found.
func lastFootprint() footprint {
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
