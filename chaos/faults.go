package chaos

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/chaos/internal/embedded"
)

// node is a host, and what has been done to it.
type node struct {
	host  host
	admin *redis.Client

	mu                      sync.Mutex
	dead, frozen, closed    bool
	refusing                bool
	hasSnapshot, hasReplica bool
}

// Kill crashes node i, as SIGKILL does. Its data is lost and its port refuses
// connections. Killing a dead node does nothing.
func (c *Cluster) Kill(i int) error {
	return c.apply("kill", i, (*node).kill)
}

// Restart starts node i empty and with a new run_id, killing it first if it is running.
func (c *Cluster) Restart(i int) error {
	return c.apply("restart", i, func(n *node) error {
		return n.replace(func() error { return n.host.start(false) })
	})
}

// Snapshot saves the data of node i for RestartStale, in place of any earlier snapshot.
func (c *Cluster) Snapshot(i int) error {
	return c.applyLive("snapshot", i, func(n *node) error {
		err := n.host.snapshot()
		n.hasSnapshot = n.hasSnapshot || err == nil
		return err
	})
}

// RestartStale is Restart with the data of the last Snapshot, less what has expired since.
func (c *Cluster) RestartStale(i int) error {
	return c.apply("restart", i, func(n *node) error {
		if !n.hasSnapshot {
			return errors.New("it has no snapshot: call Snapshot first")
		}
		return n.replace(func() error { return n.host.start(true) })
	})
}

// Freeze stops node i, as SIGSTOP does. It still accepts connections and requests, and
// its clock runs on.
func (c *Cluster) Freeze(i int) error {
	return c.apply("freeze", i, func(n *node) error {
		if n.dead {
			return errDead
		}
		return n.setFrozen(true)
	})
}

// Thaw lets a frozen node i run the requests that have queued up, even those whose
// clients have gone. It does nothing to a node that is not frozen.
func (c *Cluster) Thaw(i int) error {
	return c.apply("thaw", i, func(n *node) error { return n.setFrozen(false) })
}

// RefuseWrites makes node i answer MISCONF to PING and to every write command, inside
// scripts too, as Redis does after a failed BGSAVE. It keeps its data, identity and
// connections, and its keys still expire. This lasts until AcceptWrites or the node's
// death; meanwhile Snapshot, Flush, Evict and LagReplica fail.
func (c *Cluster) RefuseWrites(i int) error {
	return c.apply("refuse writes on", i, func(n *node) error { return n.setRefusing(true) })
}

// AcceptWrites ends RefuseWrites. It does nothing to a node that is not refusing them.
func (c *Cluster) AcceptWrites(i int) error {
	return c.apply("accept writes on", i, func(n *node) error { return n.setRefusing(false) })
}

// Flush runs FLUSHALL on node i.
func (c *Cluster) Flush(i int) error {
	return c.applyLive("flush", i, func(n *node) error { return n.host.flush() })
}

// Evict makes node i evict every key that has an expiry, as a volatile policy does when
// memory runs out. Its evicted_keys always rises. A real node is out of memory for a
// moment, and then has its former limit and policy again.
func (c *Cluster) Evict(i int) error {
	return c.applyLive("evict", i, func(n *node) error { return n.host.evict() })
}

// LagReplica gives node i a replica that has its present data and receives nothing
// more, in place of any earlier one.
//
// A real master changes its master_replid when it gets its first replica, which starts
// the restart guard. To avoid that, also call LagReplica before the node's first use.
func (c *Cluster) LagReplica(i int) error {
	return c.applyLive("replicate", i, func(n *node) error {
		err := n.host.lagReplica()
		n.hasReplica = err == nil
		return err
	})
}

// Failover kills node i, promotes the replica made by LagReplica, and gives it the
// node's address.
func (c *Cluster) Failover(i int) error {
	return c.apply("fail over", i, func(n *node) error {
		if !n.hasReplica {
			return errors.New("it has no replica: call LagReplica first")
		}
		n.hasReplica = false
		return n.replace(n.host.promoteReplica)
	})
}

// StepClock moves the wall clock of node i by d, forward or back. TIME, expiry and
// uptime follow it, and it lasts across restarts. On a real cluster the error matches
// [errors.ErrUnsupported].
func (c *Cluster) StepClock(i int, d time.Duration) error {
	return c.applyClock("step the clock of", i, func(clock *embedded.Clock) error {
		clock.Step(d)
		return nil
	})
}

// DriftClock sets the speed of node i's clock: 1 is true time, 1.01 is 1% fast and 0.99
// is 1% slow. It is otherwise like StepClock.
func (c *Cluster) DriftClock(i int, rate float64) error {
	return c.applyClock("drift the clock of", i, func(clock *embedded.Clock) error {
		if rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
			return fmt.Errorf("the rate must be positive and finite (1 is true time), got %v", rate)
		}
		clock.SetRate(rate)
		return nil
	})
}

var errDead = errors.New("it is dead")

// apply runs fault on node i, one fault at a time.
func (c *Cluster) apply(verb string, i int, fault func(*node) error) error {
	if i < 0 || i >= len(c.nodes) {
		return fmt.Errorf("chaos: %s node %d: the nodes are 0 to %d", verb, i, len(c.nodes)-1)
	}
	n := c.nodes[i]
	n.mu.Lock()
	defer n.mu.Unlock()
	err := errClosed
	if !n.closed {
		err = fault(n)
	}
	if err != nil {
		return fmt.Errorf("chaos: %s node %d: %w", verb, i, err)
	}
	return nil
}

// applyLive is apply for a fault that needs the node to answer, and to write.
func (c *Cluster) applyLive(verb string, i int, fault func(*node) error) error {
	return c.apply(verb, i, func(n *node) error {
		if err := n.checkRunning(); err != nil {
			return err
		}
		if n.refusing {
			return errors.New("it refuses writes")
		}
		return fault(n)
	})
}

func (c *Cluster) applyClock(verb string, i int, fault func(*embedded.Clock) error) error {
	return c.apply(verb, i, func(n *node) error {
		h, ok := n.host.(*embeddedHost)
		if !ok {
			return fmt.Errorf("a real server uses this machine's clock: %w", errors.ErrUnsupported)
		}
		return fault(h.clock)
	})
}

func (n *node) checkRunning() error {
	switch {
	case n.dead:
		return errDead
	case n.frozen:
		return errors.New("it is frozen")
	}
	return nil
}

func (n *node) kill() error {
	if n.dead {
		return nil
	}
	n.dead, n.frozen, n.refusing = true, false, false
	return n.host.kill()
}

// replace kills the node's server and has start bring up the next.
func (n *node) replace(start func() error) error {
	if err := n.kill(); err != nil {
		return err
	}
	err := start()
	n.dead = err != nil
	return err
}

func (n *node) setFrozen(frozen bool) error {
	if n.frozen == frozen {
		return nil
	}
	if err := n.host.setFrozen(frozen); err != nil {
		return err
	}
	n.frozen = frozen
	return nil
}

func (n *node) setRefusing(refusing bool) error {
	if n.refusing == refusing {
		return nil
	}
	if err := n.checkRunning(); err != nil {
		return err
	}
	if err := n.host.setRefusing(refusing); err != nil {
		return err
	}
	n.refusing = refusing
	return nil
}

func (n *node) close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	n.admin.Close()
	return errors.Join(n.kill(), n.host.close())
}
