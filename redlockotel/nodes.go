package redlockotel

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/redlock/redlock"
)

var nodeStates = [...]redlock.NodeState{
	redlock.NodeReady, redlock.NodeDown, redlock.NodeGuarded, redlock.NodeMismatched, redlock.NodeUnfit,
}

// nodeMetrics reports what the client last learnt about its nodes, and nothing until it has tried one.
type nodeMetrics struct {
	stateGauge, spareGauge metric.Int64Observable
	common                 []attribute.KeyValue

	mu     sync.Mutex
	states map[string]redlock.NodeState
	spare  int
}

func newNodeMetrics(made *instruments, common []attribute.KeyValue) *nodeMetrics {
	return &nodeMetrics{
		stateGauge: made.gauge("redlock.node.state", "{node}", "1 for the state that a node is in, and 0 for the others."),
		spareGauge: made.gauge("redlock.quorum.spare", "{node}", "How many more nodes may fail; negative without a majority."),
		common:     common,
		states:     map[string]redlock.NodeState{},
	}
}

func (m *nodeMetrics) record(event *redlock.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.states[event.Node], m.spare = event.State, event.Spare
}

func (m *nodeMetrics) collect(to metric.Observer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.states) == 0 {
		return
	}
	to.ObserveInt64(m.spareGauge, int64(m.spare), metric.WithAttributes(m.common...))
	for addr, present := range m.states {
		for _, state := range nodeStates {
			var value int64
			if state == present {
				value = 1
			}
			attrs := with(m.common, nodeKey.String(validText(addr)), stateKey.String(state.String()))
			to.ObserveInt64(m.stateGauge, value, metric.WithAttributes(attrs...))
		}
	}
}
