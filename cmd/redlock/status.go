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

func newStatusCommand(g *globals) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:               "status NAME",
		Short:             "Show who holds a lock, who waits, and what each node says",
		Args:              oneName,
		ValidArgsFunction: g.completeHeldName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.repeat(cmd, g, func(conn *redlock.Client, out io.Writer) error {
				state, err := conn.Inspect(cmd.Context(), args[0])
				if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
					return err
				}
				if !f.json {
					return cmp.Or(writeStatus(out, state, err == nil), err)
				}
				view := viewLock(state, time.Now())
				view.Nodes, view.Error = viewNodes(state.Nodes), errorText(err)
				return cmp.Or(writeJSON(out, view), err)
			})
		},
	}
	f.addTo(cmd)
	return cmd
}

func writeStatus(out io.Writer, state redlock.State, certain bool) error {
	summary := "is free"
	switch {
	case !certain:
		summary = "is in doubt, as too few nodes answered"
	case len(state.Holders) > 0:
		summary = "has " + plural(len(state.Holders), "holder")
	}
	table := newTable(out)
	fmt.Fprintf(table, "%s %s; %d waiting\n", word(state.Name), summary, state.Waiters)
	if len(state.Holders) > 0 {
		fmt.Fprint(table, "\nKIND\tTOKEN\tLEFT\tHOLDER\n")
	}
	for _, holder := range state.Holders {
		kind, token, left, who := cells(holder)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", kind, token, left, who)
	}
	fmt.Fprint(table, "\nNODE\tWAITING\tHAS\n")
	for _, node := range state.Nodes {
		fmt.Fprintf(table, "%s\t%s\n", word(node.Addr), describeView(node))
	}
	return table.Flush()
}

func describeView(node redlock.NodeView) string {
	switch {
	case node.Err != nil:
		return "-\t" + explain(node.Err)
	case len(node.Holders) == 0:
		return fmt.Sprintf("%d\tnothing", node.Waiters)
	case len(node.Holders) > 1:
		return fmt.Sprintf("%d\t%d holders", node.Waiters, len(node.Holders))
	}
	kind, token, left, who := cells(node.Holders[0])
	return fmt.Sprintf("%d\t%s %s %s %s", node.Waiters, kind, token, left, who)
}
