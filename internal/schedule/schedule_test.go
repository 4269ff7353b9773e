package schedule

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/redlock/redlock/internal/protocol"
)

func TestEachTaskRunsOnceAtItsLastTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		now := func() protocol.Time { return protocol.Time(1).Add(time.Since(start)) }
		rng, s := rand.New(rand.NewPCG(1, 1)), New[int](now)
		want, got := map[int]protocol.Time{}, make(chan int, 3000)
		ran := make([]protocol.Time, cap(got))
		go s.Run(t.Context(), func(task int) {
			ran[task] = now()
			got <- task
		})
		for task := range cap(got) {
			entry := &Entry[int]{Task: task}
			for range 1 + rng.IntN(3) {
				want[task] = now().Add(time.Duration(1+rng.IntN(5000)) * time.Millisecond)
				s.Set(entry, want[task])
			}
			if rng.IntN(3) == 0 {
				s.Remove(entry)
				delete(want, task)
			}
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		assert.Len(t, s.Tasks(), len(want), "a task that has run stays listed")
		assert.Len(t, got, len(want))
		for range len(got) {
			task := <-got
			assert.Equal(t, want[task], ran[task])
		}
	})
}

func TestAScheduleIsBehindUntilItsLateTasksHaveRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := New[int](func() protocol.Time { return protocol.Time(1).Add(time.Since(start)) })
		for range 10 {
			s.Set(&Entry[int]{}, 1)
		}
		go s.Run(t.Context(), func(int) { time.Sleep(maxLag) })
		time.Sleep(maxLag / 2)
		assert.Nil(t, s.Behind())
		time.Sleep(2 * maxLag)
		<-s.Behind()
		assert.Equal(t, 10*maxLag, time.Since(start))
		assert.Nil(t, s.Behind())
	})
}
