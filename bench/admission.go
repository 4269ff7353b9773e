package main

import (
	"context"
	"errors"
	"slices"

	"github.com/redlock/redlock"
)

// runAdmission asks for more leases than the client may be able to renew.
func runAdmission(ctx context.Context, s *session) error { return s.admit(ctx, s.names.next) }

// runPermits asks for every permit of one name.
func runPermits(ctx context.Context, s *session) error {
	name := s.names.next()
	return s.admit(ctx, func() string { return name }, redlock.Permits(s.Size))
}

// admit asks for the cell's leases for up to three quarters of the run, holds those that were
// granted for a quarter more, and closes the client.
func (s *session) admit(ctx context.Context, name func() string, opts ...redlock.LockOption) error {
	all := make(leases, s.Size)
	empty := measureFootprint()
	asking, stopAsking := context.WithTimeout(ctx, s.duration*3/4)
	defer stopAsking()
	var refusals errorLog
	_ = inTurns(asking, s.Callers, s.Size, func(ctx context.Context, i int) error { // fails only when the time is up
		held, err := s.own.Lock(ctx, name(), opts...)
		if err == nil {
			all[i] = held
		} else if ctx.Err() == nil {
			refusals.note(err)
		}
		return ctx.Err()
	})
	s.run.add(refusals.mistakes)
	granted := slices.DeleteFunc(all, func(held *redlock.Lease) bool { return held == nil })
	if len(granted) == 0 {
		return errors.New("no lease was granted")
	}
	pause(ctx, s.duration/4)

	f := s.run.Figures
	f[grantedLeases] = float64(len(granted))
	f[heapPerLease] = (measureFootprint().HeapMB - empty.HeapMB) * 1e6 / f[grantedLeases]
	f[lostLeases] = granted.lost() // after the collection, which must find even the lost ones in use
	s.timeClose()
	return s.countKeysLeft(ctx)
}
