package redlock

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/wire"
)

const (
	maxPermits = 100_000
	maxNames   = 256
)

// kind is the part of a call's terms that says what sort of lock it wants.
type kind struct {
	reentrant bool
	shared    bool
	permits   *int
	also      []string
}

func (k *kind) plain() bool { return !k.reentrant && !k.shared && k.permits == nil && k.also == nil }

// Reentrant lets the call enter a lease on the name that its context already carries: one derived
// from [Lease.Context], or given to a function by [Client.Do]. That takes no round trip, and gives a
// lease with the same token and terms, whose Unlock leaves the outer one held. Goroutines that re-enter
// the same lease still exclude each other, unless it is shared.
//
// Without this option, or from a read lock to a write lock, such a call fails with [ErrInvalid] and does
// not deadlock. Like the other kinds of lock, it cannot be a client's default.
func Reentrant() LockOption {
	return lockOption(func(t *terms) { t.reentrant = true })
}

// Shared asks for a read lock, which excludes writers but not other readers. Readers and writers are
// served in order of arrival, so neither starve.
func Shared() LockOption {
	return lockOption(func(t *terms) { t.shared = true })
}

// Permits asks for one of n permits, up to 100,000. While any is held, the name is busy for readers,
// for writers, and for calls with another n.
func Permits(n int) LockOption {
	return lockOption(func(t *terms) { t.permits = &n })
}

// And locks more names in the same lease, all or none, up to 256 in all. A repeated name counts once,
// and their order cannot cause a deadlock. It does not go with [Permits].
func And(names ...string) LockOption {
	return lockOption(func(t *terms) { t.also = append(t.also, names...) })
}

// WithMaxHold ends the lease d after it is granted, even if its holder is stuck, extends it or crashes.
// A longer minimum hold still keeps the name taken.
func WithMaxHold(d time.Duration) LockOption {
	return lockOption(func(t *terms) { t.MaxHold = d })
}

// WithMinHold keeps the name taken for d after the grant, even if the holder unlocks or crashes
// sooner. With [Client.TryLock], it makes a cron job run once a tick across hosts whose clocks differ.
func WithMinHold(d time.Duration) LockOption {
	return lockOption(func(t *terms) { t.MinHold = d })
}

// Stripe returns the name of key's segment, out of n, of a resource that is too hot for one lock. It
// is name:0 to name:n-1, and the same in every process and release. If n is below 1, locking the
// result fails with [ErrInvalid].
func Stripe(name, key string, n int) string {
	if n < 1 {
		return fmt.Sprintf("%s Stripe needs at least one segment, not %d", wire.ReservedPrefix, n)
	}
	return name + ":" + strconv.FormatUint(wire.Hash(key)%uint64(n), 10)
}

// resolve works out the call's mode, names and keys from its kind.
func (c *call) resolve() error {
	if c.mode.Shared = c.shared; c.permits != nil {
		switch permits := *c.permits; {
		case permits < 1 || permits > maxPermits:
			return invalid(c.name, "Permits(%d) is not between 1 and %d", permits, maxPermits)
		case c.shared:
			return invalid(c.name, "Permits does not go with Shared")
		case len(c.also) > 0:
			return invalid(c.name, "Permits does not go with And")
		}
		c.mode.Permits = int32(*c.permits)
		c.slot = rand.Int32N(c.mode.Permits)
	}
	names := []string{c.name}
	if len(c.also) > 0 {
		// Sorted, so that calls for the same names agree on which one blocks them.
		c.also = slices.Compact(slices.Sorted(slices.Values(append(c.also, c.name))))
		names = c.also
	}
	if len(names) > maxNames {
		return invalid(c.name, "%d names are too many for one lease; the limit is %d", len(names), maxNames)
	}
	c.keys = c.oneKey[:0]
	for _, name := range names {
		key, err := c.client.key(name)
		if err != nil {
			return err
		}
		c.keys = append(c.keys, key)
	}
	c.waiter.place.Key, c.waiter.place.Mode = cmp.Or(strings.Join(c.also, "\x00"), c.name), c.mode
	return nil
}

// Downgrade turns a write lease into a read lease with no gap, letting other readers in. The lease is
// shared from the moment of the call, even if it then fails with [ErrNoQuorum]. It is refused while a
// re-entry is open.
func (l *Lease) Downgrade(ctx context.Context) error {
	if err := l.usable(ctx); err != nil {
		return err
	}
	if err := l.grant.share(l); err != nil {
		return err
	}
	return l.grant.extend(ctx, 0)
}

func (g *grant) share(l *Lease) error {
	g.lock()
	defer g.mu.Unlock()
	if err := l.checkAlone("downgrade"); err != nil {
		return err
	}
	if !l.mode.Exclusive() {
		return invalid(l.name, "only a write lease can be downgraded")
	}
	holder, _ := wire.ParseHolder(g.value)
	l.mode.Shared, holder.Mode.Shared = true, true
	g.value = holder.Value()
	g.admitSuccessor()
	return nil
}
