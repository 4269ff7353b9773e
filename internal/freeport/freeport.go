// Package freeport finds loopback ports that a server can give up and take again.
package freeport

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"
)

// The range lies below the ports that Linux, macOS and Windows give to outgoing
// connections, one of which could otherwise take the port of a stopped server.
const (
	lowest   = 12000
	highest  = 32000
	attempts = 100
)

// Listen listens on a loopback port that is free and not reserved.
func Listen() (listener net.Listener, err error) {
	for range attempts {
		if listener, err = listenAt(fmt.Sprintf("127.0.0.1:%d", lowest+rand.IntN(highest-lowest))); err == nil {
			return listener, nil
		}
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

func listenAt(addr string) (net.Listener, error) {
	reservation, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	defer reservation.Close()
	return net.Listen("tcp", addr)
}

// Reserve keeps Listen, in every process, from handing out addr until the result is closed. Without
// it, the clients of a stopped server could reach a stranger. It holds the UDP port of that number.
func Reserve(addr string) (io.Closer, error) { return rebind(net.ListenPacket, "udp", addr) }

// ListenAgain listens at an address that this process has just given up.
func ListenAgain(addr string) (net.Listener, error) { return rebind(net.Listen, "tcp", addr) }

// rebind keeps trying, because a child that is being forked shares a closed socket until it calls exec.
func rebind[Socket any](bind func(network, addr string) (Socket, error), network, addr string) (socket Socket, err error) {
	for range attempts {
		if socket, err = bind(network, addr); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return socket, err
}
