package worker

import (
	"context"
	"errors"

	"github.com/redlock/redlock"
)

// call is a call of Do or Lead in progress. Its function hands each lease over, and returns when told to.
type call struct {
	locker   *redlockLocker
	ctx      context.Context
	cancel   context.CancelFunc
	leases   chan *redlockLease
	returned chan struct{}
	err      error // set before returned is closed
}

func (l *redlockLocker) startCall(request Request) *call {
	c := &call{locker: l, leases: make(chan *redlockLease), returned: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(l.open)
	method := l.client.Do
	if request.Call == ByLead {
		method = l.client.Lead
	}
	go func() {
		defer close(c.returned)
		c.err = method(c.ctx, request.Names[0], c.work, options(request)...)
	}()
	return c
}

// work is the call's function. It ignores the end of ctx, as one that is slow to wind down does.
func (c *call) work(ctx context.Context, granted *redlock.Lease) error {
	working, finish := context.WithCancel(c.ctx)
	defer finish()
	lease := &redlockLease{Lease: granted, locker: c.locker, ctx: ctx, call: c, finish: finish}
	c.locker.running.Store(lease, nil)
	defer c.locker.running.Delete(lease)
	select {
	case c.leases <- lease:
		<-working.Done()
	case <-working.Done():
	}
	return nil
}

// next waits for the call's next lease. If there is none before ctx ends, the call has returned.
func (c *call) next(ctx context.Context) (Lease, error) {
	select {
	case lease := <-c.leases:
		return lease, nil
	case <-c.returned:
	case <-ctx.Done():
	}
	if err := c.end(); !errors.Is(err, context.Canceled) {
		return nil, c.locker.unexpected(err)
	}
	return nil, nil
}

// end cancels the call and waits for it to return.
func (c *call) end() error {
	c.cancel()
	<-c.returned
	return c.err
}
