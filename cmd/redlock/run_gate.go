package main

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
)

// releaseGate holds back a client's requests from the loss of its lease until the command is dead. The
// library releases a revoked lease at once, and the next holder could start before the kill had landed.
type releaseGate struct {
	commandHook
	lease  atomic.Pointer[context.Context]
	opened chan struct{}
}

func newReleaseGate() *releaseGate { return &releaseGate{opened: make(chan struct{})} }

// closeWhenLost arms the gate until open is called.
func (g *releaseGate) closeWhenLost(lease *redlock.Lease) (open func()) {
	g.lease.Store(new(lease.Context()))
	return func() { close(g.opened) }
}

func (g *releaseGate) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if lease := g.lease.Load(); lease != nil && (*lease).Err() != nil {
			<-g.opened
		}
		return next(ctx, cmd)
	}
}
