package redlock

import (
	"context"
	"time"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
)

// request is one call for a lock. It makes attempts, each under an owner of its own, so that the late
// rollback of one cannot remove the grant of the next.
type request struct {
	terms
	client   *Client
	ctx      context.Context
	name     string
	keys     []node.Key
	oneKey   [1]node.Key
	mode     node.Mode
	slot     int32  // the permit to ask for
	detached string // Resume: the value of the holder to replace
	arrived  time.Time

	attempts int
	rounds   int   // attempts, and second rounds for tokens
	ticket   int64 // the node time of arrival, once the call may queue
	queued   bool  // an earlier operation may have put it in a node's queue
	place    line.Place
	join     *node.Op
	early    *bid  // sent for it by the holder ahead; see succession.go
	spare    int   // how many more of its kind there was room for when it was granted
	rival    int64 // the first ticket that was left waiting when it was granted, or 0
	listens  bool  // it came to the front behind a holder, so there is no point in trying at once
}

func (c *Client) acquire(ctx context.Context, name string, opts []LockOption, wait bool) (*Lease, error) {
	r, err := c.newRequest(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	if outer := r.carried(); outer != nil {
		if err := r.interruption(nil); err != nil {
			return nil, err
		}
		return r.reenter(outer, wait)
	}
	if wait {
		return r.run((*request).lock)
	}
	return r.run((*request).tryLock)
}

// admitted makes the call, in a way that Close waits for.
func (r *request) admitted(how func(*request) (*Lease, error)) (*Lease, error) {
	if !r.client.begin() {
		return nil, clientClosed(r.name)
	}
	defer r.client.running.Done()
	if err := r.interruption(nil); err != nil {
		return nil, err
	}
	return how(r)
}

func (c *Client) newRequest(ctx context.Context, name string, opts []LockOption) (*request, error) {
	if ctx == nil {
		return nil, invalid(name, "the context is nil")
	}
	r := &request{terms: c.defaults, client: c, ctx: ctx, name: name, arrived: c.now()}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalid(name, "an option is nil")
		}
		opt.adjust(&r.terms)
	}
	r.place.Call, r.place.Waiter = c.calls.Add(1), r
	if err := r.resolve(); err != nil {
		return nil, err
	}
	return r, c.checkTerms(name, &r.terms)
}

// interruption returns the error to give up with if the context has ended or the client is closing.
func (r *request) interruption(reason *Error) error {
	if err := r.ctx.Err(); err != nil {
		if reason == nil {
			reason = &Error{Name: r.name}
		}
		if cause := context.Cause(r.ctx); cause != err { //nolint:errorlint // the same value, or a cause of its own
			return reason.interrupted(err, cause)
		}
		return reason.interrupted(err)
	}
	if r.client.open.Err() != nil {
		return clientClosed(r.name)
	}
	return nil
}

func (r *request) interrupted() bool { return r.ctx.Err() != nil || r.client.open.Err() != nil }

// pause sleeps for d, or until the call is interrupted.
func (r *request) pause(d time.Duration) {
	r.await(time.After(d), nil)
}

// await blocks until one of the channels is ready or the call is interrupted. It reports whether it was changed.
func (r *request) await(timeout <-chan time.Time, changed <-chan struct{}) bool {
	select {
	case <-changed:
		return true
	case <-timeout:
	case <-r.ctx.Done():
	case <-r.client.open.Done():
	}
	return false
}
