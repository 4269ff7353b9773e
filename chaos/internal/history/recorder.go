package history

import (
	"sync"
	"time"
)

// Recorder writes a History for many goroutines. It also keeps the resource that the locks protect: a
// fenced counter for each name.
type Recorder struct {
	epoch time.Time

	mu       sync.Mutex
	history  History
	counters map[string]fenced
}

type fenced struct {
	value int
	token int64 // the highest seen
}

// NewRecorder starts a history now.
func NewRecorder(nodes, clients int) *Recorder {
	return &Recorder{epoch: time.Now().Round(0), history: History{Nodes: nodes, Clients: clients}, counters: map[string]fenced{}}
}

// Epoch is the start of the history by the wall clock, which all processes and servers share.
func (r *Recorder) Epoch() time.Time { return r.epoch }

// Now is the time since Epoch.
func (r *Recorder) Now() time.Duration { return time.Since(r.epoch) }

// Edit lets edit read and change the history. It must not block.
func (r *Recorder) Edit(edit func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.history)
}

// Peek reads a counter without fencing, as a reader does.
func (r *Recorder) Peek(name string) {
	r.Edit(func(h *History) {
		now := r.Now()
		h.Accesses = append(h.Accesses, Access{Name: name, Call: now, Return: now, Value: r.counters[name].value})
	})
}

// Increment reads a counter and fences off lower tokens. The function it returns writes one more than
// was read, unless a higher token has been seen by then.
func (r *Recorder) Increment(name string, token int64) (write func()) {
	access := Access{Name: name}
	r.Edit(func(*History) {
		counter := r.counters[name]
		access.Call, access.Value = r.Now(), counter.value
		r.counters[name] = fenced{counter.value, max(counter.token, token)}
	})
	return func() {
		r.Edit(func(h *History) {
			access.Return = r.Now()
			access.Wrote = token >= r.counters[name].token
			if access.Refused = !access.Wrote; access.Wrote {
				r.counters[name] = fenced{access.Value + 1, token}
			}
			h.Accesses = append(h.Accesses, access)
		})
	}
}
