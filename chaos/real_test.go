package chaos_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

// watchTempDir gives the test its own temporary directory, which must end up empty.
func watchTempDir(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	watchTempDir(t)
	c := testenv.Real(t, 2)
	require.NoError(t, c.Snapshot(0))
	require.NoError(t, c.LagReplica(0))
	require.NoError(t, c.Freeze(1))
	require.NoError(t, c.Close())
	for _, addr := range c.Addrs() {
		listener, err := net.Listen("tcp", addr)
		require.NoError(t, err, "the port is still in use")
		listener.Close()
	}
}

func TestMissingServerIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("REDLOCK_REDIS_SERVER", filepath.Join(dir, "from-environment"))
	_, err := chaos.StartReal(1)
	assert.ErrorIs(t, err, chaos.ErrNoServer)
	assert.ErrorContains(t, err, "from-environment")
	_, err = chaos.StartReal(1, chaos.WithServer(filepath.Join(dir, "from-option")))
	assert.ErrorIs(t, err, chaos.ErrNoServer)
	assert.ErrorContains(t, err, "from-option")
}

func TestServerArgsReachTheServer(t *testing.T) {
	watchTempDir(t)
	c := testenv.Real(t, 1, chaos.WithServerArgs("--requirepass", "secret", "--maxmemory", "64mb"))
	require.NoError(t, c.Evict(0))
	assert.Equal(t, "67108864", info(t, c.Node(0), "memory", "maxmemory"))
	require.NoError(t, c.LagReplica(0))
	require.NoError(t, c.Failover(0))
	assert.NoError(t, c.NewLink().Clients()[0].Ping(t.Context()).Err())

	_, err := chaos.StartReal(1, chaos.WithServerArgs("--no-such-setting", "1"))
	assert.ErrorContains(t, err, "no-such-setting")
}

func TestBadClusterSettingsAreRefused(t *testing.T) {
	_, err := chaos.StartEmbedded(0)
	assert.ErrorContains(t, err, "at least one node")
	_, err = chaos.StartSimulated(1, chaos.WithUptime(-1))
	assert.ErrorContains(t, err, "must not be negative")
}
