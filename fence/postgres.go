package fence

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
)

const maxNameBytes = 4096

// Later releases must read this table. It holds a digest because a name may be too long for an index
// entry, and need not be text.
//
// IF NOT EXISTS alone fails when two sessions race, hence the advisory lock, whose key is "redlock" in
// ASCII. It also needs the right to create, and would hide a table further along the search path behind
// an empty one, hence to_regclass.
const createTable = `DO $$ BEGIN
	PERFORM pg_advisory_xact_lock(x'7265646c6f636b'::bigint);
	IF to_regclass('redlock_fence') IS NULL THEN
		CREATE TABLE IF NOT EXISTS redlock_fence (name_sha256 bytea PRIMARY KEY, token bigint NOT NULL);
	END IF;
END $$`

// An upsert, because SELECT FOR UPDATE locks nothing on the first use of a name. It writes even an
// equal token, so that a transaction with an older snapshot fails to serialize.
const raiseMark = `INSERT INTO redlock_fence AS mark (name_sha256, token) VALUES ($1, $2)
ON CONFLICT (name_sha256) DO UPDATE SET token = GREATEST(mark.token, excluded.token)
RETURNING token`

// CreateTable creates the PostgreSQL table redlock_fence, which [Check] needs, unless the search path
// already has one. Any number of processes may call it at once.
func CreateTable(ctx context.Context, db *sql.DB) error {
	if db == nil {
		return fmt.Errorf("fence: %w", invalid("the database is nil"))
	}
	if _, err := db.ExecContext(ctx, createTable); err != nil {
		return fmt.Errorf("fence: creating the table redlock_fence: %w", err)
	}
	return nil
}

// Check admits a PostgreSQL transaction for the holder of the lock name, or fails with [ErrStale] if a
// higher token has been committed. Call it before the transaction reads anything that the lock protects.
// Every other Check of the name then waits until tx ends, so what tx reads stays true until it commits.
//
// The mark rises when tx commits, so commit even a transaction that only reads. On any error Check rolls
// tx back. Above READ COMMITTED, a Check that overlaps another of the same name can fail with the driver's
// serialization error (SQLSTATE 40001): run the transaction again.
func Check(ctx context.Context, tx *sql.Tx, name string, token int64) error {
	if tx == nil {
		return about(name, invalid("the transaction is nil"))
	}
	if err := admit(ctx, tx, name, token); err != nil {
		_ = tx.Rollback() // whatever it reports, tx can no longer commit
		return about(name, err)
	}
	return nil
}

func admit(ctx context.Context, tx *sql.Tx, name string, token int64) error {
	if name == "" || len(name) > maxNameBytes {
		return invalid("the name is %d bytes, not between 1 and %d", len(name), maxNameBytes)
	}
	if err := checkToken(token); err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(name))
	var mark int64
	if err := tx.QueryRowContext(ctx, raiseMark, digest[:], token).Scan(&mark); err != nil {
		return fmt.Errorf("updating the table made by fence.CreateTable: %w", err)
	}
	if mark > token {
		return stale(token, mark)
	}
	return nil
}
