package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// Kind is a kind of cluster.
type Kind string

// The kinds of cluster.
const (
	Embedded  Kind = "embedded"  // see StartEmbedded
	Simulated Kind = "simulated" // see StartSimulated; call Run inside a synctest bubble
	Real      Kind = "real"      // see StartReal and ServeWorker
)

// Plan describes one run. The zero Plan tests redlock on embedded nodes for 10 s under mixed faults.
type Plan struct {
	Kind     Kind
	Scenario string // the name of one of [Scenarios]
	// Seed picks the faults, their rates and the workload.
	Seed uint64
	// Duration is how long new faults begin. Healing and the checks take a few seconds more.
	Duration time.Duration
	Library  *Library // nil for redlock
	Options  []Option // for the cluster
	// Progress, if set, is called after each group of faults.
	Progress func(elapsed time.Duration, counts Counts)
}

const (
	guard = time.Second // far below the default, for more faults a minute
	// recovery is how long a healed cluster gets for each thing that is asked of it. It covers the
	// guard, the longest TTL and a dead waiter's place in a queue.
	recovery = 15 * time.Second
	// slack is how long, in real time, the scheduler may keep one goroutine waiting while the rest of its
	// process runs.
	slack = 50 * time.Millisecond
)

// Validate reports why the plan cannot run, without starting anything.
func (p Plan) Validate() error {
	_, err := p.resolve()
	return err
}

// resolve fills in the defaults and finds the scenario.
func (p *Plan) resolve() (script, error) {
	p.Kind, p.Scenario, p.Duration = cmp.Or(p.Kind, Embedded), cmp.Or(p.Scenario, scripts[0].Name), cmp.Or(p.Duration, 10*time.Second)
	s, err := findScript(p.Scenario)
	switch {
	case err != nil:
		return s, err
	case p.Duration < 0:
		return s, fmt.Errorf("chaos: the duration must not be negative, got %v", p.Duration)
	case p.Library != nil && (p.Library.Open == nil || p.Library.Name == "" || p.Library.Name == redlockName):
		return s, errors.New("chaos: a Library needs Open and a Name of its own")
	case p.Kind == Embedded || p.Kind == Simulated:
		return s, nil
	case p.Kind != Real:
		return s, fmt.Errorf("chaos: unknown kind of cluster %q", p.Kind)
	case s.NeedsClocks:
		return s, fmt.Errorf("chaos: scenario %q sets the nodes' clocks, which real servers do not allow", s.Name)
	}
	if _, ok := served.Load(p.Library.name()); !ok {
		return s, fmt.Errorf("chaos: a real run of %s needs a call of chaos.ServeWorker at the start of main or TestMain", p.Library.name())
	}
	_, err = newConfig(p.Options).findServer()
	return s, err
}

// Run starts a cluster and clients, injects the scenario's faults while the clients lock, heals
// everything, and checks the history. A broken promise is in the report; the error is for a run that
// could not finish. Either way nothing is left running.
func Run(ctx context.Context, plan Plan) (*Report, error) {
	s, err := plan.resolve()
	if err != nil {
		return nil, err
	}
	t := &trial{Plan: plan, script: s}
	t.ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)
	if err = t.start(); err == nil {
		t.play()
		err = context.Cause(t.ctx)
	}
	length := t.Now()
	if err = errors.Join(err, t.close()); err != nil {
		return nil, err
	}
	var report *Report
	t.Edit(func(h *history.History) {
		h.Length = length
		if plan.Kind != Simulated {
			h.Slack = slack
		}
		report = newReport(plan, h)
	})
	return report, nil
}

// trial is one run in progress.
type trial struct {
	Plan
	*history.Recorder
	script  script
	ctx     context.Context
	abort   context.CancelCauseFunc
	cluster *Cluster
	clients []*client
	callers sync.WaitGroup
	// Leases asked for before this time may have been revoked.
	revokedUntil atomic.Int64
}

// Each user of the seed has a stream of its own, so that no choice depends on another's timing.
const (
	setupStream   = 0
	callerStreams = 1
	episodeStream = 1 << 16
)

func (t *trial) dice(stream int) dice { return dice{rand.New(rand.NewPCG(t.Seed, uint64(stream)))} }

