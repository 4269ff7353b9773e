package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// counter is the sequential specification: every access sees the number of writes before it.
var counter = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		value, access := state.(int), input.(Access)
		if access.Wrote {
			return access.Value == value, value + 1
		}
		return access.Value == value, value
	},
}

// checkCounters asks whether each read-modify-write could have been atomic. No fault excuses a failure.
func (h *History) checkCounters(patience time.Duration) Check {
	byName := map[string][]porcupine.Operation{}
	for _, access := range h.Accesses {
		byName[access.Name] = append(byName[access.Name],
			porcupine.Operation{Input: access, Call: int64(access.Call), Return: int64(access.Return)})
	}
	check := Check{Name: "fenced register", Verdict: Held}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		switch porcupine.CheckOperationsTimeout(counter, byName[name], patience) {
		case porcupine.Ok:
		case porcupine.Illegal:
			check.Verdict = Violated
			check.Findings = append(check.Findings, h.lostUpdate(name))
		default:
			if check.Verdict == Held {
				check.Verdict = Unknown
			}
			check.Findings = append(check.Findings, Finding{Text: fmt.Sprintf("%q: no verdict within %v", name, patience), At: h.Length})
		}
	}
	return check
}

// lostUpdate explains a counter that is not linearizable, by the first value that was written twice.
func (h *History) lostUpdate(name string) Finding {
	written := map[int]bool{}
	for _, access := range h.Accesses {
		if access.Name != name || !access.Wrote {
			continue
		}
		if written[access.Value] {
			return Finding{Text: fmt.Sprintf("%q: an update was lost: two holders read %d and wrote %d", name, access.Value, access.Value+1), At: access.Return}
		}
		written[access.Value] = true
	}
	return Finding{Text: fmt.Sprintf("%q: the accesses are not linearizable", name), At: h.Length}
}
