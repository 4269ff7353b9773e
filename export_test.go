package redlock

import (
	"context"
	"time"
	"unsafe"

	"github.com/redlock/redlock/internal/protocol"
)

// Settle waits until every node has answered, so that no reply is on its way when a test cuts a link.
func (c *Client) Settle() {
	for range 2 { // the first may have overtaken an earlier batch
		c.survey(context.Background(), protocol.UntilAll)
	}
}

// Suspended returns t as read on a machine whose monotonic clock has missed d. No API moves one of a
// Time's two readings alone; its second word is the monotonic one.
func Suspended(t time.Time, d time.Duration) time.Time {
	(*[2]int64)(unsafe.Pointer(&t))[1] -= int64(d)
	return t
}
