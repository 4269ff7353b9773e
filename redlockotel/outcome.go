package redlockotel

import (
	"context"
	"errors"

	"github.com/redlock/redlock"
)

// outcome is an event's type together with how it turned out. Each has a count of its own.
type outcome uint8

const (
	granted outcome = iota
	busy
	timedOut
	canceled
	noQuorum
	otherError
	released
	unconfirmed
	lost
	renewed
	notRenewed
	longWait
	longHold
	outcomeCount
)

// outcomeLabels has the values of redlock.outcome. A threshold's warning has none.
var outcomeLabels = [outcomeCount]string{
	granted: "granted", busy: "busy", timedOut: "timeout", canceled: "canceled", noQuorum: "no_quorum", otherError: "error",
	released: "released", unconfirmed: "unconfirmed", lost: "lost",
	renewed: "renewed", notRenewed: "failed",
}

// outcomeOf classifies an event about a lock. It is false for any other type.
func outcomeOf(ctx context.Context, event *redlock.Event) (outcome, bool) {
	switch event.Type {
	case redlock.EventAcquire:
		return callOutcome(ctx, event.Err), true
	case redlock.EventRelease:
		if event.Err != nil {
			return unconfirmed, true
		}
		return released, true
	case redlock.EventLoss:
		return lost, true
	case redlock.EventRenew:
		if event.Err != nil {
			return notRenewed, true
		}
		return renewed, true
	case redlock.EventLongWait:
		return longWait, true
	case redlock.EventLongHold:
		return longHold, true
	}
	return 0, false
}

// callOutcome classifies the error of a call for a lock. It asks the context first, because a node's own
// timeout can put a context's error among the causes as well.
func callOutcome(ctx context.Context, err error) outcome {
	if err == nil {
		return granted
	}
	ended := ctx.Err()
	interrupted := ended != nil && errors.Is(err, ended)
	switch {
	case interrupted && errors.Is(ended, context.Canceled):
		return canceled
	case !interrupted && errors.Is(err, redlock.ErrBusy):
		return busy
	case errors.Is(err, redlock.ErrNoQuorum):
		return noQuorum
	case interrupted:
		return timedOut
	}
	return otherError
}
