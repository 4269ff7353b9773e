package examples_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence"
	"github.com/redlock/redlock/internal/testenv"
	"github.com/redlock/redlock/internal/testpostgres"
	"github.com/redlock/redlock/redlocktest"
)

func TestEachKindOfLockRunsItsSection(t *testing.T) {
	locks, ctx := redlocktest.New(t), t.Context()
	var names []string
	work := func(_ context.Context, lease *redlock.Lease) error {
		names = append(names, lease.Name())
		return lease.Err()
	}
	for _, snippet := range []func(context.Context, *redlock.Client, section) error{
		exclusive, boundedWait, reentrant, shared, permits, severalNames, onceATick, onceATick, leader, maxHold,
	} {
		require.NoError(t, snippet(ctx, locks, work))
	}
	require.NoError(t, downgrade(ctx, locks, work, work))
	require.NoError(t, striped(ctx, locks, "buyer", work))
	lease, err := locks.Lock(ctx, "job")
	require.NoError(t, err)
	ticket, err := detach(ctx, lease)
	require.NoError(t, err)
	require.NoError(t, resume(ctx, locks, ticket, work))

	assert.Equal(t, []string{
		"order:42", "order:42", "order:42", "catalog", "exports", "account:1", "report", "scheduler", "import",
		"catalog", "catalog", redlock.Stripe("stock", "buyer", 10), "job",
	}, names)
}

func TestTheRedisSnippetsWrite(t *testing.T) {
	locks, rdb, ctx := redlocktest.New(t), testenv.Embedded(t, 1).Node(0), t.Context()
	for range 2 {
		require.NoError(t, fencedKey(ctx, locks, rdb, func(text string) string { return text + "x" }))
	}
	assert.Equal(t, "xx", rdb.Get(ctx, "page").Val())

	lease, err := locks.Lock(ctx, "order:42")
	require.NoError(t, err)
	require.NoError(t, fencedCommand(ctx, rdb, lease))
	assert.Equal(t, "paid", rdb.HGet(ctx, "order:42:state", "status").Val())
}

func TestTheTransactionSnippetCommits(t *testing.T) {
	db, ctx := testpostgres.Open(t, testpostgres.URL(t)), t.Context()
	require.NoError(t, fence.CreateTable(ctx, db))
	require.NoError(t, fencedTransaction(ctx, redlocktest.New(t), db, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "CREATE TABLE account AS SELECT 5 AS balance")
		return err
	}))
	var balance int
	require.NoError(t, db.QueryRowContext(ctx, "SELECT balance FROM account").Scan(&balance))
	assert.Equal(t, 5, balance)
}
