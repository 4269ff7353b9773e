package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// maxCallers keeps the peers' connection pools under Redis's default maxclients.
const maxCallers = 4096

// options is a checked command line.
type options struct {
	suites []suite  // with the selection already applied
	nodes  []string // the user's own servers
	saved  []string // reports to show in place of a run
	destinations
	cpuProfile string
}

// A selection narrows or overrides what a suite runs. Zero fields change nothing.
type selection struct {
	contestants []string
	callers     []int
	cells       *regexp.Regexp
	runs        int
	duration    time.Duration
}

func parseOptions(args []string) (options, error) {
	var (
		opts options
		sel  selection
	)
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	quick := flags.Bool("quick", false, "run the main suites once, briefly")
	nodes := flags.String("nodes", "", "measure these servers, with no faults: a `list` of host:port or redis:// URLs")
	chosen := flags.StringSlice("suites", namesOf(suites), "suites to run")
	flags.StringSliceVar(&sel.contestants, "contestants", nil, "run these in every cell that they fit: "+strings.Join(namesOf(contestants), ", "))
	flags.IntSliceVar(&sel.callers, "callers", nil, "numbers of callers, in place of each suite's own")
	cells := flags.String("cells", "", "run only the cells whose title matches this `regexp`")
	flags.IntVar(&sel.runs, "runs", 0, "runs of each contestant in each cell (default: the suite's own)")
	flags.DurationVar(&sel.duration, "duration", 0, "length of one run (default: the suite's own)")
	flags.StringVar(&opts.json, "json", "", "also write the results as JSON to `file`; - prints JSON in place of the table")
	flags.StringVar(&opts.markdown, "markdown", "", "also write compact Markdown tables to `file`")
	flags.StringVar(&opts.charts, "charts", "", "also write SVG charts into `directory`")
	flags.StringSliceVar(&opts.saved, "from", nil, "run nothing, and report these JSON `files`; later cells replace earlier ones")
	flags.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile to `file`, and one of the last run's first worker process to file.worker")
	err := flags.Parse(args)
	if err != nil {
		return opts, err
	}
	if flags.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q: choose suites with --suites", flags.Arg(0))
	}
	if sel.cells, err = regexp.Compile(*cells); err != nil {
		return opts, fmt.Errorf("--cells: %w", err)
	}
	if err := sel.check(); err != nil {
		return opts, err
	}
	if opts.nodes, err = parseNodes(*nodes); err != nil || flags.Changed("nodes") && len(opts.nodes) == 0 {
		return opts, fmt.Errorf("--nodes: %w", cmp.Or(err, errors.New("the list is empty")))
	}
	if *quick {
		sel.runs, sel.duration = cmp.Or(sel.runs, 1), cmp.Or(sel.duration, brief)
	}
	for _, name := range *chosen {
		s, err := find(suites, name)
		if err != nil {
			return opts, fmt.Errorf("--suites: %w", err)
		}
		if *quick && !s.quick && !flags.Changed("suites") {
			continue
		}
		if s = sel.apply(s); len(s.heats) > 0 {
			opts.suites = append(opts.suites, s)
		}
	}
	if len(opts.suites) == 0 {
		return opts, errors.New("--suites, --cells and --contestants leave nothing to run")
	}
	return opts, nil
}

func parseNodes(list string) ([]string, error) {
	urls := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(urls) == 0 {
		return nil, nil
	}
	client, err := openRedlock(urls) // which does no I/O
	if err != nil {
		return nil, err
	}
	return urls, client.Close()
}

func (sel selection) check() error {
	if sel.runs < 0 || sel.duration < 0 {
		return errors.New("--runs and --duration cannot be negative")
	}
	for _, n := range sel.callers {
		if n < 1 || n > maxCallers {
			return fmt.Errorf("--callers: %d is not between 1 and %d", n, maxCallers)
		}
	}
	for _, name := range sel.contestants {
		if _, err := find(contestants, name); err != nil {
			return fmt.Errorf("--contestants: %w", err)
		}
	}
	return nil
}

func (sel selection) apply(s suite) suite {
	if sel.runs > 0 {
		s.runs = sel.runs
	}
	if sel.duration > 0 && s.duration > 0 { // a suite without one runs to a count
		s.duration = sel.duration
	}
	var heats []heat
	for _, h := range s.heats {
		if len(sel.contestants) > 0 {
			h.contestants = slices.DeleteFunc(slices.Clone(sel.contestants), func(name string) bool {
				who, _ := find(contestants, name) // check has found it
				return !h.admits(who)
			})
		}
		if h.Span > 0 {
			h.Span = cmp.Or(sel.duration, h.Span)
		}
		callers := sel.callers
		if len(callers) == 0 || h.Workload == handOff { // a hand-off is always between two
			callers = []int{h.Callers}
		}
		for _, n := range callers {
			h.Callers = n
			repeated := slices.ContainsFunc(heats, func(other heat) bool { return other.cell == h.cell })
			if !repeated && len(h.contestants) > 0 && sel.cells.MatchString(h.title()) {
				heats = append(heats, h)
			}
		}
	}
	s.heats = heats
	return s
}

// namesOf lists the rows of a table.
func namesOf[Row fmt.Stringer](table []Row) []string {
	names := make([]string, len(table))
	for i, row := range table {
		names[i] = row.String()
	}
	return names
}

// find returns the row of a table that has the given name.
func find[Row fmt.Stringer](table []Row, name string) (Row, error) {
	names := namesOf(table)
	if i := slices.Index(names, name); i >= 0 {
		return table[i], nil
	}
	var none Row
	return none, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}
