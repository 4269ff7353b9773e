package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

const forceRisk = "a holder that is alive works on until its next renewal, so two may run at once; only fencing tokens protect the resource meanwhile"

func newRevokeCommand(g *globals) *cobra.Command {
	var force, asJSON bool
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a lock away from its holders",
		Long: `Make a lock unrenewable. It comes free when each holder has noticed and let go, or when
its lease must have run out, so there are never two holders. Another program's key is
left alone, with exit code 75.`,
		Args:              oneName,
		ValidArgsFunction: g.completeHeldName,
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, err := g.connect()
			if err != nil {
				return err
			}
			defer conn.Close()
			before, err := conn.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			revoke := conn.Revoke
			if force {
				revoke = conn.ForceRevoke
			}
			if err := revoke(cmd.Context(), args[0]); err != nil {
				return err
			}
			if force && len(before.Holders) > 0 {
				noticef(cmd.ErrOrStderr(), "warning: %s", forceRisk)
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), struct {
					lockView
					Forced bool `json:"forced"`
				}{viewLock(before, time.Now()), force})
			}
			return writeRevoked(cmd.OutOrStdout(), before, force, g.guard)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "delete the lock at once, at the risk of two holders")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func writeRevoked(out io.Writer, before redlock.State, forced bool, guard time.Duration) error {
	var text strings.Builder
	for _, holder := range before.Holders {
		kind, token, _, who := cells(holder)
		fmt.Fprintf(&text, "revoked %s from %s (%s, token %s)\n", word(before.Name), who, kind, token)
	}
	switch {
	case len(before.Holders) == 0:
		fmt.Fprintf(&text, "%s was not held\n", word(before.Name))
	case forced:
	case guard > 0:
		fmt.Fprintf(&text, "it comes free when its holders let go, or in about %v at most\n", guard)
	default:
		text.WriteString("it comes free when its holders let go, or when its TTL runs out\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
