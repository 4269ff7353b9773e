package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// shell is an interactive bash on a pseudo-terminal, in which $RUN is redlock run.
type shell struct {
	*rig
	keyboard *os.File
	screen   transcript
}

func newShell(t *testing.T) *shell {
	t.Helper()
	s := &shell{rig: newRig(t)}
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	require.NoError(t, err)
	s.keyboard = os.NewFile(uintptr(master), "terminal")
	require.NoError(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer tty.Close()

	cmd := s.prepare(exec.Command("bash", "--norc", "--noediting", "-i"))
	cmd.Env = append(cmd.Env, "HISTFILE=", "LC_ALL=C", "PS1=[$?] ", "RUN="+s.program+" --restart-guard=0 --node-timeout=2s run")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
	s.launch(cmd)
	t.Cleanup(func() { s.keyboard.Close() })
	go func() { _, _ = io.Copy(&s.screen, s.keyboard) }()
	s.press("stty -echo; echo silent$?\n", "silent0\r\n[0] ")
	return s
}

// press types the keys, and waits for text to appear after them. It returns all that has.
func (s *shell) press(keys, text string) string {
	s.Helper()
	s.screen.mu.Lock()
	s.screen.text.Reset()
	s.screen.mu.Unlock()
	_, err := s.keyboard.WriteString(keys)
	require.NoError(s, err)
	s.await(&s.screen, text)
	return s.screen.String()
}

const (
	ctrlC, ctrlD, ctrlZ = "\x03", "\x04", "\x1a"
	parrot              = `sh -c 'echo ready; exec sed -u s/^/got-/'`
)

func TestAnInteractiveCommandHasTheTerminal(t *testing.T) {
	for name, pipe := range map[string]string{"alone": "", "in a pipeline": " | cat"} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.press("$RUN x -- "+parrot+pipe+"\n", "ready")
			s.press("one\n", "got-one")
			assert.Contains(t, s.press(ctrlZ, "Stopped"), "resume within")
			s.press("fg\ntwo\n", "got-two")
			s.press(ctrlD, "[0] ")
			assert.Empty(t, s.status("x").Holders)
		})
	}
}

func TestCtrlCEndsTheScriptToo(t *testing.T) {
	s := newShell(t)
	for _, redirect := range []string{"", "</dev/null"} {
		s.press(`bash -c '$RUN x -- sh -c "echo ready; exec sleep 30" `+redirect+`; echo went on'`+"\n", "ready")
		assert.NotContains(t, s.press(ctrlC, "] "), "went on")
		assert.Empty(t, s.status("x").Holders)
	}
}

func TestAScriptGetsTheTerminalBack(t *testing.T) {
	s := newShell(t)
	s.press(`sh -c '$RUN x -- true; echo ready; read line; echo got-$line'`+"\n", "ready")
	s.press("one\n", "got-one")
}

func TestACommandSuspendedPastItsLeaseNeverResumes(t *testing.T) {
	s := newShell(t)
	s.press("$RUN --ttl 1 x -- sh -c 'trap \"echo resumed\" CONT; echo ready; sleep 30 & wait' </dev/null\n", "ready")
	s.press(ctrlZ, "Stopped")
	s.ok("run", "x", "--", "true")
	assert.NotContains(t, s.press("fg >/dev/null\n", "[70] "), "resumed")
}

func TestCtrlZDoesNotStrandProcessesLeftBehind(t *testing.T) {
	s := newShell(t)
	s.press("$RUN x -- sh -c 'head -n1 </dev/tty &'\n", "left running")
	s.press(ctrlZ+"one\n", "[0] ")
}
