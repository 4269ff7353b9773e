package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/node"
)

// connection is a client and the nodes that it uses.
type connection struct {
	*redlock.Client
	nodes   []*redis.Client
	answers []*firstAnswer // of each node
}

// Close sends the releases that are still due, and disconnects.
func (c *connection) Close() {
	for i, answer := range c.answers {
		if answer.abandon() {
			_ = c.nodes[i].Close() // which ends the client's wait for it
		}
	}
	if c.Client != nil {
		_ = c.Client.Close() // it never fails
	}
	for _, rdb := range c.nodes {
		_ = rdb.Close() // all it can report is a connection that had already failed
	}
}

// nodes returns the addresses in --nodes, or else in the environment. It returns none
// only if neither was given.
func (g *globals) nodes() ([]string, error) {
	source, list := "--nodes", strings.Join(g.nodeLists, ",")
	if len(g.nodeLists) == 0 {
		if source, list = nodesVariable, os.Getenv(nodesVariable); list == "" {
			return nil, nil
		}
	}
	const byteOrderMark = '\uFEFF' // of a list that was saved on Windows
	nodes := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == byteOrderMark || unicode.IsSpace(r) })
	if len(nodes) == 0 {
		return nil, usagef("%s names no node", source)
	}
	for i, address := range nodes {
		// The first part of such a password could pass for a port, and be printed.
		if strings.Contains(address, "@") && !strings.Contains(address, "://") {
			return nil, usagef("address %d of %d has a login but no redis://; in a password, write a comma as %%2C and a space as %%20", i+1, len(nodes))
		}
	}
	return nodes, nil
}

// connect returns a client of the user's nodes.
func (g *globals) connect(hooks ...redis.Hook) (*connection, error) {
	nodes, err := g.nodes()
	if err != nil {
		return nil, err
	}
	if nodes == nil {
		return nil, usagef("no nodes: set --nodes or %s, or start some with 'redlock dev'", nodesVariable)
	}
	return g.open(nodes, hooks...)
}

// open returns a client of the nodes with the global settings, and does no I/O to them. The client logs
// nothing: each command reports in its own words.
func (g *globals) open(nodes []string, hooks ...redis.Hook) (*connection, error) {
	private, err := g.tls.load()
	if err != nil {
		return nil, usageError{err}
	}
	c := &connection{}
	for i, address := range nodes {
		options, err := node.ParseAddress(address)
		if err == nil && private != nil {
			err = secure(options, private)
		}
		if err != nil {
			c.Close()
			return nil, usagef("invalid argument: address %d of %d %v", i+1, len(nodes), err)
		}
		rdb, answer := node.Connect(options, g.nodeTimeout), &firstAnswer{}
		rdb.AddHook(answer)
		for _, hook := range hooks {
			rdb.AddHook(hook) // the client would not see one that was added later
		}
		c.nodes, c.answers = append(c.nodes, rdb), append(c.answers, answer)
	}
	c.Client, err = redlock.New(c.nodes, redlock.WithPrefix(g.prefix), redlock.WithRestartGuard(g.guard),
		redlock.WithNodeTimeout(g.nodeTimeout), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// secure adds a private CA and a client certificate to an address's own TLS settings.
func secure(options *redis.Options, private *tls.Config) error {
	if options.TLSConfig == nil {
		return errors.New("would not use TLS, though a --tls flag is set; write it as rediss://host:port")
	}
	options.TLSConfig.RootCAs, options.TLSConfig.Certificates = private.RootCAs, private.Certificates
	return nil
}

// tlsFiles are the paths of PEM files.
type tlsFiles struct{ ca, cert, key string }

// load returns nil if there are none.
func (f tlsFiles) load() (*tls.Config, error) {
	if f == (tlsFiles{}) {
		return nil, nil
	}
	config := &tls.Config{}
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, usagef("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usagef("--tls-ca: %s has no PEM certificate", f.ca)
		}
	}
	if (f.cert == "") != (f.key == "") {
		return nil, usagef("--tls-cert and --tls-key go together")
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, usagef("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
