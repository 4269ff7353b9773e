package redlock

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidityEndsBeforeTheFastestNodeLetsGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 20000 {
		v := validity{guard: time.Duration(rng.IntN(3)*rng.IntN(60000)) * time.Millisecond, driftFactor: rng.Float64() * maxDriftFactor}
		ttl := time.Duration(1 + rng.Int64N(1<<rng.IntN(55)))
		// A node may expire a key 1 ms early, and one that lost it votes again after the guard.
		kept := time.Duration(millis(ttl)-1) * time.Millisecond
		if v.guard > 0 {
			kept = min(kept, v.guard)
		}
		rate := 1 + rng.Float64()*v.driftFactor
		require.Less(t, float64(v.of(ttl))*rate, float64(kept), "%+v %v", v, ttl)
		require.Greater(t, float64(v.covering(ttl)-time.Millisecond), float64(ttl)*rate, "%+v %v", v, ttl)
	}
}

func TestTimeLeftCountsTimeSpentSuspended(t *testing.T) {
	now := time.Now()
	deadline := now.Add(10 * time.Second)
	assert.Equal(t, -time.Second, timeLeft(Suspended(now.Add(11*time.Second), 10*time.Second), deadline), "suspended")
	assert.Equal(t, -time.Second, timeLeft(Suspended(now.Add(-time.Hour), -time.Hour-11*time.Second), deadline), "wall clock set back")
}
