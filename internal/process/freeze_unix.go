//go:build unix

package process

import "syscall"

// SetFrozen sends SIGSTOP or SIGCONT.
func (p *Process) SetFrozen(frozen bool) error {
	if frozen {
		return p.cmd.Process.Signal(syscall.SIGSTOP)
	}
	return p.cmd.Process.Signal(syscall.SIGCONT)
}
