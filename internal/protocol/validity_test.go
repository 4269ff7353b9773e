package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidityEndsBeforeTheFastestNodeLetsGo(t *testing.T) {
	repeat(20000, func(d dice) {
		v := Validity{Guard: time.Duration(d.IntN(3)*d.IntN(60000)) * time.Millisecond, DriftFactor: d.Float64() / 2}
		ttl := time.Duration(1 + d.Int64N(1<<d.IntN(55)))
		// A node may expire a key 1 ms early, and one that lost it votes again after the guard.
		kept := ttl - time.Millisecond
		if v.Guard > 0 {
			kept = min(kept, v.Guard)
		}
		rate := 1 + d.Float64()*v.DriftFactor
		require.Less(t, float64(v.Of(ttl))*rate, max(float64(kept), 0), "%+v %v", v, ttl)
		require.Greater(t, float64(v.Covering(ttl)-time.Millisecond), float64(ttl)*rate, "%+v %v", v, ttl)
		require.GreaterOrEqual(t, Validity{DriftFactor: v.DriftFactor}.Of(v.Covering(ttl)), ttl)
	})
}

func TestTheMarginGivesEveryLeaseTimeToEndAndLeavesAFewAlone(t *testing.T) {
	assert.Zero(t, Margin(199, 10*time.Second))
	assert.Equal(t, 500*time.Millisecond, Margin(100_000, 10*time.Second))
	assert.Equal(t, 10*time.Millisecond, Margin(100_000, 100*time.Millisecond))
}

func TestATermThatIsSentLateEndsNoLater(t *testing.T) {
	repeat(5000, func(d dice) {
		now, length := Time(1).Add(d.upTo(time.Hour)), d.upTo(time.Minute)
		sent := now.Add(d.upTo(2 * time.Minute))
		require.Equal(t, max(sent, now.Add(length)), sent.Add(termUntil(now, length).At(sent)))
		require.Equal(t, length, Term{For: length}.At(sent))
	})
}
