// Cron runs a job once a tick, however many hosts run this program.
//
// A plain lock is not enough: a quick job has unlocked by the time a host with a slower clock gets to
// the same tick. A minimum hold keeps the name taken until every host has been past.
//
//	REDLOCK_NODES=host1:6379,host2:6379,host3:6379 go run ./examples/cron -every 5s
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/redlock/redlock"
)

func main() {
	every := flag.Duration("every", 5*time.Second, "time between ticks")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *every)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, every time.Duration) error {
	if every < time.Second {
		return fmt.Errorf("-every %v is less than a second", every)
	}
	locks, err := redlock.Open(strings.Fields(strings.ReplaceAll(os.Getenv("REDLOCK_NODES"), ",", " ")))
	if err != nil {
		return fmt.Errorf("REDLOCK_NODES: %w", err)
	}
	defer locks.Close()
	schedule(ctx, locks, every, time.Now, func(_ context.Context, tick time.Time) {
		fmt.Fprintln(out, "running the job for", tick.Format(time.TimeOnly))
	})
	return nil
}

// schedule tries for each tick of the host's clock until ctx ends.
func schedule(ctx context.Context, locks *redlock.Client, every time.Duration, now func() time.Time, job func(context.Context, time.Time)) {
	for {
		tick := now().Truncate(every).Add(every)
		select {
		case <-ctx.Done():
			return
		case <-time.After(tick.Sub(now())):
		}
		// Half a period covers the widest gap between clocks, and still frees the name for the next tick.
		lease, err := locks.TryLock(ctx, "cron:report", redlock.WithMinHold(every/2))
		if err == nil {
			job(lease.Context(), tick)
			err = lease.Unlock(ctx)
		}
		if err != nil && !errors.Is(err, redlock.ErrBusy) { // busy means that another host has this tick
			log.Print(err)
		}
	}
}
