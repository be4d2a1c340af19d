package dacs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// A form lists values that a member may and may not have. It may always have the
// value in the sample, and never one of a JSON type that no good value has.
type form struct{ good, bad []any }

// absent stands for leaving a member out.
type absent struct{}

var (
	jsonTypes = []any{absent{}, nil, true, 1.0, "1", []any{}, object{}}

	kept      = form{bad: []any{"", "other"}} // the sample's value is tied to another member
	anyText   = form{good: []any{"", strings.Repeat("x", 3000)}}
	someText  = form{good: []any{"x"}, bad: []any{""}}
	anyNumber = form{good: []any{0.0, -0.5, float64(1<<53 - 1)}}
	anyObject = form{good: []any{object{}}}
	anyArray  = form{good: []any{[]any{}}}
	locator   = form{[]any{"stor-" + hexOf(40)}, []any{"stor-" + hexOf(39), "stor-" + hexOf(41), "stor-A" + hexOf(39), "stor-g" + hexOf(39), "STOR-" + hexOf(40)}}
	listingID = form{[]any{"a", "AZaz09._~-", strings.Repeat("x", 128)}, []any{"", strings.Repeat("x", 129), "a b", "a:b", "é", "a\n"}}
	decision  = oneOf("pass", "fail", "indeterminate", "error")
)

func hexOf(n int) string { return strings.Repeat("09af", n)[:n] }

func optional(f form) form { return form{append([]any{absent{}}, f.good...), f.bad} }

// text has lengths in UTF-16 code units, and so not in bytes or characters.
func text(least, most int) form {
	wide := strings.Repeat("😀", most/2)
	f := form{[]any{strings.Repeat("x", least), strings.Repeat("é", most), wide}, []any{strings.Repeat("x", most+1), wide + "x"}}
	if least > 0 {
		f.bad = append(f.bad, "")
	}
	return f
}

func label(most int) form { return form{text(1, most).good, append(text(1, most).bad, " \t\ufeff")} }

func integer(least float64) form {
	return form{[]any{least, float64(1 << 32), float64(1<<53 - 1)}, []any{least - 1, 1.5, float64(1 << 53)}}
}

func oneOf(values ...string) (f form) {
	f.bad = []any{"", "2"}
	for _, v := range values {
		f.good, f.bad = append(f.good, v), append(f.bad, v+"x", v[:len(v)-1])
	}
	return f
}

func price() (f form) {
	for _, amount := range []string{"1", "10", "0.5", "0.01", "90.09", strings.Repeat("9", 400)} {
		f.good = append(f.good, fake.Price(amount))
	}
	for _, amount := range []string{"", "0", "0.0", "01", "1.", ".5", "1.0", "1.50", "-1", "+1", "1e3", "1,5", " 1", "1\n"} {
		f.bad = append(f.bad, fake.Price(amount))
	}
	f.good = append(f.good, object{"amount": "1", "currency": "DEM", "unit": ""})
	f.bad = append(f.bad, object{"amount": 1, "currency": "DEM"}, object{"amount": "1", "currency": ""}, object{"amount": "1", "currency": "DEM", "unit": 1})
	return f
}

// A path is member names and array positions, with dots between them.
func get(v any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		if i, err := strconv.Atoi(name); err == nil {
			v = v.([]any)[i]
		} else {
			v = v.(object)[name]
		}
	}
	return v
}

func put(path string, value any) fake.Edit {
	return func(o object) {
		parent, dot := any(o), strings.LastIndex(path, ".")
		if dot >= 0 {
			parent = get(o, path[:dot])
		}
		switch i, err := strconv.Atoi(path[dot+1:]); {
		case err == nil && value == any(absent{}):
			parent.([]any)[i] = nil
		case err == nil:
			parent.([]any)[i] = value
		case value == any(absent{}):
			delete(parent.(object), path[dot+1:])
		default:
			parent.(object)[path[dot+1:]] = value
		}
	}
}

// leaves returns the paths of the strings and numbers below a prefix.
func leaves(v any, prefix string) (paths []string) {
	switch v := v.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			paths = append(paths, leaves(v[name], prefix+name+".")...)
		}
	case []any:
		for i, item := range v {
			paths = append(paths, leaves(item, fmt.Sprint(prefix, i, "."))...)
		}
	case string, float64:
		paths = []string{strings.TrimSuffix(prefix, ".")}
	}
	return paths
}

// A kind of artifact, as its rule in spec/indexer.md describes it.
type kind struct {
	sample  object
	sign    func(object) object // nil if verify checks no signature
	verify  func(object) error
	bytes   int // its greatest size, if it has one
	members map[string]form
	banned  []string
	// long names arrays, each with a length at which it repeats its last entry. An
	// entry that is a boolean must then be noticed wherever it stands.
	long map[string]int
}

// check signs after each edit, so that only the rule in question can refuse it.
func (k kind) check(t *testing.T) {
	sample := fake.Clone(k.sample)
	made := func(edits ...fake.Edit) object {
		if k.sign == nil {
			return fake.Clone(sample, edits...)
		}
		return fake.Clone(k.sign(fake.Clone(sample, edits...)))
	}
	expect := func(valid bool, o object, what ...any) {
		t.Helper()
		before := fake.Clone(o)
		if err := k.verify(o); (err == nil) != valid {
			t.Errorf("%.120s: error %v, want valid = %v", strings.TrimSpace(fmt.Sprintln(what...)), err, valid)
		}
		if !reflect.DeepEqual(o, before) {
			t.Errorf("%.120s: verifying changed the caller's object", strings.TrimSpace(fmt.Sprintln(what...)))
		}
	}
	signed := made(set("unknown", object{"members": "are allowed, and signed"}))
	expect(true, signed, "the sample")

	for path, f := range k.members {
		good, bad := append([]any{get(sample, path)}, f.good...), slices.Clone(f.bad)
		if good[0] == nil {
			good = good[1:]
		}
		for _, v := range jsonTypes {
			if !slices.ContainsFunc(good, func(g any) bool { return reflect.TypeOf(g) == reflect.TypeOf(v) }) {
				bad = append(bad, v)
			}
		}
		for i, v := range slices.Concat(good, bad) {
			expect(i < len(good), made(put(path, v)), path, fmt.Sprintf("%#v", v))
		}
	}
	for _, path := range k.banned {
		expect(false, made(put(path, nil)), "with", path)
	}
	for path, n := range k.long {
		entries := get(sample, path).([]any)
		entries = slices.Concat(entries, slices.Repeat(entries[len(entries)-1:], n-len(entries)))
		expect(true, made(put(path, entries)), path, "of", n)
		for i := len(get(sample, path).([]any)); i < n; i += max(1, (n-1-i)/2) {
			expect(false, made(put(path, entries), put(fmt.Sprint(path, ".", i), true)), path, "spoiled at", i)
		}
	}
	if k.bytes > 0 {
		room := k.bytes - len(fatal.Must(json.Marshal(made(set("padding", "")))))
		padding := strings.Repeat("e\u0301", room/3) + "xx"[:room%3] // which NFC would shorten
		expect(true, made(set("padding", padding)), k.bytes, "bytes")
		expect(false, made(set("padding", padding+"x")), k.bytes+1, "bytes")
	}
	if k.sign == nil {
		return
	}
	for _, path := range leaves(signed, "") {
		var other any = 3.0
		if s, ok := get(signed, path).(string); ok {
			other = s + "x"
		}
		expect(false, fake.Clone(signed, put(path, other)), path, "changed after signing")
	}
}
