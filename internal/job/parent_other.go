//go:build unix && !linux

package job

import "syscall"

func bindToParent(*syscall.SysProcAttr) {}
