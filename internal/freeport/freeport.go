// Package freeport finds loopback ports that a server can give up and take again.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// The range lies below the ports that Linux, macOS and Windows give to outgoing
// connections, one of which could otherwise take the port of a stopped server.
const (
	lowest   = 12000
	highest  = 32000
	attempts = 100
)

// Listen listens on a free loopback port.
func Listen() (listener net.Listener, err error) {
	for range attempts {
		listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", lowest+rand.IntN(highest-lowest)))
		if err == nil {
			return listener, nil
		}
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}
