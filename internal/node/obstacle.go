package node

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Obstacle is what kept an acquisition from a key on one node.
type Obstacle struct {
	Key     int           // which of the operation's keys
	ID      string        // equal on nodes that are blocked by the same thing
	Left    time.Duration // until it goes by itself; negative for never
	Foreign bool          // not made by this library, so its release will wake nobody
	Full    bool          // a group of permit holders, who may be different ones on each node
	what    string
}

func parseObstacle(text string, leftMillis int64) *Obstacle {
	number, what, _ := strings.Cut(text, " ")
	key, _ := strconv.Atoi(number)
	o := &Obstacle{Key: key - 1, ID: what, Left: time.Duration(leftMillis) * time.Millisecond, what: what}
	switch kind, rest, _ := strings.Cut(what, " "); kind {
	case "foreign", "type":
		o.Foreign = true
	case "group":
		o.Full = rest != "r"
	case "waiter":
	default:
		o.ID, _, _ = strings.Cut(rest, " ") // the owner: its token may still differ between nodes
	}
	return o
}

func (o *Obstacle) Error() string {
	expiry := fmt.Sprintf("%v left", roughly(o.Left))
	if o.Left < 0 {
		expiry = "no expiry: delete it, or use another name or prefix"
	}
	switch kind, rest, _ := strings.Cut(o.what, " "); kind {
	case "waiter":
		return "an earlier waiter is next"
	case "type":
		return fmt.Sprintf("the key is a Redis %s, not a lock (%s)", rest, expiry)
	case "foreign":
		return fmt.Sprintf("the key holds another client's value (%s)", expiry)
	case "group":
		mode, _ := parseMode(rest)
		return fmt.Sprintf("held by %v (%s)", mode, expiry)
	}
	holder, _ := ParseHolder(o.what)
	how := "held"
	switch {
	case holder.Resting:
		how = "in a minimum hold"
	case holder.Mode.Shared:
		how = "held for reading"
	case holder.Mode.Permits > 0:
		how = fmt.Sprintf("held as one of %d permits", holder.Mode.Permits)
	}
	return fmt.Sprintf("%s by %q (%s)", how, holder.Label, expiry)
}

// roughly rounds a time left so that nodes which agree read the same.
func roughly(d time.Duration) time.Duration {
	return d.Truncate(100*time.Millisecond) + 100*time.Millisecond
}
