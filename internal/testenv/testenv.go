// Package testenv starts chaos clusters for this module's tests.
package testenv

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
)

// Real starts n real servers until the test ends. Without a server binary it skips the
// test, or fails it under CI=true.
func Real(tb testing.TB, n int, opts ...chaos.Option) *chaos.Cluster {
	tb.Helper()
	cluster, err := chaos.StartReal(n, opts...)
	if errors.Is(err, chaos.ErrNoServer) && os.Getenv("CI") != "true" {
		tb.Skipf("skipping a real-server test: %v", err)
	}
	return keep(tb, cluster, err)
}

// Embedded starts n embedded nodes until the test ends.
func Embedded(tb testing.TB, n int, opts ...chaos.Option) *chaos.Cluster {
	tb.Helper()
	cluster, err := chaos.StartEmbedded(n, opts...)
	return keep(tb, cluster, err)
}

// Simulated starts n simulated nodes until the test ends. Pass it the T of a synctest bubble.
func Simulated(tb testing.TB, n int, opts ...chaos.Option) *chaos.Cluster {
	tb.Helper()
	cluster, err := chaos.StartSimulated(n, opts...)
	return keep(tb, cluster, err)
}

func keep(tb testing.TB, cluster *chaos.Cluster, err error) *chaos.Cluster {
	tb.Helper()
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, cluster.Close()) })
	return cluster
}
