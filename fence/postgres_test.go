package fence_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence"
	"github.com/redlock/redlock/internal/testpostgres"
)

const maxToken = 1<<53 - 1

var badTokens = []int64{0, -1, maxToken + 1}

// openAccount returns a database with the fence's table and an account whose balance is 0.
func openAccount(t *testing.T, address string) *sql.DB {
	t.Helper()
	db := testpostgres.Open(t, address)
	require.NoError(t, fence.CreateTable(t.Context(), db))
	_, err := db.ExecContext(t.Context(), "CREATE TABLE account AS SELECT 0 AS balance")
	require.NoError(t, err)
	return db
}

func atEachLevel(t *testing.T, test func(t *testing.T, address string)) {
	t.Helper()
	for _, level := range []string{"read committed", "repeatable read", "serializable"} {
		t.Run(level, func(t *testing.T) {
			test(t, testpostgres.With(t, testpostgres.URL(t), "default_transaction_isolation", level))
		})
	}
}

func begin(t *testing.T, db *sql.DB) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	return tx
}

func scan[T any](t *testing.T, db *sql.DB, query string) (value T) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&value))
	return value
}

func failedToSerialize(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == "40001"
}

// deposit adds 1 to the balance in two statements, which only the fence keeps together.
func deposit(ctx context.Context, db *sql.DB, name string, token int64) error {
	once := func() error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fence.Check(ctx, tx, name, token); err != nil {
			return err
		}
		var balance int
		if err := tx.QueryRowContext(ctx, "SELECT balance FROM account").Scan(&balance); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "UPDATE account SET balance = $1", balance+1); err != nil {
			return err
		}
		return tx.Commit()
	}
	for {
		if err := once(); !failedToSerialize(err) {
			return err
		}
	}
}

// depositBehind starts a deposit and returns once it is waiting in Check.
func depositBehind(t *testing.T, db *sql.DB, name string, token int64) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- deposit(t.Context(), db, name, token) }()
	require.Eventually(t, func() bool {
		return scan[bool](t, db, `SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'
			AND application_name = current_setting('application_name') AND query LIKE '%redlock_fence%'`)
	}, 5*time.Second, 5*time.Millisecond, "the second Check did not wait")
	return result
}

func TestCheckRefusesOnlyLowerTokens(t *testing.T) {
	atEachLevel(t, func(t *testing.T, address string) {
		t.Helper()
		db, ctx := openAccount(t, address), t.Context()
		require.NoError(t, deposit(ctx, db, "a", maxToken-1))
		require.NoError(t, deposit(ctx, db, "a", maxToken-1))
		require.NoError(t, deposit(ctx, db, "a", maxToken))
		err := deposit(ctx, db, "a", maxToken-1)
		require.ErrorIs(t, err, fence.ErrStale)
		assert.ErrorContains(t, err, `"a": stale token: 9007199254740990 is below 9007199254740991`)
		require.NoError(t, deposit(ctx, db, "b", 1))
		assert.Equal(t, 4, scan[int](t, db, "SELECT balance FROM account"))
	})
}

func TestOverlappingTransactionsTakeTurns(t *testing.T) {
	for _, tc := range []struct {
		name                  string
		used                  bool
		first, second         int64
		wantErr               error
		wantBalanceAfterwards int
	}{
		{"later holder on first use", false, 5, 6, nil, 101},
		{"later holder", true, 5, 6, nil, 101},
		{"same holder", true, 1, 1, nil, 101},
		{"stale holder on first use", false, 6, 5, fence.ErrStale, 100},
		{"stale holder", true, 6, 5, fence.ErrStale, 100},
	} {
		t.Run(tc.name, func(t *testing.T) {
			atEachLevel(t, func(t *testing.T, address string) {
				t.Helper()
				db, ctx := openAccount(t, address), t.Context()
				if tc.used {
					require.NoError(t, deposit(ctx, db, "a", 1))
				}
				first := begin(t, db)
				require.NoError(t, fence.Check(ctx, first, "a", tc.first))
				second := depositBehind(t, db, "a", tc.second)
				_, err := first.ExecContext(ctx, "UPDATE account SET balance = 100")
				require.NoError(t, err)
				require.NoError(t, first.Commit())
				require.ErrorIs(t, <-second, tc.wantErr)
				assert.Equal(t, tc.wantBalanceAfterwards, scan[int](t, db, "SELECT balance FROM account"))
			})
		})
	}
}

func TestCheckFailsOnASnapshotOlderThanTheLastCommit(t *testing.T) {
	db, ctx := openAccount(t, testpostgres.URL(t)), t.Context()
	require.NoError(t, deposit(ctx, db, "a", 5))
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	_, err = tx.ExecContext(ctx, "SELECT balance FROM account")
	require.NoError(t, err)
	require.NoError(t, deposit(ctx, db, "a", 5))
	err = fence.Check(ctx, tx, "a", 6)
	assert.True(t, failedToSerialize(err), "got %v", err)
}

