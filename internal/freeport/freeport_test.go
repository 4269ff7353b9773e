package freeport

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAReservedPortIsNotHandedOutWhileItsServerIsStopped(t *testing.T) {
	listener, err := Listen()
	require.NoError(t, err)
	addr := listener.Addr().String()
	reservation, err := Reserve(addr)
	require.NoError(t, err)
	defer reservation.Close()
	require.NoError(t, listener.Close())

	_, err = listenAt(addr)
	require.Error(t, err)
}

func TestReserveOutwaitsASocketThatIsAboutToClose(t *testing.T) {
	listener, err := Listen()
	require.NoError(t, err)
	defer listener.Close()
	lingering, err := net.ListenPacket("udp", listener.Addr().String())
	require.NoError(t, err)
	time.AfterFunc(30*time.Millisecond, func() { lingering.Close() })

	reservation, err := Reserve(listener.Addr().String())
	require.NoError(t, err)
	require.NoError(t, reservation.Close())
}
