package node

import (
	"hash/fnv"
	"sync/atomic"
)

// Kind is an operation's letter in the script.
type Kind byte

// The operations.
const (
	Acquire  Kind = 'A' // take every key or none
	Renew    Kind = 'N' // keep the keys that are still held, and store the token
	Mend     Kind = 'M' // renew, and put the keys back where they are missing
	Release  Kind = 'R' // give up the keys and any place in their queues
	Requeue  Kind = 'Q' // give up the keys and stand in a queue
	Rollback Kind = 'K' // give up the keys and leave the queues alone
	Join     Kind = 'J' // stand in a queue without asking for the key
	Survey   Kind = 'U' // ask whether the node is fresh
	Adopt    Kind = 'O' // let a fresh node skip its guard
	Inspect  Kind = 'I' // report a key's holders and waiters
	Revoke   Kind = 'V' // make a key's holders unrenewable; with From, remove them
	Examine  Kind = 'H' // report on the server
	Look     Kind = 'L' // learn the node's fitness and change nothing
)

// plants reports whether the operation can leave a key or a token mark behind.
func (k Kind) plants() bool { return k == Acquire || k == Renew || k == Mend }

func (k Kind) releases() bool { return k == Release || k == Requeue || k == Rollback }

// markBuckets and the hash that picks one are part of the stored format.
const markBuckets = 4096

// Key is a lock's Redis key.
type Key struct {
	name   string
	hash   uint64
	bucket uint16
}

// NewKey returns the key with the given name.
func NewKey(name string) Key {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	sum := hash.Sum64()
	return Key{name: name, hash: sum, bucket: uint16((sum ^ sum>>32) % markBuckets)}
}

func (k Key) String() string { return k.name }

// Set is a set of nodes. Beyond 64 nodes some share a bit, so a set may seem to have a node too many.
type Set uint64

const setSize = 64

// SetOf returns the set of one node.
func SetOf(index int) Set { return 1 << (index % setSize) }

type sharedSet struct{ bits atomic.Uint64 }

func (s *sharedSet) add(index int)      { s.bits.Or(uint64(SetOf(index))) }
func (s *sharedSet) has(index int) bool { return Set(s.bits.Load())&SetOf(index) != 0 }

// Claim tracks where one owner may have left keys, so that a release goes wherever it could
// matter, and nothing is planted after it.
type Claim struct {
	Keys    []Key
	oneKey  [1]Key
	sent    sharedSet // nodes that were sent something that plants
	doubted sharedSet // nodes where that may still be on its way
	refused sharedSet // nodes that answered busy, and so granted nothing
	ended   atomic.Bool
}

// NewClaim returns a claim on keys that has left nothing anywhere.
func NewClaim(keys []Key) *Claim {
	claim := &Claim{}
	claim.Keys = append(claim.oneKey[:0], keys...)
	return claim
}

// Inherited returns an ended claim on keys that another client may have left on any node.
func Inherited(keys []Key) *Claim {
	claim := NewClaim(keys)
	claim.sent.bits.Store(^uint64(0))
	claim.End()
	return claim
}

// End drops the claim's planting operations that have not left yet. It must precede the release.
func (c *Claim) End() { c.ended.Store(true) }

// Op is one operation, shared by all nodes and never changed once submitted.
type Op struct {
	Kind Kind
	// Queued says that the owner's call may stand in a queue through an earlier operation.
	Queued bool
	// Paired keeps the operation in the batch of the one before it; see SubmitPair.
	Paired bool
	Slot   int32 // the permit that Value names
	Claim  *Claim
	Value  string
	TTL    int64    // in ms; for a release, the minimum hold still to run
	Token  int64    // in µs of node time
	Ticket int64    // the place to queue at; 0 not to queue
	From   string   // Acquire: the value to replace. Rollback: the one to restore. Requeue: the key's number. Adopt: run_ids.
	To     Receiver // nil if no reply is wanted
}

func (op *Op) keys() []Key {
	if op.Claim == nil {
		return nil
	}
	return op.Claim.Keys
}

// Receiver takes exactly one reply for each Submit. It must not block.
type Receiver interface {
	Receive(index int, reply Reply)
}

// Status is the gist of a Reply.
type Status uint8

// The statuses.
const (
	Pending   Status = iota // no reply yet
	Done                    // granted, kept or released
	Unstamped               // granted, but the token was not stored
	Busy                    // something else has the key, or is ahead in its queue
	Gone                    // the owner does not have the key
	Revoked                 // the owner has the key and may not keep it
	Failed                  // the node gives no vote
	Skipped                 // the node is known to be down, and was not asked
)

// Reply is one node's answer to one operation.
type Reply struct {
	Status Status
	Spare  uint8   // Done: at most this many more permits are to be had
	Slot   int32   // the permit granted
	Mark   int64   // Unstamped: the node's token mark
	Rival  int64   // Done: the ticket of the first waiter left behind, or 0
	Server *string // the run_id that answered, if it is known
	Cause  error   // Busy: an *Obstacle. Failed and Skipped: a *Fault.
	Report *Report
}
