package netfault

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepPrecisely waits on a timerfd, which wakes the network poller on time without
// tying up a thread. If that fails it falls back on time.Sleep.
func sleepPrecisely(d time.Duration) {
	end := time.Now().Add(d)
	if fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err == nil {
		timer := os.NewFile(uintptr(fd), "timerfd")
		if unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
			_, _ = timer.Read(make([]byte, 8))
		}
		timer.Close()
	}
	time.Sleep(time.Until(end))
}
