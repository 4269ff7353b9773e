//go:build unix

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/freeport"
)

// asDocumentedUser creates the user of docs/operations.md, word for word, and returns its rules.
func (r *rig) asDocumentedUser() (*rig, []string) {
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(r, err)
	rules := strings.Fields(regexp.MustCompile("(?m)^ACL SETUSER [^`]*").FindString(string(page)))
	var command []any
	for _, rule := range rules {
		command = append(command, rule)
	}
	r.onEveryNode(command...)
	return r.at("redis://redlock:PASSWORD@").with("--prefix=lock:"), rules
}

func (r *rig) at(schemeAndLogin string) *rig {
	var urls []string
	for _, addr := range r.cluster.Addrs() {
		urls = append(urls, schemeAndLogin+addr)
	}
	return r.via(urls...)
}

func TestTheDocumentedACLIsEnoughAndAllUsed(t *testing.T) {
	r, rules := newRig(t).with("--restart-guard=2s").asDocumentedUser()
	assert.Zero(t, r.do("run", "-n", "first", "--", "true").code)
	for _, kind := range []string{"--shared=false", "--shared", "--permits=2"} {
		holder, _ := r.hold(idle, kind, "x")
		var waiters []*started
		for i, kind := range []string{"--shared=false", "--shared", "--permits=2"} {
			waiters = append(waiters, r.start("run", kind, "x", "--", "true"))
			r.eventually("a waiter", func() bool { return r.status("x").Waiters == i+1 })
		}
		assert.Contains(t, r.ok("list"), "\nx ")
		holder.signal(syscall.SIGTERM)
		for _, waiter := range waiters {
			assert.Equal(t, outcome{}, waiter.wait())
		}
		r.ok("run", kind, "--min-hold=1m", "y", "--", "true")
		r.ok("revoke", "y")
		assert.Zero(t, r.do("revoke", "--force", "y").code)
	}
	r.onEveryNode("HSET", "lock:data", "field", "value")
	assert.Equal(t, exitBusy, r.do("run", "-n", "data", "--", "true").code)
	useTheRestOfTheLibrary(r)

	var used strings.Builder
	for i := range r.nodes { // a call that a majority has decided may never reach the others
		used.WriteString(r.cluster.Node(i).Info(t.Context(), "commandstats").Val())
	}
	for _, rule := range rules {
		// A subscription is pinged only after a long silence.
		if command, allows := strings.CutPrefix(rule, "+"); allows && command != "ping" {
			assert.Contains(t, used.String(), "cmdstat_"+command+":", "nothing needs %s", rule)
		}
	}
	r.ok("doctor")
	for i := range r.nodes {
		denials, err := r.cluster.Node(i).Do(t.Context(), "ACL", "LOG").Slice()
		require.NoError(t, err)
		assert.Empty(t, denials)
	}
}

func useTheRestOfTheLibrary(r *rig) {
	ctx, cancel := context.WithTimeout(r.Context(), testPatience)
	defer cancel()
	client, err := redlock.Open(r.nodes, redlock.WithPrefix("lock:"), redlock.WithRestartGuard(2*time.Second))
	require.NoError(r, err)
	defer client.Close()
	for _, kind := range []redlock.LockOption{redlock.And("b"), redlock.Shared(), redlock.Permits(2)} {
		lease, err := client.Lock(ctx, "a", kind)
		require.NoError(r, err)
		require.NoError(r, lease.Extend(ctx, time.Minute))
		ticket, err := lease.Detach()
		require.NoError(r, err)
		lease, err = client.Resume(ctx, ticket)
		require.NoError(r, err)
		require.NoError(r, lease.Unlock(ctx))
	}
	const permits = 64 // enough that the last ones have to search for a free slot
	var leases []*redlock.Lease
	for range permits {
		lease, err := client.Lock(ctx, "pool", redlock.Permits(permits))
		require.NoError(r, err)
		leases = append(leases, lease)
	}
	_, err = client.TryLock(ctx, "pool", redlock.Permits(permits))
	require.ErrorIs(r, err, redlock.ErrBusy)
	for _, lease := range leases {
		require.NoError(r, lease.Unlock(ctx))
	}
	require.NoError(r, client.Do(ctx, "a", func(ctx context.Context, lease *redlock.Lease) error { return lease.Downgrade(ctx) }))
}

func TestAWrongPasswordFailsAtOnceAndStaysSecret(t *testing.T) {
	r := newRig(t, chaos.WithServerArgs("--requirepass", "a,b c@d"))
	r.at("redis://:a%2Cb%20c%40d@").ok("run", "x", "--", "true")
	for _, args := range [][]string{{"run", "x", "--", "true"}, {"status", "x"}, {"list"}, {"revoke", "x"}, {"doctor"}, {"doctor", "--json"}} {
		got := r.at("redis://:hunter2@").do(args...)
		assert.Equal(t, exitNoQuorum, got.code)
		assert.Contains(t, got.stdout+got.stderr, "check the user name and password")
		assert.NotContains(t, got.stdout+got.stderr, "hunter2")
	}
}

type identity struct {
	certificate       *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue makes a certificate for 127.0.0.1, or with no issuer a CA.
func (r *rig) issue(name string, issuer *identity) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(r, err)
	id := &identity{key: key, certFile: filepath.Join(r.dir, name+".pem"), keyFile: filepath.Join(r.dir, name+".key"), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = id
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.certificate, issuer.certificate, key.Public(), issuer.key)
	require.NoError(r, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(r, err)
	require.NoError(r, os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	require.NoError(r, os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return id
}

func TestTLSWithAPrivateCAAndAClientCertificate(t *testing.T) {
	plain, _ := newRig(t).asDocumentedUser()
	ca := plain.issue("ca", nil)
	server, client := plain.issue("server", ca), plain.issue("client", ca)
	var urls []string
	for i := range plain.nodes {
		listener, err := freeport.Listen()
		require.NoError(t, err)
		listener.Close()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		for _, setting := range [][2]string{
			{"tls-cert-file", server.certFile}, {"tls-key-file", server.keyFile}, {"tls-ca-cert-file", ca.certFile}, {"tls-port", port},
		} {
			// A child that another test is forking shares the closed listener until it calls exec.
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				assert.NoError(c, plain.cluster.Node(i).ConfigSet(t.Context(), setting[0], setting[1]).Err())
			}, 2*time.Second, 10*time.Millisecond, "the server must be built with TLS")
		}
		urls = append(urls, "rediss://redlock:PASSWORD@"+listener.Addr().String())
	}
	r := plain.via(urls...)
	trust, login := "--tls-ca="+ca.certFile, []string{"--tls-cert", client.certFile, "--tls-key", client.keyFile}

	assert.Equal(t, "ran\n", r.with(trust).with(login...).ok("run", "x", "--", "echo", "ran"))
	r.with(trust).with(login...).ok("doctor")
	for want, refused := range map[string]*rig{
		"unknown authority": r.with("--tls-ca", r.issue("stranger", nil).certFile).with(login...),
		"x509":              r.with(login...),
		"no quorum":         r.with(trust),
	} {
		got := refused.do("run", "-n", "x", "--", "true")
		assert.Equal(t, exitNoQuorum, got.code)
		assert.Contains(t, got.stderr, want)
	}
	got := plain.with(trust).do("doctor")
	assert.Equal(t, exitUsage, got.code)
	assert.Contains(t, got.stderr, "would not use TLS")
}
