package redlock_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/freeport"
	"github.com/redlock/redlock/internal/testenv"
)

// own returns a client from New, on go-redis clients with the given options.
func (r *rig) own(nodes ...*redis.Options) (peer, []*redis.Client) {
	var pools []*redis.Client
	for _, options := range nodes {
		rdb := redis.NewClient(options)
		r.Cleanup(func() { rdb.Close() })
		pools = append(pools, rdb)
	}
	c, err := redlock.New(pools, slices.Concat([]redlock.Option{quiet}, r.opts)...)
	require.NoError(r, err)
	r.Cleanup(func() { c.Close() })
	return peer{Client: c}, pools
}

// fillPools leaves 20 idle connections in each pool, as an application's own traffic does.
func (r *rig) fillPools(pools []*redis.Client) {
	for _, rdb := range pools {
		conns := make([]*redis.Conn, min(20, rdb.Options().PoolSize))
		for i := range conns {
			conns[i] = rdb.Conn()
			require.NoError(r, conns[i].Ping(r.Context()).Err())
		}
		for _, conn := range conns {
			require.NoError(r, conn.Close())
		}
	}
}

func TestALeaseSurvivesSilentConnections(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		lease := r.lock(c, "x")
		r.fillPools(c.Clients())
		c.Silence()
		time.Sleep(2 * r.guard)
		assert.NoError(r, lease.Err())
	})
}

// firstCalls are the calls that may be the first to meet a fault. The lease is one of the client's.
var firstCalls = map[string]func(*rig, peer, *redlock.Lease){
	"TryLock": func(r *rig, c peer, _ *redlock.Lease) { r.try(c, "y") },
	"Extend":  func(r *rig, _ peer, lease *redlock.Lease) { assert.NoError(r, lease.Extend(r.Context(), time.Minute)) },
	"Unlock":  func(r *rig, _ peer, lease *redlock.Lease) { r.unlock(lease) },
	"Inspect": func(r *rig, c peer, _ *redlock.Lease) { assert.Len(r, r.inspect(c, "x").Holders, 1) },
}

func TestTheFirstCallGetsPastSilentConnections(t *testing.T) {
	for name, call := range firstCalls {
		t.Run("New/"+name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				c := r.warm()
				lease := r.lock(c, "x")
				r.fillPools(c.Clients())
				c.Silence()
				start := time.Now()
				call(r, c, lease)
				assert.Less(r, time.Since(start), 750*time.Millisecond)
			})
		})
		t.Run("Open/"+name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, Cluster: testenv.Real(t, 3), guard: time.Second}
			link := r.NewLink()
			c := r.open(link.Addrs(), redlock.WithRestartGuard(0))
			lease := r.lock(c, "x", longTTL)
			link.Delay(20 * time.Millisecond) // calls that overlap leave several connections in each pool
			var wg sync.WaitGroup
			for i := range 40 {
				wg.Go(func() { _, _ = c.Inspect(r.Context(), fmt.Sprint(i)) })
				time.Sleep(2 * time.Millisecond)
			}
			wg.Wait()
			link.Heal()
			c.Settle()
			link.Silence()
			call(r, c, lease)
		})
	}
}

func TestAWaiterSubscribesAgainAfterItsConnectionsGoSilent(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		holder := r.lock(a, "x")
		waiting := r.lockLater(r.Context(), b, "x")
		time.Sleep(time.Second) // until it listens
		r.fillPools(b.Clients())
		b.Silence()
		time.Sleep(2500 * time.Millisecond)
		released := time.Now()
		r.unlock(holder)
		assert.Less(r, r.granted(waiting).at.Sub(released), prompt)
	})
}

// alias returns an address that leads to whichever node is stored in target when a connection is made.
func (r *rig) alias(target *atomic.Int32) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	r.Cleanup(func() { listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end may hang up
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			node, err := net.Dial("tcp", r.Addrs()[target.Load()])
			if err != nil {
				client.Close()
				continue
			}
			go relay(node, client)
			go relay(client, node)
		}
	}()
	return listener.Addr().String()
}

func TestAClientDialsAgainWhenItsMasterIsDemoted(t *testing.T) {
	for name, connect := range map[string]func(*rig, string) peer{
		"Open": func(r *rig, addr string) peer { return r.open([]string{addr}) },
		"New": func(r *rig, addr string) peer {
			c, pools := r.own(&redis.Options{Addr: addr, PoolSize: 32})
			r.fillPools(pools)
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			onReal(t, func(r *rig) {
				var master atomic.Int32
				c := connect(r, r.alias(&master))
				r.unlock(r.lock(c, "x"))
				master.Store(1)
				host, port, _ := net.SplitHostPort(r.Addrs()[4]) // a first replica would start node 1's guard
				r.each(r.do("REPLICAOF", host, port), 0)
				require.EventuallyWithT(r, func(t *assert.CollectT) {
					_, err := c.TryLock(r.Context(), "y")
					assert.NoError(t, err)
				}, 3*r.guard, r.guard/3)
				assert.Equal(r, 1, r.copies("y", 1))
			})
		})
	}
}

