package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock/chaos"
)

func TestAFailoverGivesOnlyThePeersTwoHolders(t *testing.T) {
	var table strings.Builder
	err := runSafety([]string{"--scenarios", "failover"}, &table, io.Discard)
	if errors.Is(err, chaos.ErrNoServer) && os.Getenv("CI") != "true" {
		t.Skipf("skipping a real-server test: %v", err)
	}
	require.NoError(t, err)
	assert.Regexp(t, `redlock \| 5 \| \d+ \| \d+ \| 0 \| ok \| ok \| ok `, table.String())
	assert.Regexp(t, `redsync \| 5 \| \d+ \| \d+ \| [1-9] \| n/a `, table.String())
	assert.Regexp(t, `bsm/redislock \| 1 \| \d+ \| \d+ \| [1-9] \| n/a `, table.String())
}

func TestAnUnknownSafetyScenarioIsRefused(t *testing.T) {
	assert.ErrorContains(t, runSafety([]string{"--scenarios", "meteor"}, io.Discard, io.Discard), `unknown scenario "meteor"`)
}
