package main

import (
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
)

const nodesVariable = "REDLOCK_NODES"

// globals are the flags that every subcommand shares.
type globals struct {
	nodeLists   []string
	prefix      string
	guard       time.Duration
	nodeTimeout time.Duration
	tls         tlsFiles
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "redlock",
		Short:         "A quorum lock on independent Redis nodes",
		Args:          unknownCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),

		SuggestionsMinimumDistance: 2,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	g := &globals{}
	flags := root.PersistentFlags()
	// The variable is not the flag's default, because help would print its passwords.
	flags.StringArrayVar(&g.nodeLists, "nodes", nil,
		"`list` of host:port or redis:// URLs, split at commas and white space (default $"+nodesVariable+")")
	flags.StringVar(&g.prefix, "prefix", "", "`text` put before a lock's name to make its key")
	flags.Var(secondsIn(&g.guard, 10*time.Second), "restart-guard",
		"how long a node that may have lost locks has no vote; all clients must agree, and 0 turns it off")
	flags.Var(secondsIn(&g.nodeTimeout, 500*time.Millisecond), "node-timeout", "how long a node may take to connect or answer before it counts as down")
	flags.StringVar(&g.tls.ca, "tls-ca", "", "PEM `file` of the CAs to trust for rediss:// nodes (default the system's)")
	flags.StringVar(&g.tls.cert, "tls-cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&g.tls.key, "tls-key", "", "PEM `file` of that certificate's key")

	root.AddCommand(newChaosCommand())
	root.AddCommand(newDemoCommand(g))
	root.AddCommand(newRunCommand(g), newStatusCommand(g), newListCommand(g), newRevokeCommand(g), newDoctorCommand(g), newDevCommand(g))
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

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("%s takes the name of one lock, got %s", cmd.Name(), plural(len(args), "argument"))
	}
	return nil
}

// addCompletionCommand adds cobra's own, but makes an unknown shell an error. The root's output must be set.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = unknownCommand, root.RunE, root.SuggestionsMinimumDistance
			for _, shell := range cmd.Commands() {
				shell.Args = unknownCommand
			}
		}
	}
}

// version is the module's, as go install and go build record it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
