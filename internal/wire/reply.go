package wire

import (
	"errors"
	"fmt"
	"math"

	"github.com/redlock/redlock/internal/protocol"
)

// Fitness is the verdict of lua/guard.lua on a node.
type Fitness string

// The verdicts. Result.Number goes with some.
const (
	Unexamined Fitness = "unknown"
	Late       Fitness = "late" // the request's deadline had passed, and nothing ran
	Ready      Fitness = "ready"
	Guarded    Fitness = "guarded"  // for that many ms more
	Fresh      Fitness = "fresh"    // guarded, but with no sign of a loss
	Mismatched Fitness = "mismatch" // in use with a guard of that many ms
	Replica    Fitness = "replica"
	Blind      Fitness = "blind" // its INFO cannot be read
	Newer      Fitness = "newer" // it holds data in that format
)

// Result is the script's reply to a request.
type Result struct {
	NodeTime int64 // in µs
	Fitness  Fitness
	Number   int64
	RunID    string // "" if it is not known

	details []any
}

// Reply is a node's answer to one operation.
type Reply struct {
	protocol.Vote
	RunID  string
	Report *Report // of Survey, Inspect and Examine
}

// Refusal is the Cause of a reply to an operation that the server stopped, in the server's words.
type Refusal string

func (r Refusal) Error() string { return string(r) }

var errMalformed = errors.New("its reply is not the lock script's; check that the address is a Redis server")

// ParseResult reads what the script returned.
func ParseResult(value any) (Result, error) {
	fields, _ := value.([]any)
	if len(fields) < 4 || len(fields)%4 != 0 {
		return Result{}, errMalformed
	}
	nodeTime, fitness, number, runID := quad(fields)
	return Result{NodeTime: nodeTime, Fitness: Fitness(fitness), Number: number, RunID: text(runID), details: fields[4:]}, nil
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

// Decode appends a reply for each of the request's operations, and returns the calls whose turn has come.
func (r *Request) Decode(result Result, node protocol.NodeID, replies []Reply) (_ []Reply, woken []uint64, _ error) {
	vote := protocol.Vote{Node: node, Answer: protocol.Done, Room: math.MaxUint8, Sent: r.header.Sent}
	if result.RunID != "" {
		vote.Server = max(protocol.ServerID(Hash(result.RunID)), 1)
	}
	first := len(replies)
	for _, op := range r.ops {
		vote.Slot = op.Slot
		replies = append(replies, Reply{Vote: vote, RunID: result.RunID})
	}
	for rest := result.details; len(rest) > 0; rest = rest[4:] {
		position, status, number, detail := quad(rest)
		if status == "wake" {
			woken = append(woken, CallOf(text(detail)))
			continue
		}
		if position < 1 || position > int64(len(r.order)) {
			return nil, nil, errMalformed
		}
		if err := replies[first+r.order[position-1]].decode(status, number, detail); err != nil {
			return nil, nil, err
		}
	}
	return replies, woken, nil
}

func (r *Reply) decode(status string, number int64, detail any) error {
	switch status {
	case "done", "unstamped":
		if status == "unstamped" {
			r.Answer, r.Mark = protocol.Unstamped, number
		} else {
			r.Rival = number
		}
		if fields, ok := detail.([]any); ok {
			r.Report = parseReport(fields)
		} else if text(detail) != "" {
			r.Slot = parseSlot(text(detail))
		}
	case "permit":
		r.Room, r.Slot = uint8(min(max(number, 0), math.MaxUint8)), parseSlot(text(detail))
	case "busy":
		obstacle := parseObstacle(text(detail), number)
		r.Answer, r.Obstacle, r.Cause = protocol.Busy, &obstacle.Obstacle, obstacle
	case "gone":
		r.Answer = protocol.Gone
	case "revoked":
		r.Answer = protocol.Revoked
	case "error":
		r.Answer, r.Cause = protocol.Failed, Refusal(text(detail))
	default:
		return fmt.Errorf("%w: status %q", errMalformed, status)
	}
	return nil
}
