package node

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	firstProbeDelay = 20 * time.Millisecond
	maxProbeDelay   = 500 * time.Millisecond
	maxBacklog      = 1 << 17 // releases kept for a node that is down; any more are left to their TTL
)

// health is the part of a Node that deals with failure. Node.mu guards it.
type health struct {
	state      State
	fault      *Fault // why the state is not Ready
	down       *Fault // set while operations skip the node
	backlog    []*Op  // releases to send again
	doubtUntil time.Time
	probeDelay time.Duration
	timer      *time.Timer
	tendAt     time.Time
	flushing   bool
	server     atomic.Pointer[string]
}

// Fault returns why the node could not vote when it was last heard from, or nil.
func (n *Node) Fault() *Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.fault
}

// serverID returns one shared copy of the run_id, or nil if the reply had none.
func (n *Node) serverID(runID string) *string {
	if runID == "" {
		return nil
	}
	known := n.server.Load()
	if known == nil || *known != runID {
		known = new(runID)
		n.server.Store(known)
	}
	return known
}

// doubt notes that b may yet run, until its deadline. The estimate behind that deadline can be ahead
// by as much as a round trip, hence the second timeout.
func (n *Node) doubt(b *batch) {
	if !b.plants {
		return
	}
	for _, op := range b.ops {
		if op.Kind.plants() {
			op.Claim.doubted.add(n.index)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if until := b.sentAt.Add(2 * n.config.Timeout); until.After(n.doubtUntil) {
		n.doubtUntil = until
	}
}

// succeed records that b ran. examined says whether the script judged the node's fitness.
func (n *Node) succeed(b *batch, examined bool, fault *Fault) {
	n.mu.Lock()
	if b.sentAt.Before(n.doubtUntil) {
		for _, op := range b.ops {
			if op.Kind.releases() && op.Claim.doubted.has(n.index) {
				n.postpone(op) // what it undoes may still arrive
			}
		}
	}
	changed := examined && n.become(fault)
	if len(n.backlog) > 0 {
		n.arm(n.doubtUntil.Sub(b.sentAt))
	}
	n.mu.Unlock()
	if changed {
		n.config.Changed(n.index)
	}
}

// fail marks the node down, and fails b and everything that waited behind it.
func (n *Node) fail(b *batch, fault *Fault) {
	n.mu.Lock()
	ops := slices.Concat(b.ops, n.queue)
	n.queue = nil
	for _, op := range ops {
		n.postpone(op)
	}
	changed := n.become(fault)
	n.mu.Unlock()
	if changed {
		n.config.Changed(n.index)
	}
	for _, op := range ops {
		n.deliver(op, Reply{Status: Failed, Cause: fault})
	}
}

// become sets the node's state, and reports whether that changed it.
func (n *Node) become(fault *Fault) bool {
	from, wasDown := n.state, n.down != nil
	n.state, n.fault, n.down = Ready, fault, nil
	if fault != nil {
		n.state = fault.State
	}
	switch n.state {
	case Down, Unfit:
		n.down = fault
		n.probeDelay = min(max(2*n.probeDelay, firstProbeDelay), maxProbeDelay)
		n.arm(n.probeDelay)
	case Guarded:
		n.arm(fault.Left) // so that an idle client, too, learns that the guard has ended
	}
	if wasDown && n.down == nil {
		n.probeDelay = 0
		n.queueBacklog()
	}
	return n.state != from && !n.stopped
}

// postpone keeps op for later if it releases something that may be on this node.
func (n *Node) postpone(op *Op) {
	if !op.Kind.releases() || !n.reached(op) || len(n.backlog) >= maxBacklog || n.flushing {
		return
	}
	again := &Op{Kind: op.Kind, Queued: op.Queued, Claim: op.Claim, Value: op.Value, TTL: op.TTL, From: op.From}
	if op.Kind == Requeue {
		again.Kind, again.From = Rollback, "" // by then the call may have stopped waiting
	}
	n.backlog = append(n.backlog, again)
}

func (n *Node) queueBacklog() {
	if len(n.backlog) > 0 {
		n.queue, n.backlog = append(n.backlog, n.queue...), nil
	}
}

// arm has tend run after delay, unless it will run sooner.
func (n *Node) arm(delay time.Duration) {
	at := n.config.Now().Add(delay)
	if n.stopped || n.timer != nil && !at.Before(n.tendAt) {
		return
	}
	if n.timer != nil {
		n.timer.Stop()
	}
	n.timer, n.tendAt = time.AfterFunc(delay, n.tend), at
}

// tend probes a node that is not ready, and repeats postponed releases on one that is up.
func (n *Node) tend() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timer = nil
	if n.down == nil {
		n.queueBacklog()
	}
	if n.fault != nil && !n.stopped {
		n.queue = append(n.queue, &Op{Kind: Look})
	}
	n.summon()
}
