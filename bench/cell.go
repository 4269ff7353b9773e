package main

import (
	"fmt"
	"strings"
	"time"
)

// A cell is one workload under one set of conditions. Zero fields mean the base conditions.
type cell struct {
	Workload   workloadName  `json:"workload"`
	Callers    int           `json:"callers"`             // goroutines, over all processes
	Processes  int           `json:"processes,omitempty"` // worker processes, for the workloads that use them
	Nodes      int           `json:"nodes,omitempty"`
	Kind       lockKind      `json:"kind,omitempty"`
	Size       int           `json:"size,omitempty"` // in the workload's unit
	Rate       int           `json:"rate,omitempty"` // arrivals a second
	NameLength int           `json:"name_length,omitempty"`
	Skew       time.Duration `json:"skew_ns,omitempty"` // between the first process's clock and the last's
	RoundTrip  time.Duration `json:"round_trip_ns,omitempty"`
	Bandwidth  int           `json:"bandwidth,omitempty"` // bytes a second, of the link to each node
	Span       time.Duration `json:"span_ns,omitempty"`   // in place of the suite's duration
	Fault      fault         `json:"fault,omitzero"`
}

// units says what a cell's Size counts.
var units = map[workloadName]string{
	zipfNames: "names", sale: "stripes", coHolders: "holders", renewal: "leases", churn: "names", overload: "leases", list: "locks",
	stall: "leases", waiters: "names", cutOff: "leases", admission: "leases", permits: "permits", slowLinks: "leases", closing: "leases",
}

// A fault strikes the last nodes, after the warm-up and just before the clock starts, unless
// the workload chooses the moment.
type fault struct {
	Kind  faultKind `json:"kind"`
	Nodes int       `json:"nodes"`
}

type faultKind string

const (
	frozen faultKind = "frozen"
	dead   faultKind = "dead"
	cut    faultKind = "cut" // the nodes run on, but the link to them loses everything
)

func (c cell) with(kind faultKind, nodes int) cell { c.Fault = fault{kind, nodes}; return c }
func (c cell) on(nodes int) cell                   { c.Nodes = nodes; return c }
func (c cell) of(kind lockKind) cell               { c.Kind = kind; return c }
func (c cell) sized(size int) cell                 { c.Size = size; return c }
func (c cell) over(roundTrip time.Duration) cell   { c.RoundTrip = roundTrip; return c }
func (c cell) skewed(by time.Duration) cell        { c.Skew = by; return c }

// linked reports whether the cell's client reaches the nodes through a link.
func (c cell) linked() bool { return c.RoundTrip > 0 || c.Bandwidth > 0 || c.Fault.Kind == cut }

// admits reports whether the contestant can run in the cell.
func (c cell) admits(who contestant) bool {
	w := workloads[c.Workload]
	switch {
	case who.onlyNodes > 0 && who.onlyNodes != c.Nodes:
		return false
	case who.role == floor && (w.contended || c.Processes > 0):
		return false
	case c.Workload == command:
		return who.commandLine != nil
	case w.oursOnly || c.Kind != "" || c.Skew > 0:
		return who.connect != nil
	}
	return true
}

func (c cell) title() string {
	parts := []string{string(c.Workload)}
	add := func(set bool, key string, value any) {
		if set {
			parts = append(parts, fmt.Sprintf("%s=%v", key, value))
		}
	}
	add(c.Kind != "", "kind", c.Kind)
	add(true, "callers", c.Callers)
	add(c.Processes > 0, "processes", c.Processes)
	add(c.Nodes > 0, "nodes", c.Nodes)
	add(c.Size > 0, units[c.Workload], c.Size)
	add(c.Rate > 0, "rate", c.Rate)
	add(c.NameLength > 0, "name-bytes", c.NameLength)
	add(c.Skew > 0, "skew", c.Skew)
	add(c.RoundTrip > 0, "rtt", c.RoundTrip)
	add(c.Bandwidth > 0, "KB/s", c.Bandwidth/1000)
	add(c.Span > 0, "for", c.Span)
	add(c.Fault.Nodes > 0, string(c.Fault.Kind), c.Fault.Nodes)
	if c.Fault.Nodes == 0 {
		parts = append(parts, healthy)
	}
	return strings.Join(parts, " ")
}

// healthy ends the title of a cell without a fault, so that --cells can pick those.
const healthy = "healthy"
