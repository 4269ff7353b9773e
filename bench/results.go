package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"
)

// A report is everything that was measured. The table and the JSON both come from it.
type report struct {
	Platform string            `json:"platform"`
	Nodes    int               `json:"nodes"`
	Versions map[string]string `json:"versions"`
	Suites   []suiteResult     `json:"suites"`
}

type suiteResult struct {
	Name     string        `json:"name"`
	Runs     int           `json:"runs"`
	Duration time.Duration `json:"duration_ns"`
	Cells    []cellResult  `json:"cells"`
	Verdicts []verdict     `json:"targets"`
}

type cellResult struct {
	cell
	Entries []entry `json:"entries"`
}

// An entry is one contestant's runs in one cell.
type entry struct {
	Contestant string             `json:"contestant"`
	Summary    map[metric]summary `json:"summary"`
	// Lead is how many times better redlock is in the workload's headline metric.
	Lead float64 `json:"redlock_lead,omitempty"`
	mistakes
	Runs []outcome `json:"runs"`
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

func newReport(ctx context.Context, bed *testbed) (report, error) {
	info, err := bed.cluster.Node(0).InfoMap(ctx, "server").Result()
	if err != nil {
		return report{}, fmt.Errorf("read the server's version: %w", err)
	}
	rep := report{
		Platform: fmt.Sprintf("%s/%s, %d CPUs", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
		Nodes:    nodeCount,
		Versions: map[string]string{"go": runtime.Version(), "redis": info["Server"]["redis_version"]},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if strings.HasPrefix(dep.Path, "github.com/redis/") || strings.Contains(dep.Path, "redsync") {
				rep.Versions[dep.Path] = dep.Version
			}
		}
	}
	return rep, nil
}

func (r report) checkExclusion() (err error) {
	for _, s := range r.Suites {
		for _, c := range s.Cells {
			for _, e := range c.Entries {
				if e.Overlaps > 0 {
					err = errors.Join(err, fmt.Errorf("%s broke exclusion %d times in %q", e.Contestant, e.Overlaps, c.title()))
				}
			}
		}
	}
	return err
}

func (r suiteResult) median(in cell, contestant string, m metric) (float64, bool) {
	for _, c := range r.Cells {
		if c.cell == in {
			return c.median(contestant, m)
		}
	}
	return 0, false
}

func (c cellResult) median(contestant string, m metric) (float64, bool) {
	for _, e := range c.Entries {
		if e.Contestant == contestant {
			s, measured := e.Summary[m]
			return s.Median, measured
		}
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
