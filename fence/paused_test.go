//go:build unix

package fence_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence"
	"github.com/redlock/redlock/internal/process"
	"github.com/redlock/redlock/internal/testenv"
	"github.com/redlock/redlock/internal/testpostgres"
)

const holderVariable = "FENCE_TEST_HOLDER"

func TestMain(m *testing.M) {
	if store := os.Getenv(holderVariable); store != "" {
		err := hold(store, os.Args[1], os.Args[2:])
		fmt.Printf("stale=%t (%v)\n", errors.Is(err, fence.ErrStale), err)
		return
	}
	m.Run()
}

func openLocks(nodes []string) (*redlock.Client, error) {
	return redlock.Open(nodes, redlock.WithTTL(time.Second), redlock.WithRestartGuard(0))
}

// hold is the child process. It takes the lock, waits to be paused, and writes with no look at its lease.
func hold(store, address string, nodes []string) error {
	ctx := context.Background()
	locks, err := openLocks(nodes)
	if err != nil {
		return err
	}
	defer locks.Close()
	lease, err := locks.Lock(ctx, "account")
	if err != nil {
		return err
	}
	pause := func() {
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	if store == "redis" {
		pause()
		return fence.Set(ctx, redis.NewClient(&redis.Options{Addr: address}), lease.Token(), "balance", "late")
	}
	db, err := sql.Open("pgx", address)
	if err != nil {
		return err
	}
	if store == "postgres" {
		pause()
		return deposit(ctx, db, lease.Name(), lease.Token())
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fence.Check(ctx, tx, lease.Name(), lease.Token()); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE account SET balance = 100"); err != nil {
		return err
	}
	pause()
	return tx.Commit()
}

// takeOver stops a holder with SIGSTOP and waits for its lock. wake resumes it and returns its outcome.
func takeOver(t *testing.T, store, address string) (successor *redlock.Lease, wake func() string) {
	t.Helper()
	nodes := testenv.Real(t, 3).Addrs()
	cmd := exec.Command(os.Args[0], append([]string{address}, nodes...)...)
	cmd.Env = append(os.Environ(), holderVariable+"="+store)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, childOutput, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { output.Close() })
	cmd.Stdout = childOutput
	holder, err := process.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(holder.Kill)
	childOutput.Close()

	require.NoError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	lines := bufio.NewReader(output)
	next := func() string {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		return strings.TrimSpace(line)
	}
	require.Equal(t, "ready", next())
	require.NoError(t, holder.SetFrozen(true))

	locks, err := openLocks(nodes)
	require.NoError(t, err)
	t.Cleanup(func() { locks.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	successor, err = locks.Lock(ctx, "account")
	require.NoError(t, err)
	return successor, func() string {
		input.Close()
		require.NoError(t, holder.SetFrozen(false))
		return next()
	}
}

func TestAPausedHolderCannotWriteBetweenARedisReadAndWrite(t *testing.T) {
	store, ctx := testenv.Real(t, 1), t.Context()
	rdb := store.Node(0)
	require.NoError(t, rdb.Set(ctx, "balance", "0", 0).Err())
	lease, wake := takeOver(t, "redis", store.Addrs()[0])

	balance, err := fence.Get(ctx, rdb, lease.Token(), "balance")
	require.NoError(t, err)
	assert.Contains(t, wake(), "stale=true")
	assert.Equal(t, balance, rdb.Get(ctx, "balance").Val())
	assert.NoError(t, fence.Set(ctx, rdb, lease.Token(), "balance", 1))
}

func TestAHolderPausedBeforeItsTransactionIsRefused(t *testing.T) {
	address := testpostgres.URL(t)
	db := openAccount(t, address)
	lease, wake := takeOver(t, "postgres", address)

	require.NoError(t, deposit(t.Context(), db, lease.Name(), lease.Token()))
	assert.Contains(t, wake(), "stale=true")
	assert.Equal(t, 1, scan[int](t, db, "SELECT balance FROM account"))
}

func TestAHolderPausedInsideItsTransactionCommitsBeforeTheNextReads(t *testing.T) {
	address := testpostgres.URL(t)
	db := openAccount(t, address)
	lease, wake := takeOver(t, "transaction", address)

	result := depositBehind(t, db, lease.Name(), lease.Token())
	assert.Equal(t, "stale=false (<nil>)", wake())
	require.NoError(t, <-result)
	assert.Equal(t, 101, scan[int](t, db, "SELECT balance FROM account"))
}

func TestAnIdleTimeoutEndsTheTransactionOfAPausedHolder(t *testing.T) {
	address := testpostgres.URL(t)
	db := openAccount(t, address)
	lease, wake := takeOver(t, "transaction", testpostgres.With(t, address, "idle_in_transaction_session_timeout", "2s"))

	require.NoError(t, deposit(t.Context(), db, lease.Name(), lease.Token()))
	assert.NotContains(t, wake(), "<nil>")
	assert.Equal(t, 1, scan[int](t, db, "SELECT balance FROM account"))
}