func TestASlowLoginStillConnects(t *testing.T) {
	const login = 700 * time.Millisecond
	fetch := func(ctx context.Context) error {
		select {
		case <-time.After(login):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for name, slow := range map[string]redis.Options{
		"CredentialsProviderContext": {CredentialsProviderContext: func(ctx context.Context) (string, string, error) { return "", "", fetch(ctx) }},
		"CredentialsProvider":        {CredentialsProvider: func() (string, string) { time.Sleep(login); return "", "" }},
		"OnConnect":                  {OnConnect: func(ctx context.Context, _ *redis.Conn) error { return fetch(ctx) }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.warm()
				link := r.NewLink()
				var nodes []*redis.Options
				for _, rdb := range link.Clients() {
					options, simulated := slow, rdb.Options()
					options.Addr, options.Dialer, options.PoolSize = simulated.Addr, simulated.Dialer, simulated.PoolSize
					options.MaintNotificationsConfig = simulated.MaintNotificationsConfig
					nodes = append(nodes, &options)
				}
				c, _ := r.own(nodes...)
				lease := r.try(c, "x")
				link.Reset()
				time.Sleep(2 * r.guard)
				assert.NoError(r, lease.Err(), "it logs in again to renew")
			})
		})
	}
}

// serveTLS gives node 0 a TLS port. Its certificate is self-signed, and the only one it accepts from a client.
func (r *rig) serveTLS() (addr string, certificate tls.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(r, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "node"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(r, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(r, err)
	both := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	file := filepath.Join(r.TempDir(), "node.pem")
	require.NoError(r, os.WriteFile(file, both, 0o600))
	certificate, err = tls.X509KeyPair(both, both)
	require.NoError(r, err)

	listener, err := freeport.Listen()
	require.NoError(r, err)
	listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	for _, setting := range [][2]string{{"tls-cert-file", file}, {"tls-key-file", file}, {"tls-ca-cert-file", file}, {"tls-port", port}} {
		// A child that another test is forking shares the closed listener until it calls exec.
		r.eventually("a server with TLS", func() bool { return r.Node(0).ConfigSet(r.Context(), setting[0], setting[1]).Err() == nil })
	}
	return listener.Addr().String(), certificate
}

func TestABadCertificateFailsAtOnce(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, Cluster: testenv.Real(t, 1), guard: time.Second, opts: []redlock.Option{redlock.WithRestartGuard(0)}}
	addr, certificate := r.serveTLS()
	trusted, login := x509.NewCertPool(), []tls.Certificate{certificate}
	trusted.AddCert(certificate.Leaf)
	r.unlock(r.lock(r.open([]string{"rediss://" + addr}, redlock.WithTLSConfig(&tls.Config{RootCAs: trusted, Certificates: login})), "x"))

	for name, config := range map[string]*tls.Config{
		"unknown authority":     {RootCAs: x509.NewCertPool(), Certificates: login},
		"another host's":        {RootCAs: trusted, Certificates: login, ServerName: "other.invalid"},
		"expired":               {RootCAs: trusted, Certificates: login, Time: func() time.Time { return time.Now().Add(2 * time.Hour) }},
		"no client certificate": {RootCAs: trusted},
	} {
		t.Run("Open/"+name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, opts: r.opts}
			_ = r.failsAtOnce(r.open([]string{"rediss://" + addr}, redlock.WithTLSConfig(config)), "certificate")
		})
		t.Run("New/"+name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, opts: r.opts}
			c, _ := r.own(&redis.Options{Addr: addr, TLSConfig: config})
			_ = r.failsAtOnce(c, "certificate")
		})
	}
}

// ownThrough returns a client on pools of the test's own, which reach the simulated nodes through a link.
func (r *rig) ownThrough(link *chaos.Link, tune func(*redis.Options)) (peer, []*redis.Client) {
	var nodes []*redis.Options
	for _, rdb := range link.Clients() {
		given := rdb.Options()
		options := &redis.Options{Addr: given.Addr, Dialer: given.Dialer, PoolSize: 64, MaintNotificationsConfig: given.MaintNotificationsConfig}
		tune(options)
		nodes = append(nodes, options)
	}
	return r.own(nodes...)
}

// failures is a redis.Limiter that counts them, as a circuit breaker would.
type failures struct{ atomic.Int32 }

func (*failures) Allow() error { return nil }

func (f *failures) ReportResult(err error) {
	if _, refusal := errors.AsType[redis.Error](err); err != nil && !refusal {
		f.Add(1)
	}
}

func TestClosingIdleConnectionsCountsNothingAgainstTheUsersLimiter(t *testing.T) {
	simulateOn(t, 1, func(r *rig) {
		var failed failures
		link := r.NewLink()
		c, pools := r.ownThrough(link, func(o *redis.Options) { o.Limiter = &failed })
		r.fillPools(pools)
		link.Silence()
		r.try(c, "x")
		assert.EqualValues(r, 1, failed.Load(), "the request that timed out")
	})
}

func TestConnectionsThatGoSilentDuringAnOutageAreClosedToo(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		link := r.NewLink()
		c, _ := r.ownThrough(link, func(o *redis.Options) { o.MinIdleConns, o.PoolFIFO = 20, true })
		lease := r.lock(c, "x")
		time.Sleep(r.guard / 3)
		r.each(r.Freeze, 0, 1, 2)
		time.Sleep(3 * nodeTimeout)
		link.Silence()
		r.each(r.Thaw, 0, 1, 2)
		time.Sleep(r.guard)
		assert.NoError(r, lease.Err())
	})
}

func TestAPoolThatTheUserKeepsFullIsNamed(t *testing.T) {
	onReal(t, func(r *rig) {
		c, pools := r.own(&redis.Options{Addr: r.Addrs()[0], PoolSize: 1})
		conn := pools[0].Conn()
		defer conn.Close()
		require.NoError(r, conn.Ping(r.Context()).Err())
		assert.ErrorContains(r, r.refusal(redlock.ErrNoQuorum, c, "x"), "raise PoolSize")
	})
}
