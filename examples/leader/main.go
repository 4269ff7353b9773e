// Leader works on one host at a time. Run it in two terminals, and interrupt or kill the one that leads.
//
//	REDLOCK_NODES=host1:6379,host2:6379,host3:6379 go run ./examples/leader
package main

import (
	"context"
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	locks, err := redlock.Open(strings.Fields(strings.ReplaceAll(os.Getenv("REDLOCK_NODES"), ",", " ")))
	if err != nil {
		return fmt.Errorf("REDLOCK_NODES: %w", err)
	}
	defer locks.Close()

	// The TTL is how long the work stops when the leader is killed.
	err = locks.Lead(ctx, "leader:scheduler", func(ctx context.Context, lease *redlock.Lease) error {
		fmt.Fprintln(out, "leading with token", lease.Token())
		for {
			select {
			case <-ctx.Done(): // deposed or interrupted; Lead campaigns again only once this returns
				fmt.Fprintln(out, "stepping down:", context.Cause(ctx))
				return nil
			case <-time.After(time.Second):
				fmt.Fprintln(out, "working")
			}
		}
	}, redlock.WithTTL(3*time.Second))
	if ctx.Err() == nil {
		return err
	}
	return nil
}