func (t *trial) start() (err error) {
	d := t.dice(setupStream)
	nodes, clients, start := 5, 4, StartEmbedded
	switch t.Kind {
	case Real:
		start = StartReal
	case Simulated: // many small runs find more than a few large ones
		nodes, clients, start = pick(d, 3, 3, 3, 4, 5), 3, StartSimulated
	}
	if t.Library != nil && t.Library.SingleNode {
		nodes = 1
	}
	t.Recorder = history.NewRecorder(nodes, clients)
	if t.cluster, err = start(nodes, append([]Option{WithSeed(t.Seed)}, t.Options...)...); err != nil {
		return err
	}
	if t.Kind != Real && d.chance(0.5) {
		// Tokens need the clocks within half a guard of each other.
		for i := range nodes {
			t.must(t.cluster.StepClock(i, d.between(-guard/5, guard/5)))
		}
	}
	for i := range clients {
		c := &client{trial: t, index: i, link: t.cluster.NewLink()}
		t.clients = append(t.clients, c)
		if err := c.start(d); err != nil {
			return err
		}
	}
	return nil
}

// episodesPerRates keeps a long run from having one mix of faults throughout.
const episodesPerRates = 8

func (t *trial) play() {
	t.requireLock(t.clients[0], names[0]) // new servers begin in their guard
	working, stop := context.WithTimeout(t.ctx, t.Duration)
	defer stop()
	if !t.script.once {
		t.startCallers(working)
	}
	var rates []float64
	for n := 0; working.Err() == nil || n == 0; n++ {
		d := t.dice(episodeStream + n)
		if n%episodesPerRates == 0 {
			rates = t.script.rates(d)
		}
		t.script.play(t.newEpisode(d), rates)
		if t.Progress != nil {
			var counts Counts
			t.Edit(func(h *history.History) { counts = count(h) })
			t.Progress(t.Now(), counts)
		}
		if t.script.once {
			break
		}
	}
	stop()
	t.requireRecovery()
}

// requireRecovery demands of the healed cluster that calls return, that locks are granted and that
// keys go away. The clients stay open, so that a lease which one of them has leaked stays too.
func (t *trial) requireRecovery() {
	returned := make(chan struct{})
	go func() {
		t.callers.Wait()
		close(returned)
	}()
	if !await(t.ctx, returned, recovery) {
		t.stuck("a call had not returned %v after the last fault", recovery)
	}
	for i, c := range t.clients {
		t.requireLock(c, names[i%len(names)])
	}
	deadline := t.Now() + recovery
	for i := range t.cluster.nodes {
		for t.ctx.Err() == nil {
			left := t.leftovers(i)
			if len(left) == 0 {
				break
			}
			if t.Now() > deadline {
				t.stuck("node %d still had %q %v after the last unlock", i, left, recovery)
				break
			}
			sleep(t.ctx, guard/2)
		}
	}
}

func (t *trial) requireLock(c *client, name string) {
	if !c.hold(worker.Request{Names: []string{name}, TTL: guard, Wait: recovery}, func() {}) {
		t.stuck("client %d could not lock %q within %v on a healthy cluster", c.index, name, recovery)
	}
}

// leftovers lists the keys of node i, but for the record that it keeps for good.
func (t *trial) leftovers(i int) (left []string) {
	keys, err := t.cluster.Node(i).Keys(t.ctx, "*").Result()
	t.must(err)
	for _, key := range keys {
		if key != "__redlock:node" {
			left = append(left, key)
		}
	}
	return left
}

func (t *trial) stuck(format string, args ...any) {
	t.Edit(func(h *history.History) { h.Stuck = append(h.Stuck, fmt.Sprintf(format, args...)) })
}

// must ends the run on an error.
func (t *trial) must(err error) {
	if err != nil {
		t.abort(err)
	}
}

func (t *trial) close() error {
	t.abort(nil)
	for _, c := range t.clients {
		if current, _ := c.state(); current != nil {
			<-current.gone
		}
	}
	t.callers.Wait()
	if t.cluster == nil {
		return nil
	}
	return t.cluster.Close()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	await(ctx, nil, d)
	return ctx.Err() == nil
}

// await reports whether done was closed before ctx or the limit ended.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

// dice makes one goroutine's random choices.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(low, high time.Duration) time.Duration {
	return low + time.Duration(d.Int64N(int64(high-low)))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
