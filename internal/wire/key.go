// Package wire is what the client and a node's script say to each other, and what a node stores: keys,
// values, the arguments and replies of the script, and the script itself. It does no I/O.
package wire

import "hash/fnv"

// ReservedPrefix starts every key and channel that is not a lock.
const ReservedPrefix = "__redlock:"

// ChannelPrefix and a client's id name the channel on which its waiters are woken.
const ChannelPrefix = ReservedPrefix + "wake:"

const recordKey = ReservedPrefix + "node"

// markBuckets is part of the stored format.
const markBuckets = 4096

// Key is a lock's Redis key.
type Key struct {
	name   string
	hash   uint64
	bucket uint16
}

// NewKey returns the key with the given name.
func NewKey(name string) Key {
	sum := Hash(name)
	return Key{name: name, hash: sum, bucket: uint16(sum % markBuckets)}
}

func (k Key) String() string { return k.name }

// Hash is the hash of the key's name.
func (k Key) Hash() uint64 { return k.hash }

// Hash picks a key's token mark and a stripe, so it is part of the stored format.
func Hash(s string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(s))
	sum := hash.Sum64()
	return sum ^ sum>>32
}
