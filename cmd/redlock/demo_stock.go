package main

import (
	"errors"
	"sync"
)

var errStaleToken = errors.New("stale token")

// stock is what the lock protects. It stands for a row in a database.
type stock interface {
	read(token int64) (left int, err error)
	write(token int64, left int) error
	remaining() int
}

// fencedStock refuses a token lower than one it has seen. Reads count too: otherwise a
// stale write could land between a later holder's read and its write.
type fencedStock struct {
	mu      sync.Mutex
	left    int
	highest int64
}

func (s *fencedStock) read(token int64) (left int, err error) {
	err = s.admit(token, func() { left = s.left })
	return left, err
}

func (s *fencedStock) write(token int64, left int) error {
	return s.admit(token, func() { s.left = left })
}

func (s *fencedStock) remaining() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left
}

func (s *fencedStock) admit(token int64, access func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token < s.highest {
		return errStaleToken
	}
	s.highest = token
	access()
	return nil
}
