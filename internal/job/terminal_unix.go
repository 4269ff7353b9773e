//go:build unix

package job

import (
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is this process's controlling terminal, or nil if it has none. Its methods ignore errors,
// which mean that it has hung up.
type terminal struct {
	fd    int
	modes *term.State // nil if another job had the terminal at the start
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	t := &terminal{fd: fd}
	if t.heldBy(ownGroup()) {
		t.modes, _ = term.GetState(fd)
	}
	return t
}

func interactive() bool { return term.IsTerminal(unix.Stdin) && term.IsTerminal(unix.Stdout) }

// heldBy reports whether a process group is in the foreground.
func (t *terminal) heldBy(group int) bool {
	if t == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	// The kernel writes 32 bits, which on a big-endian machine are the upper half.
	return err == nil && (foreground == group || int64(foreground)>>32 == int64(group))
}

func (t *terminal) giveTo(group int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }

// restore undoes the modes that a killed editor or pager leaves behind.
func (t *terminal) restore() {
	if t.modes != nil {
		_ = term.Restore(t.fd, t.modes)
	}
}
