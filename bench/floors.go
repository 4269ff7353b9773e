package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

// A pinger spends a bare round trip to one node on each of Lock and Unlock.
type pinger struct{ rdb *redis.Client }

func openPinger(addrs []string, callers int) (locker, error) {
	rdb, err := dialPooled(addrs[0], callers, nil)
	return pinger{rdb}, err
}

func (p pinger) Lock(ctx context.Context, _ string) (lease, error) { return p, p.rdb.Ping(ctx).Err() }
func (p pinger) Unlock(ctx context.Context) error                  { return p.rdb.Ping(ctx).Err() }
func (p pinger) Close() error                                      { return p.rdb.Close() }

// A piper sends SET NX PX for Lock and DEL for Unlock to every node, with all
// waiting callers in one pipeline. It reads no vote and checks no owner.
type piper struct {
	nodes []rueidis.Client
	queue chan pipedCommand
	stop  context.CancelFunc
	ended <-chan struct{}
}

type pipedCommand struct {
	key    string
	delete bool
	done   chan error
}

func openPiper(addrs []string, callers int) (locker, error) {
	ctx, stop := context.WithCancel(context.Background())
	p := &piper{queue: make(chan pipedCommand, callers), stop: stop, ended: ctx.Done()}
	for _, addr := range addrs {
		client, err := dialPipelined(addr, 1)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.nodes = append(p.nodes, client)
	}
	go func() {
		for {
			select {
			case first := <-p.queue:
				p.carry(first)
			case <-p.ended:
				return
			}
		}
	}()
	return p, nil
}

func (p *piper) carry(first pipedCommand) {
	batch := []pipedCommand{first}
	for cap(p.queue) > len(batch) {
		if len(p.queue) == 0 {
			runtime.Gosched() // the callers of the last batch are on their way back
		}
		if len(p.queue) == 0 {
			break
		}
		batch = append(batch, <-p.queue)
	}
	var senders sync.WaitGroup
	failures := make([]error, len(p.nodes))
	for i, client := range p.nodes {
		senders.Go(func() {
			commands := make(rueidis.Commands, len(batch))
			for j, c := range batch {
				if c.delete {
					commands[j] = client.B().Del().Key(c.key).Build()
				} else {
					commands[j] = client.B().Set().Key(c.key).Value("owner").Nx().Px(peerTTL).Build()
				}
			}
			replies := client.DoMulti(context.Background(), commands...)
			if j := slices.IndexFunc(replies, func(r rueidis.RedisResult) bool { return r.Error() != nil }); j >= 0 {
				failures[i] = replies[j].Error()
			}
		})
	}
	senders.Wait()
	err := errors.Join(failures...)
	for _, c := range batch {
		c.done <- err
	}
}

func (p *piper) send(c pipedCommand) error {
	p.queue <- c
	select {
	case err := <-c.done:
		return err
	case <-p.ended:
		return rueidis.ErrClosing
	}
}

func (p *piper) Lock(_ context.Context, name string) (lease, error) {
	done := make(chan error, 1)
	return unlocker(func(context.Context) error { return p.send(pipedCommand{name, true, done}) }),
		p.send(pipedCommand{name, false, done})
}

func (p *piper) Close() error {
	p.stop()
	for _, client := range p.nodes {
		client.Close()
	}
	return nil
}
