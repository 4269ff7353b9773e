// Package embedded makes miniredis behave like a Redis process: it has an identity,
// a clock, exact expiry and INFO, and it can freeze and crash.
package embedded

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// Boot is the state in which a server starts.
type Boot struct {
	Clock   *Clock
	Started time.Time // on Clock; uptime counts from here
	RunID   string
	ReplID  string
	// FormerReplID is the ReplID of the master that this server replaced, if any.
	FormerReplID string
	Data         Snapshot
}

// Server is one run of a node, from its start to its crash.
type Server struct {
	boot  Boot
	front *server.Server // owns the connections and hands every command to serve
	store *miniredis.Miniredis
	back  *server.Server // runs the store's commands

	gate         sync.Mutex
	thawed       *sync.Cond
	frozen, dead bool

	// mu makes the server single-threaded, as Redis is, and guards the rest.
	mu        sync.Mutex
	now       time.Time // stands still during a command
	sessions  map[*server.Peer]*session
	databases map[int]bool // those that may hold keys
	scripts   scripts
	evicted   int
	refusing  bool
	wipes     map[string]int // calls of FLUSHALL, FLUSHDB and SWAPDB
}

// session is what a script inherits from its caller's connection.
type session struct {
	database      int
	inTransaction bool
}

// Start returns a running server. Serve gives it connections.
func Start(boot Boot) (*Server, error) {
	s := &Server{
		boot:      boot,
		front:     server.NewServerConn(),
		store:     miniredis.NewMiniRedis(),
		sessions:  map[*server.Peer]*session{},
		databases: map[int]bool{0: true},
		wipes:     map[string]int{},
	}
	s.thawed = sync.NewCond(&s.gate)
	// Dialling is the only way to start miniredis without a listener.
	conn, err := s.store.Dial()
	if err != nil {
		return nil, err
	}
	conn.Close()
	s.back = s.store.Server()
	s.back.SetPreHook(s.intercept)
	s.front.SetPreHook(s.serve)
	s.now = boot.Clock.Now()
	if err := s.restore(boot.Data); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// ReplID returns the server's master_replid.
func (s *Server) ReplID() string { return s.boot.ReplID }

// Serve takes over conn. A dead server closes it and returns false.
func (s *Server) Serve(conn net.Conn) bool {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.dead {
		conn.Close()
		return false
	}
	s.front.ServeConn(conn)
	return true
}

// SetFrozen stops or resumes the running of commands. Requests queue up meanwhile.
func (s *Server) SetFrozen(frozen bool) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.frozen = frozen
	s.thawed.Broadcast()
}

// Kill drops the connections and the requests that have not run, and waits for the
// server's goroutines.
func (s *Server) Kill() {
	s.gate.Lock()
	s.dead = true
	s.thawed.Broadcast()
	s.gate.Unlock()
	s.front.Close()
	s.store.Close()
}

// awaitThaw reports whether the server is still alive.
func (s *Server) awaitThaw() bool {
	s.gate.Lock()
	defer s.gate.Unlock()
	for s.frozen && !s.dead {
		s.thawed.Wait()
	}
	return !s.dead
}

// serve runs one command of a client.
func (s *Server) serve(peer *server.Peer, command string, args ...string) bool {
	if !s.awaitThaw() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	session := s.session(peer)
	switch command {
	case "EVAL", "EVALSHA":
		s.eval(peer, session, command, args)
		return true
	case "SCRIPT":
		s.scripts.mirror(args)
	case "MULTI":
		session.inTransaction = true
	case "EXEC", "DISCARD":
		session.inTransaction = false
	}
	s.run(peer, session, append([]string{command}, args...))
	return true
}

func (s *Server) session(peer *server.Peer) *session {
	if s.sessions[peer] == nil {
		s.sessions[peer] = &session{}
		peer.OnDisconnect(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.sessions, peer)
		})
	}
	return s.sessions[peer]
}

// tick brings the store to the clock's time. Expiry moves in whole milliseconds.
func (s *Server) tick() {
	now := s.boot.Clock.Now()
	if elapsed := now.UnixMilli() - s.now.UnixMilli(); elapsed != 0 {
		s.store.FastForward(time.Duration(elapsed) * time.Millisecond)
	}
	s.now = now
	s.store.SetTime(now)
}

// run executes a command, whose name is in upper case, for a client or a script.
func (s *Server) run(peer *server.Peer, session *session, request []string) {
	s.back.Dispatch(peer, request)
	if len(request) < 2 {
		return
	}
	switch request[0] {
	case "SELECT":
		if database, err := strconv.Atoi(request[1]); err == nil && database >= 0 {
			session.database = database
			s.databases[database] = true
		}
	case "SET", "SETEX", "PSETEX", "GETEX", "EXPIRE", "PEXPIRE":
		// Redis keeps a key through the millisecond in which its TTL is zero, and
		// miniredis does not. One more nanosecond does that, unseen by PTTL.
		db := s.store.DB(session.database)
		if ttl := db.TTL(request[1]); ttl > 0 && ttl%time.Millisecond == 0 {
			db.SetTTL(request[1], ttl+time.Nanosecond)
		}
	}
}

// intercept sees every command before the store does, and reports whether it answered.
func (s *Server) intercept(peer *server.Peer, command string, args ...string) bool {
	if s.refuses(command) {
		peer.WriteError(misconf)
		return true
	}
	switch command {
	case "INFO":
		peer.WriteBulk(s.info(args))
		return true
	case "FLUSHALL", "FLUSHDB", "SWAPDB":
		s.wipes[strings.ToLower(command)]++
	case "BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX", "XREAD", "XREADGROUP":
		// It would block every other client too.
		peer.WriteError("ERR embedded nodes do not support " + command)
		return true
	}
	return false
}
