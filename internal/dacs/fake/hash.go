package fake

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/unicode/norm"
)

// digest hashes the canonical form of a tree.
func digest(v any) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(Canonical(v)))) }

// Canonical writes a tree the slow and plain way. It shares no code with wire/dacs,
// so that a fault there cannot sign its own fixtures.
func Canonical(v any) string {
	var parts []string
	switch v := v.(type) {
	case string:
		return quote(norm.NFC.String(v))
	case []any:
		for _, item := range v {
			parts = append(parts, Canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		byCodeUnits := func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) }
		for _, name := range slices.SortedFunc(maps.Keys(v), byCodeUnits) {
			parts = append(parts, quote(name)+":"+Canonical(v[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case float64:
		if v == 0 { // -0 too
			return "0"
		}
	}
	return string(encode(v)) // encoding/json writes numbers as ECMAScript does
}

// quote takes back the escapes that encoding/json adds for the sake of HTML.
func quote(s string) string { return unescape.Replace(string(encode(s))) }

var unescape = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

// LegacyAddress returns the locator at which early SDKs stored an owner's program.
func LegacyAddress(owner, name string) string { return Locator(owner + ":" + name + ":0:dacs:v1") }
