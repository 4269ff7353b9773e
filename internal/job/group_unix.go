//go:build unix

package job

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
	unix.SIGALRM, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

// group is the process group that a job's command leads.
type group struct {
	*watchdog
	id       int
	terminal *terminal
	signals  chan os.Signal
	changes  chan unix.WaitStatus // of the leader
	exited   bool
	status   unix.WaitStatus

	wantsTerminal bool
	interrupted   bool // this process got a SIGINT, and passed it on
	stopAsked     bool // likewise a SIGTSTP, on which the leader has yet to stop
}

func start(j Job, deadline time.Time) (*group, error) {
	dog, err := startWatchdog()
	if err != nil {
		return nil, err
	}
	g := &group{watchdog: dog, terminal: openTerminal(), signals: make(chan os.Signal, 16), changes: make(chan unix.WaitStatus)}
	for _, sig := range forwarded {
		if !signal.Ignored(sig) { // as under nohup, which the command is to inherit
			signal.Notify(g.signals, sig)
		}
	}
	dog.killAt(deadline)
	attr := &syscall.ProcAttr{Env: append(slices.Clip(j.Env), dog.mark), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	bindToParent(attr.Sys)
	// In a pipeline another command may need the terminal, so there the job gets it only on demand.
	if g.wantsTerminal = interactive(); g.wantsTerminal && g.terminal.heldBy(ownGroup()) {
		attr.Sys.Foreground, attr.Sys.Ctty = true, g.terminal.fd
	}
	g.id, err = syscall.ForkExec(j.Path, j.Args, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line, which a shell would run
		g.id, err = syscall.ForkExec("/bin/sh", append([]string{"sh", j.Path}, j.Args[1:]...), attr)
	}
	if err == nil {
		dog.watch(g.id)
		go g.reap()
	}
	signal.Ignore(unix.SIGTTOU) // to write to the terminal, and take it back, from the background
	if err != nil {
		if attr.Sys.Foreground {
			g.terminal.giveTo(ownGroup())
		}
		dog.dismiss()
		return nil, err
	}
	return g, nil
}

// reap waits for every child, adopted ones too: as zombies they would keep the group from being empty.
func (g *group) reap() {
	for leaderless := false; ; {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil); {
		case pid == g.id:
			leaderless = !status.Stopped()
			g.changes <- status
		case leaderless && status.Stopped() && status.StopSignal() == unix.SIGTSTP:
			_ = g.send(unix.SIGCONT) // no shell knows of these processes, so none would resume them
		case err != nil && !errors.Is(err, unix.EINTR):
			return
		}
	}
}

// changed notes that the leader has exited or stopped, and reports whether to suspend with it.
func (g *group) changed(status unix.WaitStatus) (suspend bool) {
	if !status.Stopped() {
		g.exited, g.status = true, status
		return false
	}
	forTerminal := status.StopSignal() == unix.SIGTTIN || status.StopSignal() == unix.SIGTTOU
	g.wantsTerminal = g.wantsTerminal || forTerminal
	session, _ := unix.Getsid(0) // cannot fail for this process
	switch {
	case forTerminal && g.terminal.heldBy(ownGroup()):
		g.forward(unix.SIGCONT)
	case !forTerminal && !g.stopAsked && !g.terminal.heldBy(g.id):
		// Whoever stopped it will continue it. The lock stays held.
	case session != ownGroup():
		return true
	case !forTerminal:
		g.forward(unix.SIGCONT) // no shell is there to resume a suspended job
	}
	return false
}

// suspend stops this process, so that the shell sees its job stop. SIGCONT is then forwarded.
func (g *group) suspend() {
	if g.terminal.heldBy(g.id) {
		g.terminal.giveTo(ownGroup())
	}
	target := 0 // the terminal's signal missed the rest of this process's own group
	if g.stopAsked {
		target = os.Getpid()
	}
	_ = unix.Kill(target, unix.SIGSTOP) // cannot fail for this process
}

func (g *group) forward(sig os.Signal) {
	switch sig {
	case unix.SIGINT:
		g.interrupted = true
	case unix.SIGTSTP:
		g.stopAsked = true
	case unix.SIGCONT:
		g.stopAsked = false
		if g.wantsTerminal && g.terminal.heldBy(ownGroup()) {
			g.terminal.giveTo(g.id)
		}
	}
	_ = g.send(sig.(syscall.Signal)) // kill reports a group that takes no signals
}

func (g *group) send(sig syscall.Signal) error {
	if err := unix.Kill(-g.id, sig); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// terminate asks the group to end, and reports whether this system has a way to ask.
func (g *group) terminate() bool {
	g.forward(unix.SIGTERM)
	g.forward(unix.SIGCONT) // a stopped process could not act on it
	return true
}

func (g *group) kill() error { return g.send(unix.SIGKILL) }

func (g *group) empty() bool { return errors.Is(unix.Kill(-g.id, 0), unix.ESRCH) }

// finish cleans up after an empty group. Signals stay caught, so that none cuts the release short.
func (g *group) finish() Result {
	g.dismiss()
	hadTerminal := g.terminal.heldBy(g.id)
	if hadTerminal {
		g.terminal.giveTo(ownGroup())
	}
	if !g.status.Signaled() {
		return Result{Code: g.status.ExitStatus()}
	}
	if hadTerminal {
		g.terminal.restore()
	}
	result := Result{Code: 128 + int(g.status.Signal())}
	switch {
	case g.status.Signal() != unix.SIGINT:
	case g.interrupted:
		result.Reraise = func() { interrupt(os.Getpid()) }
	case hadTerminal:
		result.Reraise = func() { interrupt(0) } // Ctrl-C missed the script that started this process
	}
	return result
}

func interrupt(target int) {
	signal.Reset(unix.SIGINT)
	_ = unix.Kill(target, unix.SIGINT) // cannot fail for this process
	time.Sleep(time.Second)            // another thread may be the one to take it
}

func ownGroup() int {
	id, _ := unix.Getpgid(0) // cannot fail for this process
	return id
}
