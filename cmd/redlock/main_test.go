package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	logging.Disable()
	os.Unsetenv(nodesVariable) // tests never use the developer's own servers
	goleak.VerifyTestMain(m)
}

type outcome struct {
	code           int
	stdout, stderr string
}

func execute(ctx context.Context, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(ctx, append([]string{}, args...), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func TestUsageErrorsAreOneLineAndExit64(t *testing.T) {
	for want, args := range map[string][]string{
		`did you mean "demo"?`:     {"dmeo"},
		"unknown command":          {"no\nsuch"},
		"unknown flag":             {"demo", "--no\nsuch"},
		"needs an argument":        {"demo", "--nodes"},
		"--restart-guard":          {"demo", "--restart-guard", "10"},
		"guard":                    {"demo", "--restart-guard", "-1s"},
		"--nodes names no node":    {"demo", "--nodes", " ,"},
		"takes no arguments":       {"demo", "redis://user:hunter2@127.0.0.1:1"},
		"invalid argument":         {"demo", "--nodes", "redis://user:hunter2@127.0.0.1:port"},
		`command "redis://***@127`: {`redis://:hunter2"@hunter2@127.0.0.1:1`},
	} {
		t.Run(want, func(t *testing.T) {
			got := execute(t.Context(), args...)
			assert.Equal(t, exitUsage, got.code)
			assert.Empty(t, got.stdout)
			assert.Regexp(t, `^redlock: [^\n]*--help'\)\n$`, got.stderr)
			assert.Contains(t, got.stderr, want)
			assert.NotContains(t, got.stderr, "hunter2")
		})
	}
}

func TestHelpKeepsTheEnvironmentSecret(t *testing.T) {
	t.Setenv(nodesVariable, "redis://:hunter2@127.0.0.1:1")
	got := execute(t.Context())
	assert.Zero(t, got.code)
	assert.Contains(t, got.stdout, "demo")
	assert.NotContains(t, got.stdout, "hunter2")
}

func TestNodeListsAreReadAsPeopleWriteThem(t *testing.T) {
	want := []string{"a:1", "b:2", "c:3"}
	for _, list := range []string{"a:1,b:2,c:3", " a:1, b:2 ,c:3,", "a:1 b:2\tc:3", "a:1\r\nb:2\r\n\r\nc:3\r\n"} {
		t.Setenv(nodesVariable, list)
		got, err := (&globals{}).nodes()
		require.NoError(t, err)
		assert.Equal(t, want, got)

		t.Setenv(nodesVariable, "overridden:1")
		got, err = (&globals{nodeLists: []string{list, "d:4"}}).nodes()
		require.NoError(t, err)
		assert.Equal(t, append(want[:3:3], "d:4"), got)
	}
}
