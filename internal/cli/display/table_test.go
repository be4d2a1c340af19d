package display

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func TestAnyPayloadFitsItsLineAndIsInert(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(64, 200).Draw(t, "width")
		part := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
			rapid.Just([]byte("日本語\u202e\x1b[2J\u009b"))).Draw(t, "part")
		payload := strings.Repeat(string(part), rapid.IntRange(1, 40).Draw(t, "times"))
		var out strings.Builder
		fatal.If(t, NewTable(&out, width).Add(wire.Record{Timestamp: 1, Payload: []byte(payload)}))
		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		if want := map[bool]int{true: 2, false: 4}[width >= 120]; len(lines) != want {
			t.Fatalf("%d lines, want %d", len(lines), want)
		}
		for _, line := range lines {
			if uniseg.StringWidth(line) > width || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Fatalf("%q", line)
			}
		}
	})
}
