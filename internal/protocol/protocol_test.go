package protocol

import (
	"fmt"
	"go/build"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dice makes a test's random choices, the same in every run.
type dice struct{ *rand.Rand }

// repeat checks a property on many random cases.
func repeat(times int, check func(dice)) {
	d := dice{rand.New(rand.NewPCG(1, uint64(times)))}
	for range times {
		check(d)
	}
}

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func nodeIDs(n int) (nodes Nodes) {
	for i := range n {
		nodes = append(nodes, NewNodeID(fmt.Sprint("node", i)))
	}
	return nodes
}

// ballotOf casts one vote for each node, in order.
func ballotOf(votes ...Vote) *Ballot {
	b, nodes := &Ballot{}, nodeIDs(len(votes))
	b.Open(nodes)
	for i, vote := range votes {
		vote.Node = nodes[i]
		b.Cast(&vote)
	}
	return b
}

func (d dice) vote() Vote {
	vote := Vote{Answer: Answer(d.IntN(int(Skipped) + 1)), Slot: d.Int32N(3) / 2}
	if vote.Answer == Busy {
		vote.Obstacle = &Obstacle{ID: pick(d, "a", "b"), Left: d.upTo(time.Second) - time.Millisecond, Foreign: d.IntN(4) == 0}
	}
	return vote
}

func (d dice) votes() []Vote {
	votes := make([]Vote, 1+d.IntN(9))
	for i := range votes {
		votes[i] = d.vote()
	}
	return votes
}

func TestThePackageIsPure(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	assert.Subset(t, []string{"cmp", "iter", "math", "slices", "strconv", "time", "unique"}, pkg.Imports)
}

func TestAnyTwoMajoritiesShareANodeAndNoSmallerOnesWould(t *testing.T) {
	for nodes := 1; nodes < 100; nodes++ {
		assert.Greater(t, 2*Majority(nodes), nodes)
		assert.LessOrEqual(t, 2*(Majority(nodes)-1), nodes)
	}
}

func TestAMajorityReachesAtLeastAndStaysWithinAtMost(t *testing.T) {
	repeat(2000, func(d dice) {
		values := d.Perm(1 + d.IntN(9))
		nodes := len(values)
		assert.Equal(t, nodes-Majority(nodes), AtLeast(slices.Clone(values), nodes, func(a, b int) int { return a - b }))
		assert.Equal(t, Majority(nodes)-1, AtMost(values))
	})
}
