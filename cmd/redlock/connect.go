package main

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/redlock/redlock"
)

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
func (g *globals) connect() (*redlock.Client, error) {
	nodes, err := g.nodes()
	if err != nil {
		return nil, err
	}
	if nodes == nil {
		return nil, usagef("no nodes: set --nodes or %s, or start some with 'redlock dev'", nodesVariable)
	}
	return g.open(nodes)
}

// open returns a client of the nodes with the global settings, and does no I/O to them. The client logs
// nothing: each command reports in its own words.
func (g *globals) open(nodes []string) (*redlock.Client, error) {
	private, err := g.tls.load()
	if err != nil {
		return nil, usageError{err}
	}
	return redlock.Open(nodes, redlock.WithPrefix(g.prefix), redlock.WithRestartGuard(g.guard), redlock.WithTLSConfig(private),
		redlock.WithNodeTimeout(g.nodeTimeout), redlock.WithLogger(slog.New(slog.DiscardHandler)))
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
