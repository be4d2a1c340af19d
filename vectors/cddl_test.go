package vectors

import (
	"encoding/hex"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// This file holds the message vectors against spec/wire.cddl, with a checker
// for the part of CDDL (RFC 8610) that it uses. On any other part it panics.

// A cddlType reports whether a decoded value is of the type.
type cddlType func(v any) bool

// A cddlEntry is a member of a map, or with no type the name of a group of them.
type cddlEntry struct {
	key      string
	optional bool
	kind     cddlType
}

type cddl struct {
	tokens []string
	types  map[string]cddlType
	groups map[string][]cddlEntry
}

var cddlToken = regexp.MustCompile(`;.*|"(?:[^"\\]|\\.)*"|\d+|\.\.|\.?[A-Za-z][\w-]*|\S`)

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func parseCDDL(source string) *cddl {
	c := &cddl{
		tokens: slices.DeleteFunc(cddlToken.FindAllString(source, -1), func(t string) bool { return t[0] == ';' }),
		types:  map[string]cddlType{"tstr": is[string], "bstr": is[[]byte], "bool": is[bool], "uint": is[uint64]},
		groups: map[string][]cddlEntry{},
	}
	for len(c.tokens) > 0 {
		name := c.next()
		c.need("=")
		if c.take("(") {
			c.groups[name] = c.entries(")")
		} else {
			c.types[name] = c.choice()
		}
	}
	return c
}

func (c *cddl) next() (token string) {
	token, c.tokens = c.tokens[0], c.tokens[1:]
	return token
}

func (c *cddl) take(token string) bool {
	return len(c.tokens) > 0 && c.tokens[0] == token && c.next() != ""
}

func (c *cddl) need(token string) {
	if !c.take(token) {
		panic(fmt.Sprintf("CDDL: %q is needed before %.5q", token, c.tokens))
	}
}

func (c *cddl) choice() cddlType {
	first := c.controlled()
	if !c.take("/") {
		return first
	}
	rest := c.choice()
	return func(v any) bool { return first(v) || rest(v) }
}

func (c *cddl) controlled() cddlType {
	kind := c.single()
	switch {
	case c.take(".size"):
		size := fatal.Must(strconv.Atoi(c.next()))
		return func(v any) bool { return kind(v) && len(v.([]byte)) == size }
	case c.take(".regexp"):
		pattern := regexp.MustCompile(`^(?:` + fatal.Must(strconv.Unquote(c.next())) + `)$`)
		return func(v any) bool { return kind(v) && pattern.MatchString(v.(string)) }
	}
	return kind
}

func (c *cddl) single() cddlType {
	switch token := c.next(); {
	case token[0] == '"':
		text := fatal.Must(strconv.Unquote(token))
		return func(v any) bool { return v == text }
	case token[0] >= '0' && token[0] <= '9':
		c.need("..")
		low, high := fatal.Must(strconv.ParseUint(token, 10, 64)), fatal.Must(strconv.ParseUint(c.next(), 10, 64))
		return func(v any) bool { return is[uint64](v) && low <= v.(uint64) && v.(uint64) <= high }
	case token == "[":
		least, most := 0, math.MaxInt
		if !c.take("*") {
			least = fatal.Must(strconv.Atoi(c.next()))
			c.need("*")
			most = fatal.Must(strconv.Atoi(c.next()))
		}
		element := c.choice()
		c.need("]")
		return func(v any) bool {
			items, ok := v.([]any)
			return ok && least <= len(items) && len(items) <= most && !slices.ContainsFunc(items, func(e any) bool { return !element(e) })
		}
	case token == "{":
		entries := c.entries("}")
		return func(v any) bool {
			m, ok := v.(map[any]any)
			n, fit := c.fits(m, entries)
			return ok && fit && n == len(m)
		}
	default:
		return func(v any) bool { return c.types[token](v) }
	}
}

func (c *cddl) entries(end string) (all []cddlEntry) {
	for !c.take(end) {
		e := cddlEntry{optional: c.take("?")}
		e.key = c.next()
		if c.take(":") {
			e.kind = c.choice()
		}
		all = append(all, e)
		c.take(",")
	}
	return all
}

// fits checks the members of m that entries name, and counts them.
func (c *cddl) fits(m map[any]any, entries []cddlEntry) (n int, ok bool) {
	for _, e := range entries {
		value, present := m[e.key]
		switch {
		case e.kind == nil:
			inGroup, ok := c.fits(m, c.groups[e.key])
			n += inGroup
			if !ok || c.groups[e.key] == nil {
				return n, false
			}
		case present && e.kind(value):
			n++
		case present || !e.optional:
			return n, false
		}
	}
	return n, true
}

// disagreements returns the cases whose verdict is not that of the CDDL: what a
// writer produces must match it, and what is malformed must not.
func disagreements(source string, cases []testCase) (names []string) {
	c := parseCDDL(source)
	// CDDL describes values, so these faults of the encoding are the decoder's to find.
	decoding := fatal.Must(cbor.DecOptions{DupMapKey: cbor.DupMapKeyEnforcedAPF, IndefLength: cbor.IndefLengthForbidden, TagsMd: cbor.TagsForbidden}.DecMode())
	matches := func(kind, hexBytes string) bool {
		var v any
		return decoding.Unmarshal(fatal.Must(hex.DecodeString(hexBytes)), &v) == nil && c.types[strings.TrimSuffix(kind, "-json")](v)
	}
	for _, each := range cases {
		switch s := each.Steps[0]; {
		case s.Expect.Malformed && s.Request.Kind != "record-json" && matches(s.Request.Kind, s.Request.Bytes),
			!s.Expect.Malformed && !matches(s.Request.Kind, s.Expect.Bytes):
			names = append(names, each.Name)
		}
	}
	return names
}

func TestMessagesAgreeWithTheCDDL(t *testing.T) {
	source, cases := string(fatal.Must(os.ReadFile("../spec/wire.cddl"))), casesOf(t, "messages.json")
	// Readers take a status that no writer of this version produces (WS-3).
	known := []string{"accepted: a result with an unknown status"}
	if got := disagreements(source, cases); !slices.Equal(got, known) {
		t.Fatalf("the CDDL disagrees with %q", got)
	}
	for _, change := range [][2]string{
		{".size 64", ".size 63"}, {"bstr .size 32", "bstr"}, {"{1,128}", "{1,129}"}, {"{1,128}", "{0,128}"}, {"._~", "._"},
		{"? since", "since"}, {"more: bool", "? more: bool"}, {"? heldTimestamp: count,", ""}, {"timestamp: 1..", "timestamp: 0.."},
		{"request-id = 1..9007199254740991", "request-id = 1..9007199254740992"}, {"count = 0..", "count = 1.."},
		{`"stale" / `, ""}, {"[* event]", "[* record]"}, {"payload: bstr", "payload: bstr / tstr"}, {" / subscribe", ""},
	} {
		if slices.Equal(disagreements(strings.Replace(source, change[0], change[1], 1), cases), known) {
			t.Errorf("nothing notices %q in place of %q", change[1], change[0])
		}
	}
}
