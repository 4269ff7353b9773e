// Package testpostgres gives each test a schema of its own on the server at $REDLOCK_POSTGRES_URL.
package testpostgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const variable = "REDLOCK_POSTGRES_URL"

// URL returns the address of an empty schema, which is dropped when the test ends. Without a server it
// skips the test, or fails it under CI=true.
func URL(tb testing.TB) string {
	tb.Helper()
	server := os.Getenv(variable)
	if server == "" && os.Getenv("CI") != "true" {
		tb.Skipf("skipping a PostgreSQL test: $%s is not set", variable)
	}
	require.True(tb, strings.HasPrefix(server, "postgres"), "$%s must be a postgres:// URL", variable)

	db, schema := Open(tb, server), "test_"+strings.ToLower(rand.Text())
	_, err := db.ExecContext(tb.Context(), "CREATE SCHEMA "+schema)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_, err := db.ExecContext(context.WithoutCancel(tb.Context()), "DROP SCHEMA "+schema+" CASCADE")
		assert.NoError(tb, err)
	})
	// The application name lets a test find its own sessions in pg_stat_activity.
	return With(tb, With(tb, server, "search_path", schema), "application_name", schema)
}

// With returns address with a run-time setting for its sessions.
func With(tb testing.TB, address, setting, value string) string {
	tb.Helper()
	parsed, err := url.Parse(address)
	require.True(tb, err == nil, "$%s is not a URL", variable) //nolint:testifylint // err quotes the password
	query := parsed.Query()
	query.Set(setting, value)
	parsed.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // PostgreSQL reads "+" as itself
	return parsed.String()
}

// Open returns a pool that is closed when the test ends.
func Open(tb testing.TB, address string) *sql.DB {
	tb.Helper()
	db, err := sql.Open("pgx", address)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, db.Close()) })
	return db
}
