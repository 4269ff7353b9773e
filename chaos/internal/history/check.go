package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Verdict is the outcome of one check.
type Verdict string

// The verdicts.
const (
	Held          Verdict = "ok"
	Expected      Verdict = "expected" // broken only by faults outside the model
	NotApplicable Verdict = "n/a"
	Violated      Verdict = "VIOLATED"
	Unknown       Verdict = "UNKNOWN"
)

// Passes reports whether the verdict leaves the promises standing.
func (v Verdict) Passes() bool { return v != Violated && v != Unknown }

// Check is one promise, judged.
type Check struct {
	Name     string
	Verdict  Verdict
	Findings []Finding // violations come before what was expected
}

// Finding is one breach of a promise.
type Finding struct {
	Text     string
	At       time.Duration
	Leases   []int // indexes into History.Leases
	Expected bool
}

// Check judges the history. The search for an order of the counters' accesses gets patience.
func (h *History) Check(patience time.Duration) []Check {
	return []Check{
		h.perName("exclusion", h.overlaps, func(Lease) bool { return true }),
		h.perName("context", h.lateContexts, func(l Lease) bool { return l.Context != nil }),
		h.perName("token order", h.tokenOrder, func(l Lease) bool { return l.Token != 0 }),
		h.perName("minimum hold", h.shortHolds, func(l Lease) bool { return l.MinHold > 0 }),
		h.checkCounters(patience),
		h.checkProgress(),
	}
}

func judge(name string, findings []Finding) Check {
	var violations, expected []Finding
	for _, finding := range findings {
		if finding.Expected {
			expected = append(expected, finding)
		} else {
			violations = append(violations, finding)
		}
	}
	check := Check{Name: name, Verdict: Held, Findings: slices.Concat(violations, expected)}
	switch {
	case len(violations) > 0:
		check.Verdict = Violated
	case len(expected) > 0:
		check.Verdict = Expected
	}
	return check
}

// perName runs find on the indexes of each name's leases, in order of Begin, if the check concerns any lease.
func (h *History) perName(check string, find func(leases []int) []Finding, concerns func(Lease) bool) Check {
	if !slices.ContainsFunc(h.Leases, concerns) {
		return Check{Name: check, Verdict: NotApplicable}
	}
	byName := map[string][]int{}
	for i, lease := range h.Leases {
		for _, name := range lease.Names {
			byName[name] = append(byName[name], i)
		}
	}
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		leases := byName[name]
		slices.SortStableFunc(leases, func(a, b int) int { return cmp.Compare(h.Leases[a].Begin, h.Leases[b].Begin) })
		for _, finding := range find(leases) {
			finding.Text = fmt.Sprintf("%q: %s", name, finding.Text)
			findings = append(findings, finding)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.At, b.At) })
	return judge(check, findings)
}

// overlaps finds leases that began while a conflicting one was valid.
func (h *History) overlaps(leases []int) []Finding {
	return h.conflicts(leases, func(l Lease) time.Duration { return l.End }, func(lease, holder Lease) string {
		return fmt.Sprintf("%v overlaps %v", lease, holder)
	})
}

// conflicts finds valid leases that began beside a conflicting holder, or beside the holders of all the
// permits there are. A lease has a holder until end.
func (h *History) conflicts(leases []int, end func(Lease) time.Duration, describe func(lease, holder Lease) string) (findings []Finding) {
	var holders []int
	for _, i := range leases {
		lease := h.Leases[i]
		holders = slices.DeleteFunc(holders, func(j int) bool { return end(h.Leases[j]) <= lease.Begin })
		others := holders
		holders = append(holders, i)
		if lease.End <= lease.Begin {
			continue
		}
		found := func(text string, involved ...int) {
			expected := slices.ContainsFunc(involved, func(j int) bool { return h.exposed(h.Leases[j], lease.Begin) })
			findings = append(findings, Finding{text, lease.Begin, involved, expected})
		}
		alike := []int{i}
		for _, j := range others {
			if other := h.Leases[j]; other.Mode.conflicts(lease.Mode) {
				found(describe(lease, other), j, i)
			} else {
				alike = append(alike, j)
			}
		}
		if permits := lease.Mode.Permits; permits > 0 && len(alike) > permits {
			found(fmt.Sprintf("%v makes %d holders of %d permits", lease, len(alike), permits), alike...)
		}
	}
	return findings
}

// tokenOrder finds leases whose token is not above that of an earlier conflicting lease.
func (h *History) tokenOrder(leases []int) (findings []Finding) {
	// Leases that began before this time were certainly granted first. A grant that was no longer good
	// when its client saw it may have been made at any time since it was asked for.
	horizon := map[int]time.Duration{}
	for _, i := range leases {
		lease := h.Leases[i]
		if horizon[i] = lease.Begin; lease.End <= lease.Begin || h.struck(OutsideModel, lease.Asked, lease.Begin) {
			horizon[i] = lease.Asked
		}
	}
	highest, earlier := map[Mode]int{}, leases
	for _, i := range slices.SortedStableFunc(slices.Values(leases), func(a, b int) int { return cmp.Compare(horizon[a], horizon[b]) }) {
		for ; len(earlier) > 0 && h.Leases[earlier[0]].Begin < horizon[i]; earlier = earlier[1:] {
			past := h.Leases[earlier[0]]
			if top, ok := highest[past.Mode]; !ok || past.Token > h.Leases[top].Token {
				highest[past.Mode] = earlier[0]
			}
		}
		lease := h.Leases[i]
		for mode, j := range highest {
			if !lease.Downgraded && mode.conflicts(lease.Mode) && lease.Token <= h.Leases[j].Token {
				findings = append(findings, Finding{Text: fmt.Sprintf("%v follows %v", lease, h.Leases[j]), At: lease.Begin, Leases: []int{j, i}})
			}
		}
	}
	return findings
}

// shortHolds finds leases granted within a conflicting lease's minimum hold, with no data lost.
func (h *History) shortHolds(leases []int) (findings []Finding) {
	for n, i := range leases {
		holder := h.Leases[i]
		for _, j := range leases[n+1:] {
			next := h.Leases[j]
			if next.Begin >= holder.Asked+holder.MinHold {
				break
			}
			if next.End <= next.Begin || next.Downgraded || !next.Mode.conflicts(holder.Mode) || h.struck(LosesData, holder.Asked, next.Begin) {
				continue
			}
			findings = append(findings, Finding{
				fmt.Sprintf("%v is within the %v minimum hold of %v", next, holder.MinHold, holder),
				next.Begin, []int{i, j}, h.struck(OutsideModel, min(holder.Asked, next.Asked), next.Begin),
			})
		}
	}
	return findings
}
