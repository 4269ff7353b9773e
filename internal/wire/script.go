package wire

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
	"sync"
)

//go:embed lua
var luaFiles embed.FS

// script returns the batch script and its digest, ready to be arguments.
var script = sync.OnceValues(func() (source, digest any) {
	text := lua("prelude", "waiting", "releases", "guard", "renewals", "marks", "batch")
	text = strings.Replace(text, "--[[plain]]", lua("plain"), 1)
	text = strings.Replace(text, "--[[general]]", lua("general"), 1)
	// Each of these goes inside a function of the one before, to be built only when a batch needs it.
	text = strings.Replace(text, "--[[queue]]", lua("queue", "dispatch"), 1)
	text = strings.Replace(text, "--[[holders]]", lua("holders", "operations"), 1)
	text = strings.Replace(text, "--[[operator]]", lua("operator"), 1)
	sum := sha1.Sum([]byte(text))
	return text, hex.EncodeToString(sum[:])
})

func lua(names ...string) string {
	var source strings.Builder
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // embedded, so it cannot fail
		source.Write(text)
	}
	return source.String()
}
