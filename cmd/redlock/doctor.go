package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newDoctorCommand(g *globals) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the nodes are fit to hold locks",
		Long: `Examine each node, give the remedy for each problem, and say how many more nodes may fail.
It changes nothing and needs no CONFIG. The exit code is 0 if all is well, 1 if a node has
a problem, and 69 if no lock can be granted.`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := g.connect()
			if err != nil {
				return err
			}
			defer conn.Close()
			health, err := conn.Health(cmd.Context())
			if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
				return err
			}
			for i, n := range health.Nodes {
				if n.State == redlock.NodeGuarded && n.GuardLeft >= g.guard {
					health.Nodes[i].Problems[0] += ", counted from the next lock request; to make one, use 'redlock run probe -- sleep 1'"
				}
			}
			write := writeHealth
			if asJSON {
				write = writeHealthJSON
			}
			switch err := write(cmd.OutOrStdout(), health); {
			case err != nil:
				return err
			case health.Spare < 0:
				return &exitError{code: exitNoQuorum}
			case !health.Fit():
				return &exitError{code: exitFailure}
			}
			return nil
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func writeHealth(out io.Writer, health redlock.Health) error {
	table := newTable(out)
	fmt.Fprint(table, "NODE\tSTATE\tVERSION\tLATENCY\tCLOCK SKEW\tGUARD LEFT\n")
	ready := 0
	for _, n := range health.Nodes {
		measured, guard := "-\t-", "-"
		if n.Latency > 0 {
			measured = fmt.Sprintf("%.2fms\t%+dms", milliseconds(n.Latency), n.ClockSkew.Milliseconds())
		}
		if n.GuardLeft > 0 {
			guard = n.GuardLeft.Round(100 * time.Millisecond).String()
		}
		if n.State == redlock.NodeReady {
			ready++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", word(n.Addr), n.State, cmp.Or(oneLine(n.Version), "-"), measured, guard)
	}
	fmt.Fprintln(table)
	for _, n := range health.Nodes {
		for _, problem := range n.Problems {
			fmt.Fprintf(table, "%s: %s\n", word(n.Addr), oneLine(problem))
		}
	}
	verdict := "Fit"
	if !health.Fit() {
		verdict = "\nUnfit"
	}
	fmt.Fprintf(table, "%s: %d of %d nodes ready; %s.\n", verdict, ready, len(health.Nodes), describeSpare(health.Spare))
	return table.Flush()
}

func describeSpare(spare int) string {
	switch {
	case spare < 0:
		return fmt.Sprintf("no lock can be granted without %d more", -spare)
	case spare == 0:
		return "locks are granted, but the quorum survives no more failures"
	}
	return "the quorum survives " + plural(spare, "more failure")
}

type nodeHealthView struct {
	Addr      string            `json:"addr"`
	State     redlock.NodeState `json:"state"`
	Version   string            `json:"version"`
	Latency   float64           `json:"latencyMs"`
	ClockSkew float64           `json:"clockSkewMs"`
	GuardLeft float64           `json:"guardLeftMs"`
	Problems  []string          `json:"problems"`
}

func writeHealthJSON(out io.Writer, health redlock.Health) error {
	nodes := make([]nodeHealthView, len(health.Nodes))
	for i, n := range health.Nodes {
		problems := make([]string, len(n.Problems))
		for j, problem := range n.Problems {
			problems[j] = oneLine(problem)
		}
		nodes[i] = nodeHealthView{n.Addr, n.State, n.Version, milliseconds(n.Latency), milliseconds(n.ClockSkew), milliseconds(n.GuardLeft), problems}
	}
	return writeJSON(out, struct {
		Fit   bool             `json:"fit"`
		Spare int              `json:"spare"`
		Nodes []nodeHealthView `json:"nodes"`
	}{health.Fit(), health.Spare, nodes})
}
