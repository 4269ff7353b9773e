package job

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const killedStatus = 137

// group is a job object. Windows kills what is in it when this process's handle closes.
type group struct {
	object  windows.Handle
	signals chan os.Signal
	changes chan int // the command's exit status
	exited  bool
	status  int
}

// ServeWatchdog does nothing: the job object is the watchdog.
func ServeWatchdog() {}

func start(j Job, _ time.Time) (*group, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a job object: %w", err)
	}
	g := &group{object: object, signals: make(chan os.Signal, 1), changes: make(chan int)}
	signal.Notify(g.signals, os.Interrupt, syscall.SIGTERM)
	cmd := &exec.Cmd{
		Path: j.Path, Args: j.Args, Env: j.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// It must start no process before it is in the job object.
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	if err = cmd.Start(); err == nil {
		if err = g.adopt(cmd.Process.Pid); err != nil {
			_ = cmd.Process.Kill() // it has not run yet
		}
	}
	if err != nil {
		g.finish()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the status says it all
		g.changes <- cmd.ProcessState.ExitCode()
	}()
	return g, nil
}

// adopt puts a suspended process in the job object, and lets it run.
func (g *group) adopt(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(g.object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(g.object, process); err != nil {
		return err
	}
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (g *group) changed(status int) (suspend bool) {
	g.exited, g.status = true, status
	return false
}

// The console sends Ctrl-C to the command itself, and Windows has no TERM and no job control.
func (*group) forward(os.Signal) {}
func (*group) terminate() bool   { return false }
func (*group) suspend()          {}
func (*group) killAt(time.Time)  {}

func (g *group) kill() error { return windows.TerminateJobObject(g.object, killedStatus) }

func (g *group) empty() bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	err := windows.QueryInformationJobObject(g.object, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err != nil || accounting.active == 0 // finish kills what could not be counted
}

func (g *group) finish() Result {
	_ = windows.CloseHandle(g.object) // the handle is valid
	return Result{Code: g.status}
}
