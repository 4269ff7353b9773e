package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A misplaced URL is quoted back in usage errors, and may carry a password.
var credentials = regexp.MustCompile(`://(?:[^"\\]|\\.)*@`)

// inFlagTerms rewrites the library's advice, which names Go options.
var inFlagTerms = strings.NewReplacer(
	" (in tests, WithRestartGuard(0) skips the wait)", "",
	" (for miniredis, use redlocktest.New or WithRestartGuard(0))", "",
	"WithRestartGuard", "--restart-guard",
	"context deadline exceeded", "timed out",
)

func unprintable(r rune) bool { return !unicode.IsGraphic(r) }

// oneLine makes a message safe to print as one line on a terminal.
func oneLine(text string) string {
	text = credentials.ReplaceAllString(strings.ToValidUTF8(text, "\uFFFD"), "://***@")
	return strings.Join(strings.FieldsFunc(inFlagTerms.Replace(text), unprintable), " ")
}

// explain gives an error as one line, without the program's name.
func explain(err error) string {
	text := strings.TrimPrefix(oneLine(err.Error()), "redlock: ")
	if rest, named := strings.CutPrefix(text, `redlock "`); named {
		return `"` + rest
	}
	return text
}

// noticef prints one line about what the program is doing.
func noticef(stderr io.Writer, format string, args ...any) {
	fmt.Fprintln(stderr, "redlock:", oneLine(fmt.Sprintf(format, args...)))
}

// word returns a name or label as it is if it is one printable word, and otherwise quoted with escapes.
func word(text string) string {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' || r == '"' || r == utf8.RuneError }
	if text == "" || strings.ContainsFunc(text, odd) {
		return strconv.Quote(text)
	}
	return text
}

// writeJSON writes one line. Unlike encoding/json, it escapes everything that a terminal could act on.
func writeJSON(w io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	line := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if !unprintable(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(line, '\n'))
	return err
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