func TestARefusedTransactionCannotCommit(t *testing.T) {
	db, ctx := openAccount(t, testpostgres.URL(t)), t.Context()
	require.NoError(t, deposit(ctx, db, "a", 6))
	refuse := func(name string, token int64, want error) {
		tx := begin(t, db)
		_, err := tx.ExecContext(ctx, "UPDATE account SET balance = 100")
		require.NoError(t, err)
		require.ErrorIs(t, fence.Check(ctx, tx, name, token), want)
		require.ErrorIs(t, tx.Commit(), sql.ErrTxDone)
	}
	refuse("a", 5, fence.ErrStale)
	refuse("", 7, redlock.ErrInvalid)
	refuse(strings.Repeat("a", 4097), 7, redlock.ErrInvalid)
	for _, token := range badTokens {
		refuse("a", token, redlock.ErrInvalid)
	}
	assert.Equal(t, 1, scan[int](t, db, "SELECT balance FROM account"))
}

func TestNilHandlesAreInvalid(t *testing.T) {
	assert.ErrorIs(t, fence.CreateTable(t.Context(), nil), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Check(t.Context(), nil, "a", 1), redlock.ErrInvalid)
	assert.ErrorIs(t, fence.Set(t.Context(), nil, 1, "a", 1), redlock.ErrInvalid)
}

func TestNamesAreArbitraryBytes(t *testing.T) {
	db := openAccount(t, testpostgres.URL(t))
	long := make([]byte, 4095) // random, so that compression cannot fit it in an index entry
	_, _ = rand.Read(long)
	names := []string{"a", "A", "a\x00", "\xff\xfe", `\x61`, "'; DROP TABLE account; --", string(long) + "1", string(long) + "2"}
	for i, name := range names {
		token := int64(100 - i) // falling, so two names that shared a mark would fail
		require.NoError(t, deposit(t.Context(), db, name, token))
		require.ErrorIs(t, deposit(t.Context(), db, name, token-1), fence.ErrStale)
	}
}

func TestCheckWithoutTheTableNamesTheRemedy(t *testing.T) {
	db := testpostgres.Open(t, testpostgres.URL(t))
	assert.ErrorContains(t, fence.Check(t.Context(), begin(t, db), "a", 1), "fence.CreateTable")
}

func TestCreateTableMayRace(t *testing.T) {
	atEachLevel(t, func(t *testing.T, address string) {
		t.Helper()
		db := testpostgres.Open(t, address)
		db.SetMaxIdleConns(8)
		for range 10 {
			var group errgroup.Group
			for range 8 {
				group.Go(func() error { return fence.CreateTable(t.Context(), db) })
			}
			require.NoError(t, group.Wait())
			_, err := db.ExecContext(t.Context(), "DROP TABLE redlock_fence")
			require.NoError(t, err)
		}
	})
}

func TestCreateTableDoesNotHideMarksFurtherAlongThePath(t *testing.T) {
	db, emptyAddress := openAccount(t, testpostgres.URL(t)), testpostgres.URL(t)
	require.NoError(t, deposit(t.Context(), db, "a", 6))
	const schema = "SELECT current_schema()"
	path := scan[string](t, testpostgres.Open(t, emptyAddress), schema) + "," + scan[string](t, db, schema)
	both := testpostgres.Open(t, testpostgres.With(t, emptyAddress, "search_path", path))
	require.NoError(t, fence.CreateTable(t.Context(), both))
	assert.ErrorIs(t, deposit(t.Context(), both, "a", 5), fence.ErrStale)
}

// Marks outlive releases, so a change that fails this test needs a migration.
func TestPostgresFormat(t *testing.T) {
	db := openAccount(t, testpostgres.URL(t))
	assert.Equal(t, "name_sha256 bytea NO, token bigint NO", scan[string](t, db, `
		SELECT string_agg(concat_ws(' ', column_name, data_type, is_nullable), ', ' ORDER BY ordinal_position)
		FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = 'redlock_fence'`))
	require.NoError(t, deposit(t.Context(), db, "abc", 42))
	assert.Equal(t, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad 42",
		scan[string](t, db, "SELECT encode(name_sha256, 'hex') || ' ' || token FROM redlock_fence"))

	_, err := db.ExecContext(t.Context(), "INSERT INTO redlock_fence VALUES (sha256('stock:3'), 7)")
	require.NoError(t, err)
	assert.ErrorIs(t, deposit(t.Context(), db, "stock:3", 6), fence.ErrStale)
}
