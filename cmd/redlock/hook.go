package main

import (
	"context"
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"
)

// commandHook is the part of a redis.Hook that leaves dials and pipelines alone.
type commandHook struct{}

func (commandHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (commandHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// firstAnswer lets a program exit without waiting for a node that has never answered. Such a node has
// nothing to release, because the library takes no lock on a node before it has read its clock.
type firstAnswer struct {
	commandHook
	decide    sync.Once
	abandoned bool
}

// abandon reports whether the node has been silent. If so, no later answer of its gets through.
func (f *firstAnswer) abandon() bool {
	f.decide.Do(func() { f.abandoned = true })
	return f.abandoned
}

func (f *firstAnswer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
			return err
		}
		if f.decide.Do(func() {}); f.abandoned {
			return redis.ErrClosed
		}
		return err
	}
}
