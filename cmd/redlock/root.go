package main

import (
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

const nodesVariable = "REDLOCK_NODES"

// globals are the flags that every subcommand shares.
type globals struct {
	nodeLists []string
	prefix    string
	guard     time.Duration
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "redlock",
		Short:             "A quorum lock on independent Redis nodes",
		Args:              unknownCommand,
		RunE:              func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},

		SuggestionsMinimumDistance: 2,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	g := &globals{}
	flags := root.PersistentFlags()
	// The variable is not the flag's default, because help would print its passwords.
	flags.StringArrayVar(&g.nodeLists, "nodes", nil,
		"`list` of host:port or redis:// URLs, split at commas and white space (default $"+nodesVariable+")")
	flags.StringVar(&g.prefix, "prefix", "", "`text` put before a lock's name to make its key")
	flags.DurationVar(&g.guard, "restart-guard", 10*time.Second,
		"how long a node that may have lost locks has no vote; all clients must agree, and 0 turns it off")

	root.AddCommand(newChaosCommand())
	root.AddCommand(newDemoCommand(g))
	return root
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return usagef("unknown command %q; did you mean %q?", args[0], similar[0])
	}
	return usagef("unknown command %q", args[0])
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("%s takes no arguments, got %q; separate nodes with commas or quote the list", cmd.Name(), args[0])
	}
	return nil
}

// nodes returns the addresses in --nodes, or else in the environment. It returns none
// only if neither was given.
func (g *globals) nodes() ([]string, error) {
	source, list := "--nodes", strings.Join(g.nodeLists, ",")
	if len(g.nodeLists) == 0 {
		if source, list = nodesVariable, os.Getenv(nodesVariable); list == "" {
			return nil, nil
		}
	}
	nodes := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(nodes) == 0 {
		return nil, usagef("%s names no node", source)
	}
	return nodes, nil
}

// open returns a client of the nodes with the global settings, followed by opts.
func (g *globals) open(nodes []string, opts ...redlock.Option) (*redlock.Client, error) {
	return redlock.Open(nodes, append([]redlock.Option{redlock.WithPrefix(g.prefix), redlock.WithRestartGuard(g.guard)}, opts...)...)
}
