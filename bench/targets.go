package main

import (
	"fmt"
	"slices"
	"strings"
)

// A target is a bound that each of redlock's contestants should meet in a cell.
type target struct {
	cell   cell
	metric metric
	versus string // what the figure is compared with, in words
	bound  float64
	atMost bool
	peers  []string // those that it compares with
	// figure turns the subject's median into the number that is bounded. It
	// reports false when something it compares with was not measured.
	figure func(r suiteResult, subject string, median float64) (float64, bool)
}

// beats asks for factor times better than the best of the peers.
func beats(c cell, m metric, factor float64, peers ...string) target {
	versus := "times better than " + strings.Join(peers, " and ")
	if len(peers) > 2 {
		versus = fmt.Sprintf("times better than the best of %d peers", len(peers))
	}
	return target{cell: c, metric: m, versus: versus, bound: factor, peers: peers,
		figure: func(r suiteResult, subject string, median float64) (float64, bool) {
			lead, compared := r.cell(c).leadOver(peers, m, median)
			return lead, compared && !slices.Contains(peers, subject)
		}}
}

// leadOver says how many times better mine is than the best of the peers, if they were all measured.
func (c cellResult) leadOver(peers []string, m metric, mine float64) (float64, bool) {
	var leads []float64
	for _, name := range peers {
		theirs, measured := c.median(name, m)
		if !measured {
			return 0, false
		}
		if lead, finite := advantage(m, mine, theirs); finite {
			leads = append(leads, lead)
		}
	}
	if len(leads) == 0 {
		return 0, false
	}
	return slices.Min(leads), true
}

// keeps asks for no worse than share times the contestant's own figure in base.
func keeps(c cell, m metric, share float64, base cell) target {
	return target{cell: c, metric: m, versus: "over " + base.title(), bound: share, atMost: !m.higherIsBetter(),
		figure: func(r suiteResult, subject string, median float64) (float64, bool) {
			usual, measured := r.cell(base).median(subject, m)
			return median / usual, measured && usual > 0
		}}
}

// stays asks for a figure of at most limit.
func stays(c cell, m metric, limit float64) target {
	return target{cell: c, metric: m, bound: limit, atMost: true,
		figure: func(_ suiteResult, _ string, median float64) (float64, bool) { return median, true }}
}

// advantage says how many times better mine is than theirs.
func advantage(m metric, mine, theirs float64) (times float64, finite bool) {
	if m.higherIsBetter() {
		return mine / theirs, theirs > 0
	}
	return theirs / mine, mine > 0
}

// A verdict is a target beside what one contestant achieved.
type verdict struct {
	Cell       string  `json:"cell"`
	Contestant string  `json:"contestant"`
	Metric     metric  `json:"metric"`
	Versus     string  `json:"versus,omitempty"`
	Bound      float64 `json:"bound"`
	AtMost     bool    `json:"at_most"`
	Measured   float64 `json:"measured"`
	Met        bool    `json:"met"`
}

// judge adds to the suite's own targets those that hold wherever a peer ran: never to be
// slower than the fastest, and twice as fast in an uncontended crowd that no network holds back.
func (s suite) judge(r suiteResult) []verdict {
	targets := slices.Clone(s.targets)
	for _, c := range r.Cells {
		w, rivals := workloads[c.Workload], c.rivals()
		covered := slices.ContainsFunc(s.targets, func(t target) bool {
			return t.cell == c.cell && t.metric == w.headline && slices.Equal(t.peers, rivals)
		})
		if len(rivals) == 0 || covered {
			continue
		}
		factor := 1.0
		if !w.contended && c.Callers >= 16 && c.RoundTrip == 0 && c.Rate == 0 {
			factor = 2
		}
		targets = append(targets, beats(c.cell, w.headline, factor, rivals...))
	}
	return judge(targets, r)
}

// judge gives a verdict on each target whose figures were all measured.
func judge(targets []target, r suiteResult) []verdict {
	var verdicts []verdict
	for _, t := range targets {
		for _, subject := range r.subjects() {
			median, measured := r.cell(t.cell).median(subject, t.metric)
			if !measured {
				continue
			}
			figure, measured := t.figure(r, subject, median)
			if !measured {
				continue
			}
			met := figure >= t.bound
			if t.atMost {
				met = figure <= t.bound
			}
			verdicts = append(verdicts, verdict{t.cell.title(), subject, t.metric, t.versus, t.bound, t.atMost, figure, met})
		}
	}
	return verdicts
}
