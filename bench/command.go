package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const libraryModule = "github.com/redlock/redlock"

// A commandLine returns a command that takes name, runs true and unlocks.
type commandLine func(ctx context.Context, t trial, name string) *exec.Cmd

func redlockRun(ctx context.Context, t trial, name string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.bed.binary, "run", name, "--", "true")
	cmd.Env = append(os.Environ(), "REDLOCK_NODES="+strings.Join(t.addrs, ",")) // arguments would show passwords
	return cmd
}

func etcdctlLock(ctx context.Context, t trial, name string) *exec.Cmd {
	return exec.CommandContext(ctx, "etcdctl", "--endpoints", strings.Join(t.addrs, ","), "lock", name, "true")
}

// A commandLocker runs a whole command in Lock, and leaves Unlock nothing to do.
type commandLocker struct{ trial }

func (l commandLocker) Lock(ctx context.Context, name string) (lease, error) {
	_, err := output(l.contestant.commandLine(ctx, l.trial, name))
	return leases{}, err
}

func (commandLocker) Close() error { return nil }

// runCommandLine times a command from its start to its exit.
func runCommandLine(ctx context.Context, t trial) (outcome, error) {
	if err := t.bed.buildBinary(ctx); err != nil {
		return outcome{}, err
	}
	s := newSession(t, commandLocker{t})
	start := time.Now()
	if err := lockOnce(ctx, s.client, s.names.next()); err != nil {
		return outcome{}, err
	}
	if err := s.probeExclusion(ctx, 3*time.Since(start)); err != nil {
		return outcome{}, err
	}
	if err := s.begin(); err != nil {
		return outcome{}, err
	}
	s.measure(ctx, s.lockNewName, s.untilTheEnd)
	delete(s.run.Figures, allocsPerLock) // they are this process's, not the command's
	return s.run, nil
}

// buildBinary builds the redlock command from the source that this module uses.
func (b *testbed) buildBinary(ctx context.Context) error {
	if b.binary != "" {
		return nil
	}
	source, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", libraryModule))
	if err != nil {
		return fmt.Errorf("find the redlock command's source (run this from bench/): %w", err)
	}
	dir, err := os.MkdirTemp("", "redlock-bench-")
	if err != nil {
		return err
	}
	binary := filepath.Join(dir, "redlock.exe") // Windows needs the suffix, and the others ignore it
	if _, err := output(exec.CommandContext(ctx, "go", "-C", source, "build", "-o", binary, "./cmd/redlock")); err != nil {
		_ = os.RemoveAll(dir) // the build's error is the one to report
		return fmt.Errorf("build the redlock command: %w", err)
	}
	b.binary = binary
	return nil
}

func (b *testbed) removeBinary() error {
	if b.binary == "" {
		return nil
	}
	return os.RemoveAll(filepath.Dir(b.binary))
}

// output runs cmd and returns what it printed, which an error includes too.
func output(cmd *exec.Cmd) (string, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(bytes.TrimSpace(printed)), nil
}
