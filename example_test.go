package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
)

// startNodes stands in for five Redis servers.
func startNodes() (addrs []string, stop func() error) {
	cluster, err := chaos.StartEmbedded(5)
	if err != nil {
		log.Fatal(err)
	}
	return cluster.Addrs(), cluster.Close
}

func startClient() (client *redlock.Client, stop func()) {
	addrs, stopNodes := startNodes()
	client, err := redlock.Open(addrs)
	if err != nil {
		log.Fatal(err)
	}
	return client, func() {
		client.Close()
		_ = stopNodes()
	}
}

func charge(ctx context.Context, token int64) error {
	fmt.Println("charged under a fencing token:", token > 0)
	return ctx.Err()
}

func chargeOnce(ctx context.Context, nodes []string) error {
	client, err := redlock.Open(nodes) // {"redis-1:6379", "redis-2:6379", "redis-3:6379"}
	if err != nil {
		return err
	}
	defer client.Close()

	return client.Do(ctx, "order:42", func(ctx context.Context, lease *redlock.Lease) error {
		// The lease renews itself. ctx ends before anyone else can get the lock.
		return charge(ctx, lease.Token())
	})
}

func Example() {
	nodes, stop := startNodes()
	defer func() { _ = stop() }()
	fmt.Println(chargeOnce(context.Background(), nodes))
	// Output:
	// charged under a fencing token: true
	// <nil>
}

func ExampleNew() {
	addrs, stop := startNodes()
	defer func() { _ = stop() }()
	var nodes []*redis.Client
	for _, addr := range addrs {
		node := redis.NewClient(&redis.Options{Addr: addr})
		defer node.Close()
		nodes = append(nodes, node)
	}

	client, err := redlock.New(nodes, redlock.WithPrefix("shop:"), redlock.WithTTL(30*time.Second))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	fmt.Println(client.Do(context.Background(), "stock", func(_ context.Context, lease *redlock.Lease) error {
		fmt.Println("holding", lease.Name())
		return nil
	}))
	// Output:
	// holding stock
	// <nil>
}

func ExampleClient_TryLock() {
	client, stop := startClient()
	defer stop()
	ctx := context.Background()

	for range 2 {
		switch _, err := client.TryLock(ctx, "report"); {
		case errors.Is(err, redlock.ErrBusy):
			fmt.Println("someone else is on it")
		case err != nil:
			log.Panic(err)
		default:
			fmt.Println("mine")
		}
	}
	// Output:
	// mine
	// someone else is on it
}

func ExampleClient_Lock() {
	client, stop := startClient()
	defer stop()
	lease, err := client.Lock(context.Background(), "report")
	if err != nil {
		log.Panic(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_, err = client.Lock(ctx, "report")
	fmt.Println(errors.Is(err, context.DeadlineExceeded), lease.Unlock(ctx))
	// Output: true <nil>
}

func ExampleLease_Context() {
	client, stop := startClient()
	defer stop()
	lease, err := client.Lock(context.Background(), "report", redlock.WithMaxHold(50*time.Millisecond))
	if err != nil {
		log.Panic(err)
	}

	<-lease.Context().Done()
	fmt.Println(context.Cause(lease.Context()))
	// Output: redlock "report": lease lost: it reached its maximum hold
}

func ExampleClient_Resume() {
	client, stop := startClient()
	defer stop()
	ctx := context.Background()
	first, err := client.Lock(ctx, "upload")
	if err != nil {
		log.Panic(err)
	}
	ticket, err := first.Detach()
	if err != nil {
		log.Panic(err)
	}

	second, err := client.Resume(ctx, ticket) // usually in another process
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(second.Name(), second.Token() > first.Token())
	// Output: upload true
}
