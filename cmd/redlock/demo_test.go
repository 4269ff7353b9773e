package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func TestDemoSellsOutExactlyUnderFaults(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), "demo")
	require.Zero(t, got.code, got.stdout+got.stderr)
	assert.Regexp(t, `(?s)Killed nodes.*it is busy.*lease lost.*refuses the write.*orders 100, left 0.*refused 1\.\nOK`, got.stdout)
	assert.Empty(t, got.stderr)
}

// trustingStock ignores tokens.
type trustingStock struct{ fencedStock }

func (s *trustingStock) read(int64) (int, error)       { return s.fencedStock.read(0) }
func (s *trustingStock) write(_ int64, left int) error { return s.fencedStock.write(0, left) }

func TestDemoFailsWithoutTheFence(t *testing.T) {
	t.Parallel()
	s := newSale(io.Discard, &trustingStock{fencedStock{left: saleUnits}})
	err := sellUnderFaults(t.Context(), s, &globals{guard: demoGuard, nodeTimeout: time.Second})
	assert.EqualError(t, err, "oversold: 110 orders and 0 left, from 100 units")
}

func TestReadFencesOffAnEarlierHolder(t *testing.T) {
	stock := &fencedStock{left: 5}
	_, err := stock.read(2)
	require.NoError(t, err)
	assert.ErrorIs(t, stock.write(1, 4), errStaleToken)
	assert.Equal(t, 5, stock.remaining())
}

func nodesFlag(c *chaos.Cluster) string { return "--nodes=" + strings.Join(c.Addrs(), ",") }

func TestDemoOnFreshServersWaitsForTheGuardAndLeavesOtherKeys(t *testing.T) {
	t.Parallel()
	c := testenv.Real(t, 3)
	require.NoError(t, c.Node(0).Set(t.Context(), "mine", "kept", 0).Err())
	got := execute(t.Context(), "demo", nodesFlag(c), "--restart-guard=2s")
	require.Zero(t, got.code, got.stdout+got.stderr)
	assert.Regexp(t, `(?s)No faults.*orders 100, left 0.*OK`, got.stdout)
	assert.Equal(t, "kept", c.Node(0).Get(t.Context(), "mine").Val())
}

func TestDemoUsesThePrefixAndStopsWhenInterrupted(t *testing.T) {
	t.Parallel()
	c := testenv.Embedded(t, 1)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	done := make(chan outcome, 1)
	go func() { done <- execute(ctx, "demo", nodesFlag(c), "--prefix=shop:") }()
	locks := func() int { return len(c.Node(0).Keys(t.Context(), "shop:redlock-demo:*").Val()) }
	require.Eventually(t, func() bool { return locks() > 0 }, 10*time.Second, time.Millisecond)

	interrupt()
	assert.Equal(t, exitInterrupted, (<-done).code)
	assert.Zero(t, locks())
}

func TestDemoNamesNodesThatAreDown(t *testing.T) {
	t.Parallel()
	c := testenv.Embedded(t, 3)
	require.NoError(t, c.Kill(0))
	require.NoError(t, c.Kill(2))
	got := execute(t.Context(), "demo", nodesFlag(c))
	assert.Equal(t, exitNoQuorum, got.code)
	assert.NotContains(t, got.stdout, "Waiting")
	for _, want := range []string{"no quorum", c.Addrs()[0], c.Addrs()[2]} {
		assert.Contains(t, got.stderr, want)
	}
}
