package node

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
	"sync"
)

// ReservedPrefix starts every key and channel that is not a lock.
const ReservedPrefix = "__redlock:"

const (
	recordKey     = ReservedPrefix + "node"
	channelPrefix = ReservedPrefix + "wake:"
)

//go:embed lua
var luaFiles embed.FS

// script returns the batch script and its digest. Redis builds every function of a script anew on
// each call, so those that most batches never need are wrapped in one, general.
var script = sync.OnceValues(func() (source, digest string) {
	source = lua("prelude", "guard", "marks", "state") +
		"local function general()\n" + lua("holders", "queue", "operations") + "end\n" +
		lua("batch")
	sum := sha1.Sum([]byte(source))
	return source, hex.EncodeToString(sum[:])
})

func lua(names ...string) string {
	var source strings.Builder
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // embedded, so it cannot fail
		source.Write(text)
	}
	return source.String()
}
