package netfault

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Pipe returns the two ends of an in-memory connection. Unlike net.Pipe it buffers
// without limit, so a write never blocks. A read never joins two writes.
func Pipe() (net.Conn, net.Conn) {
	there, back := newBuffer(), newBuffer()
	return &pipeEnd{in: back, out: there}, &pipeEnd{in: there, out: back}
}

// buffer is one direction of a pipe.
type buffer struct {
	mu           sync.Mutex
	changed      *sync.Cond
	writes       [][]byte
	writerClosed bool
	readerClosed bool
	deadline     time.Time
}

func newBuffer() *buffer {
	b := &buffer{}
	b.changed = sync.NewCond(&b.mu)
	return b
}

func (b *buffer) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.changed.Broadcast()
}

// wait blocks until a change or the deadline. The caller holds mu.
func (b *buffer) wait() {
	if !b.deadline.IsZero() {
		defer time.AfterFunc(time.Until(b.deadline), func() { b.update(func() {}) }).Stop()
	}
	b.changed.Wait()
}

type pipeEnd struct{ in, out *buffer }

func (e *pipeEnd) Read(p []byte) (int, error) {
	b := e.in
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		switch {
		case b.readerClosed:
			return 0, pipeError("read", net.ErrClosed)
		case !b.deadline.IsZero() && !time.Now().Before(b.deadline):
			return 0, pipeError("read", os.ErrDeadlineExceeded)
		case len(b.writes) > 0:
			n := copy(p, b.writes[0])
			if b.writes[0] = b.writes[0][n:]; len(b.writes[0]) == 0 {
				b.writes = b.writes[1:]
			}
			return n, nil
		case b.writerClosed:
			return 0, io.EOF
		}
		b.wait()
	}
}

// Write succeeds after the other end has closed, as a first write on TCP does. The
// next read tells.
func (e *pipeEnd) Write(p []byte) (n int, err error) {
	b := e.out
	b.update(func() {
		if b.writerClosed {
			err = pipeError("write", net.ErrClosed)
			return
		}
		if n = len(p); n > 0 && !b.readerClosed {
			b.writes = append(b.writes, bytes.Clone(p))
		}
	})
	return n, err
}

func (e *pipeEnd) CloseWrite() error {
	e.out.update(func() { e.out.writerClosed = true })
	return nil
}

func (e *pipeEnd) Close() error {
	e.in.update(func() { e.in.readerClosed, e.in.writes = true, nil })
	return e.CloseWrite()
}

func (e *pipeEnd) SetReadDeadline(t time.Time) error {
	e.in.update(func() { e.in.deadline = t })
	return nil
}

func (e *pipeEnd) SetDeadline(t time.Time) error  { return e.SetReadDeadline(t) }
func (*pipeEnd) SetWriteDeadline(time.Time) error { return nil }
func (*pipeEnd) LocalAddr() net.Addr              { return pipeAddr{} }
func (*pipeEnd) RemoteAddr() net.Addr             { return pipeAddr{} }

// SyscallConn fails once the other end has closed. go-redis calls it to test an idle
// connection, and so discards a dead pipe just as it does a dead socket.
func (e *pipeEnd) SyscallConn() (syscall.RawConn, error) {
	e.in.mu.Lock()
	defer e.in.mu.Unlock()
	if e.in.writerClosed {
		return nil, io.EOF
	}
	return noDescriptor{}, nil
}

type noDescriptor struct{}

func (noDescriptor) Control(func(uintptr)) error    { return nil }
func (noDescriptor) Read(func(uintptr) bool) error  { return nil }
func (noDescriptor) Write(func(uintptr) bool) error { return nil }

type pipeAddr struct{}

func (pipeAddr) Network() string { return "pipe" }
func (pipeAddr) String() string  { return "pipe" }

func pipeError(op string, err error) error { return &net.OpError{Op: op, Net: "pipe", Err: err} }
