// Package printable makes a stranger's bytes safe to show on one line of a
// terminal or a log.
package printable

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String writes as Go escapes whatever in s is not a graphic character: control
// characters, line breaks, marks that turn the direction of text, and bytes
// that are not UTF-8. Applying it twice changes nothing more.
func String(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Cut is String of at most the first n characters of s, with "…" for the rest.
func Cut(s string, n int) string {
	for i := range s {
		n--
		if n < 0 {
			return String(s[:i]) + "…"
		}
	}
	return String(s)
}

var (
	beforeAt  = regexp.MustCompile(`(?s)^([^:@]*://)?.*@`)
	notAPort  = regexp.MustCompile(`(?s)(://[^:/@\[]*:)\d*[^\d/?#"].*`)
	fromQuery = regexp.MustCompile(`(?s)\?.*`)
)

// WithoutSecrets hides the places for credentials in text that was meant as a URL,
// and may not parse as one: all before an @ but the scheme, what stands in the place
// of a port and is no number, and the query.
func WithoutSecrets(text string) string {
	text = beforeAt.ReplaceAllString(text, "$1…@")
	text = notAPort.ReplaceAllString(text, "$1…")
	return fromQuery.ReplaceAllString(text, "?…")
}
