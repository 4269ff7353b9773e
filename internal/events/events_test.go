package events

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestAFullQueueDropsAndCountsAllButWhatIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []int
		dropped, unblock := 0, make(chan struct{})
		q := Queue[int]{Dropped: func(n int) { dropped += n }, Deliver: func(event int) {
			<-unblock
			got = append(got, event)
		}}
		q.Send(0, false)
		synctest.Wait()
		for i := 1; i <= Limit+10; i++ {
			assert.Equal(t, i <= Limit, q.Send(i, false))
		}
		assert.True(t, q.Send(Limit+11, true))
		q.Drop()
		close(unblock)
		<-q.Drained()
		assert.Len(t, got, Limit+2)
		assert.True(t, slices.IsSorted(got))
		assert.Equal(t, 11, dropped)
		assert.Nil(t, q.Drained())
	})
}

func TestAPanicOrAnExitCostsOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ran := 0
		q := Queue[func()]{Deliver: func(event func()) { event() }}
		for _, event := range []func(){func() { panic("boom") }, func() { ran++ }, runtime.Goexit, func() { ran++ }} {
			q.Send(event, false)
		}
		synctest.Wait()
		assert.Equal(t, 2, ran)
	})
}
