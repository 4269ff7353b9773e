package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/internal/testenv"
)

// host writes its lines to a log that all hosts share.
type host struct {
	name string
	log  chan<- string
}

func (h host) Write(line []byte) (int, error) {
	h.log <- h.name + " " + string(line)
	return len(line), nil
}

func TestTheSecondHostLeadsOnlyAfterTheFirstStepsDown(t *testing.T) {
	t.Setenv("REDLOCK_NODES", strings.Join(testenv.Embedded(t, 3).Addrs(), ","))
	log := make(chan string, 100)
	var hosts sync.WaitGroup
	t.Cleanup(hosts.Wait)
	start := func(name string) context.CancelFunc {
		ctx, interrupt := context.WithCancel(t.Context())
		hosts.Go(func() { assert.NoError(t, run(ctx, host{name, log})) })
		return interrupt
	}
	next := func() (line string) {
		select {
		case line = <-log:
		case <-time.After(20 * time.Second):
			require.FailNow(t, "no host printed anything")
		}
		return line
	}
	nextLeads := func(name string) (token int64) {
		line := next()
		_, err := fmt.Sscanf(line, name+" leading with token %d", &token)
		require.NoError(t, err, line)
		return token
	}

	interruptA := start("a")
	first := nextLeads("a")
	start("b")
	require.Equal(t, "a working\n", next())
	interruptA()
	line := next()
	for line == "a working\n" {
		line = next()
	}
	require.Contains(t, line, "a stepping down")
	assert.Greater(t, nextLeads("b"), first)
}
