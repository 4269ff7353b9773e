package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

// The widths are fixed because rows are printed as they are found.
const listRow = "%-24s  %-9s  %-16s  %-7s  %-7v  %s\n"

func newListCommand(g *globals) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "list [PATTERN]",
		Short: "List the locks that are held",
		Long: `List the held locks whose names match a Redis glob pattern, one row a holder, in no order.
Any string key with an expiry is listed as a foreign lock; --prefix keeps other data out.`,
		Example: `  redlock list 'order:*'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("list takes one pattern, got %d; quote it so that the shell does not expand it", len(args))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.repeat(cmd, g, func(conn *redlock.Client, out io.Writer) error {
				return writeList(cmd.Context(), out, conn, strings.Join(args, ""), f.json)
			})
		},
	}
	f.addTo(cmd)
	return cmd
}

func writeList(ctx context.Context, out io.Writer, conn *redlock.Client, pattern string, asJSON bool) error {
	started, first := time.Now(), true
	for state, err := range conn.List(ctx, pattern) {
		switch {
		case err != nil:
		case asJSON:
			err = writeJSON(out, viewLock(state, started))
		default:
			err = writeRows(out, state, first)
		}
		if first = false; err != nil {
			return err
		}
	}
	return nil
}

func writeRows(out io.Writer, state redlock.State, withHeading bool) error {
	if withHeading {
		fmt.Fprintf(out, listRow, "NAME", "KIND", "TOKEN", "LEFT", "WAITING", "HOLDER")
	}
	for _, holder := range state.Holders {
		kind, token, left, who := cells(holder)
		if _, err := fmt.Fprintf(out, listRow, word(state.Name), kind, token, left, state.Waiters, who); err != nil {
			return err
		}
	}
	return nil
}

// completeHeldName offers the names that a second's search finds.
func (g *globals) completeHeldName(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	const most = 200
	conn, err := g.connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	for state, err := range conn.List(ctx, typed+"*") {
		if err != nil || len(args) > 0 || len(names) == most {
			break
		}
		// Completion scripts pass what they are given through the shell's expansions.
		if word(state.Name) == state.Name && !strings.ContainsAny(state.Name, "$`\\'!&;|<>(){}[]*?~#") {
			names = append(names, state.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
