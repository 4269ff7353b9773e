package chaos

import "time"

// Option configures a cluster. One that does not concern the cluster's kind has no
// effect, so a scenario can pass the same options to every kind.
type Option func(*config)

type config struct {
	seed       uint64
	server     string
	serverArgs []string
	uptime     time.Duration
}

func newConfig(opts []Option) config {
	cfg := config{uptime: time.Hour}
	for _, opt := range opts {
		opt(&cfg)
	}
	return cfg
}

// WithSeed picks the message delays of a simulated cluster. The default is 0.
func WithSeed(seed uint64) Option { return func(c *config) { c.seed = seed } }

// WithServer names the redis-server or valkey-server binary of a real cluster. The
// default is $REDLOCK_REDIS_SERVER, or else redis-server on the PATH.
func WithServer(path string) Option { return func(c *config) { c.server = path } }

// WithServerArgs adds arguments to each real server's command line, such as
// "--maxmemory", "8mb". The cluster's own clients use a "--requirepass" given here.
func WithServerArgs(args ...string) Option {
	return func(c *config) { c.serverArgs = append(c.serverArgs, args...) }
}

// WithUptime sets the uptime that embedded nodes report when the cluster starts. The
// default is an hour, so that first use does not wait for the restart guard. A
// restarted node reports its true uptime.
func WithUptime(d time.Duration) Option { return func(c *config) { c.uptime = d } }
