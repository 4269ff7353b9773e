package chaos

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/redlock/redlock/chaos/internal/embedded"
	"github.com/redlock/redlock/chaos/internal/netfault"
	"github.com/redlock/redlock/internal/freeport"
)

// StartEmbedded starts n nodes inside this process, on free loopback ports. They are
// miniredis servers with real expiry, an identity and true crashes. They run Lua and
// pub/sub, but have no CONFIG, ACL or blocking commands, and say nothing about speed.
func StartEmbedded(n int, opts ...Option) (*Cluster, error) {
	return startEmbedded(&Cluster{}, n, newConfig(opts))
}

// StartSimulated starts the nodes of [StartEmbedded] on in-memory connections, for use
// inside a testing/synctest bubble. Start and close the cluster in the same bubble, and
// reach it through [Link.Clients]. Each message on a link takes 50 to 250 µs, as the
// seed decides.
func StartSimulated(n int, opts ...Option) (*Cluster, error) {
	cfg := newConfig(opts)
	return startEmbedded(&Cluster{simulated: true, seed: cfg.seed}, n, cfg)
}

func startEmbedded(c *Cluster, n int, cfg config) (*Cluster, error) {
	if cfg.uptime < 0 {
		return nil, fmt.Errorf("chaos: the uptime must not be negative, got %v", cfg.uptime)
	}
	return c.start(n, func(i int) (host, error) {
		h := &embeddedHost{clock: embedded.NewClock(), simulated: c.simulated}
		if h.simulated {
			h.address = fmt.Sprintf("node%d.invalid:6379", i)
		}
		return h, h.boot(embedded.Boot{Started: h.clock.Now().Add(-cfg.uptime)})
	})
}

type embeddedHost struct {
	address   string // empty until the first listen
	simulated bool
	clock     *embedded.Clock
	server    atomic.Pointer[embedded.Server] // the latest, which may be dead

	stopListening func()
	saved         embedded.Snapshot
	replica       embedded.Boot
}

func (h *embeddedHost) addr() string { return h.address }

func (h *embeddedHost) dial() (net.Conn, error) {
	near, far := netfault.Pipe()
	if !h.server.Load().Serve(far) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return near, nil
}

func (h *embeddedHost) start(stale bool) error {
	boot := embedded.Boot{Started: h.clock.Now()}
	if stale {
		boot.Data = h.saved
	}
	return h.boot(boot)
}

// boot starts a server with a new identity.
func (h *embeddedHost) boot(boot embedded.Boot) error {
	boot.Clock, boot.RunID, boot.ReplID = h.clock, newID(), newID()
	server, err := embedded.Start(boot)
	if err != nil {
		return err
	}
	if !h.simulated {
		listener, err := h.listen()
		if err != nil {
			server.Kill()
			return err
		}
		h.stopListening = netfault.Accept(listener, func(conn net.Conn) { server.Serve(conn) })
	}
	h.server.Store(server)
	return nil
}

func (h *embeddedHost) listen() (listener net.Listener, err error) {
	if h.address == "" {
		if listener, err = freeport.Listen(); err == nil {
			h.address = listener.Addr().String()
		}
		return listener, err
	}
	return freeport.ListenAgain(h.address)
}

// newID returns 40 hexadecimal digits, the form of a run_id.
func newID() string {
	var id [20]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

func (h *embeddedHost) kill() error {
	if !h.simulated {
		h.stopListening()
	}
	h.server.Load().Kill()
	return nil
}

func (h *embeddedHost) setFrozen(frozen bool) error {
	h.server.Load().SetFrozen(frozen)
	return nil
}

func (h *embeddedHost) setRefusing(refusing bool) error {
	h.server.Load().SetRefusing(refusing)
	return nil
}

func (h *embeddedHost) snapshot() error {
	saved, err := h.server.Load().Snapshot()
	if err == nil {
		h.saved = saved
	}
	return err
}

func (h *embeddedHost) flush() error {
	h.server.Load().Flush()
	return nil
}

func (h *embeddedHost) evict() error {
	h.server.Load().Evict()
	return nil
}

func (h *embeddedHost) lagReplica() error {
	master := h.server.Load()
	data, err := master.Snapshot()
	h.replica = embedded.Boot{Started: h.clock.Now(), FormerReplID: master.ReplID(), Data: data}
	return err
}

func (h *embeddedHost) promoteReplica() error { return h.boot(h.replica) }

func (*embeddedHost) close() error { return nil }
