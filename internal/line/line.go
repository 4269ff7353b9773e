// Package line queues the goroutines of one client that want the same lock, so that only those at
// the front talk to the nodes.
package line

import (
	"container/list"
	"sync"

	"github.com/redlock/redlock/internal/protocol"
)

// Waiter is the call that has a place. Its methods run with every line locked, and must not block.
type Waiter interface {
	// AtFront says that the call has come to the front, and asks whether it can Join.
	AtFront(behindHolder bool) (canJoin bool)
	// Join puts the call in the nodes' queues. It runs before the call ahead can release, so that no
	// later arrival from another process is woken first.
	Join()
}

// Place is one call's place in a line. Set the exported fields before Enter.
type Place struct {
	Call   uint64
	Key    string
	Mode   protocol.Mode
	Waiter Waiter

	line    *line
	element *list.Element
	active  bool // may talk to the nodes
	standby bool // the holder ahead may talk for it
	woken   protocol.Nodes
	signal  chan struct{}
}

type line struct {
	places  list.List
	passive int
	reason  error // why the front was last refused; nil while it is getting through
}

// Lines is all the lines of one client. The zero value is ready to use.
type Lines struct {
	mu     sync.Mutex
	byKey  map[string]*line
	byCall map[uint64]*Place // the active places
}

// Enter puts p at the back of its line and reports whether it is active. Readers, or permit holders,
// go to the nodes side by side for as long as none of them is refused.
func (ls *Lines) Enter(p *Place) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey, ls.byCall = map[string]*line{}, map[uint64]*Place{}
	}
	l := ls.byKey[p.Key]
	if l == nil {
		l = &line{}
		ls.byKey[p.Key] = l
	}
	last := l.places.Back()
	p.line, p.element = l, l.places.PushBack(p)
	l.passive++
	if last == nil || l.passive == 1 && l.reason == nil && !p.Mode.Exclusive() && placeAt(last).Mode == p.Mode {
		ls.activate(p)
	}
	return p.active
}

func placeAt(element *list.Element) *Place { return element.Value.(*Place) }

func (ls *Lines) activate(p *Place) {
	p.active = true
	p.line.passive--
	ls.byCall[p.Call] = p
	p.notify()
}

func (ls *Lines) deactivate(p *Place) {
	p.active = false
	p.line.passive++
	delete(ls.byCall, p.Call)
}

func (p *Place) notify() {
	select {
	case p.signal <- struct{}{}:
	default:
	}
}

// Refused records why p was turned away, and reports whether p is at the front. If not, it is passive again.
func (ls *Lines) Refused(p *Place, reason error) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p.line.reason = reason
	if p.line.places.Front() == p.element {
		return true
	}
	ls.deactivate(p)
	return false
}

// Leave removes p and lets the next go ahead. A p that was granted left room for that many more of its kind.
// One that was not may have had a place in the nodes' queues; if it had none, the next need not hurry to join
// them. Leave returns the line's last refusal, if there is one.
//
// While p holds the lock exclusively the next has no use for a place in the nodes' queues, and can take
// it in the same request as p's release. Leave then returns it, for a later Join or Promote.
func (ls *Lines) Leave(p *Place, granted, queued bool, room int) (next *Place, reason error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, reason := p.line, p.line.reason
	if p.active {
		ls.deactivate(p)
	}
	l.passive--
	l.places.Remove(p.element)
	p.line, p.standby = nil, false
	if l.places.Len() == 0 {
		delete(ls.byKey, p.Key)
		return nil, reason
	}
	if granted {
		l.reason = nil
	}
	front := placeAt(l.places.Front())
	admitted := room > 0 && front.Mode == p.Mode
	if !front.active {
		if canJoin := (granted || queued) && front.Waiter.AtFront(granted && !admitted); canJoin && granted && p.Mode.Exclusive() {
			next, front.standby = front, true
		} else if canJoin {
			front.Waiter.Join()
		}
		ls.activate(front)
	}
	if admitted {
		ls.widen(l, p.Mode, min(2, room/4))
	}
	return next, reason
}

// Join has a place that Leave returned join the nodes' queues, unless it has left its line.
func (ls *Lines) Join(p *Place) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.line != nil {
		p.Waiter.Join()
	}
}

// Promote runs bid, with every line locked, for a place that Leave returned, and then wakes it in the name of
// all the nodes. It does nothing and returns false once the place has resumed.
func (ls *Lines) Promote(p *Place, all protocol.Nodes, bid func()) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !p.standby {
		return false
	}
	bid()
	p.standby, p.woken = false, p.woken.With(all...)
	p.notify()
	return true
}

// Resume says that p's call speaks for itself from now on.
func (ls *Lines) Resume(p *Place) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	p.standby = false
}

// widen lets more of the run at the front try. Two for each grant drain a long run in a few round
// trips. With little room it lets none, as they would only compete for the same slots.
func (ls *Lines) widen(l *line, mode protocol.Mode, more int) {
	for e := l.places.Front(); e != nil && more > 0 && l.passive > 0 && placeAt(e).Mode == mode; e = e.Next() {
		if p := placeAt(e); !p.active {
			ls.activate(p)
			more--
		}
	}
}

// Wake notes that a node has offered a call its turn. Call 0 stands for every active call that has had to wait.
func (ls *Lines) Wake(by protocol.NodeID, call uint64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	wake := func(p *Place) {
		p.woken = p.woken.With(by)
		p.notify()
	}
	if call == 0 {
		for _, p := range ls.byCall {
			if p.signal != nil {
				wake(p)
			}
		}
	} else if p := ls.byCall[call]; p != nil {
		wake(p)
	}
}

// Poll returns whether p is active, the nodes that have woken it since the last Poll, and a channel
// that signals when either may have changed.
func (ls *Lines) Poll(p *Place) (active bool, woken protocol.Nodes, changed <-chan struct{}) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.signal == nil {
		p.signal = make(chan struct{}, 1)
	}
	woken, p.woken = p.woken, nil
	return p.active, woken, p.signal
}
