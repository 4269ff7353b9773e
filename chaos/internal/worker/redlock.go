package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/seam"
)

// OpenRedlock returns a client of this module's lock.
func OpenRedlock(nodes []*redis.Client, settings Settings) (Locker, error) {
	client, err := redlock.New(nodes,
		redlock.WithRestartGuard(settings.Guard),
		redlock.WithNodeTimeout(settings.Guard/4),
		redlock.WithLogger(slog.New(slog.DiscardHandler)),
		seam.WithClock(settings.Clock.Now).(redlock.Option))
	return redlockLocker{client}, err
}

type redlockLocker struct{ *redlock.Client }

func (l redlockLocker) Lock(ctx context.Context, request Request) (Lease, error) {
	take, subject := l.Client.Lock, request.Names[0]
	switch {
	case request.Ticket != "":
		take, subject = l.Resume, request.Ticket
	case request.Wait == 0:
		take = l.TryLock
	}
	lease, err := take(ctx, subject, options(request)...)
	if err != nil {
		return nil, unexpected(err)
	}
	return redlockLease{lease, l.Client}, nil
}

// unexpected returns err unless faults and rivals can explain it.
func unexpected(err error) error {
	for _, expected := range []error{redlock.ErrBusy, redlock.ErrNoQuorum, redlock.ErrLost, context.DeadlineExceeded} {
		if errors.Is(err, expected) {
			return nil
		}
	}
	return err
}

func options(request Request) []redlock.LockOption {
	opts := []redlock.LockOption{redlock.WithTTL(request.TTL)}
	if !request.Renew {
		opts = append(opts, redlock.WithoutRenewal())
	}
	if request.Ticket != "" {
		return opts // the ticket says the rest
	}
	if len(request.Names) > 1 {
		opts = append(opts, redlock.And(request.Names[1:]...))
	}
	if request.Mode.Shared {
		opts = append(opts, redlock.Shared())
	}
	if request.Mode.Permits > 0 {
		opts = append(opts, redlock.Permits(request.Mode.Permits))
	}
	if request.MinHold > 0 {
		opts = append(opts, redlock.WithMinHold(request.MinHold))
	}
	if request.MaxHold > 0 {
		opts = append(opts, redlock.WithMaxHold(request.MaxHold))
	}
	return opts
}

type redlockLease struct {
	*redlock.Lease
	client *redlock.Client
}

// change carries out the orders that only this module's leases know.
func (l redlockLease) change(ctx context.Context, order Order) (ticket string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	switch order.Verb {
	case Extend:
		err = l.Extend(ctx, order.TTL)
	case Reenter:
		err = l.reenter()
	case Downgrade:
		err = l.Downgrade(ctx)
	case Detach:
		ticket, err = l.Detach()
	}
	return ticket, unexpected(err)
}

// reenter enters the lease and leaves it again, which must not release it.
func (l redlockLease) reenter() error {
	inner, err := l.client.TryLock(l.Context(), l.Name(), redlock.Reentrant())
	if err != nil {
		if lost := l.Err(); lost != nil {
			return lost
		}
		return fmt.Errorf("re-entry of a valid lease failed: %v", err) //nolint:errorlint // no kind of error is expected here
	}
	if inner.Token() != l.Token() {
		return fmt.Errorf("re-entry of the lease with token %d got token %d", l.Token(), inner.Token())
	}
	return inner.Unlock(context.Background())
}
