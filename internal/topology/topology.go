// Package topology turns what a user gives, addresses or go-redis clients, into a list of nodes.
package topology

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/protocol"
)

// Master is one node: its identity, and the client that reaches it.
type Master struct {
	ID     protocol.NodeID
	Client *redis.Client
}

// Topology is the nodes of one lock client.
type Topology struct {
	Masters []Master
	// Close closes the connections that Open made, and leaves a user's own alone.
	Close func()
}

// Of returns the nodes that the user's clients lead to. It refuses a list that is empty or plainly repeats one.
func Of(clients []*redis.Client) (Topology, error) {
	if len(clients) == 0 {
		return Topology{}, errors.New("no nodes were given")
	}
	masters := make([]Master, len(clients))
	for i, client := range clients {
		if client == nil {
			return Topology{}, fmt.Errorf("node %d of %d is nil", i+1, len(clients))
		}
		name := client.Options().Addr
		if name == "FailoverClient" { // what go-redis calls every Sentinel client
			name = fmt.Sprintf("sentinel group %d", i+1)
		}
		masters[i] = Master{protocol.NewNodeID(name), client}
		for j, earlier := range masters[:i] {
			if earlier.Client == client || earlier.ID == masters[i].ID {
				return Topology{}, fmt.Errorf("nodes %d and %d are both %s; list each server once", j+1, i+1, earlier.ID)
			}
		}
	}
	return Topology{Masters: masters, Close: func() {}}, nil
}

// Open returns the nodes at the given addresses, with clients of its own. private may be nil. It does no I/O.
func Open(addresses []string, private *tls.Config, nodeTimeout time.Duration) (Topology, error) {
	var clients []*redis.Client
	open, stop := context.WithCancel(context.Background())
	closeAll := func() {
		stop()
		for _, client := range clients {
			_ = client.Close() // all it can report is a connection that had already failed
		}
	}
	for i, address := range addresses {
		options, err := ParseAddress(address)
		if err == nil && private != nil {
			err = secure(options, private)
		}
		if err != nil {
			closeAll()
			return Topology{}, fmt.Errorf("address %d of %d %w", i+1, len(addresses), err)
		}
		clients = append(clients, connect(open, options, nodeTimeout))
	}
	t, err := Of(clients)
	if t.Close = closeAll; err != nil {
		closeAll()
	}
	return t, err
}
