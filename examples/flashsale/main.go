// Flashsale sells a limited stock from PostgreSQL to many buyers at once, and never oversells.
//
// The stock is split into stripes, each with its own row and its own lock, so sales run side by side.
// Each sale is one fenced transaction that commits before the unlock.
//
//	export REDLOCK_NODES=host1:6379,host2:6379,host3:6379
//	export REDLOCK_POSTGRES_URL=postgres://user@host/shop
//	go run ./examples/flashsale -stock 100   # once: creates the tables
//	go run ./examples/flashsale -buyers 80   # on any number of hosts
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"

	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence"
)

const (
	item    = "flashsale"
	stripes = 10
)

var errSoldOut = errors.New("sold out")

func main() {
	stock := flag.Uint("stock", 0, "create the tables with this many `units`, and exit")
	buyers := flag.Uint("buyers", 80, "how many buyers try for one unit each")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *stock, *buyers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, stock, buyers uint) error {
	address := os.Getenv("REDLOCK_POSTGRES_URL")
	if address == "" {
		return errors.New("REDLOCK_POSTGRES_URL is not set")
	}
	db, err := sql.Open("pgx", address)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(stripes)
	if stock > 0 {
		return openSale(ctx, db, stock)
	}

	locks, err := redlock.Open(strings.Fields(strings.ReplaceAll(os.Getenv("REDLOCK_NODES"), ",", " ")))
	if err != nil {
		return fmt.Errorf("REDLOCK_NODES: %w", err)
	}
	defer locks.Close()

	var sold atomic.Int64
	crowd, ctx := errgroup.WithContext(ctx)
	crowd.SetLimit(100)
	for range buyers {
		crowd.Go(func() error {
			err := buy(ctx, locks, db, rand.Text())
			if errors.Is(err, errSoldOut) {
				return nil
			}
			if err == nil {
				sold.Add(1)
			}
			return err
		})
	}
	err = crowd.Wait()
	fmt.Fprintf(out, "%d of %d buyers got one\n", sold.Load(), buyers)
	return err
}

// stripeNames returns every name that [redlock.Stripe] can give.
func stripeNames() []string {
	names := make([]string, stripes)
	for i := range names {
		names[i] = fmt.Sprintf("%s:%d", item, i)
	}
	return names
}

// openSale spreads the stock evenly over the stripes.
func openSale(ctx context.Context, db *sql.DB, stock uint) error {
	if err := fence.CreateTable(ctx, db); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `
		CREATE TABLE flashsale_stock (stripe text PRIMARY KEY, remaining bigint NOT NULL);
		CREATE TABLE flashsale_orders (buyer text PRIMARY KEY, stripe text NOT NULL)`); err != nil {
		return err
	}
	for i, stripe := range stripeNames() {
		share := (stock + uint(i)) / stripes
		if _, err := db.ExecContext(ctx, "INSERT INTO flashsale_stock VALUES ($1, $2)", stripe, share); err != nil {
			return err
		}
	}
	return nil
}

// buy starts at the buyer's own stripe and goes round, because one stripe runs out before the sale does.
func buy(ctx context.Context, locks *redlock.Client, db *sql.DB, buyer string) error {
	names := stripeNames()
	own := slices.Index(names, redlock.Stripe(item, buyer, stripes))
	for _, stripe := range slices.Concat(names[own:], names[:own]) {
		committed := false
		err := locks.Do(ctx, stripe, func(ctx context.Context, lease *redlock.Lease) error {
			err := sell(ctx, db, lease, buyer)
			committed = err == nil
			return err
		})
		if committed {
			return nil // a fenced commit stands, even if Do reports that the lease was then lost
		}
		if !errors.Is(err, errSoldOut) {
			return err
		}
	}
	return errSoldOut
}

// sell commits before it returns, and so before Do unlocks: the next holder reads this sale.
func sell(ctx context.Context, db *sql.DB, lease *redlock.Lease, buyer string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	stripe := lease.Name()
	if err := fence.Check(ctx, tx, stripe, lease.Token()); err != nil {
		return err
	}

	var remaining int64
	if err := tx.QueryRowContext(ctx, "SELECT remaining FROM flashsale_stock WHERE stripe = $1", stripe).Scan(&remaining); err != nil {
		return err
	}
	if remaining == 0 {
		return errSoldOut
	}
	if _, err := tx.ExecContext(ctx, "UPDATE flashsale_stock SET remaining = $2 WHERE stripe = $1", stripe, remaining-1); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO flashsale_orders VALUES ($1, $2)", buyer, stripe); err != nil {
		return err
	}
	return tx.Commit()
}
