// Command bench measures redlock beside its peers on five real Redis servers,
// which it starts on loopback. It needs redis-server on the PATH.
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bed, err := startTestbed(os.Stderr)
	if err != nil {
		return err
	}
	defer bed.close()
	return benchmark(ctx, bed, opts, os.Stdout)
}

// benchmark runs the chosen suites and reports them. A missed target is a
// result; broken exclusion is an error, returned after the report is out.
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
	for _, s := range opts.suites {
		result, err := runSuite(ctx, bed, s, opts.cpuProfile)
		if err != nil {
			return err
		}
		rep.Suites = append(rep.Suites, result)
	}
	return errors.Join(writeReport(rep, opts.jsonPath, out), rep.checkExclusion())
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
