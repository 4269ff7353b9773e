package redlock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheClockCountsTimeSpentSuspendedAndNeverGoesBack(t *testing.T) {
	var c clock
	machine := time.Now()
	c.start(func() time.Time { return machine })
	for _, step := range []struct {
		why                   string
		monotonic, wall, want time.Duration
	}{
		{"running", time.Second, time.Second, time.Second},
		{"suspended", time.Second, time.Minute, time.Minute},
		{"wall clock set back", time.Second, -time.Hour, time.Second},
		{"suspended after that", 0, time.Minute, time.Minute},
	} {
		before := c.now()
		machine = Suspended(machine.Add(step.wall), step.wall-step.monotonic)
		assert.Equal(t, step.want, c.now().Sub(before), step.why)
		assert.Equal(t, step.want, c.now().Sub(before), "counted twice: "+step.why)
		assert.Equal(t, machine, c.machineTime(c.now()), step.why)
	}
}
