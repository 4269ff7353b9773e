// Package job runs a command, and the processes that it starts, for no longer than a lease lasts.
//
// It is for a program's main function: a job takes over the process's signals, its terminal and the
// reaping of its children, so there can be only one.
package job

import (
	"context"
	"fmt"
	"time"
)

// Lease is the right to run.
type Lease interface {
	// Until is when the right ends. It may move on.
	Until() time.Time
	// Context ends when the right does, which may be without warning.
	Context() context.Context
}

// Job is a command to run with this process's standard input, output and error.
type Job struct {
	Path string
	Args []string // the first is the command's name
	Env  []string
	// Span is how long the lease lasts after a renewal. The job gets TERM when three tenths of it are
	// left, and KILL at one tenth.
	Span time.Duration
	// Notice prints one line for the user.
	Notice func(format string, args ...any)
}

// Result is how a job ended.
type Result struct {
	Code     int  // the command's exit status, or 128 plus the signal that ended it
	CutShort bool // it was told to end, or killed, because the lease was running out or had ended
	// Reraise, if set, ends this process by the interrupt that ended the command. Only that makes
	// a shell leave the loop or script it is in. Call it last.
	Reraise func()
}

const (
	longestSpan   = time.Minute            // keeps the margins of a long lease within reason
	longestNap    = 250 * time.Millisecond // timers stand still while the machine is suspended
	stragglerPoll = 10 * time.Millisecond
)

// Run starts the job and returns when the last of its processes has ended. The error is from starting it.
func (j Job) Run(lease Lease) (Result, error) {
	s := supervisor{Job: j, lease: lease, tenth: min(j.Span, longestSpan) / 10}
	if time.Until(lease.Until()) <= s.tenth {
		return Result{CutShort: true}, nil
	}
	var err error
	if s.group, err = start(j, s.backstop(lease.Until())); err != nil {
		return Result{}, fmt.Errorf("cannot run %q: %w", j.Args[0], err)
	}
	s.supervise()
	result := s.group.finish()
	result.CutShort = s.terminated || s.killed
	return result, nil
}

type supervisor struct {
	Job
	lease              Lease
	tenth              time.Duration
	group              *group
	terminated, killed bool
}

// backstop is when the watchdog acts if this process has not.
func (s *supervisor) backstop(until time.Time) time.Time { return until.Add(-s.tenth * 3 / 4) }

func (s *supervisor) supervise() {
	ended := s.lease.Context().Done()
	var exitedAt time.Time
	explained := false
	for {
		nap := s.enforce()
		if s.group.exited {
			if s.group.empty() {
				return
			}
			nap = min(nap, stragglerPoll)
			if exitedAt.IsZero() {
				exitedAt = time.Now()
			} else if !explained && time.Since(exitedAt) > time.Second {
				explained = true
				s.Notice("the command has exited; waiting for the processes that it left running")
			}
		}
		select {
		case <-time.After(nap):
		case <-ended:
			ended = nil
		case change := <-s.group.changes:
			if s.group.changed(change) {
				left := time.Until(s.lease.Until()) - 3*s.tenth
				s.Notice("suspended, so the lock is not renewed; resume within %v or the command is ended", left.Truncate(100*time.Millisecond))
				s.group.suspend()
			}
		case sig := <-s.group.signals:
			s.enforce() // a job whose lease ran out while it was suspended must not run again
			s.group.forward(sig)
		}
	}
}

// enforce sends the signal that is due, if any, and returns how soon to look again.
func (s *supervisor) enforce() time.Duration {
	until := s.lease.Until()
	left, nap := time.Until(until), min(s.tenth, longestNap)
	switch {
	case s.killed:
		return nap
	case left <= s.tenth:
		s.killed = true
		if err := s.group.kill(); err != nil {
			s.Notice("cannot kill the command, which runs on without the lock: %v", err)
		}
		return nap
	case left <= 3*s.tenth && !s.terminated:
		s.terminated = s.group.terminate()
	}
	s.group.killAt(s.backstop(until))
	if left > 3*s.tenth {
		return min(nap, left-3*s.tenth)
	}
	return min(nap, left-s.tenth)
}
