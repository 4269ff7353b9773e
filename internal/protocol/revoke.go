package protocol

// Outlivable reports whether the holders that a heard ballot revoked could carry on regardless: only a
// minority had their keys, and they may have the nodes that gave no vote.
func (b *Ballot) Outlivable() bool {
	return !b.Won() && b.yes > 0 && b.yes+b.no < len(b.Votes)
}
