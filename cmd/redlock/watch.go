package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/redlock/redlock"
)

const clearScreen = "\x1b[H\x1b[2J"

// reportFlags are the flags of a report that can be repeated.
type reportFlags struct {
	json, watch bool
	interval    seconds
}

func (f *reportFlags) addTo(cmd *cobra.Command) {
	f.interval = seconds(time.Second)
	addJSONFlag(cmd, &f.json)
	cmd.Flags().BoolVar(&f.watch, "watch", false, "repeat until interrupted")
	cmd.Flags().Var(&f.interval, "interval", "pause between the reports of --watch")
}

func addJSONFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "json", false, "print JSON, one object a line")
}

// repeat makes a report once, or with --watch until it is interrupted, through outages too.
func (f *reportFlags) repeat(cmd *cobra.Command, g *globals, report func(*redlock.Client, io.Writer) error) error {
	switch {
	case cmd.Flags().Changed("interval") && !f.watch:
		return usagef("--interval needs --watch")
	case f.interval == 0:
		return usagef("--interval must be above 0")
	}
	conn, err := g.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, out := cmd.Context(), bufio.NewWriter(cmd.OutOrStdout())
	for {
		if f.watch && !f.json {
			if file, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
				fmt.Fprint(out, clearScreen)
			}
			fmt.Fprintf(out, "--- %s\n", time.Now().Format(time.DateTime))
		}
		err := report(conn, out)
		if f.watch && ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, redlock.ErrInvalid) {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if !f.watch || err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
			return err
		}
		if err != nil {
			noticef(cmd.ErrOrStderr(), "%s", explain(err))
		}
		select {
		case <-time.After(time.Duration(f.interval)):
		case <-ctx.Done():
			return nil
		}
	}
}
