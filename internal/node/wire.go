package node

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// The limits of one script call, which blocks its node and unpacks its keys onto Lua's stack.
const (
	maxBatchOps  = 512
	maxBatchKeys = 1024
)

// Positions in a request; lua/prelude.lua describes the arguments.
const (
	commandArg = iota
	scriptArg
	kindsArg = 7
)

// batch is the operations of one script call. Each sender reuses one.
type batch struct {
	ops      []*Op
	keyCount int
	plants   bool
	indexed  bool // its keys are in Node.flyingKeys
	repeated bool // it may have run twice
	sentAt   time.Time

	// These are arguments too.
	guard, deadline, waiterLife int64

	args    []any
	kinds   []byte
	ttl     int64 // of the last plain acquisition encoded
	order   []int // for each operation as the script numbers them, its index in ops
	replies []Reply
	woken   []uint64
}

func (b *batch) add(op *Op) {
	b.ops = append(b.ops, op)
	b.keyCount += len(op.keys())
	b.plants = b.plants || op.Kind.plants()
}

func (b *batch) full() bool { return len(b.ops) >= maxBatchOps || b.keyCount >= maxBatchKeys }

func (b *batch) reset() {
	clear(b.ops)
	clear(b.args)
	clear(b.replies)
	*b = batch{ops: b.ops[:0], args: b.args[:0], kinds: b.kinds[:0], order: b.order[:0], replies: b.replies[:0], woken: b.woken[:0]}
}

// plainRelease reports whether op may run first in its batch. Nothing before it there is of the same
// call, and it makes no other operation wrong to find the key free a moment sooner.
func plainRelease(op *Op) bool { return op.Kind == Release && !op.Queued && op.TTL == 0 }

func plainAcquire(op *Op) bool {
	return op.Kind == Acquire && len(op.Claim.Keys) == 1 && op.From == ""
}

// encode fills args, but for the command. Arguments are pointers into the
// operations, which go-redis follows: values would each be copied to the heap, once for every node.
func (b *batch) encode(config *Config, examine bool, waiterLife time.Duration) {
	releases, buckets, duty := 0, 0, any("-")
	if examine {
		duty = "l"
	}
	var lowest, highest *int64
	for _, op := range b.ops {
		switch {
		case plainRelease(op):
			releases += len(op.Claim.Keys)
		case op.Kind.plants():
			buckets, duty = buckets+len(op.Claim.Keys), "v"
			if lowest == nil || op.Token < *lowest {
				lowest = &op.Token
			}
			if highest == nil || op.Token > *highest {
				highest = &op.Token
			}
		case op.Kind == Survey || op.Kind == Adopt:
			duty = "v"
		case op.To != nil && op.Kind != Release && duty == "-":
			duty = "l"
		}
	}
	b.guard, b.waiterLife = config.Guard.Milliseconds(), waiterLife.Milliseconds()
	b.args = append(b.args, nil, nil, 1, recordKey, &b.guard, &b.deadline, duty, nil,
		releases, buckets, &b.waiterLife, &config.ClientID, lowest, highest)
	key := len(b.args)
	bucket := key + 2*releases
	b.args = append(b.args, make([]any, 2*releases+buckets)...)
	b.order = append(b.order, make([]int, releases)...)

	released := 0
	for index, op := range b.ops {
		keys := op.keys()
		if plainRelease(op) {
			for i := range keys {
				b.args[key+released], b.args[key+releases+released] = &keys[i].name, &op.Value
				b.order[released] = index
				released++
			}
			continue
		}
		if op.Kind.plants() {
			for i := range keys {
				b.args[bucket] = &keys[i].bucket
				bucket++
			}
		}
		b.order = append(b.order, index)
		b.encodeOp(op, keys)
	}
	b.args[kindsArg] = b.kinds
}

