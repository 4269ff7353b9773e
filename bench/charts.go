package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"os"
	"path/filepath"
	"slices"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The measures of a chart, in pixels. The template has the horizontal ones.
const (
	headHeight  = 48
	groupHeight = 32 // above a group's first bar
	barHeight   = 19
	longestBar  = 400
)

// The colours have about the same contrast on a white page as on a black one.
var barColours = map[role]string{subject: "#e5484d", peer: "#7b8794", floor: "#3d8fd1"}

// A chart is groups of horizontal bars.
type chart struct {
	Title, Subtitle string
	Height          int
	Groups          []barGroup
}

type barGroup struct {
	Title string
	Y     int
	Bars  []bar
}

type bar struct {
	Name, Colour, Label string
	Y                   int
	Length              float64
	Ours                bool
}

// writeCharts draws each suite that has something to compare, and the headline figures.
func writeCharts(rep report, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var err error
	for _, s := range rep.Suites {
		c := chart{Title: capitalized(s.Name), Subtitle: rep.Platform + "; each group has its own scale"}
		for _, result := range s.Cells {
			if len(result.Entries) > 1 {
				headline := workloads[result.Workload].headline
				better := "lower"
				if headline.higherIsBetter() {
					better = "higher"
				}
				c.add(fmt.Sprintf("%s: %s, %s is better", shortTitle(result.title()), headline, better), result, s.contestants())
			}
		}
		err = errors.Join(err, c.write(filepath.Join(dir, s.Name+".svg")))
		if s.Name == "throughput" {
			err = errors.Join(err, headlineChart(rep, s).write(filepath.Join(dir, "headline.svg")))
		}
	}
	return err
}

func headlineChart(rep report, s suiteResult) chart {
	c := chart{Title: "Lock+Unlock pairs a second", Subtitle: rep.Servers + "; each group has its own scale"}
	for _, result := range s.Cells {
		if slices.Contains([]cell{apart(1), apart(16), apart(256)}, result.cell) {
			title := fmt.Sprintf("%d callers", result.Callers)
			if result.Callers == 1 {
				title = "1 caller"
			}
			c.add(title, result, slices.Concat(alone, fourWays))
		}
	}
	return c
}

// add draws the headline figure of the named contestants as one group.
func (c *chart) add(title string, result cellResult, names []string) {
	headline, largest := workloads[result.Workload].headline, 0.0
	for _, name := range names {
		value, _ := result.median(name, headline)
		largest = max(largest, value)
	}
	if largest == 0 {
		return
	}
	c.Height = max(c.Height, headHeight) + groupHeight
	group := barGroup{Title: title, Y: c.Height - 8}
	for _, name := range names {
		if value, measured := result.median(name, headline); measured {
			group.Bars = append(group.Bars, bar{
				Name: name, Colour: barColours[roleOf(name)], Label: grouped(value),
				Y: c.Height, Length: float64(int(longestBar * value / largest)), Ours: roleOf(name) == subject,
			})
			c.Height += barHeight
		}
	}
	c.Groups = append(c.Groups, group)
}

func (c chart) write(path string) error {
	if len(c.Groups) == 0 {
		return nil
	}
	c.Height += 8
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, c); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
