package realserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// Snapshot returns the server's data as an RDB file.
func (s *Server) Snapshot() ([]byte, error) {
	if err := s.do("SAVE"); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(s.dir, dataFile))
}

// Flush runs FLUSHALL.
func (s *Server) Flush() error { return s.do("FLUSHALL") }

var expiringKeys = regexp.MustCompile(`,expires=[1-9]`)

// Evict lowers the memory limit until every key with an expiry has been evicted.
func (s *Server) Evict() (err error) {
	former, err := s.admin.ConfigGet(context.Background(), "maxmemory*").Result()
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, s.set("maxmemory", former["maxmemory"]), s.set("maxmemory-policy", former["maxmemory-policy"]))
	}()
	err = errors.Join(
		s.set("maxmemory", "0"),
		s.do("SET", "redlock-chaos:evict-me", "", "EX", 60), // so that evicted_keys always rises
		s.set("maxmemory-policy", "volatile-random"),
		s.set("maxmemory", "1"),
	)
	if err != nil {
		return err
	}
	return s.await("eviction", "keyspace", func(info string) bool { return !expiringKeys.MatchString(info) })
}

// RefuseWrites makes a BGSAVE fail, and gives the server a save point that it never
// reaches: only a server that has one stops writes for that.
func (s *Server) RefuseWrites() error {
	former, err := s.admin.ConfigGet(context.Background(), "save").Result()
	if err != nil {
		return err
	}
	s.savePoints = former["save"]
	if err := s.failToSave(); err != nil {
		return err
	}
	return errors.Join(s.set("stop-writes-on-bgsave-error", "yes"), s.set("save", "2000000000 2000000000"))
}

// AcceptWrites ends RefuseWrites.
func (s *Server) AcceptWrites() error {
	return errors.Join(s.set("stop-writes-on-bgsave-error", "no"), s.set("save", s.savePoints))
}

// failToSave runs BGSAVE with a directory in the data file's place, which stops root too.
func (s *Server) failToSave() (err error) {
	path := filepath.Join(s.dir, dataFile)
	if err := errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(path)) }()
	if err := s.do("BGSAVE"); err != nil {
		return err
	}
	return s.await("the failing save", "persistence", func(info string) bool {
		return strings.Contains(info, "rdb_bgsave_in_progress:0") && strings.Contains(info, "rdb_last_bgsave_status:err")
	})
}

// LagBehind makes the server a replica of master, lets it catch up, and cuts it off.
func (s *Server) LagBehind(master *Server) error {
	host, port, err := net.SplitHostPort(master.Addr())
	if err != nil {
		return err
	}
	password := s.admin.Options().Password
	if password != "" {
		if err := s.set("masterauth", password); err != nil {
			return err
		}
	}
	if err := s.do("REPLICAOF", host, port); err != nil {
		return err
	}
	err = s.await("replication", "replication", func(info string) bool { return strings.Contains(info, "master_link_status:up") })
	if err != nil {
		return err
	}
	// With a wrong password it stays a replica, but cannot reconnect.
	return errors.Join(s.set("masterauth", password+"-cut"), s.do("CLIENT", "KILL", "TYPE", "master"))
}

// TakeOver promotes a replica and moves it to addr, which must be free.
func (s *Server) TakeOver(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	if err := errors.Join(s.do("REPLICAOF", "NO", "ONE"), s.set("port", port)); err != nil {
		return err
	}
	s.admin.Close()
	s.admin = newAdmin(addr, s.admin.Options().Password)
	return nil
}

func (s *Server) do(request ...any) error {
	if err := s.admin.Do(context.Background(), request...).Err(); err != nil {
		return fmt.Errorf("%s: %w", request[0], err)
	}
	return nil
}

func (s *Server) set(setting, value string) error { return s.do("CONFIG", "SET", setting, value) }

// await polls a section of INFO until done accepts it.
func (s *Server) await(what, section string, done func(info string) bool) error {
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		info, err := s.admin.Info(context.Background(), section).Result()
		if err != nil || done(info) {
			return err
		}
	}
	return fmt.Errorf("%s did not finish within %v", what, patience)
}
