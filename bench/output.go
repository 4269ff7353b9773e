package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A table prints results, and remembers which terms it has to explain.
type table struct {
	*tabwriter.Writer
	used map[string]bool
}

func writeTable(rep report, out io.Writer) error {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), map[string]bool{}}
	fmt.Fprintf(t, "%s; %s\n", rep.Servers, rep.Platform)
	for _, name := range slices.Sorted(maps.Keys(rep.Versions)) {
		t.row(name, rep.Versions[name])
	}
	for _, s := range rep.Suites {
		fmt.Fprintf(t, "\n== %s: %s ==\n", s.Name, s.method())
		for _, c := range s.Cells {
			t.cell(c)
		}
		t.verdicts(s.Verdicts)
	}
	t.legend()
	return t.Flush()
}

func (t table) row(fields ...string) {
	fmt.Fprintln(t, "  "+strings.Join(fields, "\t"))
}

func (t table) cell(c cellResult) {
	headline := workloads[c.Workload].headline
	header := []string{"contestant", string(headline), "spread", "lead"}
	var others []metric
	for _, col := range columns {
		measured := slices.ContainsFunc(c.Entries, func(e entry) bool {
			_, ok := e.Summary[col.metric]
			return ok
		})
		if measured {
			t.used[string(col.metric)] = true
		}
		if measured && col.metric != headline {
			others = append(others, col.metric)
			header = append(header, string(col.metric))
		}
	}
	fmt.Fprintf(t, "\n%s\n", c.title())
	t.row(append(header, "errors", "overlaps")...)
	for _, e := range c.Entries {
		t.used[e.Contestant] = true
		spread, lead := "-", "-"
		if s, ok := e.Summary[headline]; ok {
			spread = number(s.Min) + "-" + number(s.Max)
		}
		if e.Lead > 0 {
			lead = number(e.Lead) + "x"
		}
		fields := []string{e.Contestant, e.shown(headline), spread, lead}
		for _, m := range others {
			fields = append(fields, e.shown(m))
		}
		t.row(append(fields, strconv.Itoa(e.Errors), strconv.Itoa(e.Overlaps))...)
	}
	for _, e := range c.Entries {
		if e.Failure != "" {
			fmt.Fprintf(t, "  FAILED: %s: %.300q\n", e.Contestant, e.Failure)
		}
		if e.Errors > 0 {
			fmt.Fprintf(t, "  first error of %s: %.300q\n", e.Contestant, e.FirstError)
		}
	}
}

func (t table) verdicts(verdicts []verdict) {
	if len(verdicts) == 0 {
		return
	}
	fmt.Fprintln(t, "\ntargets")
	t.row("cell", "contestant", "figure", "target", "measured", "")
	for _, v := range verdicts {
		t.row(v.Cell, v.Contestant, string(v.Metric)+" "+v.Versus, v.goal(), number(v.Measured), v.result())
	}
}

func (v verdict) goal() string {
	if v.AtMost {
		return "<= " + number(v.Bound)
	}
	return ">= " + number(v.Bound)
}

func (v verdict) result() string {
	if v.Met {
		return "met"
	}
	return "MISSED"
}

func (t table) legend() {
	fmt.Fprintln(t, "\n== legend ==")
	for _, c := range contestants {
		if t.used[c.name] {
			t.row(c.name, c.about)
		}
	}
	t.row("spread", "lowest and highest run")
	t.row("lead", "how many times better redlock's first figure is than this row's")
	for _, col := range columns {
		if t.used[string(col.metric)] {
			t.row(string(col.metric), col.meaning)
		}
	}
	t.row("errors", "failed Lock, Unlock and Close calls in all runs")
	t.row("overlaps", "times that one name had two holders, in all runs")
}

func (e entry) shown(m metric) string {
	if s, ok := e.Summary[m]; ok {
		return number(s.Median)
	}
	return "-"
}

// number keeps three digits, or all that come before the point.
func number(value float64) string {
	if math.Abs(value) >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
