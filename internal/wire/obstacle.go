package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// Obstacle is what kept a bid from a key on one node, as an error.
type Obstacle struct {
	protocol.Obstacle
	what string
}

func parseObstacle(text string, leftMillis int64) *Obstacle {
	number, what, _ := strings.Cut(text, " ")
	key, _ := strconv.Atoi(number)
	o := &Obstacle{protocol.Obstacle{Key: key - 1, ID: what, Left: time.Duration(leftMillis) * time.Millisecond}, what}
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

// ForeignKey describes a key of the given Redis type that this library did not write.
func ForeignKey(redisType string, left time.Duration) *Obstacle {
	if redisType == "string" {
		return parseObstacle("1 foreign", left.Milliseconds())
	}
	return parseObstacle("1 type "+redisType, left.Milliseconds())
}

func (o *Obstacle) Error() string {
	expiry := fmt.Sprintf("%v left", Roughly(o.Left))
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

// Roughly rounds a time left so that nodes which agree read the same.
func Roughly(d time.Duration) time.Duration {
	return d.Truncate(100*time.Millisecond) + 100*time.Millisecond
}
