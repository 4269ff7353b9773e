// Package timeline draws the histories of chaos runs as one self-contained HTML page.
package timeline

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
)

// Run is one history, judged.
type Run struct {
	Title, Summary string
	History        *history.History
	Checks         []history.Check
}

//go:embed page.html
var page string

// Write writes the page.
func Write(w io.Writer, runs []Run) error {
	layout, err := template.New("page").Parse(page)
	if err != nil {
		return err
	}
	var charts []*chart
	for _, run := range runs {
		charts = append(charts, newChart(run))
	}
	return layout.Execute(w, charts)
}

// Sizes are in pixels.
const (
	leastWidth     = 1060
	leastPerSecond = 70
	leastBar       = 3
	laneHeight     = 17

	colours       = 4 // of names, in the page's style sheet
	findingsShown = 5 // of each check
)

type chart struct {
	Run
	Width    int
	Names    []bar // the legend
	Rows     []row
	Ticks    []bar
	Marks    []bar
	Verdicts []verdict
}

type verdict struct {
	history.Check
	More int // findings left out
}

type row struct {
	Label  string
	Height int
	Bars   []bar
}

type bar struct {
	Left, Width, Top   int
	Tail               int // the end of Width, in which only the lease's context was live
	Class, Text, Title string
}

func newChart(run Run) *chart {
	h := run.History
	c := &chart{Run: run, Width: max(leastWidth, int(h.Length.Seconds()*leastPerSecond))}
	step := time.Second // which leastPerSecond leaves room for
	if c.x(step/10) >= leastPerSecond {
		step /= 10
	}
	for at := time.Duration(0); at < h.Length; at += step {
		c.Ticks = append(c.Ticks, bar{Left: c.x(at), Text: at.String()})
	}

	blamed := map[int]string{}
	for _, check := range run.Checks {
		shown := verdict{check, max(len(check.Findings)-findingsShown, 0)}
		shown.Findings = check.Findings[:len(check.Findings)-shown.More]
		c.Verdicts = append(c.Verdicts, shown)
		for _, finding := range check.Findings {
			class := "violation"
			if finding.Expected {
				class = "excused"
			}
			c.Marks = append(c.Marks, bar{Left: c.x(finding.At), Class: class, Title: check.Name + ": " + finding.Text})
			for _, i := range finding.Leases {
				blamed[i] += " " + class
			}
		}
	}

	leases, clientFaults, nodeFaults := make([][]bar, h.Clients), make([][]bar, h.Clients), make([][]bar, h.Nodes)
	for i, lease := range h.Leases {
		if lease.Bulk && blamed[i] == "" {
			continue // its fault's bar stands for it
		}
		names := strings.Join(lease.Names, " + ")
		b := c.span(lease.Begin, lease.End, c.colour(lease.Names[0])+blamed[i], names, names+": "+lease.String())
		if !lease.Mode.Exclusive() {
			b.Class, b.Text = b.Class+" shared", fmt.Sprintf("%s (%v)", names, lease.Mode)
		}
		if ctx := lease.Context; ctx != nil {
			b.Title += fmt.Sprintf("; its context was live until %v", ctx.End.Round(time.Microsecond))
			if tail := c.x(ctx.End) - b.Left - b.Width; tail > 0 {
				b.Width, b.Tail = b.Width+tail, tail
			}
		}
		leases[lease.Client] = append(leases[lease.Client], b)
	}
	for _, fault := range h.Faults {
		text := fault.Kind
		if fault.Client != history.NoClient && len(fault.Nodes) > 0 {
			text += fmt.Sprint(" ", slices.Sorted(slices.Values(fault.Nodes)))
		}
		b := c.span(fault.Begin, fault.End, "fault", text, fmt.Sprintf("%s at %v", text, fault.Begin.Round(time.Millisecond)))
		if fault.Client != history.NoClient {
			clientFaults[fault.Client] = append(clientFaults[fault.Client], b)
			continue
		}
		if room := 7 * len(text); b.Width < room/2 { // too brief to hold its name
			b.Class, b.Width = "instant", room
		}
		for _, i := range fault.Nodes {
			nodeFaults[i] = append(nodeFaults[i], b)
		}
	}
	for i := range h.Clients {
		c.addRow(fmt.Sprint("client ", i), leases[i], clientFaults[i])
	}
	for i := range h.Nodes {
		c.addRow(fmt.Sprint("node ", i), nodeFaults[i])
	}
	return c
}

func (c *chart) x(at time.Duration) int {
	return int(float64(c.Width) * float64(min(at, c.History.Length)) / float64(max(c.History.Length, 1)))
}

func (c *chart) span(begin, end time.Duration, class, text, title string) bar {
	return bar{Left: c.x(begin), Width: max(c.x(end)-c.x(begin), leastBar), Class: class, Text: text, Title: title}
}

// colour returns the class of a name, and adds a new name to the legend.
func (c *chart) colour(name string) string {
	i := slices.IndexFunc(c.Names, func(b bar) bool { return b.Text == name })
	if i < 0 {
		i = len(c.Names)
		c.Names = append(c.Names, bar{Text: name, Class: fmt.Sprint("name", i%colours)})
	}
	return c.Names[i].Class
}

// addRow stacks the groups, each in as few lanes as keep its bars apart.
func (c *chart) addRow(label string, groups ...[]bar) {
	r := row{Label: label}
	for _, bars := range groups {
		slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(a.Left, b.Left) })
		var laneEnds []int
		for _, b := range bars {
			lane := slices.IndexFunc(laneEnds, func(end int) bool { return end <= b.Left })
			if lane < 0 {
				lane, laneEnds = len(laneEnds), append(laneEnds, 0)
			}
			laneEnds[lane], b.Top = b.Left+b.Width, r.Height+lane*laneHeight
			r.Bars = append(r.Bars, b)
		}
		r.Height += len(laneEnds) * laneHeight
	}
	r.Height = max(r.Height, laneHeight)
	c.Rows = append(c.Rows, r)
}
