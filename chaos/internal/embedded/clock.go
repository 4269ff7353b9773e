package embedded

import (
	"sync"
	"time"
)

// Clock is the wall clock of a node's host. It outlives the servers that read it.
type Clock struct {
	mu      sync.Mutex
	since   time.Time // true time of the last change of rate
	reading time.Time // what the clock showed then, plus later steps
	rate    float64
}

// NewClock returns a clock that shows the true time.
func NewClock() *Clock {
	now := time.Now()
	return &Clock{since: now, reading: now.Round(0), rate: 1}
}

// Now reads the clock.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.at(time.Now())
}

// Step moves the clock by d, which may be negative.
func (c *Clock) Step(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading = c.reading.Add(d)
}

// SetRate makes the clock advance by rate seconds in each true second.
func (c *Clock) SetRate(rate float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.since, c.reading, c.rate = now, c.at(now), rate
}

func (c *Clock) at(now time.Time) time.Time {
	return c.reading.Add(time.Duration(float64(now.Sub(c.since)) * c.rate))
}
