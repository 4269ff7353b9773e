package node

import (
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

var errLate = errors.New("the request reached the node too late")

// errRetry says that a batch failed in a way that may be the connection's fault, or its size's, and not the
// node's. Its operations get one more try, on a new connection.
var errRetry = errors.New("the connection failed")

// exchange sends b until the script has run it, or the connection or the node has failed.
func (n *Node) exchange(b *batch, examine bool) (wire.Result, error) {
	header := wire.Header{ClientID: n.config.ClientID, Guard: n.config.Guard, Examine: examine}
	for late := 0; ; {
		result, err := n.request(b, header)
		switch {
		case err == nil && result.Fitness == wire.Late:
			// Nothing ran. The estimate of the node's clock was missing or stale, and is now neither.
			if late++; late > 2 {
				return result, errLate
			}
			continue
		case !header.Load && redis.HasErrorPrefix(err, "NOSCRIPT"):
			header.Load = true
			continue
		case result.Fitness == wire.Replica || isReadOnly(err):
			// A demoted master keeps its connections, and the address may lead to the new one by now.
			if n.pool.discardIdle(b.sent, n.config.Now) {
				return result, errRetry
			}
		case err == nil || isRefusal(err):
			n.pool.answered(b.sent)
		case neverSent(err):
		default:
			if n.doubt(b, err); n.ctx.Err() == nil && n.reconnect(b, err) {
				return result, errRetry
			}
		}
		return result, err
	}
}

// reconnect deals with a connection that was dropped or went silent, and reports whether to try again. The
// node may be the one that is silent, so a new connection gets only a moment to show otherwise.
func (n *Node) reconnect(b *batch, err error) bool {
	first := n.pool.discardIdle(b.sent, n.config.Now)
	if isTimeout(err) {
		return first && n.pool.ping(n.config.Timeout/8+4*n.RoundTrip())
	}
	// A probe that was dropped may have been sent before the node came back, so those who wait get their own.
	return first || n.isProbing()
}

func (n *Node) request(b *batch, header wire.Header) (wire.Result, error) {
	timeout := b.timeout(n.config.Timeout)
	b.sent = n.config.Now()
	header.Sent, header.PlaceLife, header.Deadline = b.sent, protocol.PlaceLife+2*n.RoundTrip(), 1
	if nodeTime, known := n.TimeAt(b.sent); known {
		header.Deadline = nodeTime + timeout.Microseconds()
	}
	value, err := n.pool.do(b.sent, timeout, b.request.Encode(header, b.wireOps))
	if err != nil {
		return wire.Result{}, err
	}
	result, err := wire.ParseResult(value)
	if err == nil {
		n.observe(b, n.config.Now(), result.NodeTime)
	}
	return result, err
}
