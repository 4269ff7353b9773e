package worker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/redlock/redlock/chaos/internal/history"
)

func TestAWatchKeepsTheTrueTimeAtWhichTheContextEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := Clock{Epoch: time.Now(), Offset: time.Hour, Gain: 0.5}
		lease, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		w := startWatch(t.Context(), lease, clock)
		time.Sleep(time.Second)
		assert.Equal(t, time.Second, w.liveUntil(clock.elapsed()))
		time.Sleep(time.Minute)
		assert.Equal(t, 2*time.Second, w.liveUntil(clock.elapsed()))
	})
}

func TestAStallIsReportedEvenBeforeTheNextBeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &heartbeat{clock: Clock{Epoch: time.Now()}}
		time.Sleep(beatInterval)
		assert.Empty(t, h.beat())
		time.Sleep(time.Second)
		stall := history.Span{Begin: beatInterval, End: beatInterval + time.Second}
		assert.Equal(t, []history.Span{stall}, h.stallsSince(time.Second))
		assert.Empty(t, h.stallsSince(stall.End))
	})
}
