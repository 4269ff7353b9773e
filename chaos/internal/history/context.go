package history

import (
	"fmt"
	"slices"
	"time"
)

// Context is what a holder saw of its lease's context.
type Context struct {
	// End is when a goroutine that waited on Done woke. If none was heard to, as when the holder was
	// killed, it is the last time that the holder said that it still waited.
	End time.Duration `json:"end"`
	// Stalls are the times during the lease at which the holder's process did not run, in order.
	Stalls []Span `json:"stalls,omitempty"`
}

// Span is a stretch of time.
type Span struct {
	Begin time.Duration `json:"begin"`
	End   time.Duration `json:"end"`
}

// lateContexts finds leases that were granted while the context of a conflicting one was live.
func (h *History) lateContexts(leases []int) []Finding {
	return h.conflicts(leases, h.liveUntil, func(lease, holder Lease) string {
		return fmt.Sprintf("%v began %v before the end of the context of %v", lease, (holder.Context.End - lease.Begin).Round(time.Microsecond), holder)
	})
}

// liveUntil is the end of a lease's context, less the last Slack of the time in which its holder ran.
func (h *History) liveUntil(l Lease) time.Duration {
	if l.Context == nil {
		return l.Begin
	}
	end, slack := l.Context.End, h.Slack
	for _, stall := range slices.Backward(l.Context.Stalls) {
		if stall.Begin >= end {
			continue
		}
		ran := max(end-stall.End, 0)
		if ran > slack {
			break
		}
		end, slack = stall.Begin, slack-ran
	}
	return end - slack
}
