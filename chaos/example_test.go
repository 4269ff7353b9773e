package chaos_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
)

// export stands for the user's own code: a minute's work under a lock.
func export(ctx context.Context, locks *redlock.Client) error {
	return locks.Do(ctx, "export", func(ctx context.Context, _ *redlock.Lease) error {
		select {
		case <-time.After(time.Minute):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// This is the example in docs/chaos.md.
func TestExportSurvivesTwoDeadNodesButNotThree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := chaos.StartSimulated(5)
		require.NoError(t, err)
		defer cluster.Close()
		locks, err := redlock.New(cluster.NewLink().Clients())
		require.NoError(t, err)
		defer locks.Close()

		killSoon := func(node int) {
			time.AfterFunc(time.Second, func() { _ = cluster.Kill(node) })
		}
		killSoon(0)
		killSoon(1)
		require.NoError(t, export(t.Context(), locks))

		killSoon(2)
		require.ErrorIs(t, export(t.Context(), locks), redlock.ErrLost)
	})
}
