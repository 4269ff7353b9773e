package job

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	ServeWatchdog()
	m.Run()
}

func TestAJobIsKilledBeforeItsGroupIsKnown(t *testing.T) {
	sleeper := func(t *testing.T, entry string) *exec.Cmd {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "sleep", "10")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), entry), &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, cmd.Start())
		return cmd
	}
	for name, fail := range map[string]func(*watchdog){
		"killed":  func(dog *watchdog) { dog.orders.Close() },
		"stopped": func(dog *watchdog) { dog.killAt(time.Now().Add(200 * time.Millisecond)) },
	} {
		t.Run(name, func(t *testing.T) {
			dog, err := startWatchdog()
			require.NoError(t, err)
			defer dog.orders.Close()
			dog.killAt(time.Now().Add(time.Hour))
			job, other := sleeper(t, dog.mark), sleeper(t, "REDLOCK_JOB_OTHER=1")
			fail(dog)
			require.ErrorContains(t, job.Wait(), "signal: killed")
			require.NoError(t, other.Process.Signal(syscall.SIGTERM))
			require.ErrorContains(t, other.Wait(), "signal: terminated")
		})
	}
}
