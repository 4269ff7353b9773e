package main

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redlock/redlock/internal/topology"
)

// parseAddress reads a node as redlock.Open does, so that every contestant takes the same list.
func parseAddress(url string) (*redis.Options, error) { return topology.ParseAddress(url) }

// dialPooled returns a go-redis client whose pool never keeps a caller waiting. tune may be nil.
func dialPooled(url string, callers int, tune func(*redis.Options)) (*redis.Client, error) {
	options, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	// With redsync's fail-fast a caller's next request overlaps its last one.
	options.PoolSize = max(2*callers, 10*runtime.GOMAXPROCS(0))
	if tune != nil {
		tune(options)
	}
	return redis.NewClient(options), nil
}

// dialPipelined returns a rueidis client with one connection, which makes the longest pipelines.
func dialPipelined(url string, callers int) (rueidis.Client, error) {
	options, err := rueidisOptions(url)
	if err != nil {
		return nil, err
	}
	options.DisableCache, options.PipelineMultiplex, options.MaxFlushDelay = true, -1, flushDelay(callers)
	return rueidis.NewClient(options)
}

// flushDelay is the delay that rueidis recommends. It pays only in a crowd.
func flushDelay(callers int) time.Duration {
	if callers < 16 {
		return 0
	}
	return 20 * time.Microsecond
}

func rueidisOptions(url string) (rueidis.ClientOption, error) {
	parsed, err := parseAddress(url)
	if err != nil {
		return rueidis.ClientOption{}, err
	}
	options := rueidis.ClientOption{
		InitAddress: []string{parsed.Addr}, ForceSingleClient: true,
		Username: parsed.Username, Password: parsed.Password, SelectDB: parsed.DB, TLSConfig: parsed.TLSConfig,
	}
	if parsed.Network == "unix" {
		options.DialCtxFn = func(ctx context.Context, path string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", path)
		}
	}
	return options, nil
}
