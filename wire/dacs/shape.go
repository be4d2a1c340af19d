package dacs

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"unicode/utf16"
)

// These accessors return the zero value for a value of another type, so that
// rules can be written as plain conditions.

func str(v any) string  { s, _ := v.(string); return s }
func obj(v any) Object  { o, _ := v.(Object); return o }
func arr(v any) []any   { a, _ := v.([]any); return a }
func num(v any) float64 { f, _ := v.(float64); return f }

func is[T any](v any) bool { _, ok := v.(T); return ok }

func has(o Object, name string) bool { _, ok := o[name]; return ok }

func oneOf(v any, values ...string) bool { return is[string](v) && slices.Contains(values, str(v)) }

// isText reports whether v is a string of lo to hi UTF-16 code units.
func isText(v any, lo, hi int) bool {
	n := 0
	for _, r := range str(v) {
		n += utf16.RuneLen(r)
	}
	return is[string](v) && lo <= n && n <= hi
}

func isInteger(v any, least float64) bool {
	f, ok := v.(float64)
	return ok && f == math.Trunc(f) && least <= f && f <= maxInteger
}

// every reports whether v is an array whose items all satisfy ok.
func every(v any, ok func(any) bool) bool {
	return is[[]any](v) && !slices.ContainsFunc(arr(v), func(item any) bool { return !ok(item) })
}

func allStrings(o Object, names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !is[string](o[name]) })
}

// listed reports whether some object in the array v has that member value.
func listed(v any, name, value string) bool {
	return value != "" && slices.ContainsFunc(arr(v), func(item any) bool { return claimOf(obj(item)[name]) == value })
}

func fits(v any, maxBytes int) bool {
	text, err := Compact(v)
	return err == nil && len(text) <= maxBytes
}

var amountPattern = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$`)

func isPrice(v any) bool {
	p := obj(v)
	return amountPattern.MatchString(str(p["amount"])) && p["amount"] != "0" &&
		str(p["currency"]) != "" && (!has(p, "unit") || is[string](p["unit"]))
}

// rules remembers the first rule that an artifact breaks.
type rules struct {
	kind string
	err  error
}

// need records a failure unless ok. It reports whether all rules so far hold.
func (r *rules) need(ok bool, otherwise string) bool {
	if !ok && r.err == nil {
		r.err = fmt.Errorf("invalid %s: %s", r.kind, otherwise)
	}
	return r.err == nil
}

// hash returns the content hash of o, leaving out the named members too.
func (r *rules) hash(o Object, without ...string) string {
	hash, err := hashWithout(o, append(without, "signature", "signatures")...)
	if err != nil {
		r.need(false, err.Error())
	}
	return hash
}
