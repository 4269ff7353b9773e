package embedded

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// Snapshot is a copy of a server's keys. As in an RDB file, expiries are absolute.
type Snapshot struct {
	taken time.Time
	keys  []savedKey
}

type savedKey struct {
	database int
	name     string
	ttl      time.Duration // zero for none
	write    func(*miniredis.RedisDB) error
}

// Snapshot copies the server's strings, hashes, lists, sets and sorted sets.
// A key of another type is an error.
func (s *Server) Snapshot() (Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	snapshot := Snapshot{taken: s.now}
	for database := range s.databases {
		db := s.store.DB(database)
		for _, key := range db.Keys() {
			write, err := copyKey(db, key)
			if err != nil {
				return Snapshot{}, fmt.Errorf("key %q: %w", key, err)
			}
			snapshot.keys = append(snapshot.keys, savedKey{database, key, db.TTL(key), write})
		}
	}
	return snapshot, nil
}

// copyKey returns a function that writes the key's present value to another database.
func copyKey(from *miniredis.RedisDB, key string) (func(*miniredis.RedisDB) error, error) {
	switch kind := from.Type(key); kind {
	case "string":
		value, err := from.Get(key)
		return func(to *miniredis.RedisDB) error { return to.Set(key, value) }, err
	case "hash":
		fields, err := from.HKeys(key)
		pairs := make([]string, 0, 2*len(fields))
		for _, field := range fields {
			pairs = append(pairs, field, from.HGet(key, field))
		}
		return func(to *miniredis.RedisDB) error { to.HSet(key, pairs...); return nil }, err
	case "list":
		items, err := from.List(key)
		items = append([]string(nil), items...)
		return func(to *miniredis.RedisDB) error { _, err := to.Push(key, items...); return err }, err
	case "set":
		members, err := from.Members(key)
		return func(to *miniredis.RedisDB) error { _, err := to.SetAdd(key, members...); return err }, err
	case "zset":
		live, err := from.SortedSet(key)
		scores := maps.Clone(live)
		return func(to *miniredis.RedisDB) error {
			for member, score := range scores {
				if _, err := to.ZAdd(key, score, member); err != nil {
					return err
				}
			}
			return nil
		}, err
	default:
		return nil, fmt.Errorf("embedded nodes cannot copy a %s", kind)
	}
}

// restore loads the snapshot and winds the store back to when it was taken, so that
// the next tick expires what has run out since.
func (s *Server) restore(snapshot Snapshot) error {
	for _, key := range snapshot.keys {
		s.now = snapshot.taken
		s.databases[key.database] = true
		db := s.store.DB(key.database)
		if err := key.write(db); err != nil {
			return fmt.Errorf("key %q: %w", key.name, err)
		}
		if key.ttl > 0 {
			db.SetTTL(key.name, key.ttl)
		}
	}
	s.tick()
	return nil
}

// Flush runs FLUSHALL.
func (s *Server) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runUnheard("FLUSHALL")
}

// runUnheard runs a command and discards the reply.
func (s *Server) runUnheard(request ...string) {
	s.back.Dispatch(server.NewPeer(bufio.NewWriter(io.Discard)), request)
}

// Evict removes every key that has an expiry, as a volatile policy does when memory
// runs out. evicted_keys rises even if there is none.
func (s *Server) Evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	removed := 0
	for database := range s.databases {
		db := s.store.DB(database)
		for _, key := range db.Keys() {
			if db.TTL(key) > 0 && db.Del(key) {
				removed++
			}
		}
	}
	s.evicted += max(removed, 1)
}
