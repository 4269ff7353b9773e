package netfault

import (
	"errors"
	"net"
	"time"
)

// Accept hands each of the listener's connections to serve, until stop is called.
// stop closes the listener and waits for the call of serve in progress.
func Accept(listener net.Listener, serve func(net.Conn)) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			switch conn, err := listener.Accept(); {
			case err == nil:
				serve(conn)
			case errors.Is(err, net.ErrClosed):
				return
			default: // out of descriptors, or a connection was aborted
				time.Sleep(10 * time.Millisecond)
			}
		}
	}()
	return func() {
		listener.Close()
		<-done
	}
}
