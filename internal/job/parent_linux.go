package job

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent has the kernel kill the command if this process dies, even together with its watchdog.
// It also adopts the command's orphans, which a container's first process may never reap.
func bindToParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = unix.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // failing that, init adopts them
}
