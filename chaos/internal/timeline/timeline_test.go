package timeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/timeline"
)

func draw(t *testing.T, text string, secondBegins time.Duration) string {
	t.Helper()
	h := &history.History{
		Nodes: 1, Clients: 2, Length: 4 * time.Second,
		Leases: []history.Lease{
			{Client: 0, Names: []string{text}, End: 2 * time.Second},
			{Client: 1, Names: []string{text}, Begin: secondBegins, End: 3 * time.Second},
		},
		Faults: []history.Fault{{Kind: text, Client: history.NoClient, Nodes: []int{0}}},
	}
	return render(t, text, h)
}

func render(t *testing.T, text string, h *history.History) string {
	t.Helper()
	var page strings.Builder
	require.NoError(t, timeline.Write(&page, []timeline.Run{{Title: text, Summary: text, History: h, Checks: h.Check(time.Minute)}}))
	return page.String()
}

func TestNamesStayText(t *testing.T) {
	page := draw(t, `"><script>alert(1)</script>`, time.Second)
	assert.NotContains(t, page, "<script")
	assert.Contains(t, page, "&lt;script&gt;")
	assert.NotContains(t, page, "ZgotmplZ")
}

func TestAViolationAndItsLeasesAreMarked(t *testing.T) {
	page := draw(t, "a", time.Second)
	assert.Equal(t, 1, strings.Count(page, `class="mark violation"`))
	assert.Equal(t, 2, strings.Count(page, `class="bar name0 violation"`))
	assert.NotContains(t, draw(t, "a", 2*time.Second), `class="mark`)
}

func TestAContextThatOutlivesItsLeaseIsDrawnAndMarked(t *testing.T) {
	contextEnds := func(end time.Duration) string {
		return render(t, "", &history.History{Nodes: 1, Clients: 2, Length: 4 * time.Second, Leases: []history.Lease{
			{Client: 0, Names: []string{"a"}, End: time.Second, Context: &history.Context{End: end}},
			{Client: 1, Names: []string{"a"}, Begin: 2 * time.Second, End: 3 * time.Second},
		}})
	}
	late := contextEnds(3 * time.Second)
	assert.Contains(t, late, "width:795px;border-right:530px")
	assert.Contains(t, late, `title="context: `)
	assert.NotContains(t, contextEnds(time.Second), "border-right")
}

func TestALeaseOfAnOverloadIsDrawnOnlyIfItIsBlamed(t *testing.T) {
	page := render(t, "", &history.History{Nodes: 1, Clients: 1, Length: time.Second, Leases: []history.Lease{
		{Names: []string{"bulk-kept"}, End: time.Second, Bulk: true},
		{Names: []string{"bulk-lost"}, End: time.Second, Bulk: true, Lost: true},
	}})
	assert.NotContains(t, page, "bulk-kept")
	assert.Contains(t, page, `title="bulk-lost: `)
}
