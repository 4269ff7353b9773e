package protocol

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTallyAgreesWithANaiveCount(t *testing.T) {
	repeat(20000, func(d dice) {
		votes, bySlot, voted := d.votes(), map[int32]int{}, 0
		for _, vote := range votes {
			switch vote.Answer {
			case Done, Unstamped:
				bySlot[vote.Slot]++
				voted++
			case Busy, Gone, Revoked:
				voted++
			}
		}
		b, most := ballotOf(votes...), max(bySlot[0], bySlot[1])
		require.Equal(t, 2*most > len(votes), b.Won(), votes)
		require.Equal(t, 2*voted > len(votes), b.Heard(), votes)
		require.Equal(t, 2*(voted-most) > len(votes), b.Denied(), votes)
		require.Equal(t, most, bySlot[b.Slot()], votes)
	})
}

func TestTheOrderOfNodesAndOfVotesDoesNotMatter(t *testing.T) {
	repeat(5000, func(d dice) {
		first := ballotOf(d.votes()...)
		nodes, votes := nodeIDs(len(first.Votes)), slices.Clone(first.Votes)
		d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		d.Shuffle(len(votes), func(i, j int) { votes[i], votes[j] = votes[j], votes[i] })
		var second Ballot
		second.Open(nodes)
		for i := range votes {
			second.Cast(&votes[i])
		}
		require.Equal(t, []bool{first.Won(), first.Heard(), first.Denied()}, []bool{second.Won(), second.Heard(), second.Denied()})
	})
}

func TestAServerHasOneVote(t *testing.T) {
	repeat(5000, func(d dice) {
		votes, servers := make([]Vote, 1+d.IntN(7)), map[ServerID]bool{}
		for i := range votes {
			votes[i] = Vote{Answer: Done, Server: ServerID(1 + d.IntN(5))}
			servers[votes[i].Server] = true
		}
		require.Equal(t, 2*len(servers) > len(votes), ballotOf(votes...).Won(), votes)
	})
}

func TestAnEarlyDecisionIsTheOneAllVotesWouldGive(t *testing.T) {
	type question = func(*Ballot) bool
	for name, c := range map[string]struct {
		rule    Rule
		settles []question
	}{
		"heard":        {UntilHeard, []question{(*Ballot).Heard}},
		"unanimous":    {UntilUnanimousOrNot, []question{(*Ballot).Unanimous}},
		"won or lost":  {UntilWonOrLost, []question{(*Ballot).Won, (*Ballot).Heard}},
		"won or taken": {UntilWonOrTaken, []question{(*Ballot).Won, (*Ballot).Heard}},
		"won or all":   {UntilWonOrAll, []question{(*Ballot).Won, (*Ballot).Heard}},
		"kept or lost": {UntilKeptOrLost, []question{(*Ballot).Won}},
		"released":     {UntilReleased, []question{(*Ballot).Heard}},
	} {
		repeat(5000, func(d dice) {
			votes := d.votes()
			early := ballotOf(votes...)
			if !early.Decided(c.rule) || name == "kept or lost" && early.Revoked() {
				return
			}
			for i := range votes {
				for votes[i].Answer == Pending {
					votes[i] = d.vote()
				}
			}
			for _, answer := range c.settles {
				require.Equal(t, answer(ballotOf(votes...)), answer(early), "%s: %v", name, votes)
			}
		})
	}
}

func TestSkippedNodesAreRecalledOnlyWhenThereIsNoMajorityWithoutThem(t *testing.T) {
	repeat(5000, func(d dice) {
		b := ballotOf(d.votes()...)
		var skipped Nodes
		for _, vote := range b.Votes {
			if vote.Answer == Skipped && b.Hopeless() {
				skipped = append(skipped, vote.Node)
			}
		}
		require.Equal(t, skipped, b.Recall())
		require.Equal(t, ballotOf(b.Votes...).Hopeless(), b.Hopeless())
	})
}

// Nodes keep marks as the script does. Each lease is granted by a random majority, with any proposal.
func TestTokensRiseWhateverMajorityGrantsAndWhateverIsProposed(t *testing.T) {
	repeat(500, func(d dice) {
		marks, last := make([]int64, 1+d.IntN(7)), int64(0)
		for range 20 {
			proposal, votes := d.Int64N(last+10)+1, make([]Vote, len(marks))
			for _, i := range d.Perm(len(marks))[:Majority(len(marks))] {
				if votes[i] = (Vote{Answer: Unstamped, Mark: marks[i]}); proposal > marks[i] && d.IntN(5) > 0 {
					votes[i], marks[i] = Vote{Answer: Done}, proposal
				}
			}
			token, stored := ballotOf(votes...).Token(proposal)
			for i := range votes {
				if !stored && votes[i].Granted() {
					marks[i] = max(marks[i], token)
				}
			}
			require.Greater(t, token, last)
			last = token
		}
	})
}

func TestProposalsRiseUnlessTheClocksWentBack(t *testing.T) {
	assert.EqualValues(t, 2000, Propose(1000, 2000))
	assert.EqualValues(t, 2001, Propose(2000, 2000))
	assert.EqualValues(t, 2000, Propose(1_000_000, 2000))
}

func TestAskingForTheNextSlotFindsOneThatIsFreeEverywhere(t *testing.T) {
	repeat(1000, func(d dice) {
		permits := 1 + d.Int32N(20)
		free, taken := d.Int32N(permits), make([][]bool, 3)
		for i := range taken {
			for slot := range permits {
				taken[i] = append(taken[i], slot != free && d.IntN(2) == 0)
			}
		}
		asked := d.Int32N(permits)
		for tries := int32(0); ; tries++ {
			require.LessOrEqual(t, tries, permits)
			votes := make([]Vote, len(taken))
			for i := range votes {
				for votes[i] = (Vote{Answer: Done, Slot: asked}); taken[i][votes[i].Slot]; {
					votes[i].Slot = (votes[i].Slot + 1) % permits
				}
			}
			b := ballotOf(votes...)
			if b.Unanimous() {
				return
			}
			asked = b.NextSlot(asked, permits)
		}
	})
}

func TestARevokeIsInDoubtOnlyIfSilentNodesCouldKeepTheHolderGoing(t *testing.T) {
	had, lacked, silent := Vote{Answer: Done}, Vote{Answer: Gone}, Vote{Answer: Failed}
	assert.True(t, ballotOf(had, lacked, silent).Outlivable())
	assert.False(t, ballotOf(had, had, silent).Outlivable())
	assert.False(t, ballotOf(had, lacked, lacked).Outlivable())
	assert.False(t, ballotOf(lacked, lacked, silent).Outlivable())
}
