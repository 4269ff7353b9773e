package main

import (
	"syscall"
	"time"
)

// processCPU is the processor time that this process has used, plus a constant.
func processCPU() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess() // a constant handle, always valid
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user)
	return time.Duration(kernel.Nanoseconds() + user.Nanoseconds())
}
