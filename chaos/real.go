package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/redlock/redlock/chaos/internal/realserver"
)

// ErrNoServer means that StartReal found no server binary.
var ErrNoServer = errors.New("no redis-server")

// StartReal starts n redis-server processes on free loopback ports, with persistence
// off. It works with Redis 6.2 and later and with Valkey; see [WithServer]. Close leaves
// nothing running or on disk, and on Linux the servers also die with this process.
func StartReal(n int, opts ...Option) (*Cluster, error) {
	cfg := newConfig(opts)
	binary, err := cfg.findServer()
	if err != nil {
		return nil, err
	}
	program := realserver.Program{Binary: binary, Args: cfg.serverArgs}
	c := &Cluster{password: program.Password()}
	return c.start(n, func(int) (host, error) {
		server, err := program.Start()
		if err != nil {
			return nil, err
		}
		return &realHost{program: program, address: server.Addr(), server: server}, nil
	})
}

func (cfg config) findServer() (string, error) {
	binary, err := exec.LookPath(cmp.Or(cfg.server, os.Getenv("REDLOCK_REDIS_SERVER"), "redis-server"))
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return "", fmt.Errorf("chaos: %w (install one, or set REDLOCK_REDIS_SERVER to its path): %w", ErrNoServer, err)
	}
	return binary, nil
}

type realHost struct {
	program realserver.Program
	address string
	server  *realserver.Server
	replica *realserver.Server // nil if there is none
	saved   []byte             // an RDB file
}

func (h *realHost) addr() string { return h.address }

func (h *realHost) dial() (net.Conn, error) { return net.DialTimeout("tcp", h.address, time.Second) }

func (h *realHost) start(stale bool) (err error) {
	var data []byte
	if stale {
		data = h.saved
	}
	h.server, err = h.program.StartAt(h.address, data)
	return err
}

func (h *realHost) kill() error                 { return h.server.Kill() }
func (h *realHost) setFrozen(frozen bool) error { return h.server.SetFrozen(frozen) }
func (h *realHost) flush() error                { return h.server.Flush() }
func (h *realHost) evict() error                { return h.server.Evict() }

func (h *realHost) setRefusing(refusing bool) error {
	if refusing {
		return h.server.RefuseWrites()
	}
	return h.server.AcceptWrites()
}

func (h *realHost) snapshot() error {
	saved, err := h.server.Snapshot()
	if err == nil {
		h.saved = saved
	}
	return err
}

func (h *realHost) lagReplica() (err error) {
	if err := h.dropReplica(); err != nil {
		return err
	}
	if h.replica, err = h.program.Start(); err != nil {
		return err
	}
	return h.replica.LagBehind(h.server)
}

func (h *realHost) promoteReplica() error {
	if err := h.replica.TakeOver(h.address); err != nil {
		return errors.Join(err, h.dropReplica())
	}
	h.server, h.replica = h.replica, nil
	return nil
}

func (h *realHost) dropReplica() error {
	replica := h.replica
	if replica == nil {
		return nil
	}
	h.replica = nil
	return replica.Kill()
}

func (h *realHost) close() error { return h.dropReplica() }
