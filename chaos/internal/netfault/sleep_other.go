//go:build !linux

package netfault

import "time"

func sleepPrecisely(d time.Duration) { time.Sleep(d) }
