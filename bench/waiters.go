package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
)

const (
	// waiterSamples is how many free names are locked, and how many held ones are handed off.
	waiterSamples = 100
	// sampleGrace is how long the samples under way at the end of the run get to finish.
	sampleGrace = 5 * time.Second
)

// A waitingRoom is a client that waits on each of another client's names.
type waitingRoom struct {
	client   *redlock.Client
	held     leases
	served   []chan time.Time // for each name, when its waiter's Lock returned
	waiters  sync.WaitGroup
	overlaps atomic.Int64
	errorLog

	freeLocks, handOffs *histogram
}

// runWaiters holds many names while a second client waits on each.
func runWaiters(ctx context.Context, s *session) error {
	held, err := s.hold(ctx, s.Size, s.names.next)
	if err != nil {
		return err
	}
	second, err := s.contestant.connect(s.addrs)
	if err != nil {
		return err
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	room := openWaitingRoom(waiting, second.client, held)
	s.leadIn(ctx)

	var samples sync.WaitGroup
	count, start := min(waiterSamples, s.Size), time.Now()
	for i := range count { // each on its own goroutine, so that a slow one does not put off the next
		samples.Go(func() { room.lockFree(waiting, s.names.next()) })
		samples.Go(func() { room.handOff(i * s.Size / count) })
		pause(ctx, s.duration*time.Duration(i+1)/time.Duration(count)-time.Since(start))
	}
	defer time.AfterFunc(sampleGrace, stopWaiting).Stop()
	samples.Wait()

	f := s.run.Figures
	f[lostLeases] = held.lost()
	f.setPercentile(freeP50, room.freeLocks, 50)
	f.setPercentile(freeMax, room.freeLocks, 100)
	f.setPercentile(handOffP50, room.handOffs, 50)
	f.setPercentile(handOffMax, room.handOffs, 100)
	stopWaiting()
	room.waiters.Wait()
	room.note(second.Close())
	s.run.add(room.mistakes)
	s.run.Overlaps += int(room.overlaps.Load())
	return nil
}

// openWaitingRoom starts a waiter for each lease. They give up when ctx ends.
func openWaitingRoom(ctx context.Context, client *redlock.Client, held leases) *waitingRoom {
	r := &waitingRoom{
		client: client, held: held, served: make([]chan time.Time, len(held)),
		freeLocks: newHistogram(), handOffs: newHistogram(),
	}
	for i := range held {
		r.served[i] = make(chan time.Time, 1)
		r.waiters.Go(func() { r.wait(ctx, i) })
	}
	return r
}

func (r *waitingRoom) wait(ctx context.Context, i int) {
	ctx, cancel := context.WithCancel(ctx) // a shared context would make the waiters queue for its lock
	defer cancel()
	next, err := r.client.Lock(ctx, r.held[i].Name())
	r.served[i] <- time.Now()
	if err == nil && r.held[i].Err() == nil {
		r.overlaps.Add(1)
	}
	r.leave(ctx, next, err)
}

func (r *waitingRoom) lockFree(ctx context.Context, name string) {
	asked := time.Now()
	held, err := r.client.Lock(ctx, name)
	r.freeLocks.record(time.Since(asked))
	r.leave(ctx, held, err)
}

// leave unlocks what a Lock returned, and counts the errors that come before ctx ends.
func (r *waitingRoom) leave(ctx context.Context, held *redlock.Lease, err error) {
	if err == nil {
		err = release(held)
	}
	if ctx.Err() == nil {
		r.note(err)
	}
}

// handOff unlocks one name and times its waiter's grant. A lost lease has nothing to hand off.
func (r *waitingRoom) handOff(i int) {
	if r.held[i].Err() != nil {
		return
	}
	unlocked := time.Now()
	r.note(release(r.held[i]))
	r.handOffs.record((<-r.served[i]).Sub(unlocked))
}
