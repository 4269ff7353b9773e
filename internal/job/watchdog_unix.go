//go:build unix

package job

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const watchdogArgument = "(watchdog)"

// watchdog is a second process that kills the job when this one cannot, being dead or stopped. It has
// its own session, out of reach of what a terminal or a shell sends.
type watchdog struct {
	orders   *os.File
	mark     string // an entry for the job's environment, by which to find it until its group is known
	group    int
	deadline time.Time
}

// order tells the watchdog to kill a group at a time on the machine's monotonic clock, or as soon as
// the pipe closes. It replaces the one before. Group is 0 while the job is being started. The zero order
// dismisses the watchdog.
type order struct {
	Group    int64
	Deadline time.Duration
}

func startWatchdog() (*watchdog, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, watchdogError(err)
	}
	input, orders, err := os.Pipe()
	if err != nil {
		return nil, watchdogError(err)
	}
	defer input.Close()
	mark := "REDLOCK_JOB_" + rand.Text() + "=1"
	const closed = ^uintptr(0) // so that it keeps no reader of this process's output waiting
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{input.Fd(), closed, closed}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if _, err := syscall.ForkExec(program, []string{os.Args[0], watchdogArgument, mark}, attr); err != nil {
		orders.Close()
		return nil, watchdogError(err)
	}
	return &watchdog{orders: orders, mark: mark}, nil
}

// watchdogError hides err's kind: a missing watchdog is not a missing command.
func watchdogError(err error) error { return fmt.Errorf("starting the watchdog: %s", err.Error()) }

func (w *watchdog) killAt(deadline time.Time) {
	if !deadline.Equal(w.deadline) {
		w.deadline = deadline
		w.brief()
	}
}

// watch names the job's group.
func (w *watchdog) watch(group int) {
	w.group = group
	w.brief()
}

// brief sends the current group and deadline.
func (w *watchdog) brief() {
	// In this order, a pause between the two readings makes the deadline earlier and never later.
	now := monotonic()
	w.tell(order{Group: int64(w.group), Deadline: now + time.Until(w.deadline)})
}

func (w *watchdog) dismiss() {
	w.tell(order{})
	w.orders.Close()
}

// tell does not wait for, or fail with, a watchdog that someone has stopped or killed.
func (w *watchdog) tell(o order) {
	if raw, err := w.orders.SyscallConn(); err == nil {
		message, _ := binary.Append(nil, binary.NativeEndian, o) // an order has a fixed size
		_ = raw.Write(func(fd uintptr) bool {
			_, _ = unix.Write(int(fd), message)
			return true
		})
	}
}

// ServeWatchdog must be called at the start of main, because a job's watchdog is the same program run
// again. In such a process it never returns.
func ServeWatchdog() {
	if len(os.Args) != 3 || os.Args[1] != watchdogArgument {
		return
	}
	signal.Ignore(forwarded...) // a signal sent to every process of this name is meant for the job
	var last order
	for last == (order{}) || awaitInput(last.Deadline) {
		var next order
		if err := binary.Read(os.Stdin, binary.NativeEndian, &next); errors.Is(err, io.EOF) {
			break
		} else if err != nil || next == (order{}) {
			os.Exit(0)
		}
		last = next
	}
	if last.Group != 0 {
		killGroup(int(last.Group))
	} else {
		killMarked(os.Args[2])
	}
	os.Exit(0)
}

func killGroup(id int) {
	if id > 1 { // lower ids mean this process's own group, or every process
		_ = unix.Kill(-id, unix.SIGKILL) // there is nobody to tell of a failure
	}
}

// killMarked kills the group of each process that has mark in its environment. A job can start children
// before this process has been told its group. It needs Linux's /proc.
func killMarked(mark string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is valid
	for _, path := range paths {
		if environment, err := os.ReadFile(path); err == nil && bytes.Contains(environment, []byte(mark)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))) // the kernel's names are numbers
			if group, err := unix.Getpgid(pid); err == nil {
				killGroup(group)
			}
		}
	}
}

// awaitInput reports whether there is an order, or the end of them, to read by the deadline. One that
// is already there counts even after it.
func awaitInput(deadline time.Duration) bool {
	for {
		left := max(deadline-monotonic(), 0)
		ready, err := unix.Poll([]unix.PollFd{{Events: unix.POLLIN}}, int(min(left, time.Minute).Milliseconds()))
		if ready > 0 || err == nil && left < time.Millisecond {
			return ready > 0
		}
	}
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every supported system has this clock
	return time.Duration(now.Nano())
}
