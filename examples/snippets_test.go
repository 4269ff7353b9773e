package examples_test

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence"
)

// The Go blocks of docs/guide.md and docs/fencing.md are the bodies of these functions.

type section = func(context.Context, *redlock.Lease) error

func exclusive(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Do(ctx, "order:42", work)
}

func boundedWait(ctx context.Context, locks *redlock.Client, work section) error {
	wait, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lease, err := locks.Lock(wait, "order:42")
	if err != nil {
		return err
	}
	err = work(lease.Context(), lease)
	return errors.Join(err, lease.Unlock(ctx))
}

func reentrant(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Do(ctx, "order:42", func(ctx context.Context, _ *redlock.Lease) error {
		return locks.Do(ctx, "order:42", work, redlock.Reentrant())
	})
}

func shared(ctx context.Context, locks *redlock.Client, read section) error {
	return locks.Do(ctx, "catalog", read, redlock.Shared())
}

func downgrade(ctx context.Context, locks *redlock.Client, write, read section) error {
	return locks.Do(ctx, "catalog", func(ctx context.Context, lease *redlock.Lease) error {
		if err := write(ctx, lease); err != nil {
			return err
		}
		if err := lease.Downgrade(ctx); err != nil {
			return err
		}
		return read(ctx, lease)
	})
}

func permits(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Do(ctx, "exports", work, redlock.Permits(4))
}

func severalNames(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Do(ctx, "account:1", work, redlock.And("account:2"))
}

func striped(ctx context.Context, locks *redlock.Client, buyer string, work section) error {
	return locks.Do(ctx, redlock.Stripe("stock", buyer, 10), work)
}

func onceATick(ctx context.Context, locks *redlock.Client, work section) error {
	lease, err := locks.TryLock(ctx, "report", redlock.WithMinHold(30*time.Second))
	if errors.Is(err, redlock.ErrBusy) {
		return nil // another host has this tick
	}
	if err != nil {
		return err
	}
	err = work(lease.Context(), lease)
	return errors.Join(err, lease.Unlock(ctx))
}

func leader(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Lead(ctx, "scheduler", work, redlock.WithTTL(3*time.Second))
}

func detach(ctx context.Context, lease *redlock.Lease) (string, error) {
	if err := lease.Extend(ctx, time.Minute); err != nil {
		return "", err
	}
	return lease.Detach()
}

func resume(ctx context.Context, locks *redlock.Client, ticket string, work section) error {
	lease, err := locks.Resume(ctx, ticket)
	if err != nil {
		return err
	}
	err = work(lease.Context(), lease)
	return errors.Join(err, lease.Unlock(ctx))
}

func maxHold(ctx context.Context, locks *redlock.Client, work section) error {
	return locks.Do(ctx, "import", work, redlock.WithTTL(5*time.Second), redlock.WithMaxHold(time.Hour))
}

func fencedTransaction(ctx context.Context, locks *redlock.Client, db *sql.DB, update func(context.Context, *sql.Tx) error) error {
	return locks.Do(ctx, "account:1", func(ctx context.Context, lease *redlock.Lease) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fence.Check(ctx, tx, lease.Name(), lease.Token()); err != nil {
			return err
		}
		if err := update(ctx, tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func fencedKey(ctx context.Context, locks *redlock.Client, rdb *redis.Client, edit func(string) string) error {
	return locks.Do(ctx, "lock:page", func(ctx context.Context, lease *redlock.Lease) error {
		text, err := fence.Get(ctx, rdb, lease.Token(), "page")
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		return fence.Set(ctx, rdb, lease.Token(), "page", edit(text))
	})
}

func fencedCommand(ctx context.Context, rdb *redis.Client, lease *redlock.Lease) error {
	return fence.Do(ctx, rdb, lease.Token(), "HSET", "order:42:state", "status", "paid").Err()
}
