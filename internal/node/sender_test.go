package node

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

func TestStopEndsASenderThatIsYielding(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the sender's yield comes back to this goroutine
	closed := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"})
	require.NoError(t, closed.Close())
	for range 20 {
		var senders sync.WaitGroup
		n := New(protocol.NewNodeID("node"), closed, &Config{
			Timeout: time.Second, Now: func() protocol.Time { return 1 }, Changed: func(*Node) {},
			Go: func(send func() error) { senders.Go(func() { _ = send() }) },
		})
		n.crowded = crowdMemory
		n.Submit(&Op{Op: wire.Op{Verb: wire.Look}}, false)
		runtime.Gosched()
		n.Stop()

		ended := make(chan struct{})
		go func() {
			senders.Wait()
			close(ended)
		}()
		select {
		case <-ended:
		case <-time.After(5 * time.Second):
			require.FailNow(t, "the sender is still waiting for work")
		}
	}
}
