package worker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
)

// Hook is code of the user's that the lock calls.
type Hook string

// The hooks.
const (
	Observer Hook = "observer"
	Logger   Hook = "logger"
)

// HookFault makes a hook block, or panic, whenever it is called within the next Length.
type HookFault struct {
	Hook   Hook
	Panics bool
	Length time.Duration
}

func (f HookFault) String() string {
	if f.Panics {
		return "panicking " + string(f.Hook)
	}
	return "stalled " + string(f.Hook)
}

// hooks is a client's observer and its log handler, which discard everything.
type hooks struct {
	open  context.Context // ends every stall
	fault atomic.Pointer[startedFault]
}

type startedFault struct {
	HookFault
	until time.Time
}

func (h *hooks) start(f HookFault) { h.fault.Store(&startedFault{f, time.Now().Add(f.Length)}) }

func (h *hooks) called(hook Hook) {
	f := h.fault.Load()
	if f == nil || f.Hook != hook || !time.Now().Before(f.until) {
		return
	}
	if f.Panics {
		panic("chaos: " + f.String())
	}
	select {
	case <-time.After(time.Until(f.until)):
	case <-h.open.Done():
	}
}

func (h *hooks) Observe(context.Context, redlock.Event) { h.called(Observer) }

func (h *hooks) Handle(context.Context, slog.Record) error {
	h.called(Logger)
	return nil
}

func (*hooks) Enabled(context.Context, slog.Level) bool { return true }
func (h *hooks) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h *hooks) WithGroup(string) slog.Handler          { return h }
