package redlock

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/internal/node"
)

func randomReply(rng *rand.Rand) node.Reply {
	return node.Reply{Status: node.Status(rng.IntN(int(node.Skipped) + 1)), Slot: rng.Int32N(3) / 2}
}

func randomReplies(rng *rand.Rand) []node.Reply {
	replies := make([]node.Reply, 1+rng.IntN(9))
	for i := range replies {
		replies[i] = randomReply(rng)
	}
	return replies
}

func TestTallyAgreesWithANaiveCount(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		replies := randomReplies(rng)
		bySlot, voted := map[int32]int{}, 0
		for _, reply := range replies {
			switch reply.Status {
			case node.Done, node.Unstamped:
				bySlot[reply.Slot]++
				voted++
			case node.Busy, node.Gone, node.Revoked:
				voted++
			}
		}
		got, most := count(replies), max(bySlot[0], bySlot[1])
		require.Equal(t, 2*most > len(replies), got.won(), replies)
		require.Equal(t, 2*voted > len(replies), got.heard(), replies)
		require.Equal(t, most, bySlot[got.slot], replies)
	}
}

func TestAnEarlyDecisionIsTheOneAllRepliesWouldGive(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 20000 {
		replies := randomReplies(rng)
		early := count(replies)
		decided := untilWonOrLost(early, replies)
		for i := range replies {
			for replies[i].Status == node.Pending {
				replies[i] = randomReply(rng)
			}
		}
		if final := count(replies); decided {
			require.Equal(t, final.won(), early.won(), replies)
			require.Equal(t, final.heard(), early.heard(), replies)
		}
	}
}