func (b *batch) encodeOp(op *Op, keys []Key) {
	if plainAcquire(op) {
		kind := byte('a') // the letters are explained in lua/plain.lua
		ownTicket := op.Ticket != 0 && op.Ticket != op.Token
		if ownTicket {
			kind = 'c'
		} else if op.Ticket != 0 {
			kind = 'b'
		}
		if op.TTL != b.ttl {
			kind, b.ttl = kind+3, op.TTL
			b.args = append(b.args, &op.TTL)
		}
		b.kinds = append(b.kinds, kind)
		b.args = append(b.args, &keys[0].name, &op.Value)
		if ownTicket {
			b.args = append(b.args, &op.Ticket)
		}
		return
	}
	b.kinds = append(b.kinds, byte(op.Kind))
	b.args = append(b.args, len(keys))
	for i := range keys {
		b.args = append(b.args, &keys[i].name)
	}
	b.args = append(b.args, &op.Value, &op.TTL, &op.Token, &op.Ticket, &op.From)
}

// result is the script's reply.
type result struct {
	nodeTime int64
	fitness  string
	number   int64
	runID    string
	details  []any
}

var (
	errLate      = errors.New("the request reached the node too late")
	errMalformed = errors.New("its reply is not the lock script's; check that the address is a Redis server")
)

func parseResult(value any) (result, error) {
	fields, _ := value.([]any)
	if len(fields) < 4 || len(fields)%4 != 0 {
		return result{}, errMalformed
	}
	nodeTime, fitness, number, runID := quad(fields)
	return result{nodeTime: nodeTime, fitness: fitness, number: number, runID: text(runID), details: fields[4:]}, nil
}

func quad(fields []any) (first int64, word string, number int64, last any) {
	first, _ = fields[0].(int64)
	number, _ = fields[2].(int64)
	return first, text(fields[1]), number, fields[3]
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

// decode fills replies and woken. fault is the node's own, if it has one.
func (b *batch) decode(res result, server *string, fault *Fault) error {
	for _, op := range b.ops {
		b.replies = append(b.replies, Reply{Status: Done, Spare: math.MaxUint8, Slot: op.Slot, Server: server})
	}
	for rest := res.details; len(rest) > 0; rest = rest[4:] {
		position, status, number, detail := quad(rest)
		if status == "wake" {
			b.woken = append(b.woken, callOf(text(detail)))
			continue
		}
		if position < 1 || position > int64(len(b.order)) {
			return errMalformed
		}
		index := b.order[position-1]
		if err := b.replies[index].decode(status, number, detail); err != nil {
			return err
		}
	}
	for index, op := range b.ops {
		switch reply := &b.replies[index]; {
		case op.Kind.releases():
			// A key missing after a loss of data, or on a second try, says nothing about the lease.
			if reply.Status == Gone && (fault != nil || b.repeated) {
				reply.Status = Done
			}
		case fault == nil || reply.Status == Revoked:
		case op.Kind.plants() || fault.State != Guarded && (op.Kind == Survey || fault.State == Unfit):
			reply.Status, reply.Cause = Failed, fault
		case op.Kind == Examine && reply.Status == Done:
			reply.Cause = fault
		}
	}
	return nil
}

func (r *Reply) decode(status string, number int64, detail any) error {
	switch status {
	case "done", "unstamped":
		if status == "unstamped" {
			r.Status, r.Mark = Unstamped, number
		} else {
			r.Rival = number
		}
		if fields, ok := detail.([]any); ok {
			r.Report = parseReport(fields)
		} else if text(detail) != "" {
			r.Slot = parseSlot(text(detail))
		}
	case "permit":
		r.Spare, r.Slot = uint8(min(max(number, 0), math.MaxUint8)), parseSlot(text(detail))
	case "busy":
		r.Status, r.Cause = Busy, parseObstacle(text(detail), number)
	case "gone":
		r.Status = Gone
	case "revoked":
		r.Status = Revoked
	case "error":
		r.Status, r.Cause = Failed, refusalFault(text(detail), nil)
	default:
		return fmt.Errorf("%w: status %q", errMalformed, status)
	}
	return nil
}
