package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock/chaos"
)

func newDevCommand(g *globals) *cobra.Command {
	var realServers, asJSON bool
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Start five throw-away local nodes to try things against",
		Long: `Start five nodes on free loopback ports, print the line that points redlock at them,
and run until interrupted. They are embedded in this process and keep nothing.`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("nodes") {
				return usagef("--nodes does not apply to dev, which starts nodes of its own")
			}
			start := chaos.StartEmbedded
			if realServers {
				start = chaos.StartReal
			}
			cluster, err := start(demoNodes, chaos.WithUptime(max(g.guard, 0)+time.Hour))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, cluster.Close()) }()
			if asJSON {
				err = writeJSON(cmd.OutOrStdout(), map[string][]string{"nodes": cluster.Addrs()})
			} else {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", nodesVariable, strings.Join(cluster.Addrs(), ","))
			}
			if err != nil {
				return err
			}
			noticef(cmd.ErrOrStderr(), "%d nodes are up until Ctrl-C; point another shell at them and try: redlock run demo -- date", demoNodes)
			if realServers && g.guard > 0 {
				noticef(cmd.ErrOrStderr(), "the servers are new, so a first lock may wait out the restart guard of %v", g.guard)
			}
			<-cmd.Context().Done()
			return nil
		},
	}
	cmd.Flags().BoolVar(&realServers, "real", false, "start redis-server processes ($REDLOCK_REDIS_SERVER, or from the PATH)")
	addJSONFlag(cmd, &asJSON)
	return cmd
}
