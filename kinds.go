package redlock

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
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

// WithMaxHold ends the lease d after it is granted, even if its holder is stuck or extends it. A longer
// minimum hold still keeps the name taken.
func WithMaxHold(d time.Duration) LockOption {
	return lockOption(func(t *terms) { t.maxHold = d })
}

// WithMinHold keeps the name taken for d after the grant, even if the holder unlocks or crashes
// sooner. With [Client.TryLock], it makes a cron job run once a tick across hosts whose clocks differ.
func WithMinHold(d time.Duration) LockOption {
	return lockOption(func(t *terms) { t.minHold = d })
}

// Stripe returns the name of key's segment, out of n, of a resource that is too hot for one lock. It
// is name:0 to name:n-1, and the same in every process and release. If n is below 1, locking the
// result fails with [ErrInvalid].
func Stripe(name, key string, n int) string {
	if n < 1 {
		return fmt.Sprintf("%s Stripe needs at least one segment, not %d", node.ReservedPrefix, n)
	}
	hash := fnv.New64a()
	hash.Write([]byte(key))
	sum := hash.Sum64()
	return name + ":" + strconv.FormatUint((sum^sum>>32)%uint64(n), 10)
}

// resolve works out the request's mode, names and keys from its kind.
func (r *request) resolve() error {
	if r.mode.Shared = r.shared; r.permits != nil {
		switch permits := *r.permits; {
		case permits < 1 || permits > maxPermits:
			return invalid(r.name, "Permits(%d) is not between 1 and %d", permits, maxPermits)
		case r.shared:
			return invalid(r.name, "Permits does not go with Shared")
		case len(r.also) > 0:
			return invalid(r.name, "Permits does not go with And")
		}
		r.mode.Permits = int32(*r.permits)
		r.slot = rand.Int32N(r.mode.Permits)
	}
	names := []string{r.name}
	if len(r.also) > 0 {
		// Sorted, so that calls for the same names agree on which one blocks them.
		r.also = slices.Compact(slices.Sorted(slices.Values(append(r.also, r.name))))
		names = r.also
	}
	if len(names) > maxNames {
		return invalid(r.name, "%d names are too many for one lease; the limit is %d", len(names), maxNames)
	}
	r.keys = r.oneKey[:0]
	for _, name := range names {
		key, err := r.client.key(name)
		if err != nil {
			return err
		}
		r.keys = append(r.keys, key)
	}
	r.place.Key, r.place.Mode = cmp.Or(strings.Join(r.also, "\x00"), r.name), r.mode
	return nil
}

// Downgrade turns a write lease into a read lease with no gap, letting other readers in. The lease is
// shared from the moment of the call, even if it then fails with [ErrNoQuorum]. It is refused while a
// re-entry is open.
func (l *Lease) Downgrade(ctx context.Context) error {
	if err := l.share(); err != nil {
		return err
	}
	return l.renewNow(ctx, 0)
}

func (l *Lease) share() error {
	l.enter()
	defer l.exit()
	if err := l.checkAlone("downgrade"); err != nil {
		return err
	}
	if !l.mode.Exclusive() {
		return invalid(l.name, "only a write lease can be downgraded")
	}
	holder, _ := node.ParseHolder(l.value)
	l.mode.Shared, holder.Mode.Shared = true, true
	l.value = holder.Value()
	l.admitSuccessor()
	return nil
}
