package wire

import (
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// Verb is an operation's letter in the script.
type Verb byte

// The verbs.
const (
	Acquire  Verb = 'A' // take every key or none
	Stamp    Verb = 'T' // store the token, if the keys are still held
	Renew    Verb = 'N' // keep the keys that are still held
	Restore  Verb = 'M' // renew, and put the keys back where they are missing
	Release  Verb = 'R' // give up the keys and any place in their queues
	Requeue  Verb = 'Q' // give up the keys and stand in a queue
	Rollback Verb = 'K' // give up the keys and leave the queues alone
	Join     Verb = 'J' // stand in a queue without asking for the key
	Survey   Verb = 'U' // ask whether the node is fresh
	Adopt    Verb = 'O' // let a fresh node skip its guard
	Inspect  Verb = 'I' // report a key's holders and waiters
	Revoke   Verb = 'V' // make some of a key's holders unrenewable, or remove them
	Examine  Verb = 'H' // report on the server
	Look     Verb = 'L' // learn the node's fitness and change nothing
)

// Holds reports whether the operation can leave a key or a token mark behind.
func (v Verb) Holds() bool { return v == Renew || v.stamps() }

// Releases reports whether the operation gives up keys.
func (v Verb) Releases() bool { return v == Release || v == Requeue || v == Rollback }

func (v Verb) stamps() bool { return v == Acquire || v == Stamp || v == Restore }

// Op is one operation of the script.
type Op struct {
	Verb Verb
	// Queued says that the owner's call may stand in a queue through an earlier operation.
	Queued bool
	Force  bool  // Revoke: remove the holders
	Slot   int32 // the permit that Value names
	Keys   []Key
	// Value is the holder. For Revoke it is the owners, and for Adopt the cohort's name.
	Value    string
	Lifetime protocol.Lifetime
	Token    int64  // in µs of node time
	Place    *Place // where to queue; nil not to
	// Other is the detached holder that Acquire replaces and Rollback puts back. For Adopt it is the cohort's run_ids.
	Other string
}

// Place is a waiter's place in a key's queue.
type Place struct {
	Ticket    int64         // its time of arrival, in µs of node time
	Key       int           // Requeue: which of the keys
	ExtraLife time.Duration // how much longer than usual it is kept
}

// Size is about how many bytes the operation adds to a request.
func (op *Op) Size() int {
	const framing = 16
	size := 2*framing + len(op.Value) + len(op.Other)
	for i := range op.Keys {
		size += framing + len(op.Keys[i].name)
	}
	return size
}

// Millis converts a TTL for Redis, rounding up.
func Millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }
