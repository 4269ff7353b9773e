// Package history holds what happened in a chaos run, and checks it against the lock's promises.
// Every time is true time since the start of the run.
package history

import (
	"fmt"
	"slices"
	"time"
)

// History is the record of one run.
type History struct {
	Nodes    int           `json:"nodes"`
	Clients  int           `json:"clients"`
	Length   time.Duration `json:"length"`
	Leases   []Lease       `json:"leases"`
	Faults   []Fault       `json:"faults"`
	Accesses []Access      `json:"accesses"`
	// Slack is how long a holder's process may run before it sees that a context has ended. It is 0 in
	// virtual time, where scheduling takes no time.
	Slack time.Duration `json:"slack,omitempty"`
	// Stuck says what failed to finish, or to go away, once every fault had ended.
	Stuck []string `json:"stuck,omitempty"`
}

// Mode is how a lease holds its names. The zero Mode is exclusive.
type Mode struct {
	Shared  bool `json:"shared,omitempty"`
	Permits int  `json:"permits,omitempty"`
}

// Exclusive reports whether the mode admits one holder only.
func (m Mode) Exclusive() bool { return m == Mode{} }

func (m Mode) conflicts(other Mode) bool { return m != other || m.Exclusive() }

func (m Mode) String() string {
	switch {
	case m.Shared:
		return "read"
	case m.Permits > 0:
		return fmt.Sprintf("1-of-%d", m.Permits)
	}
	return "write"
}

// Lease is one grant. It was valid from Begin until just before End, which is never if its client
// was paused for too long in between.
type Lease struct {
	Client int           `json:"client"`
	Names  []string      `json:"names"`
	Mode   Mode          `json:"mode"`
	Token  int64         `json:"token"` // 0 if the library has none
	Asked  time.Duration `json:"asked"`
	Begin  time.Duration `json:"begin"`
	End    time.Duration `json:"end"`
	// Context is nil if the library's leases have none.
	Context *Context `json:"context,omitempty"`
	// Lost marks a lease that renewal was to keep, but that was lost at End.
	Lost bool `json:"lost,omitempty"`
	// Bulk marks a lease that was taken only to give its client more to do, as in an overload.
	Bulk bool `json:"bulk,omitempty"`
	// MinHold is how long the names stay taken, counted here from Asked.
	MinHold time.Duration `json:"minHold,omitempty"`
	// Downgraded marks the rest of a write lease, which keeps that lease's token.
	Downgraded bool `json:"downgraded,omitempty"`
}

func (l Lease) String() string {
	text := fmt.Sprintf("client %d's %v lease from %v to %v", l.Client, l.Mode, l.Begin.Round(time.Microsecond), l.End.Round(time.Microsecond))
	if l.Token != 0 {
		text += fmt.Sprintf(" (token %d)", l.Token)
	}
	return text
}

// NoClient is the Client of a fault of the nodes themselves.
const NoClient = -1

// Fault is one injected fault: of Nodes, of Client, or of the paths between the two.
type Fault struct {
	Kind   string        `json:"kind"`
	Client int           `json:"client"`
	Nodes  []int         `json:"nodes,omitempty"`
	Name   string        `json:"name,omitempty"` // that Client revoked
	Begin  time.Duration `json:"begin"`
	End    time.Duration `json:"end"`
	Effect Effect        `json:"effect,omitempty"`
}

// Effect is what a fault means for the promises. With none, it may cost the leases that it touches.
type Effect string

// The effects.
const (
	Harmless     Effect = "harmless"      // may not even cost a renewing lease
	LosesData    Effect = "loses data"    // may cut a minimum hold short
	OutsideModel Effect = "outside model" // may let leases overlap
	Forced       Effect = "forced"        // may let another in beside those who held Name when it began
)

// Access is one use of the counter that a name protects: it saw Value and, if Wrote, stored one more.
// A write that the counter refused is a plain read.
type Access struct {
	Name    string        `json:"name"`
	Call    time.Duration `json:"call"`
	Return  time.Duration `json:"return"`
	Value   int           `json:"value"`
	Wrote   bool          `json:"wrote,omitempty"`
	Refused bool          `json:"refused,omitempty"`
}

// struck reports whether a fault with the effect was at work at any time from begin to end.
func (h *History) struck(effect Effect, begin, end time.Duration) bool {
	return slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Effect == effect && f.within(begin, end) })
}

func (f Fault) within(begin, end time.Duration) bool { return f.Begin <= end && f.End >= begin }

// exposed reports whether a fault that exclusion leaves out could have taken the lease's keys by then.
func (h *History) exposed(l Lease, then time.Duration) bool {
	return h.struck(OutsideModel, l.Asked, then) || slices.ContainsFunc(h.Faults, func(f Fault) bool {
		return f.Effect == Forced && slices.Contains(l.Names, f.Name) && l.Begin <= f.Begin && f.Begin <= then
	})
}
