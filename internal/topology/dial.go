package topology

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redlock/redlock/internal/protocol"
)

// dialLimit outlasts the node timeout, so that a slow name look-up or TLS handshake fails only the request
// that began it, and leaves a connection for the next.
const dialLimit = 5 * time.Second

// connect returns a client tuned for one node's traffic, whose dials end with open. It does no I/O.
func connect(open context.Context, options *redis.Options, timeout time.Duration) *redis.Client {
	// These make the handshake one round trip.
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.PoolSize, options.MaxRetries, options.DialerRetries = 2*protocol.MaxRequests, -1, 1
	options.DialTimeout = max(timeout, dialLimit)
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return failedConn{fmt.Errorf("%w", err)}, nil // go-redis unwraps an error in a handshake once
		}
		// Hiding the socket spares each request the system call with which go-redis tests an idle connection.
		// A request that finds one dead is sent again anyway.
		return struct{ net.Conn }{conn}, nil
	}
	return redis.NewClient(options)
}

// failedConn reports a failed dial on first use. When a dial itself fails, go-redis writes to the
// process's log, and soon stops dialling except from a goroutine that outlives Close.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
