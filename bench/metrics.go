package main

import (
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A metric names a figure that a run yields. It heads a column and keys the JSON.
type metric string

const (
	perSecond          metric = "locks/s"
	waitP50            metric = "p50 ms"
	waitP99            metric = "p99 ms"
	waitMax            metric = "max ms"
	roundTripP50       metric = "rtt ms"
	roundTrips         metric = "p50/rtt"
	allocsPerLock      metric = "allocs"
	closeTime          metric = "close ms"
	retaken            metric = "retaken %"
	gapP50             metric = "gap ms"
	requestsPerLock    metric = "requests"
	handOffP50         metric = "hand-off ms"
	handOffMax         metric = "hand-off max ms"
	goroutinesLate     metric = "goroutines"
	goroutineGrowth    metric = "goroutine growth"
	heapLate           metric = "heap MB"
	heapGrowth         metric = "heap growth"
	secondRounds       metric = "2nd round %"
	callsPerSecond     metric = "calls/s"
	namesPerSecond     metric = "names/s"
	peakHeap           metric = "peak heap MB"
	lostLeases         metric = "lost"
	heapPerLease       metric = "heap B/lease"
	goroutinesPerLease metric = "goroutines/lease"
	clientCPU          metric = "client µs/lease/s"
	nodeCPU            metric = "node µs/lease/s"
	keysLeft           metric = "keys left"
	nodeMemoryLeft     metric = "node KB left"
	heapLeft           metric = "heap KB left"
	grantedLeases      metric = "granted"
	freeP50            metric = "free p50 ms"
	freeMax            metric = "free max ms"
	pastGrant          metric = "past grant"
	grantMargin        metric = "grant margin ms"
	pastExpiry         metric = "past expiry"
	expiryMargin       metric = "expiry margin ms"
)

// A column explains a metric.
type column struct {
	metric  metric
	meaning string
}

// columns lists every metric in the order of the table.
var columns = []column{
	{perSecond, "Lock+Unlock pairs a second; the clock stops after the client's Close"},
	{waitP50, "median time in Lock, Inspect or the command; a wait cut short by the end of the run counts as far as it got"},
	{waitP99, "99th percentile of that time; at a fixed rate, both count from when the call was due"},
	{waitMax, "longest such time"},
	{roundTripP50, "median PING over the delayed link, just before the run"},
	{roundTrips, "median time in Lock, in measured round trips"},
	{allocsPerLock, "heap allocations of the whole process per Lock+Unlock"},
	{closeTime, "from the end of the run to the end of Close"},
	{retaken, "sections that went to the goroutine that had just released"},
	{gapP50, "median time from the call of Unlock to the next section, when that is another goroutine's"},
	{requestsPerLock, "commands that clients sent to one healthy node per acquisition, from INFO commandstats; a script call is one, whatever it carries or runs"},
	{handOffP50, "median time from the call of Unlock to the return of Lock in the one other client that waits"},
	{handOffMax, "longest hand-off"},
	{goroutinesLate, "median in the last quarter of the run"},
	{goroutineGrowth, "last quarter of the run over the second"},
	{heapLate, "median live heap in the last quarter of the run"},
	{heapGrowth, "last quarter of the run over the second"},
	{secondRounds, "uncontended acquisitions whose token needed a second round"},
	{callsPerSecond, "calls of Inspect a second"},
	{namesPerSecond, "locks that List yields a second"},
	{peakHeap, "most live heap during List, above that before it"},
	{freeP50, "median time in Lock for a free name, on the client that waits for all the held ones"},
	{freeMax, "longest such time"},
	{pastGrant, "contexts that were seen to end only after a rival's Lock had returned"},
	{grantMargin, "least time from the end of a context to that return; negative if the context was late"},
	{pastExpiry, "contexts that were seen to end only after their key had expired on a majority of nodes"},
	{expiryMargin, "least time from the end of a context to that expiry; negative if the context was late"},
	{grantedLeases, "leases that were granted in the time for asking"},
	{lostLeases, "held leases that were lost during the run"},
	{heapPerLease, "live heap for each held lease, its name included"},
	{goroutinesPerLease, "goroutines for each held lease"},
	{clientCPU, "processor time of the client for each second of each held lease"},
	{nodeCPU, "the same for one node"},
	{keysLeft, "keys of the run that are still on the fullest node after it"},
	{nodeMemoryLeft, "growth of one node's used_memory over the run, without connection buffers"},
	{heapLeft, "growth of the live heap over the run, with the client still open"},
}

func (m metric) higherIsBetter() bool {
	return m == perSecond || m == callsPerSecond || m == namesPerSecond || m == grantedLeases || m == grantMargin || m == expiryMargin
}

// figures are the metrics of one run. What could not be measured is absent.
type figures map[metric]float64

func (f figures) setRatio(m metric, over, under float64) {
	if under > 0 {
		f[m] = over / under
	}
}

func (f figures) setPercentile(m metric, h *histogram, percentile float64) {
	if h.counts.TotalCount() > 0 {
		f[m] = milliseconds(time.Duration(h.counts.ValueAtPercentile(percentile)))
	}
}

func (f figures) setWaits(waits *histogram) {
	f.setPercentile(waitP50, waits, 50)
	f.setPercentile(waitP99, waits, 99)
	f.setPercentile(waitMax, waits, 100)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// A histogram holds durations of up to an hour to three digits. Only record is
// safe for concurrent use.
type histogram struct {
	mu     sync.Mutex
	counts *hdrhistogram.Histogram
}

func newHistogram() *histogram {
	return &histogram{counts: hdrhistogram.New(1, int64(time.Hour), 3)}
}

func (h *histogram) record(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.counts.RecordValue(int64(min(max(d, 0), time.Hour))) // fails only out of range
}

// A summary is one metric over several runs.
type summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// summarize needs at least one value.
func summarize(values []float64) summary {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}
