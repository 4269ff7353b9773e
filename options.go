package redlock

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/seam"
	"github.com/redlock/redlock/internal/wire"
)

const (
	defaultTTL         = 10 * time.Second
	defaultGuard       = 10 * time.Second
	defaultDriftFactor = 0.01
	defaultNodeTimeout = 500 * time.Millisecond

	maxDriftFactor = 0.5
	maxDuration    = 365 * 24 * time.Hour
	maxNameBytes   = 4096
	maxLabelBytes  = 512
)

// Option configures a [Client].
type Option interface{ configure(*config) }

// LockOption configures one lock call. Given to [New] or [Open], it sets that client's default.
type LockOption interface {
	Option
	adjust(*terms)
}

type config struct {
	validity    protocol.Validity
	prefix      string
	nodeTimeout time.Duration
	tls         *tls.Config
	logger      *slog.Logger
	observers   []Observer
	readClock   func() time.Time
	defaults    terms
}

// terms is what a call asks for, apart from the name.
type terms struct {
	protocol.Terms
	label    string
	longWait time.Duration
	longHold time.Duration
	kind
}

type clientOption func(*config)

func (o clientOption) configure(c *config) { o(c) }

type lockOption func(*terms)

func (o lockOption) configure(c *config) { o(&c.defaults) }
func (o lockOption) adjust(t *terms)     { o(t) }

func init() {
	seam.WithClock = func(now func() time.Time) any { return clientOption(func(c *config) { c.readClock = now }) }
}

// WithRestartGuard sets how long a node that may have lost locks is kept from voting; the default is
// 10 s. It is also the longest outage that a lease rides out, whatever its TTL. All clients of a node
// must agree on it. 0 turns the guard off, and then one restart can give a lock two holders.
func WithRestartGuard(d time.Duration) Option {
	return clientOption(func(c *config) { c.validity.Guard = d })
}

// WithPrefix puts s before every name to make its Redis key. There is none by default.
func WithPrefix(s string) Option {
	return clientOption(func(c *config) { c.prefix = s })
}

// WithDriftFactor sets how much faster than the client's a node's clock may run, from 0 to 0.5. The
// default is 0.01. That share of a lease, and 2 ms more, is given up.
func WithDriftFactor(f float64) Option {
	return clientOption(func(c *config) { c.validity.DriftFactor = f })
}

// WithNodeTimeout sets how long a node may take over one request before it counts as down; the
// default is 500 ms. Calls that a majority can decide never wait for it.
func WithNodeTimeout(d time.Duration) Option {
	return clientOption(func(c *config) { c.nodeTimeout = d })
}

// WithTLSConfig gives [Open] the CAs and client certificates for its nodes, which must all be rediss://
// URLs. Each server is checked against the host in its URL, unless tlsConfig has a ServerName.
func WithTLSConfig(tlsConfig *tls.Config) Option {
	return clientOption(func(c *config) { c.tls = tlsConfig })
}

// WithLogger sets where the client logs: lost leases, thresholds and changes of a node's state as
// warnings, and every acquisition, renewal and release at debug level. Without it, the warnings go to
// [slog.Default]. Like an [Observer], it is called from a goroutine of its own and holds up no lock.
func WithLogger(logger *slog.Logger) Option {
	return clientOption(func(c *config) { c.logger = logger })
}

// WithTTL sets how long the lock outlives a holder that crashes; the default is 10 s.
func WithTTL(d time.Duration) LockOption {
	return lockOption(func(t *terms) { t.TTL = d })
}

// WithoutRenewal makes the lease end at its TTL unless it is extended. By default a lease is renewed
// until it is unlocked.
func WithoutRenewal() LockOption {
	return lockOption(func(t *terms) { t.NoRenewal = true })
}

// WithLabel sets how the holder is described to others, in up to 512 bytes. The default is host:pid.
func WithLabel(s string) LockOption {
	return lockOption(func(t *terms) { t.label = s })
}

func newConfig(opts []Option) (config, error) {
	host, _ := os.Hostname() // a label without it still has the pid
	c := config{
		validity:    protocol.Validity{Guard: defaultGuard, DriftFactor: defaultDriftFactor},
		nodeTimeout: defaultNodeTimeout,
		readClock:   time.Now,
		defaults:    terms{Terms: protocol.Terms{TTL: defaultTTL}, label: fmt.Sprintf("%s:%d", host, os.Getpid())},
	}
	for _, opt := range opts {
		if opt == nil {
			return c, invalid("", "an option is nil")
		}
		opt.configure(&c)
	}
	switch guard, drift := c.validity.Guard, c.validity.DriftFactor; {
	case !(drift >= 0 && drift <= maxDriftFactor):
		return c, invalid("", "the drift factor %v is not between 0 and %v", drift, maxDriftFactor)
	case guard < 0 || guard > maxDuration:
		return c, invalid("", "the restart guard %v is not between 0 and a year", guard)
	case guard > 0 && c.validity.Of(guard) <= 0:
		return c, invalid("", "clock drift would consume the whole restart guard of %v", guard)
	case c.nodeTimeout < time.Millisecond || c.nodeTimeout > maxDuration:
		return c, invalid("", "the node timeout %v is not between 1ms and a year", c.nodeTimeout)
	case slices.Contains(c.observers, nil):
		return c, invalid("", "the observer is nil")
	case !c.defaults.plain():
		return c, invalid("", "Reentrant, Shared, Permits and And belong to one call, and cannot be a client's default")
	case len(c.prefix) > maxNameBytes:
		return c, invalid("", "the prefix is %d bytes; the limit is %d", len(c.prefix), maxNameBytes)
	case strings.HasPrefix(c.prefix, wire.ReservedPrefix):
		return c, invalid("", "the prefix %q is reserved", wire.ReservedPrefix)
	}
	c.validity.Guard = time.Duration(wire.Millis(c.validity.Guard)) * time.Millisecond
	return c, c.checkTerms("", &c.defaults)
}

func (c *config) checkTerms(name string, t *terms) error {
	if len(t.label) > maxLabelBytes {
		return invalid(name, "the label is %d bytes; the limit is %d", len(t.label), maxLabelBytes)
	}
	for _, hold := range [...]time.Duration{t.MaxHold, t.MinHold, t.longWait, t.longHold} {
		if hold != 0 && (hold < time.Millisecond || hold > maxDuration) {
			return invalid(name, "a threshold or hold of %v is not between 1ms and a year", hold)
		}
	}
	return c.checkTTL(name, t.TTL)
}

func (c *config) checkTTL(name string, ttl time.Duration) error {
	switch {
	case ttl <= 0 || ttl > maxDuration:
		return invalid(name, "the TTL %v must be positive and at most a year", ttl)
	case c.validity.Of(ttl) <= 0:
		return invalid(name, "clock drift would consume the whole TTL of %v; did you leave out a unit such as time.Second?", ttl)
	}
	return nil
}

// key returns the Redis key of a name.
func (c *config) key(name string) (wire.Key, error) {
	key := c.prefix + name
	switch {
	case name == "":
		return wire.Key{}, invalid("", "the lock's name is empty")
	case len(name) > maxNameBytes:
		return wire.Key{}, invalid(name, "the name is %d bytes; the limit is %d", len(name), maxNameBytes)
	case strings.HasPrefix(key, wire.ReservedPrefix) || strings.HasPrefix(name, wire.ReservedPrefix):
		return wire.Key{}, invalid(name, "names and keys that start with %q are reserved", wire.ReservedPrefix)
	}
	return wire.NewKey(key), nil
}
