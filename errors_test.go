package redlock_test

import (
	"context"
	"errors"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

func (r *rig) open(urls []string, opts ...redlock.Option) peer {
	c, err := redlock.Open(urls, append(append([]redlock.Option{quiet}, r.opts...), opts...)...)
	require.NoError(r, err)
	r.Cleanup(func() { c.Close() })
	return peer{Client: c}
}

func (r *rig) urls(prefix string) (urls []string) {
	for _, addr := range r.Addrs() {
		urls = append(urls, prefix+addr)
	}
	return urls
}

// failsAtOnce checks that Lock does not wait, and names the cause.
func (r *rig) failsAtOnce(c peer, cause string) error {
	r.Helper()
	_, err := c.Lock(r.within(10*time.Second), "x")
	require.ErrorIs(r, err, redlock.ErrNoQuorum)
	assert.NotErrorIs(r, err, context.DeadlineExceeded)
	assert.NotErrorIs(r, err, redlock.ErrBusy)
	assert.ErrorContains(r, err, cause)
	return err
}

func TestBadClientArgumentsAreInvalid(t *testing.T) {
	node, twin := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"}), redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"})
	defer node.Close()
	defer twin.Close()
	for cause, nodes := range map[string][]*redis.Client{
		"no nodes": nil, "node 2 of 2 is nil": {node, nil}, "nodes 1 and 2 are both": {node, node}, "list each server once": {node, twin},
	} {
		_, err := redlock.New(nodes)
		assert.ErrorIs(t, err, redlock.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	for cause, opt := range map[string]redlock.Option{
		"option is nil":       nil,
		"drift factor -0.1":   redlock.WithDriftFactor(-0.1),
		"drift factor 1":      redlock.WithDriftFactor(1),
		"drift factor NaN":    redlock.WithDriftFactor(math.NaN()),
		"restart guard -1s":   redlock.WithRestartGuard(-time.Second),
		"whole restart guard": redlock.WithRestartGuard(10),
		"node timeout":        redlock.WithNodeTimeout(0),
		"reserved":            redlock.WithPrefix("__redlock:x"),
		"TTL 0s":              redlock.WithTTL(0),
	} {
		_, err := redlock.New([]*redis.Client{node}, opt)
		assert.ErrorIs(t, err, redlock.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}

func TestMalformedAddressesAreInvalidAndNeverQuoted(t *testing.T) {
	for _, url := range []string{
		"", " ", "localhost", "redis://", "redis://:hunter2@", "http://:hunter2@host:1", "redis://:hunter2%zz@host:1",
		"redis://:hunter2/@host:1", "redis://user:12#hunter2@host:1", "redis://user:12?hunter2@host:1", "redis://:hunter2@host:99999",
		"redis://:hunter2@host:1/x", "redis://host:1?hunter2=1", "a:1,b:2", "host:", "unix://", "user:hunter2",
	} {
		_, err := redlock.Open([]string{"127.0.0.1:1", url})
		if assert.ErrorIs(t, err, redlock.ErrInvalid, url) {
			assert.ErrorContains(t, err, "address 2 of 2")
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	socket := t.TempDir() + "/s"
	r := &rig{T: t, Cluster: testenv.Real(t, 1, chaos.WithServerArgs("--unixsocket", socket)), guard: time.Second}
	addr := r.Addrs()[0]
	for _, url := range []string{addr, " " + addr + "\r\n", "redis://" + addr + "/0", "REDIS://" + addr + "/", "valkey://" + addr, "unix://" + socket} {
		lease := r.try(r.open([]string{url}, redlock.WithRestartGuard(0)), "x")
		assert.Equal(t, 1, r.copies("x"), url)
		r.unlock(lease)
	}
}

func TestBadCallsAreInvalidAndTouchNoNode(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.client(redlock.WithPrefix("__red"))
		for cause, name := range map[string]string{"empty": "", "reserved": "lock:node", "limit is 4096": strings.Repeat("n", 4097)} {
			assert.ErrorContains(r, r.refusal(redlock.ErrInvalid, c, name), cause)
		}
		for cause, opt := range map[string]redlock.LockOption{
			"nil": nil, "TTL 0s": redlock.WithTTL(0), "TTL -1s": redlock.WithTTL(-time.Second), "a year": redlock.WithTTL(math.MaxInt64),
			"drift would consume": redlock.WithTTL(2 * time.Millisecond), "label": redlock.WithLabel(strings.Repeat("l", 513)),
		} {
			assert.ErrorContains(r, r.refusal(redlock.ErrInvalid, c, "x", opt), cause)
		}
		assert.ErrorIs(r, c.Do(r.Context(), "x", nil), redlock.ErrInvalid)
		assert.Zero(r, c.Requests(0))
	})
}

func TestTheNilLeaseOfAFailedCallIsInvalid(t *testing.T) {
	var lease *redlock.Lease
	require.NotPanics(t, func() {
		assert.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrInvalid)
		assert.ErrorIs(t, lease.Extend(t.Context(), time.Second), redlock.ErrInvalid)
		assert.ErrorIs(t, lease.Downgrade(t.Context()), redlock.ErrInvalid)
		assert.ErrorIs(t, lease.Err(), redlock.ErrInvalid)
		_, err := lease.Detach()
		assert.ErrorIs(t, err, redlock.ErrInvalid)
		assert.Error(t, lease.Context().Err())
		assert.Empty(t, lease.Name())
		assert.Zero(t, lease.Token())
		assert.False(t, lease.Until().After(time.Now()))
	})
}

func TestANilContextIsInvalid(t *testing.T) {
	simulate(t, func(r *rig) {
		var none context.Context
		c := r.warm()
		lease := r.lock(c, "x")
		second := func(_ any, err error) error { return err }
		for name, call := range map[string]func() error{
			"Lock":        func() error { return second(c.Lock(none, "y")) },
			"TryLock":     func() error { return second(c.TryLock(none, "y")) },
			"Extend":      func() error { return lease.Extend(none, time.Minute) },
			"Downgrade":   func() error { return lease.Downgrade(none) },
			"Inspect":     func() error { return second(c.Inspect(none, "x")) },
			"Revoke":      func() error { return c.Revoke(none, "x") },
			"ForceRevoke": func() error { return c.ForceRevoke(none, "x") },
			"Health":      func() error { return second(c.Health(none)) },
			"List": func() (err error) {
				for _, err = range c.List(none, "") {
					continue
				}
				return err
			},
		} {
			assert.NotPanics(r, func() { assert.ErrorIs(r, call(), redlock.ErrInvalid, name) }, name)
		}
		r.refused(redlock.ErrBusy, c, "x", shared)
		r.unlock(lease)
	})
}

func TestTheMajorityIsOfTheConfiguredNodes(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.warm()
		r.each(r.Kill, 2, 3)
		r.each(r.Freeze, 4)
		c := r.client()
		err := r.refusal(redlock.ErrNoQuorum, c, "x")
		assert.NotErrorIs(r, err, redlock.ErrBusy)
		assert.NotErrorIs(r, err, context.DeadlineExceeded, "a node's timeout is not the caller's")
		details, ok := errors.AsType[*redlock.Error](err)
		require.True(r, ok)
		assert.Equal(r, "x", details.Name)
		for _, i := range []int{2, 3, 4} {
			assert.ErrorContains(r, err, c.Clients()[i].Options().Addr)
		}
		assert.ErrorAs(r, err, new(*redlock.NodeError))

		_, err = c.Lock(r.within(time.Second), "x")
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		waiting := r.lockLater(r.Context(), c, "x")
		r.each(r.Thaw, 4)
		r.granted(waiting)
	})
}

