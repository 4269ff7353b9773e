package redlockotel

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/redlock/redlock"
)

const (
	maxGroups     = 100 // keeps each instrument under the SDK's default limit of 2,000 series
	overflowGroup = "other"
)

var kinds = [...]redlock.Kind{redlock.KindWrite, redlock.KindRead, redlock.KindPermit}

// lockMetrics measures calls and leases.
//
// Counts are atomic integers that are read at collection. That is cheaper than the SDK's counters, and
// it shows every series at 0 before its first event, without which Prometheus sees no increase. Adding 0
// to an SDK counter would not do: the global provider drops what is recorded before it is set.
type lockMetrics struct {
	counters     [outcomeCount]metric.Int64Observable
	rounds, held metric.Int64Observable
	wait, hold   metric.Float64Histogram

	common    []attribute.KeyValue
	groupOf   func(string) string
	ungrouped *group

	mu     sync.RWMutex
	groups map[string]*group
}

type group [len(kinds)]series

// series has the counts of one kind of lock in one group, and their attributes ready for use.
type series struct {
	counts    [outcomeCount]atomic.Int64
	rounds    atomic.Int64
	plain     metric.MeasurementOption
	byOutcome [outcomeCount]metric.MeasurementOption
	recording [outcomeCount][]metric.RecordOption // byOutcome, as the slice that Record would otherwise allocate
}

func newLockMetrics(made *instruments, common []attribute.KeyValue, groupOf func(string) string) *lockMetrics {
	calls := made.counter("redlock.acquisitions", "{call}", "Calls for a lock that have returned.")
	ends := made.counter("redlock.leases.ended", "{lease}", "Leases that were released or lost.")
	renewals := made.counter("redlock.renewals", "{renewal}", "Attempts to renew a lease.")
	return &lockMetrics{
		counters: [outcomeCount]metric.Int64Observable{
			granted: calls, busy: calls, timedOut: calls, canceled: calls, noQuorum: calls, otherError: calls,
			released: ends, unconfirmed: ends, lost: ends,
			renewed: renewals, notRenewed: renewals,
			longWait: made.counter("redlock.long_waits", "{call}", "Calls that passed the wait threshold."),
			longHold: made.counter("redlock.long_holds", "{lease}", "Leases that passed the hold threshold."),
		},
		rounds: made.counter("redlock.rounds", "{round}", "Times that calls for a lock asked the nodes."),
		held:   made.gauge("redlock.leases.held", "{lease}", "Leases held now."),
		wait:   made.durations("redlock.wait.duration", "Time from a call for a lock to its return."),
		hold:   made.durations("redlock.hold.duration", "Time from the grant of a lease to its release or loss."),
		common: common, groupOf: groupOf, ungrouped: newGroup(common), groups: map[string]*group{},
	}
}

func newGroup(attrs []attribute.KeyValue) *group {
	g := new(group)
	for i, kind := range kinds {
		s, ofKind := &g[i], with(attrs, kindKey.String(string(kind)))
		s.plain = metric.WithAttributes(ofKind...)
		for result, label := range outcomeLabels {
			s.byOutcome[result] = s.plain
			if label != "" {
				s.byOutcome[result] = metric.WithAttributes(with(ofKind, outcomeKey.String(label))...)
			}
			s.recording[result] = []metric.RecordOption{s.byOutcome[result]}
		}
	}
	return g
}

// with returns attrs and more in a new slice.
func with(attrs []attribute.KeyValue, more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Concat(attrs, more)
}

func (m *lockMetrics) record(ctx context.Context, event *redlock.Event, result outcome) {
	kind := slices.Index(kinds[:], event.Kind)
	if kind < 0 {
		return
	}
	s := &m.groupFor(event.Name)[kind]
	s.counts[result].Add(1)
	switch event.Type {
	case redlock.EventAcquire:
		s.rounds.Add(int64(event.Rounds))
		m.wait.Record(ctx, event.Duration.Seconds(), s.recording[result]...)
	case redlock.EventRelease, redlock.EventLoss:
		m.hold.Record(ctx, event.Duration.Seconds(), s.recording[result]...)
	}
}

func (m *lockMetrics) groupFor(name string) *group {
	if m.groupOf == nil {
		return m.ungrouped
	}
	label := m.groupOf(name)
	if label == "" {
		return m.ungrouped
	}
	label = validText(label)
	m.mu.RLock()
	g := m.groups[m.bounded(label)]
	m.mu.RUnlock()
	if g != nil {
		return g
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	label = m.bounded(label)
	if m.groups[label] == nil {
		m.groups[label] = newGroup(with(m.common, groupKey.String(label)))
	}
	return m.groups[label]
}

// bounded returns label, or overflowGroup if there is no room for it. The caller holds the mutex.
func (m *lockMetrics) bounded(label string) string {
	if len(m.groups) >= maxGroups && m.groups[label] == nil {
		return overflowGroup
	}
	return label
}

func (m *lockMetrics) collect(to metric.Observer) {
	m.mu.RLock()
	groups := slices.AppendSeq([]*group{m.ungrouped}, maps.Values(m.groups))
	m.mu.RUnlock()
	for _, g := range groups {
		for i := range g {
			m.collectSeries(to, &g[i])
		}
	}
}

func (m *lockMetrics) collectSeries(to metric.Observer, s *series) {
	var counts [outcomeCount]int64
	for result := range counts {
		counts[result] = s.counts[result].Load()
		to.ObserveInt64(m.counters[result], counts[result], s.byOutcome[result])
	}
	to.ObserveInt64(m.rounds, s.rounds.Load(), s.plain)
	// A lease can begin and end between two of the loads above, hence the floor.
	to.ObserveInt64(m.held, max(0, counts[granted]-counts[released]-counts[unconfirmed]-counts[lost]), s.plain)
}
