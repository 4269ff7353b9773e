package redlockotel_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testenv"
)

const (
	rulesFile     = "alerts.yml"
	ruleTestsFile = "testdata/alerts_test.yml"
	docFile       = "../docs/monitoring.md"
)

type rule struct{ Alert, Expr string }

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func rules(t *testing.T) []rule {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	require.NoError(t, yaml.Unmarshal([]byte(read(t, rulesFile)), &file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("skipping a check that needs Prometheus's promtool: %v", err)
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	promtool(t, "", "check", "rules", rulesFile)
	promtool(t, "", "test", "rules", ruleTestsFile)
}

func TestEveryAlertIsTestedFiringAndNotFiring(t *testing.T) {
	var file struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Expected  []any `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, ruleTestsFile)), &file))
	firing := map[string][]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Cases {
			firing[c.Alertname] = append(firing[c.Alertname], len(c.Expected) > 0)
		}
	}
	for _, r := range rules(t) {
		assert.Subset(t, firing[r.Alert], []bool{true, false}, r.Alert)
	}
}

// scrapeAfterTraffic returns the example's metrics page after a lease was released and another lost.
func scrapeAfterTraffic(t *testing.T) string {
	t.Helper()
	client, metrics, err := openMonitored(testenv.Embedded(t, 3, longUp).Addrs())
	require.NoError(t, err)
	defer client.Close()
	lease, err := client.Lock(t.Context(), "order:1234")
	require.NoError(t, err)
	require.NoError(t, lease.Unlock(t.Context()))
	lease, err = client.Lock(t.Context(), "order:1234", redlock.WithMaxHold(time.Second))
	require.NoError(t, err)
	<-lease.Context().Done()
	require.NoError(t, client.Close()) // waits for the loss to be reported

	page := httptest.NewRecorder()
	metrics.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, page.Code, page.Body.String())
	return page.Body.String()
}

var (
	selector = regexp.MustCompile(`\b(redlock_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
)

// assertScraped checks that every metric, label and label value in an expression is on the page.
func assertScraped(t *testing.T, page, expr string) {
	t.Helper()
	selectors := selector.FindAllStringSubmatch(grouping.ReplaceAllString(expr, ""), -1)
	require.NotEmpty(t, selectors, expr)
	for _, s := range selectors {
		wanted := []string{""}
		for _, by := range grouping.FindAllStringSubmatch(expr, -1) {
			for label := range strings.SplitSeq(by[1], ", ") {
				wanted = append(wanted, label+`="`)
			}
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				wanted = append(wanted, m[1]+`="`+value+`"`)
			}
		}
		for _, label := range slices.DeleteFunc(wanted, addedByPrometheus) {
			found := regexp.MustCompile(`(?m)^` + s[1] + `\{(.*,)?` + regexp.QuoteMeta(label)).MatchString(page)
			assert.True(t, found, "the scrape has no %s{%s", s[1], label)
		}
	}
}

func addedByPrometheus(label string) bool {
	return strings.HasPrefix(label, `job="`) || strings.HasPrefix(label, `instance="`)
}

func TestARealScrape(t *testing.T) {
	page := scrapeAfterTraffic(t)
	t.Run("has what the rules use", func(t *testing.T) {
		for _, r := range rules(t) {
			assertScraped(t, page, r.Expr)
		}
	})
	t.Run("has what the tests of the rules use", func(t *testing.T) {
		series := regexp.MustCompile(`series: '.*'`).FindAllString(read(t, ruleTestsFile), -1)
		assertScraped(t, page, strings.Join(series, "\n"))
	})
	t.Run("counts the loss and names no lock", func(t *testing.T) {
		assert.Regexp(t, `redlock_leases_ended_total\{.*group="order",redlock_kind="write",redlock_outcome="lost"\} 1\n`, page)
		assert.NotContains(t, page, "order:1234")
	})
	t.Run("has only documented metrics", func(t *testing.T) {
		doc := read(t, docFile)
		for _, metric := range regexp.MustCompile(`# TYPE (redlock_\w+)`).FindAllStringSubmatch(page, -1) {
			assert.Contains(t, doc, "`"+metric[1]+"`")
		}
	})
	t.Run("passes promtool", func(t *testing.T) { promtool(t, page, "check", "metrics") })
}

func TestTheDocShowsEveryAlert(t *testing.T) {
	doc := read(t, docFile)
	for _, r := range rules(t) {
		assert.Contains(t, doc, "`"+r.Alert+"`")
	}
}
