// Package realserver runs throw-away redis-server processes.
package realserver

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/freeport"
	"github.com/redlock/redlock/internal/process"
)

const (
	dataFile = "dump.rdb"
	patience = 10 * time.Second // for any one step
)

var errPortTaken = errors.New("the port is taken")

// Program is a server binary and extra arguments for it.
type Program struct {
	Binary string
	Args   []string
}

// Server is one process, with a temporary directory of its own.
type Server struct {
	*process.Process
	dir   string
	admin *redis.Client

	savePoints string // the setting that AcceptWrites puts back
}

// Password returns the password that the arguments require, if any.
func (p Program) Password() string {
	if i := slices.Index(p.Args, "--requirepass"); i >= 0 && i+1 < len(p.Args) {
		return p.Args[i+1]
	}
	return ""
}

// Start starts an empty server on a free loopback port.
func (p Program) Start() (*Server, error) {
	for attempt := 1; ; attempt++ {
		listener, err := freeport.Listen()
		if err != nil {
			return nil, err
		}
		listener.Close()
		server, err := p.StartAt(listener.Addr().String(), nil)
		if !errors.Is(err, errPortTaken) || attempt == 5 {
			return server, err
		}
	}
}

// StartAt starts a server at addr with the given RDB file, or empty if that is nil, and
// waits until it is ready.
func (p Program) StartAt(addr string, data []byte) (server *Server, err error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "redlock-chaos-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(dir)
		}
	}()
	if data != nil {
		if err := os.WriteFile(filepath.Join(dir, dataFile), data, 0o600); err != nil {
			return nil, err
		}
	}
	// The last value of a setting wins: the first group are defaults, the third is fixed.
	cmd := exec.Command(p.Binary, slices.Concat(
		[]string{"--save", "", "--appendonly", "no", "--repl-diskless-sync", "no"},
		p.Args,
		[]string{"--bind", host, "--port", port, "--dir", dir, "--dbfilename", dataFile,
			"--daemonize", "no", "--logfile", "", "--loglevel", "notice"},
	)...)
	child, err := p.run(cmd)
	if err != nil {
		return nil, err
	}
	return &Server{Process: child, dir: dir, admin: newAdmin(addr, p.Password())}, nil
}

// run waits for the server's own word that it is ready. An answer on the port could
// come from somebody else's server.
func (p Program) run(cmd *exec.Cmd) (*process.Process, error) {
	log := &startLog{ready: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.WaitDelay = time.Second // a forked child that is saving holds the output open
	child, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	outcome := "exited"
	select {
	case <-log.ready:
		return child, nil
	case <-child.Exited():
	case <-time.After(patience):
		child.Kill()
		outcome = fmt.Sprintf("was not ready after %v", patience)
	}
	text := string(log.text)
	if strings.Contains(text, "Address already in use") {
		return nil, errPortTaken
	}
	if password := p.Password(); password != "" {
		text = strings.ReplaceAll(text, password, "***")
	}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return nil, fmt.Errorf("%s %s: %q", p.Binary, outcome, strings.Join(lines[max(0, len(lines)-3):], " / "))
}

// startLog keeps a server's output until it is ready, and discards the rest.
type startLog struct {
	text    []byte
	isReady bool
	ready   chan struct{}
}

func (l *startLog) Write(p []byte) (int, error) {
	if !l.isReady {
		l.text = append(l.text, p...)
		if l.isReady = bytes.Contains(l.text, []byte("Ready to accept connections")); l.isReady {
			close(l.ready)
		}
	}
	return len(p), nil
}

func newAdmin(addr, password string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, Password: password, Protocol: 2, DisableIdentity: true, ReadTimeout: patience})
}

// Addr returns the server's address.
func (s *Server) Addr() string { return s.admin.Options().Addr }

// Kill ends the process with SIGKILL and removes its files. The error is about those.
func (s *Server) Kill() error {
	s.Process.Kill()
	s.admin.Close()
	return os.RemoveAll(s.dir)
}
