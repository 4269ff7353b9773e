package main

import (
	"fmt"
	"strings"
	"time"
)

// A cell is one workload under one set of conditions.
type cell struct {
	Workload  workloadName  `json:"workload"`
	Callers   int           `json:"callers"`             // goroutines, over all processes
	Processes int           `json:"processes,omitempty"` // worker processes, for the workloads that use them
	RoundTrip time.Duration `json:"round_trip_ns,omitempty"`
	Fault     fault         `json:"fault,omitzero"`
}

// A fault strikes the last nodes, after the warm-up and just before the clock starts.
type fault struct {
	Kind  faultKind `json:"kind"`
	Nodes int       `json:"nodes"`
}

type faultKind string

const (
	frozen faultKind = "frozen"
	dead   faultKind = "dead"
)

func (c cell) with(kind faultKind, nodes int) cell {
	c.Fault = fault{kind, nodes}
	return c
}

func (c cell) title() string {
	parts := []string{string(c.Workload), fmt.Sprintf("callers=%d", c.Callers)}
	if c.Processes > 0 {
		parts = append(parts, fmt.Sprintf("processes=%d", c.Processes))
	}
	if c.RoundTrip > 0 {
		parts = append(parts, fmt.Sprintf("rtt=%v", c.RoundTrip))
	}
	if c.Fault.Nodes > 0 {
		parts = append(parts, fmt.Sprintf("%s=%d", c.Fault.Kind, c.Fault.Nodes))
	} else {
		parts = append(parts, "healthy")
	}
	return strings.Join(parts, " ")
}
