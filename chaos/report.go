package chaos

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/timeline"
)

// Report is the outcome of a run.
type Report struct {
	Library  string `json:"library"`
	Kind     Kind   `json:"kind"`
	Scenario string `json:"scenario"`
	Seed     uint64 `json:"seed"`
	Nodes    int    `json:"nodes"`
	Counts
	Checks []Check `json:"checks"`
	// Passed is false if any check was violated or could not be decided.
	Passed bool `json:"passed"`

	history *history.History
	checks  []history.Check
}

// Counts says how much a run did.
type Counts struct {
	Leases int `json:"leases"`
	Faults int `json:"faults"`
	// StaleWrites were refused by the fenced register.
	StaleWrites int `json:"staleWrites"`
}

func (c Counts) String() string {
	return fmt.Sprintf("%s, %s, %s refused", plural(c.Leases, "lease"), plural(c.Faults, "fault"), plural(c.StaleWrites, "stale write"))
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Check is the verdict on one promise.
type Check struct {
	// Name is "exclusion", "context", "token order", "minimum hold", "fenced register" or "progress".
	Name string `json:"name"`
	// Verdict is "ok", "VIOLATED", "UNKNOWN", "n/a", or "expected" if only faults that the promise
	// leaves out broke it.
	Verdict string `json:"verdict"`
	// Findings describe each breach, those that were expected last.
	Findings []string `json:"findings,omitempty"`
}

func count(h *history.History) Counts {
	counts := Counts{Faults: len(h.Faults)}
	for _, lease := range h.Leases {
		if !lease.Downgraded {
			counts.Leases++
		}
	}
	for _, access := range h.Accesses {
		if access.Refused {
			counts.StaleWrites++
		}
	}
	return counts
}

func newReport(plan Plan, h *history.History) *Report {
	r := &Report{
		Library: plan.Library.name(), Kind: plan.Kind, Scenario: plan.Scenario, Seed: plan.Seed, Nodes: h.Nodes,
		Counts: count(h), history: h, checks: h.Check(time.Minute),
	}
	r.Passed = !slices.ContainsFunc(r.checks, func(c history.Check) bool { return !c.Verdict.Passes() })
	for _, judged := range r.checks {
		check := Check{Name: judged.Name, Verdict: string(judged.Verdict)}
		for _, finding := range judged.Findings {
			check.Findings = append(check.Findings, finding.Text)
		}
		r.Checks = append(r.Checks, check)
	}
	return r
}

// String names the run and gives its counts.
func (r *Report) String() string { return r.title() + ": " + r.Counts.String() }

func (r *Report) title() string {
	return fmt.Sprintf("%s on %s, scenario %s, seed %d", r.Library, plural(r.Nodes, string(r.Kind)+" node"), r.Scenario, r.Seed)
}

// WriteHistory writes every lease, fault and access to the register as JSON, with times in nanoseconds
// since the start of the run.
func (r *Report) WriteHistory(w io.Writer) error { return json.NewEncoder(w).Encode(r.history) }

// WriteHTML writes one self-contained page with the verdicts and the timeline of each report that
// [Run] returned.
func WriteHTML(w io.Writer, reports ...*Report) error {
	var runs []timeline.Run
	for _, r := range reports {
		runs = append(runs, timeline.Run{Title: r.title(), Summary: r.Counts.String(), History: r.history, Checks: r.checks})
	}
	return timeline.Write(w, runs)
}
