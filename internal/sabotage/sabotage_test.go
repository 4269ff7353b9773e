// Package sabotage_test proves that the simulation notices a missing safety mechanism. It breaks copies
// of source files and compiles those in with go test -overlay, so no sabotage is in the shipped code.
package sabotage_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/redlock/redlock/chaos" // so that a change to the lock or the harness voids a cached result
)

var mutants = []struct {
	name, file, sound, broken string
	check                     string // that must be violated
}{
	{"guard off", "internal/wire/lua/guard.lua", "if now < ready then", "if false then", "exclusion"},
	{"drift ignored", "internal/protocol/validity.go", "span - v.Drift(span)", "span", "exclusion"},
	{"token not written back", "internal/protocol/bid.go", "b.enough(stamped)", "stamped >= 0", "token order"},
	{"quorum one short", "internal/protocol/majority.go", "return nodes/2 + 1", "return nodes / 2", "exclusion"},
	{"release ignores the owner", "internal/wire/lua/releases.lua", "values[i] == ARGV[HEADER + releases + i]", "values[i]", "exclusion"},
	{"holder is anyone", "internal/wire/lua/holders.lua", "lock.lone.owner == owner and ", "", "exclusion"},
	{"permits counted on each node", "internal/wire/lua/operations.lua", "me.slot = free_slot(lock, me.class, me.slot)", "me.slot = 0", "exclusion"},
	{"reader beside a writer", "internal/wire/lua/holders.lua", "lock.count > 0 and lock.class ~= class", "false", "exclusion"},
	{"expiry without a timer", "keeper.go", "k.expiries.Run(ctx, (*grant).expire)", "<-ctx.Done()", "context"},
	{"Close releases under a function", "grant.go", "g.closing = true; g.running > 0", "g.closing = true; false", "exclusion"},
	{"refused release dropped", "internal/node/health.go", "case reply.Answer == protocol.Failed:", "case false:", "progress"},
}

func TestTheFixedSeedsCatchEveryMutant(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			original := filepath.Join(root, m.file)
			source, err := os.ReadFile(original)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.sound), "%s must contain %q once", m.file, m.sound)
			if os.Getenv("CI") != "true" || testing.Short() {
				t.Skip("each mutant takes a build of its own; set CI=true and leave out -short to run them")
			}

			dir := t.TempDir()
			mutated, overlay := filepath.Join(dir, filepath.Base(m.file)), filepath.Join(dir, "overlay.json")
			replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
			require.NoError(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), m.sound, m.broken, 1)), 0o600))

			cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1",
				"-run", "^TestSimulation$", "./chaos", "-check", m.check)
			cmd.Dir = root
			cmd.Env = append(os.Environ(), "TMPDIR="+dir, "TMP="+dir) // for the histories that failures save
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "the mutant survived:\n%s", output)
			require.Contains(t, string(output), m.check+" VIOLATED")
			t.Log("caught by", regexp.MustCompile(`seed=\d+`).FindString(string(output)))
		})
	}
}
