package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock/chaos"
)

// The clients of a real run are this program, run again.
func init() { chaos.ServeWorker() }

type chaosFlags struct {
	plan           chaos.Plan
	real, json     bool
	server, report string
}

func newChaosCommand() *cobra.Command {
	var f chaosFlags
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Inject faults into throw-away nodes and check the lock's promises",
		Long: `Start five nodes and four clients, break them while the clients lock, and check the
recorded history. The exit code is 1 if a promise was broken. Only servers that this
command started are touched. The restart guard is 1s.

Scenarios:
` + scenarioList(),
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.complete(cmd); err != nil {
				return err
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.real, "real", false, "use redis-server processes and client processes, not embedded ones")
	flags.StringVar(&f.server, "server", "", "server `binary` for --real (default $REDLOCK_REDIS_SERVER, or redis-server)")
	flags.StringVar(&f.plan.Scenario, "scenario", chaos.Scenarios()[0].Name, "`name` of the scenario")
	flags.Uint64Var(&f.plan.Seed, "seed", 0, "picks the faults and the workload (default random)")
	flags.Var(secondsIn(&f.plan.Duration, 15*time.Second), "duration", "how long faults go on")
	flags.StringVar(&f.report, "report", "", "write an HTML timeline to `file`")
	flags.BoolVar(&f.json, "json", false, "print the verdicts as JSON")
	return cmd
}

func scenarioList() string {
	var lines []string
	for _, s := range chaos.Scenarios() {
		lines = append(lines, fmt.Sprintf("  %-11s %s", s.Name, s.About))
	}
	return strings.Join(lines, "\n")
}

// complete turns the flags into a plan that can run.
func (f *chaosFlags) complete(cmd *cobra.Command) error {
	for _, name := range []string{"nodes", "prefix", "restart-guard"} {
		if cmd.Flags().Changed(name) {
			return usagef("--%s does not apply to chaos, which starts nodes of its own", name)
		}
	}
	switch {
	case f.plan.Duration <= 0:
		return usagef("--duration must be positive, got %v", f.plan.Duration)
	case f.real:
		f.plan.Kind, f.plan.Options = chaos.Real, []chaos.Option{chaos.WithServer(f.server)}
	case f.server != "":
		return usagef("--server needs --real")
	}
	if !cmd.Flags().Changed("seed") {
		f.plan.Seed = rand.Uint64N(1_000_000)
	}
	err := f.plan.Validate()
	if err != nil && !errors.Is(err, chaos.ErrNoServer) {
		return usageError{err}
	}
	return err
}

func (f *chaosFlags) run(cmd *cobra.Command) error {
	if err := checkWritable(f.report); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	libraries := []*chaos.Library{nil}
	if f.plan.Scenario == "failover" { // the lock that it breaks goes first, for comparison
		libraries = []*chaos.Library{chaos.PlainLock(), nil}
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Scenario %s, seed %d.\n", f.plan.Scenario, f.plan.Seed)
	var reports []*chaos.Report
	for _, library := range libraries {
		plan := f.plan
		plan.Library, plan.Progress = library, progressTo(cmd.ErrOrStderr(), max(2*time.Second, plan.Duration/30))
		report, err := chaos.Run(cmd.Context(), plan)
		if err != nil {
			return err
		}
		reports = append(reports, report)
	}
	return f.conclude(cmd.OutOrStdout(), reports)
}

// conclude prints and saves the reports. The last is redlock's, and decides the outcome.
func (f *chaosFlags) conclude(out io.Writer, reports []*chaos.Report) (err error) {
	if !reports[len(reports)-1].Passed {
		err = fmt.Errorf("a promise was broken, or could not be checked, with seed %d", f.plan.Seed)
	}
	if f.json {
		err = errors.Join(err, json.NewEncoder(out).Encode(reports))
	} else {
		err = errors.Join(err, printVerdicts(out, reports))
	}
	if f.report == "" {
		return err
	}
	page, createErr := os.Create(f.report)
	if createErr != nil {
		return errors.Join(err, createErr)
	}
	return errors.Join(err, chaos.WriteHTML(page, reports...), page.Close())
}

// checkWritable leaves path as it finds it. An empty path passes.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil || missing == nil {
		return err
	}
	return os.Remove(path)
}

func progressTo(w io.Writer, every time.Duration) func(time.Duration, chaos.Counts) {
	next := every
	return func(elapsed time.Duration, counts chaos.Counts) {
		if elapsed >= next {
			next = elapsed + every
			fmt.Fprintf(w, "%7v  %v\n", elapsed.Round(time.Second), counts)
		}
	}
}

func printVerdicts(out io.Writer, reports []*chaos.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, report := range reports {
		fmt.Fprintf(table, "\n%v\n", report)
		for _, check := range report.Checks {
			fmt.Fprintf(table, "  %s\t%s", check.Name, check.Verdict)
			if n := len(check.Findings); n > 1 {
				fmt.Fprintf(table, "  %d times, such as %s", n, oneLine(check.Findings[0]))
			} else if n == 1 {
				fmt.Fprintf(table, "  %s", oneLine(check.Findings[0]))
			}
			fmt.Fprintln(table)
		}
	}
	return table.Flush()
}
