package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A page is a report as Markdown. It remembers which terms it has to explain.
type page struct {
	strings.Builder
	used map[string]bool
}

func markdown(rep report) string {
	p := &page{used: map[string]bool{}}
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(rep.Versions)) {
		versions = append(versions, strings.TrimPrefix(name, "github.com/")+" "+rep.Versions[name])
	}
	fmt.Fprintf(p, "Measured on %s. Unless a row says otherwise there are %s. Versions: %s.\n\n",
		rep.Platform, rep.Servers, strings.Join(versions, ", "))
	p.WriteString("A figure is the median of its runs, and ± is half their range. The ratio is how many times better " +
		"redlock is than the best peer in that row: under 1 it loses, and the ratio is bold.\n")
	for _, s := range rep.Suites {
		p.suite(s)
	}
	p.targets(rep)
	p.legend()
	return p.String()
}

func (p *page) row(fields ...string) { p.WriteString("| " + strings.Join(fields, " | ") + " |\n") }

// header starts a table whose columns are numbers from the given one on.
func (p *page) header(firstNumber int, names ...string) {
	p.WriteString("\n")
	p.row(names...)
	p.WriteString("|" + strings.Repeat("---|", firstNumber) + strings.Repeat("--:|", len(names)-firstNumber) + "\n")
}

func (p *page) suite(r suiteResult) {
	s, _ := find(suites, r.Name) // a report has no other suites
	fmt.Fprintf(p, "\n## %s\n\n%s Each figure is %s.\n", capitalized(r.Name), s.about, strings.ReplaceAll(r.method(), "median", "the median"))
	names := r.contestants()
	header := append([]string{"Cell", "Figure"}, names...)
	compared := slices.ContainsFunc(r.Cells, func(c cellResult) bool { return len(c.rivals()) > 0 })
	if compared {
		header = append(header, "Ratio")
	}
	p.header(2, header...)
	var notes []string
	for _, c := range r.Cells {
		w := workloads[c.Workload]
		title := shortTitle(c.title())
		for _, m := range append([]metric{w.headline}, c.details()...) {
			p.used[string(m)] = true
			fields := []string{title, string(m)}
			for _, name := range names {
				p.used[name] = true
				fields = append(fields, c.entry(name).figure(m, m == w.headline))
			}
			if compared {
				fields = append(fields, c.ratio(m))
			}
			p.row(fields...)
			title = ""
		}
		notes = append(notes, c.notes()...)
	}
	if len(notes) == 0 {
		notes = []string{"No errors and no overlaps."}
	}
	fmt.Fprintf(p, "\n%s\n", strings.Join(notes, "\n"))
}

// details are the metrics shown under the headline. The targets' table has the others that matter.
func (c cellResult) details() []metric {
	details := workloads[c.Workload].details
	if c.RoundTrip > 0 {
		details = []metric{roundTrips}
	} else if c.Kind != "" {
		details = nil
	}
	return slices.DeleteFunc(slices.Clone(details), func(m metric) bool {
		_, measured := c.median(redlockOpen, m)
		return !measured
	})
}

func (e *entry) figure(m metric, withSpread bool) string {
	if e == nil {
		return ""
	}
	s, measured := e.Summary[m]
	switch {
	case !measured && e.Failure != "":
		return "failed"
	case !measured:
		return ""
	case withSpread && len(e.Runs) > 1 && s.Median > 0:
		return fmt.Sprintf("%s ±%.0f%%", grouped(s.Median), 50*(s.Max-s.Min)/s.Median)
	}
	return grouped(s.Median)
}

// ratio compares redlock with the best peer.
func (c cellResult) ratio(m metric) string {
	mine, measured := c.median(redlockOpen, m)
	lead, compared := c.leadOver(c.rivals(), m, mine)
	switch {
	case !measured || !compared || m == retaken:
		return ""
	case lead < 1:
		return "**" + number(lead) + "x**"
	}
	return grouped(lead) + "x"
}

// notes lists what went wrong in the cell.
func (c cellResult) notes() (notes []string) {
	for _, e := range c.Entries {
		where := fmt.Sprintf("- %s in %s:", e.Contestant, shortTitle(c.title()))
		if e.Errors+e.Overlaps > 0 {
			notes = append(notes, fmt.Sprintf("%s %d errors and %d overlaps.", where, e.Errors, e.Overlaps))
		}
		if e.Failure != "" {
			notes = append(notes, where+" a run failed.")
		}
	}
	return notes
}

// targets has a row for each target, with redlock's variants side by side.
func (p *page) targets(rep report) {
	p.WriteString("\n## Targets\n")
	p.header(2, "Cell", "Figure", "Target", "Measured")
	for _, s := range rep.Suites {
		for rest := s.Verdicts; len(rest) > 0; {
			first := rest[0]
			var measured []string
			for ; len(rest) > 0 && rest[0].Cell == first.Cell && rest[0].Metric == first.Metric && rest[0].Versus == first.Versus; rest = rest[1:] {
				text := grouped(rest[0].Measured)
				if !rest[0].Met {
					text = "**" + text + ", missed**"
				}
				if rest[0].Contestant != redlockOpen {
					text = rest[0].Contestant + " " + text
				}
				measured = append(measured, text)
			}
			p.used[string(first.Metric)] = true
			goal := strings.NewReplacer("<=", "≤", ">=", "≥").Replace(first.goal())
			p.row(shortTitle(first.Cell), shortTitle(string(first.Metric)+" "+first.Versus), goal, strings.Join(measured, "; "))
		}
	}
}

func (p *page) legend() {
	p.WriteString("\n## Terms\n")
	p.header(2, "Term", "Meaning")
	for _, c := range contestants {
		if p.used[c.name] {
			p.row(c.name, c.about)
		}
	}
	for _, col := range columns {
		if p.used[string(col.metric)] {
			p.row(string(col.metric), col.meaning)
		}
	}
}

func shortTitle(title string) string { return strings.TrimSpace(strings.TrimSuffix(title, healthy)) }

func capitalized(name string) string {
	if name == etcdDefault { // which has no capital
		return name
	}
	return strings.ToUpper(name[:1]) + strings.ReplaceAll(name[1:], "-", " ")
}

// grouped is number with commas between the thousands.
func grouped(value float64) string {
	text := number(value)
	for i := len(text) - 3; math.Abs(value) >= 1000 && i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
