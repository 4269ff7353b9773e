package main

import "sync/atomic"

// A blockingLog discards what is written to it, except that from block to unblock it is a full pipe.
type blockingLog struct {
	full    atomic.Bool
	drained chan struct{}
	heldUp  atomic.Bool // a Write has had to wait
}

func newBlockingLog() *blockingLog { return &blockingLog{drained: make(chan struct{})} }

func (l *blockingLog) Write(p []byte) (int, error) {
	if l.full.Load() {
		l.heldUp.Store(true)
		<-l.drained
	}
	return len(p), nil
}

func (l *blockingLog) block() { l.full.Store(true) }

// unblock may be called only once.
func (l *blockingLog) unblock() {
	l.full.Store(false)
	close(l.drained)
}
