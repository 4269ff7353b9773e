// Command bench measures redlock beside its peers on real Redis servers: those
// given with --nodes, or its own on loopback, which need redis-server on the PATH.
//
// The contestants are listed in contestants.go and the suites, with their
// targets, in suites.go. Run it with --help for the flags. "bench safety"
// compares the libraries under injected faults instead.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"
)

func main() {
	silenceLibraries()
	if err := dispatch(); err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// silenceLibraries keeps warnings about the faults that cells inject out of the progress.
func silenceLibraries() {
	logging.Disable()
	slog.SetLogLoggerLevel(slog.LevelError)
}

func dispatch() error {
	if isWorker() {
		return serveWorker(os.Stdin, os.Stdout)
	}
	if len(os.Args) > 1 && os.Args[1] == safetyCommand {
		return runSafety(os.Args[2:], os.Stdout, os.Stderr)
	}
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	if len(opts.saved) > 0 {
		rep, err := loadReports(opts.saved)
		if err != nil {
			return err
		}
		return errors.Join(opts.print(rep, os.Stdout), opts.save(rep))
	}
	if opts.suites = runnable(opts.suites, opts.nodes, os.Stderr); len(opts.suites) == 0 {
		return errors.New("every chosen cell was skipped")
	}
	fmt.Fprintf(os.Stderr, "this takes about %v\n", (guardTime + estimate(opts.suites)).Round(5*time.Second))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bed, err := startTestbed(ctx, opts.nodes, os.Stderr)
	if err != nil {
		return err
	}
	return errors.Join(benchmark(ctx, bed, opts, os.Stdout), bed.close())
}

// benchmark runs the chosen suites and reports them, as far as they got if ctx ends. A missed
// target is a result; a failed run or broken exclusion is an error, returned after the report is out.
func benchmark(ctx context.Context, bed *testbed, opts options, out io.Writer) error {
	stopProfile, err := startProfile(opts.cpuProfile)
	if err != nil {
		return err
	}
	defer stopProfile()

	rep, err := newReport(ctx, bed)
	if err != nil {
		return err
	}
	if err := opts.save(rep); err != nil { // a bad path should not show only at the end
		return err
	}
	var unsaved error
	for _, s := range opts.suites {
		if result := runSuite(ctx, bed, s, opts.cpuProfile); len(result.Cells) > 0 {
			rep.Suites = append(rep.Suites, result)
			unsaved = opts.save(rep)
		}
	}
	return errors.Join(opts.print(rep, out), unsaved, rep.check(), context.Cause(ctx))
}

// startProfile profiles this process into path, unless path is empty.
func startProfile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, nil
}
