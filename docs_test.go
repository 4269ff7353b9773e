package redlock_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// filesEnding returns the repository's files with an extension, with their white space folded.
func filesEnding(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = strings.Join(strings.Fields(string(text)), " ")
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

func TestEveryGoBlockInTheDocsIsCompiledCode(t *testing.T) {
	var code strings.Builder
	for _, text := range filesEnding(t, ".go") {
		code.WriteString(text)
	}
	for page, text := range filesEnding(t, ".md") {
		for _, block := range regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(text, -1) {
			// A whole program is kept as an Example.
			example := strings.NewReplacer("package main ", "", "func main()", "func Example()").Replace(block[1])
			if !strings.Contains(code.String(), example) {
				t.Errorf("%s has a block that no Go file has: %s", page, block[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for page, text := range filesEnding(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[#)]`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
			assert.NoError(t, err, page)
		}
	}
}
