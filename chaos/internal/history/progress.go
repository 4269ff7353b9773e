package history

import (
	"fmt"
	"slices"
)

// checkProgress finds what was stuck, and the renewing leases that were lost with no excuse.
func (h *History) checkProgress() Check {
	var findings []Finding
	for i, lease := range h.Leases {
		if lease.Lost && !h.excusesLoss(lease) {
			text := fmt.Sprintf("%q: %v was lost, though its client could reach every node%s", lease.Names[0], lease, h.harmlessFaultOf(lease))
			findings = append(findings, Finding{Text: text, At: lease.End, Leases: []int{i}})
		}
	}
	for _, text := range h.Stuck {
		findings = append(findings, Finding{Text: text, At: h.Length})
	}
	return judge("progress", findings)
}

// excusesLoss reports whether the lease met a fault that may cost it, or its holder's process stalled.
func (h *History) excusesLoss(l Lease) bool {
	if l.Context != nil && slices.ContainsFunc(l.Context.Stalls, func(s Span) bool { return s.Begin < l.End && s.End-s.Begin > h.Slack }) {
		return true
	}
	return slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Effect != Harmless && f.touches(l) })
}

// harmlessFaultOf names the likely cause of a loss that has no excuse.
func (h *History) harmlessFaultOf(l Lease) string {
	for _, f := range slices.Backward(h.Faults) {
		if f.touches(l) {
			return " (" + f.Kind + ")"
		}
	}
	return ""
}

// touches reports whether the fault was one of the lease's name, its client or the nodes, while it was
// asked for or held.
func (f Fault) touches(l Lease) bool {
	switch {
	case !f.within(l.Asked, l.End):
		return false
	case f.Name != "":
		return slices.Contains(l.Names, f.Name)
	}
	return f.Client == NoClient || f.Client == l.Client
}
