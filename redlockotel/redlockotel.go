// Package redlockotel turns the events of a redlock client into OpenTelemetry metrics and spans.
//
// Pass the result of [New] to [redlock.WithObserver]. Metrics carry no lock names unless
// [WithNameGroups] maps them, and spans are made only within a trace that is being kept.
// docs/monitoring.md lists both, and alerts.yml has Prometheus alert rules for the metrics.
package redlockotel

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlock/redlock"
)

const scope = "github.com/redlock/redlock/redlockotel"

const (
	clientKey  attribute.Key = "redlock.client"
	groupKey   attribute.Key = "redlock.group"
	kindKey    attribute.Key = "redlock.kind"
	outcomeKey attribute.Key = "redlock.outcome"
	nodeKey    attribute.Key = "redlock.node"
	stateKey   attribute.Key = "redlock.state"
	nameKey    attribute.Key = "redlock.name"
	tokenKey   attribute.Key = "redlock.token"
	roundsKey  attribute.Key = "redlock.rounds"
)

// Option configures an [Observer].
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	groupOf func(name string) string
	client  string
}

// WithMeterProvider sets where metrics go. The default is the global provider, even one that is set later.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithTracerProvider sets where spans go. The default is the global provider, even one that is set later.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithNameGroups labels each lock's metrics with groupOf(name), as redlock.group; "" gives no label.
// groupOf is called for every event, from many goroutines, and must always give a name the same group.
// Groups after the first 100 are all reported as "other".
func WithNameGroups(groupOf func(name string) string) Option {
	return func(c *config) { c.groupOf = groupOf }
}

// WithClientName labels every metric and span with name, as redlock.client. Observers that share a
// meter provider need different names, or their gauges overwrite each other.
func WithClientName(name string) Option {
	return func(c *config) { c.client = name }
}

// Observer is a [redlock.Observer] for one client. It is safe for concurrent use.
type Observer struct {
	locks    *lockMetrics
	nodes    *nodeMetrics
	spans    spans
	dropped  droppedEvents
	callback metric.Registration
}

// droppedEvents counts what the other metrics have missed.
type droppedEvents struct {
	counter metric.Int64Observable
	attrs   metric.MeasurementOption
	count   atomic.Int64
}

// New returns an observer whose counters are reported from now on, starting at 0.
func New(opts ...Option) (*Observer, error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider()}
	for _, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("redlockotel: %w: an option is nil", redlock.ErrInvalid)
		}
		opt(&c)
	}
	if c.meters == nil || c.tracers == nil {
		return nil, fmt.Errorf("redlockotel: %w: a provider is nil", redlock.ErrInvalid)
	}
	var common []attribute.KeyValue
	if c.client != "" {
		common = append(common, clientKey.String(validText(c.client)))
	}
	made := &instruments{meter: c.meters.Meter(scope)}
	o := &Observer{
		locks: newLockMetrics(made, common, c.groupOf),
		nodes: newNodeMetrics(made, common),
		spans: spans{tracer: c.tracers.Tracer(scope), common: common},
	}
	o.dropped.counter, o.dropped.attrs = made.counter("redlock.events.dropped", "{event}", "Events that the observers were too slow for."), metric.WithAttributes(common...)
	if made.err == nil {
		o.callback, made.err = made.meter.RegisterCallback(o.collect, made.observables...)
	}
	if made.err != nil {
		return nil, fmt.Errorf("redlockotel: creating the metrics: %w", made.err)
	}
	return o, nil
}

// Observe records one event. The client calls it.
func (o *Observer) Observe(ctx context.Context, event redlock.Event) {
	if event.Type == redlock.EventNode {
		o.nodes.record(&event)
	} else if event.Type == redlock.EventDropped {
		o.dropped.count.Add(int64(event.Dropped))
	} else if result, known := outcomeOf(ctx, &event); known {
		o.locks.record(ctx, &event, result)
		o.spans.record(ctx, &event, result)
	}
}

// Close withdraws the counters and gauges. Call it if the meter provider outlives the client, so that
// the last state of the client's nodes is not reported for ever.
func (o *Observer) Close() error { return o.callback.Unregister() }

func (o *Observer) collect(_ context.Context, to metric.Observer) error {
	o.locks.collect(to)
	o.nodes.collect(to)
	to.ObserveInt64(o.dropped.counter, o.dropped.count.Load(), o.dropped.attrs)
	return nil
}

// validText makes a user's string fit for an attribute. Exporters refuse data that is not valid UTF-8.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// instruments makes a meter's instruments, and keeps their errors and those that need a callback.
type instruments struct {
	meter       metric.Meter
	observables []metric.Observable
	err         error
}

func (in *instruments) counter(name, unit, description string) metric.Int64Observable {
	return in.keep(in.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

func (in *instruments) gauge(name, unit, description string) metric.Int64Observable {
	return in.keep(in.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

func (in *instruments) keep(observable metric.Int64Observable, err error) metric.Int64Observable {
	in.observables, in.err = append(in.observables, observable), errors.Join(in.err, err)
	return observable
}

// durations makes a histogram whose buckets run from a round trip on a local network to an hour's job.
func (in *instruments) durations(name, description string) metric.Float64Histogram {
	histogram, err := in.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600))
	in.err = errors.Join(in.err, err)
	return histogram
}
