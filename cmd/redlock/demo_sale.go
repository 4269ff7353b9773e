package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
)

const (
	saleUnits  = 100
	saleBuyers = 150
	saleShops  = 4

	paymentTime = 5 * time.Millisecond
	// patience bounds a buyer's wait for the lock, and so the sale if the nodes go away.
	patience = time.Minute
)

// sale is a flash sale. Each shop is a lock client, as a separate process would be.
type sale struct {
	out     io.Writer
	started time.Time
	name    string // of the lock
	stock   stock
	shops   []*redlock.Client

	buyers, orders, turnedAway, refused atomic.Int64
}

func newSale(out io.Writer, stock stock) *sale {
	return &sale{out: out, started: time.Now(), name: "redlock-demo:" + rand.Text()[:8], stock: stock}
}

func (s *sale) openShop(g *globals, nodes []string) error {
	// Every shop would log each fault again, over the sale's own account.
	shop, err := g.open(nodes)
	if err == nil {
		s.shops = append(s.shops, shop)
	}
	return err
}

func (s *sale) closeShops() {
	for _, shop := range s.shops {
		shop.Close()
	}
}

func (s *sale) say(format string, args ...any) {
	fmt.Fprintf(s.out, "%5.2fs  %s\n", time.Since(s.started).Seconds(), fmt.Sprintf(format, args...))
}

func (s *sale) heading(text string) { fmt.Fprintf(s.out, "\n== %s\n", text) }

// buy is one buyer. It calls pay between reading the stock and writing it back, which
// is where two holders would sell one unit twice.
func (s *sale) buy(ctx context.Context, shop *redlock.Client, pay func(lease *redlock.Lease, left int) error, opts ...redlock.LockOption) (err error) {
	s.buyers.Add(1)
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lease, err := shop.Lock(wait, s.name, opts...)
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, errStaleToken) {
			s.refused.Add(1)
		}
		// The stock has decided the order, and a key that is not released expires.
		_ = lease.Unlock(ctx)
	}()

	left, err := s.stock.read(lease.Token())
	if err != nil {
		return err
	}
	if left == 0 {
		s.turnedAway.Add(1)
		return nil
	}
	if err := pay(lease, left); err != nil {
		return err
	}
	if err := s.stock.write(lease.Token(), left-1); err != nil {
		return err
	}
	s.orders.Add(1)
	return nil
}

// crowd sends n buyers at once to all the shops.
func (s *sale) crowd(ctx context.Context, n int) error { return s.crowdAt(ctx, s.shops, n) }

func (s *sale) crowdAt(ctx context.Context, shops []*redlock.Client, n int) error {
	before := s.orders.Load()
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error {
			err := s.buy(ctx, shops[i%len(shops)], func(*redlock.Lease, int) error { return sleep(ctx, paymentTime) })
			if errors.Is(err, errStaleToken) {
				return nil // counted; the fence did its job
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.say("%d buyers raced through %d shops: %d sold, %d left.", n, len(shops), s.orders.Load()-before, s.stock.remaining())
	return nil
}

// finish lets in the buyers who have not had a turn, and checks the books.
func (s *sale) finish(ctx context.Context) error {
	if err := s.crowd(ctx, saleBuyers-int(s.buyers.Load())); err != nil {
		return err
	}
	orders, left := int(s.orders.Load()), s.stock.remaining()
	fmt.Fprintf(s.out, "\nUnits %d, orders %d, left %d. Buyers turned away %d, stale tokens refused %d.\n",
		saleUnits, orders, left, s.turnedAway.Load(), s.refused.Load())
	if orders+left != saleUnits {
		return fmt.Errorf("oversold: %d orders and %d left, from %d units", orders, left, saleUnits)
	}
	fmt.Fprintln(s.out, "OK: nothing was oversold.")
	return nil
}
