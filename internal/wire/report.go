package wire

import (
	"strconv"
	"strings"
	"time"
)

// Report is the body of a reply to Survey, Inspect or Examine.
type Report struct{ fields []string }

func parseReport(values []any) *Report {
	report := &Report{fields: make([]string, len(values))}
	for i, value := range values {
		report.fields[i] = text(value)
	}
	return report
}

func (r *Report) field(i int) string {
	if i < len(r.fields) {
		return r.fields[i]
	}
	return ""
}

func (r *Report) number(i int) int64 {
	n, _ := strconv.ParseInt(r.field(i), 10, 64) // the script writes only digits here
	return n
}

// Cohort names the set of nodes with which a surveyed node skipped its guard.
func (r *Report) Cohort() string { return r.field(0) }

// Occupant is one thing that an inspected key holds.
type Occupant struct {
	Holder
	ID      string // equal on nodes that hold the same thing; the owner, unless it is foreign
	Foreign string // the Redis type, if it is not this library's
	Left    time.Duration
}

// Lock reads the reply to Inspect.
func (r *Report) Lock() (occupants []Occupant, waiters int) {
	for i := 1; i+1 < len(r.fields); i += 2 {
		what := r.fields[i]
		occupant := Occupant{ID: what, Left: time.Duration(r.number(i+1)) * time.Millisecond, Foreign: "string"}
		if holder, ours := ParseHolder(what); ours {
			occupant.Holder, occupant.ID, occupant.Foreign = holder, string(holder.Owner[:]), ""
		} else if redisType, ok := strings.CutPrefix(what, "type "); ok {
			occupant.Foreign = redisType
		}
		occupants = append(occupants, occupant)
	}
	return occupants, int(r.number(0))
}

// Examination is the reply to Examine.
type Examination struct {
	Info    map[string]string // the fields of INFO server and INFO memory
	TopMark int64
	Refused []RefusedCommand
}

// RefusedCommand is a command of the script that failed when it was tried.
type RefusedCommand struct {
	Name    string
	Refusal Refusal
}

// Examination reads the reply to Examine.
func (r *Report) Examination() Examination {
	e := Examination{Info: map[string]string{}, TopMark: r.number(2)}
	for line := range strings.Lines(r.field(0) + r.field(1)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		e.Info[name] = value
	}
	for i := 3; i+1 < len(r.fields); i += 2 {
		e.Refused = append(e.Refused, RefusedCommand{r.fields[i], Refusal(r.fields[i+1])})
	}
	return e
}
