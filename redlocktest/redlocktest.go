// Package redlocktest gives tests a working lock client with no Redis to install.
// To break nodes or networks under the code being tested, use package chaos.
package redlocktest

import (
	"math"
	"testing"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
)

const nodes = 3

// New returns a client on three embedded nodes of its own, which grant locks at once
// whatever the restart guard. Client and nodes are closed when the test ends. A bad
// option fails the test.
//
// The nodes listen on loopback ports. Inside a testing/synctest bubble, use
// [chaos.StartSimulated] instead.
func New(tb testing.TB, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	// Unused nodes that have been up for longer than the guard do not wait for it.
	cluster, err := chaos.StartEmbedded(nodes, chaos.WithUptime(math.MaxInt64))
	if err != nil {
		tb.Fatalf("redlocktest: %v", err)
	}
	closeAtEnd(tb, cluster.Close)
	client, err := redlock.Open(cluster.Addrs(), opts...)
	if err != nil {
		tb.Fatalf("redlocktest: %v", err)
	}
	closeAtEnd(tb, client.Close)
	return client
}

func closeAtEnd(tb testing.TB, closeIt func() error) {
	tb.Helper()
	tb.Cleanup(func() {
		if err := closeIt(); err != nil {
			tb.Errorf("redlocktest: %v", err)
		}
	})
}
