package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A report is everything that was measured. The table and the JSON both come from it.
type report struct {
	Platform string            `json:"platform"`
	Servers  string            `json:"servers"`
	Versions map[string]string `json:"versions"`
	Suites   []suiteResult     `json:"suites"`
}

type suiteResult struct {
	Name     string       `json:"name"`
	Cells    []cellResult `json:"cells"`
	Verdicts []verdict    `json:"targets"`
}

type cellResult struct {
	cell
	Duration time.Duration `json:"duration_ns"` // of one run
	Entries  []entry       `json:"entries"`
}

// An entry is one contestant's runs in one cell.
type entry struct {
	Contestant string             `json:"contestant"`
	Summary    map[metric]summary `json:"summary"`
	// Lead is how many times better redlock is in the workload's headline metric.
	Lead float64 `json:"redlock_lead,omitempty"`
	mistakes
	Runs []outcome `json:"runs"`
	// Failure is why a run could not be measured. None was tried after it.
	Failure string `json:"failure,omitempty"`
}

// An outcome is what one run yields.
type outcome struct {
	Figures figures `json:"figures"`
	mistakes
	Footprints []footprint `json:"footprints,omitempty"`
}

// mistakes counts what a contestant got wrong.
type mistakes struct {
	Overlaps   int    `json:"overlaps"` // times that one name had two holders
	Errors     int    `json:"errors"`
	FirstError string `json:"first_error,omitempty"`
}

func (f *mistakes) add(more mistakes) {
	f.Overlaps += more.Overlaps
	f.Errors += more.Errors
	f.FirstError = cmp.Or(f.FirstError, more.FirstError)
}

// note counts err, unless it is nil.
func (f *mistakes) note(err error) {
	if err != nil {
		f.add(mistakes{Errors: 1, FirstError: err.Error()})
	}
}

// check returns an error for each run that failed or broke exclusion.
func (r report) check() (err error) {
	for _, s := range r.Suites {
		for _, c := range s.Cells {
			for _, e := range c.Entries {
				if e.Overlaps > 0 {
					err = errors.Join(err, fmt.Errorf("%s broke exclusion %d times in %q", e.Contestant, e.Overlaps, c.title()))
				}
				if e.Failure != "" {
					err = errors.Join(err, fmt.Errorf("%s failed in %q: %s", e.Contestant, c.title(), e.Failure))
				}
			}
		}
	}
	return err
}

// contestants names those that ran in the suite, in the order of the table of contestants.
func (r suiteResult) contestants() []string {
	return slices.DeleteFunc(namesOf(contestants), func(name string) bool {
		return !slices.ContainsFunc(r.Cells, func(c cellResult) bool { return c.entry(name) != nil })
	})
}

func (r suiteResult) subjects() []string {
	return slices.DeleteFunc(r.contestants(), func(name string) bool { return roleOf(name) != subject })
}

// method says how many runs of what length the suite's figures come from.
func (r suiteResult) method() string {
	var methods []string
	for _, c := range r.Cells {
		runs := 0
		for _, e := range c.Entries {
			runs = max(runs, len(e.Runs))
		}
		method := fmt.Sprintf("median of %d runs", runs)
		if runs == 1 {
			method = "one run"
		}
		if c.Duration > 0 {
			method += " of " + c.Duration.String()
		}
		if runs > 0 && !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	return strings.Join(methods, " or ")
}

// entry returns nil if the contestant has none.
func (c cellResult) entry(contestant string) *entry {
	if i := slices.IndexFunc(c.Entries, func(e entry) bool { return e.Contestant == contestant }); i >= 0 {
		return &c.Entries[i]
	}
	return nil
}

// rivals names the peers that were measured in the cell.
func (c cellResult) rivals() (names []string) {
	for _, e := range c.Entries {
		if _, measured := e.Summary[workloads[c.Workload].headline]; measured && roleOf(e.Contestant) == peer {
			names = append(names, e.Contestant)
		}
	}
	return names
}

func (c cellResult) neverRan() bool {
	return !slices.ContainsFunc(c.Entries, func(e entry) bool { return len(e.Runs) > 0 || e.Failure != "" })
}

// cell returns a result without entries if the cell did not run.
func (r suiteResult) cell(wanted cell) cellResult {
	for _, c := range r.Cells {
		if c.cell == wanted {
			return c
		}
	}
	return cellResult{}
}

func (c cellResult) median(contestant string, m metric) (float64, bool) {
	if e := c.entry(contestant); e != nil {
		s, measured := e.Summary[m]
		return s.Median, measured
	}
	return 0, false
}

// conclude fills in everything that follows from the runs.
func (c cellResult) conclude() {
	for i := range c.Entries {
		c.Entries[i].conclude()
	}
	headline := workloads[c.Workload].headline
	mine, measured := c.median(redlockOpen, headline)
	for i, e := range c.Entries {
		theirs, ran := e.Summary[headline]
		if lead, finite := advantage(headline, mine, theirs.Median); measured && ran && finite {
			c.Entries[i].Lead = lead
		}
	}
}

func (e *entry) conclude() {
	values := map[metric][]float64{}
	for _, run := range e.Runs {
		e.add(run.mistakes)
		for m, value := range run.Figures {
			values[m] = append(values[m], value)
		}
	}
	e.Summary = map[metric]summary{}
	for m := range values {
		e.Summary[m] = summarize(values[m])
	}
}
