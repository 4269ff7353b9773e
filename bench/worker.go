package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/seam"
)

// A worker is this program run again with workerEnv set. It reads a job and
// then orders as JSON on its standard input, and answers on its standard output.
const workerEnv = "REDLOCK_BENCH_WORKER"

func isWorker() bool { return os.Getenv(workerEnv) != "" }

// A job is answered with an acknowledgement once the worker has warmed up.
type job struct {
	Contestant  string
	Addrs       []string
	Name        string
	FirstCaller int
	Callers     int
	CPUProfile  string
	ClockOffset time.Duration
	CountRounds bool
}

type order string

const (
	contend  order = "contend"  // all callers take the name over and over; no answer
	disperse order = "disperse" // all callers lock one new name after another; no answer
	takeOne  order = "take"     // take the name once; acknowledged as the section begins
	stop     order = "stop"     // close the client and answer with the history
)

type acknowledgement struct{}

const (
	sectionLength = time.Millisecond
	// A single section lasts between these, so that it ends at no particular
	// point in the retry delay of a waiter that polls.
	shortestHold, longestHold = 50 * time.Millisecond, 250 * time.Millisecond
	takeLimit                 = 15 * time.Second
)

type worker struct {
	job
	client locker
	names  namer
	pairs  atomic.Int64
	rounds roundCounter

	mu      sync.Mutex
	history history
}

func serveWorker(in io.Reader, out io.Writer) error {
	orders, answers := json.NewDecoder(in), json.NewEncoder(out)
	var w worker
	if err := orders.Decode(&w.job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	c, err := find(contestants, w.Contestant)
	if err != nil {
		return err
	}
	if w.client, err = c.dial(w.Addrs, w.Callers, w.options()...); err != nil {
		return err
	}
	w.names.prefix = fmt.Sprintf("%s:%d:", w.Name, w.FirstCaller)
	warmUp(context.Background(), w.client, w.Callers, w.names.prefix)
	stopProfile, err := startProfile(w.CPUProfile)
	if err != nil {
		return err
	}
	err = w.obey(orders, answers)
	stopProfile()
	if err != nil {
		return err
	}
	return answers.Encode(w.history)
}

// options are those that the job needs if the contestant is redlock.
func (w *worker) options() (opts []redlock.Option) {
	if w.ClockOffset != 0 {
		opts = append(opts, seam.WithClock(func() time.Time { return time.Now().Add(w.ClockOffset) }).(redlock.Option))
	}
	if w.CountRounds {
		opts = append(opts, redlock.WithObserver(&w.rounds))
	}
	return opts
}

// obey carries out orders up to and including stop.
func (w *worker) obey(orders *json.Decoder, answers *json.Encoder) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	callers := startCrowd(ctx, w.client, 0, nil) // empty until the order to contend
	if err := answers.Encode(acknowledgement{}); err != nil {
		return err
	}
	for {
		var next order
		if err := orders.Decode(&next); err != nil {
			return fmt.Errorf("read an order: %w", err)
		}
		switch next {
		case contend:
			callers = startCrowd(ctx, w.client, w.Callers, func(ctx context.Context, caller int) error {
				return w.takeTurn(ctx, caller, func() { time.Sleep(sectionLength) })
			})
		case disperse:
			callers = startCrowd(ctx, w.client, w.Callers, func(ctx context.Context, _ int) error {
				err := lockOnce(ctx, w.client, w.names.next())
				if err == nil {
					w.pairs.Add(1)
				}
				return err
			})
		case takeOne:
			if err := w.takeOne(ctx, answers); err != nil {
				return err
			}
		case stop:
			cancel()
			w.history.Closed = instantOf(callers.finish())
			w.history.Pairs, w.history.Rounds = w.pairs.Load(), w.rounds.counts()
			w.history.Mistakes = callers.mistakes
			return nil
		}
	}
}

func (w *worker) takeOne(ctx context.Context, answers *json.Encoder) error {
	ctx, cancel := context.WithTimeout(ctx, takeLimit)
	defer cancel()
	var unsent error
	err := w.takeTurn(ctx, 0, func() {
		unsent = answers.Encode(acknowledgement{})
		time.Sleep(shortestHold + rand.N(longestHold-shortestHold))
	})
	return errors.Join(err, unsent)
}

// takeTurn runs inside under the lock, and records the section or the wait that was cut short.
func (w *worker) takeTurn(ctx context.Context, caller int, inside func()) error {
	s := section{Caller: w.FirstCaller + caller, Asked: now()}
	held, err := w.client.Lock(ctx, w.Name)
	s.Entered = now()
	if err != nil {
		if ctx.Err() != nil {
			w.record(&w.history.Unserved, s)
		}
		return err
	}
	inside()
	s.Left = now()
	err = release(held)
	w.record(&w.history.Sections, s)
	return err
}

func (w *worker) record(list *[]section, s section) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, s)
}
