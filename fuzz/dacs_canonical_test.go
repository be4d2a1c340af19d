package fuzz

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/wire/dacs"
)

// FuzzDACSCanonical holds the parser to encoding/json, and the canonical form
// to a second writer that shares no code with it (DX-JSON-1 to DX-JSON-3).
func FuzzDACSCanonical(f *testing.F) {
	for _, seed := range []string{
		`{"b":[1.0,1e3,-0,1e-7,0.000001],"a":{"signature":null},"signature":true}`,
		`{"\uff5e":1,"\ud83d\ude00":2,"e\u0301":"e\u0301","\u00e9":"\u1112\u1161\u11ab"}`,
		`"\"\\\/\b\f\n\r\t\u001f\u007f\u2028<&>"`,
		`[9007199254740991,9007199254740992]`, `1e400`, `"\ud800"`, `"\\ud800"`, "\"\xff\"", `{"a":1,"\u0061":2}`, `[1,]`, `01`,
		`"a` + strings.Repeat(`\u0301\u0323`, 20) + `"`,
		strings.Repeat("[", 513) + strings.Repeat("]", 513),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := dacs.Parse(text)
		want, ok := dacsReferenceParse(text)
		if (err == nil) != ok || ok && !reflect.DeepEqual(got, want) {
			t.Fatalf("Parse gives %v (%v), and the reference %v (accepted: %v)", got, err, want, ok)
		}
		if !ok {
			if len(err.Error()) > 600 || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("the error is not one short line: %q", err)
			}
			return
		}
		compact, err := dacs.Compact(got)
		if back, _ := dacsReferenceParse(compact); err != nil || !reflect.DeepEqual(back, want) {
			t.Fatalf("the compact form %s (%v) is another value", compact, err)
		}

		expected := fake.Canonical(want)
		outOfRange, longRun := dacsQuirks(want)
		canonical, err := dacs.Canonical(got)
		if (err != nil) != outOfRange {
			t.Fatalf("Canonical: %v, but a number is out of range: %v", err, outOfRange)
		}
		if err != nil {
			return
		}
		if !longRun && string(canonical) != expected || strings.Count(string(canonical), dacsJoiner) != bytes.Count(compact, []byte(dacsJoiner)) {
			t.Fatalf("the canonical form is %+q, want %+q", canonical, expected)
		}
		back, _ := dacs.Parse(canonical)
		if again, err := dacs.Canonical(back); err != nil || !bytes.Equal(again, canonical) {
			t.Fatalf("the canonical form of %+q is %+q (%v)", canonical, again, err)
		}
		if o, ok := want.(dacs.Object); ok && !longRun {
			if hash, err := dacs.ContentHash(got.(dacs.Object)); hash != fake.Hash(o) {
				t.Fatalf("the content hash is %s (%v), want %s", hash, err, fake.Hash(o))
			}
		}
	})
}

// dacsEscapes matches each escape of valid JSON. Its group is an unpaired surrogate.
var dacsEscapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// dacsReferenceParse is encoding/json, less what two readers could disagree on.
func dacsReferenceParse(text []byte) (v any, ok bool) {
	if !utf8.Valid(text) || json.Unmarshal(text, &v) != nil || dacsDepth(v) > 512 {
		return nil, false
	}
	for _, m := range dacsEscapes.FindAllSubmatch(text, -1) {
		if m[1] != nil {
			return nil, false
		}
	}
	// Outside strings there is one colon for each member, so a tree with fewer
	// members has lost a repeated one.
	colons := bytes.Count(dacsStrings.ReplaceAll(text, nil), []byte(":"))
	dacsVisit(v, func(v any) {
		o, _ := v.(dacs.Object)
		colons -= len(o)
	})
	return v, colons == 0
}

var dacsStrings = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// dacsChildren returns a container's values, an object's in the order of their names.
func dacsChildren(v any) []any {
	children, _ := v.([]any)
	o, _ := v.(dacs.Object)
	for _, name := range slices.Sorted(maps.Keys(o)) {
		children = append(children, o[name])
	}
	return children
}

func dacsVisit(v any, visit func(any)) {
	visit(v)
	for _, child := range dacsChildren(v) {
		dacsVisit(child, visit)
	}
}

func dacsDepth(v any) (depth int) {
	switch v.(type) {
	case []any, dacs.Object:
		for _, child := range dacsChildren(v) {
			depth = max(depth, dacsDepth(child))
		}
		depth++
	}
	return depth
}

const dacsJoiner = "\u034f"

// dacsQuirks reports whether v has a number with no canonical form, and a run of
// marks that package norm breaks up, so that its NFC is no reference.
func dacsQuirks(v any) (outOfRange, longRun bool) {
	dacsVisit(v, func(v any) {
		switch v := v.(type) {
		case float64:
			outOfRange = outOfRange || math.Abs(v) >= 1<<53
		case string:
			longRun = longRun || strings.Count(norm.NFC.String(v), dacsJoiner) != strings.Count(v, dacsJoiner)
		}
	})
	return outOfRange, longRun
}
