package wire

import (
	"slices"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// MaxKeys bounds the keys of one request, which blocks its node and unpacks them onto Lua's stack.
const MaxKeys = 1024

// Positions in the arguments; lua/prelude.lua describes them.
const (
	commandArg = iota
	scriptArg
	verbsArg = 7
)

// Header is what a request says apart from its operations.
type Header struct {
	ClientID  string
	Guard     time.Duration
	PlaceLife time.Duration
	Sent      protocol.Time // what the operations' lifetimes count from
	// Deadline is the node time, in µs, after which the request must not run if it could prolong a key. It
	// makes one that was given up on, and arrives after the release that followed it, do nothing.
	Deadline int64
	Examine  bool // judge the node's fitness, whatever the operations are
	Load     bool // send the script's source, not its digest
}

// Request is the arguments of one call of the script. It can be used again.
type Request struct {
	header Header
	ops    []*Op
	// Arguments are pointers, which go-redis follows: values would each be copied to the heap.
	args    []any
	numbers []int64
	verbs   []byte
	ttl     int64 // of the last plain bid
	order   []int // for each operation as the script numbers them, its index in ops
}

// Reset lets go of the operations.
func (r *Request) Reset() {
	clear(r.args)
	*r = Request{args: r.args[:0], numbers: r.numbers[:0], verbs: r.verbs[:0], order: r.order[:0]}
}

// plainRelease reports whether op may run first in its request. Nothing before it there is of the same
// call, and it makes no other operation wrong to find the key free a moment sooner.
func (r *Request) plainRelease(op *Op) bool {
	return op.Verb == Release && !op.Queued && op.Lifetime.At(r.header.Sent) == 0
}

func plainRenewal(op *Op) bool { return op.Verb == Renew && len(op.Keys) == 1 }

func plainBid(op *Op) bool { return op.Verb == Acquire && len(op.Keys) == 1 && op.Other == "" }

// summary is what the header says of the operations.
type summary struct {
	releases, renewals, buckets int
	duty                        any
	lowest, highest             *int64 // tokens
	deadline                    int64
	extraLife                   time.Duration
}

func (r *Request) summarize() summary {
	s := summary{duty: "-"}
	if r.header.Examine {
		s.duty = "l"
	}
	for _, op := range r.ops {
		if op.Place != nil {
			s.extraLife = max(s.extraLife, op.Place.ExtraLife)
		}
		if op.Verb.Holds() || op.Lifetime != (protocol.Lifetime{}) {
			s.deadline = r.header.Deadline
		}
		switch {
		case r.plainRelease(op):
			s.releases += len(op.Keys)
		case plainRenewal(op):
			s.renewals++
		case op.Verb.stamps():
			s.buckets += len(op.Keys)
			if s.lowest == nil || op.Token < *s.lowest {
				s.lowest = &op.Token
			}
			if s.highest == nil || op.Token > *s.highest {
				s.highest = &op.Token
			}
		}
		switch {
		case op.Verb.Holds() || op.Verb == Survey || op.Verb == Adopt:
			s.duty = "v"
		case !op.Verb.Releases() && op.Verb != Join && s.duty == "-":
			s.duty = "l"
		}
	}
	return s
}

// Encode returns the command that runs ops. It is good until the next Encode or Reset.
func (r *Request) Encode(header Header, ops []*Op) []any {
	r.Reset()
	r.header, r.ops = header, ops
	s := r.summarize()
	r.args = append(r.args, nil, nil, 1, recordKey, r.number(header.Guard.Milliseconds()), r.number(s.deadline), s.duty, nil,
		r.number(int64(s.releases)), r.number(int64(s.buckets)), r.number(header.PlaceLife.Milliseconds()), &r.header.ClientID,
		s.lowest, s.highest, r.number(int64(s.renewals)), r.number(s.extraLife.Milliseconds()))
	source, digest := script()
	if r.args[commandArg], r.args[scriptArg] = "evalsha", digest; header.Load {
		r.args[commandArg], r.args[scriptArg] = "eval", source
	}

	release, released := len(r.args), 0
	renewal, renewed := release+2*s.releases, 0
	bucket := renewal + 3*s.renewals
	r.args = slices.Grow(r.args, bucket+s.buckets-release)[:bucket+s.buckets]
	r.order = append(r.order, make([]int, s.releases+s.renewals)...)
	for index, op := range ops {
		switch {
		case r.plainRelease(op):
			for i := range op.Keys {
				r.args[release+released], r.args[release+s.releases+released] = &op.Keys[i].name, &op.Value
				r.order[released] = index
				released++
			}
			continue
		case plainRenewal(op):
			at := renewal + renewed
			r.args[at], r.args[at+s.renewals], r.args[at+2*s.renewals] = &op.Keys[0].name, &op.Value, r.number(r.ttlOf(op))
			r.order[s.releases+renewed] = index
			renewed++
			continue
		case op.Verb.stamps():
			for i := range op.Keys {
				r.args[bucket] = &op.Keys[i].bucket
				bucket++
			}
		}
		if r.order = append(r.order, index); plainBid(op) {
			r.encodePlainBid(op)
		} else {
			r.encodeGeneral(op)
		}
	}
	r.args[verbsArg] = r.verbs
	return r.args
}

// number returns n as an argument. If numbers has to grow, earlier arguments keep its old memory.
func (r *Request) number(n int64) *int64 {
	r.numbers = append(r.numbers, n)
	return &r.numbers[len(r.numbers)-1]
}

func (r *Request) ttlOf(op *Op) int64 {
	ttl := Millis(op.Lifetime.At(r.header.Sent))
	if op.Verb.Holds() {
		return max(ttl, 1)
	}
	return ttl
}

// encodePlainBid writes the short form that lua/plain.lua explains.
func (r *Request) encodePlainBid(op *Op) {
	letter, ownTicket := byte('a'), op.Place != nil && op.Place.Ticket != op.Token
	if ownTicket {
		letter = 'c'
	} else if op.Place != nil {
		letter = 'b'
	}
	if ttl := r.ttlOf(op); ttl != r.ttl {
		letter, r.ttl = letter+3, ttl
		r.args = append(r.args, r.number(ttl))
	}
	r.verbs = append(r.verbs, letter)
	r.args = append(r.args, &op.Keys[0].name, &op.Value)
	if ownTicket {
		r.args = append(r.args, &op.Place.Ticket)
	}
}

// encodeGeneral writes the form that lua/general.lua reads.
func (r *Request) encodeGeneral(op *Op) {
	r.verbs = append(r.verbs, byte(op.Verb))
	r.args = append(r.args, r.number(int64(len(op.Keys))))
	for i := range op.Keys {
		r.args = append(r.args, &op.Keys[i].name)
	}
	var ticket, from any = 0, &op.Other
	if op.Place != nil {
		ticket = &op.Place.Ticket
	}
	if op.Verb == Requeue {
		from = op.Place.Key + 1
	} else if op.Force {
		from = "force"
	}
	r.args = append(r.args, &op.Value, r.number(r.ttlOf(op)), &op.Token, ticket, from)
}