func TestHealthyNodesAreNotBlamedForALackOfQuorum(t *testing.T) {
	simulate(t, func(r *rig) {
		r.warm()
		r.each(r.Kill, 2, 3, 4)
		c := r.client()
		c.Delay(450*time.Millisecond, 1)
		for range 2 { // the first call fails while it reads the clocks, the second while it asks for the lock
			details, _ := errors.AsType[*redlock.Error](r.refusal(redlock.ErrNoQuorum, c, "x"))
			assert.Len(r, details.Nodes, 3, details)
		}
	})
}

func TestOneServerUnderThreeNamesIsOneVote(t *testing.T) {
	onReal(t, func(r *rig) {
		c := r.open([]string{r.Addrs()[0], r.NewLink().Addrs()[0], r.NewLink().Addrs()[0]})
		_ = r.failsAtOnce(c, "is the same server as")
	})
}

func TestANameThatDoesNotResolveCostsNothing(t *testing.T) {
	onReal(t, func(r *rig) {
		unresolved := redis.NewClient(&redis.Options{Addr: "gone.invalid:6379", Dialer: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.DNSError{Name: "gone.invalid", Err: "no such host", IsNotFound: true}
		}})
		defer unresolved.Close()
		c, err := redlock.New([]*redis.Client{unresolved, r.Node(0), r.Node(1)}, append(r.opts, quiet)...)
		require.NoError(r, err)
		defer c.Close()
		r.unlock(r.try(peer{Client: c}, "x"))
	})
}

