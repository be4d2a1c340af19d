package dacs

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const maxInteger = 1<<53 - 1

// Canonical returns the canonical form of a tree like those that [Parse]
// returns: RFC 8785, with string values in NFC. A number above 2^53-1 in
// magnitude has no canonical form.
func Canonical(v any) ([]byte, error) { return encoder{canonical: true}.append(nil, v, 0) }

// Compact is like [Canonical] but keeps strings as they are and takes any finite
// number. Size limits are measured on this form.
func Compact(v any) ([]byte, error) { return encoder{}.append(nil, v, 0) }

// ContentHash returns the SHA-256, in hex, of the canonical form of o without
// its members "signature" and "signatures".
func ContentHash(o Object) (string, error) { return hashWithout(o, "signature", "signatures") }

func hashWithout(o Object, names ...string) (string, error) {
	o = maps.Clone(o)
	for _, name := range names {
		delete(o, name)
	}
	return hashOf(o)
}

func hashOf(v any) (string, error) {
	text, err := Canonical(v)
	if err != nil {
		return "", err
	}
	return sha256Hex(text), nil
}

func sha256Hex(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

type encoder struct{ canonical bool }

func (e encoder) append(b []byte, v any, depth int) (_ []byte, err error) {
	if depth > maxNesting {
		return nil, errors.New("no canonical form: nested too deeply")
	}
	switch v := v.(type) {
	case nil:
		return append(b, "null"...), nil
	case bool:
		return strconv.AppendBool(b, v), nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) || e.canonical && math.Abs(v) > maxInteger {
			return nil, fmt.Errorf("no canonical form: the number %v is out of range", v)
		}
		return appendNumber(b, v), nil
	case string:
		if e.canonical && utf8.ValidString(v) {
			v = nfc(v)
		}
		return appendString(b, v)
	case []any:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ',')
			}
			if b, err = e.append(b, item, depth+1); err != nil {
				return nil, err
			}
		}
		return append(b, ']'), nil
	case Object:
		names := slices.AppendSeq(make([]string, 0, len(v)), maps.Keys(v))
		slices.SortFunc(names, compareUTF16)
		b = append(b, '{')
		for i, name := range names {
			if i > 0 {
				b = append(b, ',')
			}
			if b, err = appendString(b, name); err != nil {
				return nil, err
			}
			if b, err = e.append(append(b, ':'), v[name], depth+1); err != nil {
				return nil, err
			}
		}
		return append(b, '}'), nil
	}
	return nil, fmt.Errorf("no canonical form: %T is not a JSON value", v)
}

// compareUTF16 orders UTF-8 strings by their UTF-16 code units. That is byte
// order, except that U+E000 to U+FFFF, whose lead bytes are EE and EF, follow
// the characters that take a surrogate pair.
func compareUTF16(a, b string) int {
	rank := func(c byte) int {
		if c == 0xEE || c == 0xEF {
			return int(c) + 0x100
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// appendNumber writes f as ECMAScript does.
func appendNumber(b []byte, f float64) []byte {
	switch abs := math.Abs(f); {
	case abs == 0:
		return append(b, '0')
	case 1e-6 <= abs && abs < 1e21:
		return strconv.AppendFloat(b, f, 'f', -1, 64)
	}
	return append(b, strings.Replace(strconv.FormatFloat(f, 'e', -1, 64), "e-0", "e-", 1)...)
}

func appendString(b []byte, s string) ([]byte, error) {
	if !utf8.ValidString(s) {
		return nil, errors.New("no canonical form: a string is not UTF-8")
	}
	b = append(b, '"')
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			b = append(b, c)
		} else if j := strings.IndexByte("\"\\\b\f\n\r\t", c); j >= 0 {
			b = append(b, '\\', `"\bfnrt`[j])
		} else {
			b = fmt.Appendf(b, `\u%04x`, c)
		}
	}
	return append(b, '"'), nil
}

// nfc returns plain NFC. Package norm produces stream-safe text instead: it
// breaks a run of more than 30 combining marks with U+034F, which would change
// the hash. Such strings are composed here, from norm's tables.
func nfc(s string) string {
	const joiner = "\u034f"
	if out := norm.NFC.String(s); strings.Count(out, joiner) == strings.Count(s, joiner) {
		return out
	}
	type char struct {
		r     rune
		class uint8
	}
	var chars []char
	for _, r := range s {
		for _, d := range norm.NFD.String(string(r)) {
			chars = append(chars, char{d, norm.NFD.PropertiesString(string(d)).CCC()})
		}
	}
	for i := 0; i < len(chars); i++ {
		start := i
		for i < len(chars) && chars[i].class != 0 {
			i++
		}
		slices.SortStableFunc(chars[start:i], func(a, b char) int { return cmp.Compare(a.class, b.class) })
	}
	var out []rune
	starter, lastClass := -1, uint8(0)
	for _, c := range chars {
		if starter >= 0 && (starter == len(out)-1 || lastClass < c.class) {
			if pair := []rune(norm.NFC.String(string([]rune{out[starter], c.r}))); len(pair) == 1 {
				out[starter] = pair[0]
				continue
			}
		}
		if c.class == 0 {
			starter = len(out)
		}
		out, lastClass = append(out, c.r), c.class
	}
	return string(out)
}
