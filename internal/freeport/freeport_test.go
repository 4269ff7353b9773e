package freeport

import (
	"testing"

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