func TestMisconfiguredNodesAreExplained(t *testing.T) {
	acl := func(r *rig, rules ...any) peer {
		r.each(r.do(append([]any{"ACL", "SETUSER", "app", "reset", "on", ">hunter2"}, rules...)...), all...)
		return r.open(r.urls("redis://app:hunter2@"))
	}
	t.Run("wrong password", func(t *testing.T) {
		onReal(t, func(r *rig) {
			err := r.failsAtOnce(r.open(r.urls("redis://:hunter2@")), "check the user name and password")
			assert.NotContains(r, err.Error(), "hunter2")
			_ = r.failsAtOnce(r.open(r.Addrs()), "check the user name and password")
		}, chaos.WithServerArgs("--requirepass", "right"))
	})
	t.Run("denied commands", func(t *testing.T) {
		onReal(t, func(r *rig) {
			_ = r.failsAtOnce(acl(r, "~*", "+@all", "-info"), "allow +info")
			_ = r.failsAtOnce(acl(r, "~*", "+@all", "-@scripting"), "allow it in the user's ACL")
			_ = r.failsAtOnce(acl(r, "~*", "+@all", "-set"), "allow it in the user's ACL")
		})
	})
	t.Run("a denied key fails only its own call", func(t *testing.T) {
		onReal(t, func(r *rig) {
			c := acl(r, "~ok*", "~__redlock:*", "+@all")
			var wg sync.WaitGroup
			for i := range 50 {
				wg.Go(func() { _ = r.failsAtOnce(c, "ACL") })
				wg.Go(func() {
					assert.NoError(r, c.Do(r.Context(), "ok"+string(rune(i)), func(context.Context, *redlock.Lease) error { return nil }))
				})
			}
			wg.Wait()
		})
	})
	t.Run("replicas", func(t *testing.T) {
		onReal(t, func(r *rig) {
			r.each(r.do("REPLICAOF", "127.0.0.1", strings.Split(r.Addrs()[4], ":")[1]), 0, 1, 2)
			_ = r.failsAtOnce(r.client(), "read-only replica")
		})
	})
	t.Run("out of memory", func(t *testing.T) {
		onReal(t, func(r *rig) {
			c := r.warm()
			held := r.lock(c, "held")
			r.awaitKey("held", 5)
			r.each(r.do("CONFIG", "SET", "maxmemory", "1"), all...)
			assert.ErrorContains(r, r.refusal(redlock.ErrNoQuorum, c, "x"), "raise maxmemory")
			assert.NoError(r, held.Extend(r.Context(), time.Minute))
			r.unlock(held)
		})
	})
	t.Run("bare miniredis", func(t *testing.T) {
		r, addrs := &rig{T: t}, []string{miniredis.RunT(t).Addr()}
		_ = r.failsAtOnce(r.open(addrs), "redlocktest.New or WithRestartGuard(0)")
		r.unlock(r.try(r.open(addrs, redlock.WithRestartGuard(0)), "x"))
	})
}
