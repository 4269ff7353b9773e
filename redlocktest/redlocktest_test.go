package redlocktest_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFirstTryWinsWhateverTheGuard(t *testing.T) {
	for name, opts := range map[string][]redlock.Option{
		"default": nil,
		"long":    {redlock.WithRestartGuard(2 * time.Hour)},
		"off":     {redlock.WithRestartGuard(0)},
	} {
		t.Run(name, func(t *testing.T) {
			client := redlocktest.New(t, opts...)
			lease, err := client.TryLock(t.Context(), "job")
			require.NoError(t, err)
			_, err = client.TryLock(t.Context(), "job")
			assert.ErrorIs(t, err, redlock.ErrBusy)
			assert.NoError(t, lease.Unlock(t.Context()))
		})
	}
}

func TestClientsDoNotShareNodes(t *testing.T) {
	for range 2 {
		_, err := redlocktest.New(t).TryLock(t.Context(), "job")
		assert.NoError(t, err)
	}
}

func TestClientEndsWithTheTest(t *testing.T) {
	var client *redlock.Client
	t.Run("user", func(t *testing.T) { client = redlocktest.New(t) })
	_, err := client.TryLock(t.Context(), "job")
	assert.ErrorIs(t, err, redlock.ErrClosed)
}

// fatalRecorder is a test that notes a fatal failure without failing.
type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestBadOptionFailsTheTest(t *testing.T) {
	recorder := &fatalRecorder{TB: t}
	var test sync.WaitGroup
	test.Go(func() { redlocktest.New(recorder, redlock.WithDriftFactor(-1)) })
	test.Wait()
	assert.Contains(t, recorder.message, "drift")
}
