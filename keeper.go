package redlock

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/schedule"
)

// keeper has the timers of all of a client's grants. Expiry has a goroutine to itself, which waits for
// no node and runs no logger or observer, so nothing that delays a renewal can delay it.
type keeper struct {
	expiries *schedule.Schedule[*grant] // lists the grants that are valid
	renewals *schedule.Schedule[*grant] // lists them until they are released
	held     atomic.Int64
	grants   sync.WaitGroup
	stop     context.CancelFunc
}

func (k *keeper) start(clock *clock, group *errgroup.Group) {
	k.expiries, k.renewals = schedule.New[*grant](clock.now), schedule.New[*grant](clock.now)
	var ctx context.Context
	ctx, k.stop = context.WithCancel(context.Background())
	group.Go(func() error {
		k.expiries.Run(ctx, (*grant).expire)
		return nil
	})
	group.Go(func() error {
		k.renewals.Run(ctx, (*grant).renew)
		return nil
	})
}

// count is how many grants have yet to be released.
func (k *keeper) count() int { return int(k.held.Load()) }

// add and remove need the grant's mutex.
func (k *keeper) add(g *grant) {
	k.held.Add(1)
	k.grants.Add(1)
	g.expiry.Task, g.renewal.Task = g, g
	g.promise()
	k.expiries.Set(&g.expiry, g.validity.Until())
	k.renewals.Set(&g.renewal, g.validity.Due())
}

func (k *keeper) remove(g *grant) {
	g.released = true
	k.renewals.Remove(&g.renewal)
	k.held.Add(-1)
	k.grants.Done()
}

func (k *keeper) endAll() {
	for _, g := range k.renewals.Tasks() {
		g.close()
	}
}

// close ends every grant, and waits until each has sent its release. No call may be in progress.
func (k *keeper) close() {
	k.endAll()
	k.grants.Wait()
	k.stop()
}
