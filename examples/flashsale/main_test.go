package main

import (
	"database/sql"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/fence"
	"github.com/redlock/redlock/internal/testenv"
	"github.com/redlock/redlock/internal/testpostgres"
	"github.com/redlock/redlock/redlocktest"
)

func stocked(t *testing.T, stock uint) *sql.DB {
	t.Helper()
	address := testpostgres.URL(t)
	t.Setenv("REDLOCK_POSTGRES_URL", address)
	t.Setenv("REDLOCK_NODES", strings.Join(testenv.Embedded(t, 3).Addrs(), ","))
	require.NoError(t, run(t.Context(), io.Discard, stock, 0))
	return testpostgres.Open(t, address)
}

func assertBooks(t *testing.T, db *sql.DB, wantOrders, wantRemaining int) {
	t.Helper()
	var orders, remaining int
	require.NoError(t, db.QueryRowContext(t.Context(),
		"SELECT (SELECT count(*) FROM flashsale_orders), sum(remaining) FROM flashsale_stock").Scan(&orders, &remaining))
	assert.Equal(t, wantOrders, orders, "orders")
	assert.Equal(t, wantRemaining, remaining, "remaining")
}

func TestThreeHostsSellExactlyTheStock(t *testing.T) {
	db := stocked(t, 47)
	var hosts errgroup.Group
	for range 3 {
		hosts.Go(func() error { return run(t.Context(), io.Discard, 0, 20) })
	}
	require.NoError(t, hosts.Wait())
	assertBooks(t, db, 47, 0)
}

func TestNobodyIsTurnedAwayWhileAStripeHasStock(t *testing.T) {
	db := stocked(t, 3)
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, 0, 3))
	assert.Equal(t, "3 of 3 buyers got one\n", out.String())
	assertBooks(t, db, 3, 0)
}

func TestAStaleHolderSellsNothing(t *testing.T) {
	db, locks, ctx := stocked(t, 20), redlocktest.New(t), t.Context()
	earlier, err := locks.Lock(ctx, "flashsale:0")
	require.NoError(t, err)
	require.NoError(t, earlier.Unlock(ctx))
	later, err := locks.Lock(ctx, "flashsale:0")
	require.NoError(t, err)

	require.NoError(t, sell(ctx, db, later, "on time"))
	require.ErrorIs(t, sell(ctx, db, earlier, "late"), fence.ErrStale)
	assertBooks(t, db, 1, 19)
}
