package main

import (
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/redlock/redlock"
)

// lockView is a name's state as --json prints it.
type lockView struct {
	Time    time.Time    `json:"time"`
	Name    string       `json:"name"`
	Raw     []byte       `json:"nameBase64,omitempty"` // if Name is not UTF-8, which JSON cannot carry
	Holders []holderView `json:"holders"`
	Waiters int          `json:"waiters"`
	Nodes   []nodeView   `json:"nodes,omitempty"`
	Error   string       `json:"error,omitempty"`
}

type holderView struct {
	Kind     redlock.Kind `json:"kind"`
	Permits  int          `json:"permits,omitempty"`
	Label    string       `json:"label"`
	Token    int64        `json:"token"`
	TimeLeft int64        `json:"timeLeftMs"` // -1 for never
	Revoked  bool         `json:"revoked"`
	Unlocked bool         `json:"unlocked"`
}

type nodeView struct {
	Addr    string       `json:"addr"`
	Holders []holderView `json:"holders"`
	Waiters int          `json:"waiters"`
	Error   string       `json:"error,omitempty"`
}

func viewLock(state redlock.State, at time.Time) lockView {
	view := lockView{Time: at.UTC().Truncate(time.Millisecond), Name: state.Name, Holders: viewHolders(state.Holders), Waiters: state.Waiters}
	if !utf8.ValidString(state.Name) {
		view.Raw = []byte(state.Name)
	}
	return view
}

func viewHolders(holders []redlock.Holder) []holderView {
	views := make([]holderView, len(holders))
	for i, h := range holders {
		views[i] = holderView{h.Kind, h.Permits, h.Label, h.Token, max(h.TimeLeft.Milliseconds(), -1), h.Revoked, h.Unlocked}
	}
	return views
}

func viewNodes(nodes []redlock.NodeView) []nodeView {
	views := make([]nodeView, len(nodes))
	for i, n := range nodes {
		views[i] = nodeView{Addr: n.Addr, Holders: viewHolders(n.Holders), Waiters: n.Waiters, Error: errorText(n.Err)}
	}
	return views
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return explain(err)
}

// cells describes a holder for a table.
func cells(h redlock.Holder) (kind, token, left, who string) {
	kind, token, left, who = string(h.Kind), strconv.FormatInt(h.Token, 10), h.TimeLeft.Round(100*time.Millisecond).String(), word(h.Label)
	switch h.Kind {
	case redlock.KindPermit:
		kind = fmt.Sprintf("permit/%d", h.Permits)
	case redlock.KindForeign:
		token, who = "-", "(another program's "+word(h.Label)+")"
	}
	if h.TimeLeft < 0 {
		left = "no expiry"
	}
	if h.Revoked {
		who += " (revoked)"
	}
	if h.Unlocked {
		who += " (unlocked; minimum hold)"
	}
	return kind, token, left, who
}
