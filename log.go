package redlock

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/redlock/redlock/internal/node"
)

func (c *Client) log() *slog.Logger { return cmp.Or(c.logger, slog.Default()) }

func (c *Client) nodeChanged(index int, from node.State, to node.Fault) {
	addr := c.quorum.nodes[index].Addr
	switch {
	case to.State == node.Ready && (from == node.Unknown || from == node.Guarded), to.Fresh:
		c.log().Debug("redlock: node is "+to.State.String(), "node", addr)
	case to.State == node.Ready:
		c.log().Info("redlock: node is ready", "node", addr)
	default:
		c.log().Warn("redlock: node is "+to.State.String(), "node", addr, "cause", to.Error())
	}
}

// logStall says that calls are waiting for a majority, once until one of them gets through.
func (c *Client) logStall(reason *Error) {
	if !c.stalling.Swap(true) {
		c.log().Log(context.Background(), slog.LevelWarn, "redlock: waiting for a majority of nodes", "cause", reason.Error())
	}
}
