package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// buildDir holds the built program, once a test has needed it.
var buildDir string

func TestMain(m *testing.M) {
	logging.Disable()
	os.Unsetenv(nodesVariable) // tests never use the developer's own servers
	// Under nohup or in a background job these are ignored, and the command would inherit that.
	for _, sig := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(buildDir)
		os.Exit(code)
	}))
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
	const nowhere = "--nodes=127.0.0.1:1" // never dialled
	for want, args := range map[string][]string{
		`did you mean "demo"?`:     {"dmeo"},
		"unknown command":          {"no\nsuch"},
		"unknown flag":             {"demo", "--no\nsuch"},
		"needs an argument":        {"demo", "--nodes"},
		"--restart-guard":          {"demo", "--restart-guard", "soon"},
		"guard":                    {"demo", "--restart-guard", "-1s"},
		"--nodes names no node":    {"demo", "--nodes", " ,"},
		"takes no arguments":       {"demo", "redis://user:hunter2@127.0.0.1:1"},
		"invalid argument":         {"demo", "--nodes", "redis://user:hunter2@127.0.0.1:port"},
		`command "redis://***@127`: {`redis://:hunter2"@hunter2@127.0.0.1:1`},

		"no nodes":               {"status", "x"},
		"name is missing":        {"run", "--", "true"},
		"command is missing":     {"run", "x", "--"},
		"put -- before":          {"run", "x", "grep", "-n", "y"},
		"one name before":        {"run", "x", "y", "--", "true"},
		"want seconds":           {"run", "-w", "1,5", "x", "--", "true"},
		`"-1" for "-w`:           {"run", "-w", "-1", "x", "--", "true"},
		"-n and -w":              {"run", "-n", "-w", "1", "x", "--", "true"},
		"-s and --permits":       {"run", "-s", "--permits", "2", "x", "--", "true"},
		"from 0 to 255":          {"run", "-E", "256", "x", "--", "true"},
		"at least 100ms":         {"run", "--ttl", "0", "x", "--", "true"},
		"permits":                {"run", nowhere, "--permits", "0", "x", "--", "go"},
		"name is empty":          {"run", nowhere, "", "--", "go"},
		"reserved":               {"status", nowhere, "--watch", "__redlock:x"},
		"one lock, got 0":        {"revoke"},
		"quote it":               {"list", "a", "b"},
		"needs --watch":          {"list", "--interval", "2"},
		"list each server once":  {"doctor", nowhere, nowhere},
		"write a comma as %2C":   {"doctor", "--nodes", "redis://user:12,hunter2@127.0.0.1:1"},
		"node timeout":           {"doctor", nowhere, "--node-timeout", "0s"},
		"--tls-ca: open":         {"doctor", nowhere, "--tls-ca", "missing.pem"},
		"has no PEM certificate": {"doctor", nowhere, "--tls-ca", "main.go"},
		"--tls-key go together":  {"doctor", nowhere, "--tls-cert", "main.go"},
		"does not apply to dev":  {"dev", nowhere},
		`did you mean "fish"?`:   {"completion", "fishh"},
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
	for _, list := range []string{"a:1,b:2,c:3", " a:1, b:2 ,c:3,", "a:1 b:2\tc:3", "\uFEFFa:1\nb:2\nc:3", "a:1\r\nb:2\r\n\r\nc:3\r\n"} {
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

func TestVersionAndCompletionScripts(t *testing.T) {
	assert.Regexp(t, `^redlock version \S+\n$`, execute(t.Context(), "--version").stdout)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		got := execute(t.Context(), "completion", shell)
		assert.Zero(t, got.code)
		assert.Contains(t, got.stdout, "__complete")
	}
}
