package redlock

import (
	"context"
	"errors"
)

// Lead runs fn for as long as this process is the leader of name. It campaigns as [Client.Lock] waits,
// and runs fn with a context that ends when the leadership does. After a loss it waits for fn to
// return, and campaigns again.
//
// It steps down and returns when fn returns while still the leader, with fn's error, or when ctx ends,
// with an error that matches ctx's.
func (c *Client) Lead(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...LockOption) error {
	if fn == nil {
		return invalid(name, "the function is nil")
	}
	for {
		lease, err := c.take(ctx, name, opts, runs)
		if err != nil {
			return err
		}
		var deposed bool
		err = runUnder(ctx, lease, func(ctx context.Context, lease *Lease) error {
			defer func() { deposed = errors.Is(lease.Err(), ErrLost) }()
			return fn(ctx, lease)
		})
		if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
			err = errors.Join(ctx.Err(), err)
		}
		if !deposed || ctx.Err() != nil {
			return err
		}
	}
}
