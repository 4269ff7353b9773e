// Package process runs child processes that can be frozen and that do not outlive
// their parent.
package process

import (
	"os/exec"
	"runtime"
)

// Process is a started child.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts cmd. On Linux the kernel kills it if this process dies.
func Start(cmd *exec.Cmd) (*Process, error) {
	dieWithParent(cmd)
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To the kernel the parent is this thread, so it has to last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // being killed is the usual end
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Exited is closed once the process has ended and its output has been copied.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process, frozen or not, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}
