package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file writes CBOR in every form, right or wrong, which no library does.

const maxInteger = 1<<53 - 1

// An item is CBOR with its diagnostic notation (RFC 8949, section 8) and its
// meaning as JSON, where bytes are hex.
type item struct {
	data       []byte
	diagnostic string
	meaning    any
}

func (it item) hex() string { return hex.EncodeToString(it.data) }

// head is the shortest head of an item.
func head(major byte, n uint64) []byte {
	if n < 24 {
		return []byte{major<<5 | byte(n)}
	}
	width := 0
	for width < 3 && n>>(8<<width) != 0 {
		width++
	}
	return wideHead(major, n, width)
}

// wideHead gives n in 2^width bytes.
func wideHead(major byte, n uint64, width int) []byte {
	return append([]byte{major<<5 | byte(24+width)}, binary.BigEndian.AppendUint64(nil, n)[8-1<<width:]...)
}

// widened is it with an argument of 2^width bytes.
func (it item) widened(width int) item {
	n, rest := uint64(it.data[0]&31), it.data[1:]
	if n >= 24 {
		size := 1 << (n - 24)
		n, rest = binary.BigEndian.Uint64(append(make([]byte, 8-size), rest[:size]...)), rest[size:]
	}
	major, diagnostic := it.data[0]>>5, fmt.Sprintf("%s_%d", it.diagnostic, width)
	if major == 4 || major == 5 {
		diagnostic = fmt.Sprintf("%s_%d %s", it.diagnostic[:1], width, it.diagnostic[1:])
	}
	return item{append(wideHead(major, n, width), rest...), diagnostic, it.meaning}
}

func integer(n uint64) item { return item{head(0, n), fmt.Sprint(n), n} }

func negative(n int64) item { return item{head(1, uint64(-1-n)), fmt.Sprint(n), n} }

func byteString(b []byte) item {
	return item{append(head(2, uint64(len(b))), b...), fmt.Sprintf("h'%x'", b), hex.EncodeToString(b)}
}

func text(s string) item {
	diagnostic := string(compact(s))
	if !utf8.ValidString(s) {
		diagnostic = fmt.Sprintf("/ text of the bytes %x /", s)
	}
	return item{append(head(3, uint64(len(s))), s...), diagnostic, s}
}

func literal(hexBytes, diagnostic string) item {
	return item{must(hex.DecodeString(hexBytes)), diagnostic, nil}
}

var (
	no        = item{[]byte{0xf4}, "false", false}
	yes       = item{[]byte{0xf5}, "true", true}
	null      = literal("f6", "null")
	undefined = literal("f7", "undefined")
)

func tagged(tag uint64, it item) item {
	return item{append(head(6, tag), it.data...), fmt.Sprintf("%d(%s)", tag, it.diagnostic), nil}
}

// indefinite is a string in one chunk, or a short array or map, with no length.
func indefinite(it item) item {
	major := it.data[0] >> 5
	content, diagnostic := it.data, "(_ "+it.diagnostic+")"
	if major >= 4 {
		content, diagnostic = it.data[1:], it.diagnostic[:1]+"_ "+it.diagnostic[1:]
	}
	return item{slices.Concat([]byte{major<<5 | 31}, content, []byte{0xff}), diagnostic, nil}
}

func array(items ...item) item {
	data, parts, meaning := head(4, uint64(len(items))), []string{}, []any{}
	for _, it := range items {
		data, parts, meaning = append(data, it.data...), append(parts, it.diagnostic), append(meaning, it.meaning)
	}
	return item{data, "[" + strings.Join(parts, ", ") + "]", meaning}
}

type member struct{ key, value item }

// members are a map that is still being put together. No method changes its receiver.
type members []member

// plus adds a member, even if its key is taken.
func (m members) plus(key, value item) members { return append(slices.Clone(m), member{key, value}) }

func (m members) without(key string) members {
	return slices.DeleteFunc(slices.Clone(m), func(e member) bool { return e.key.meaning == key })
}

func (m members) with(key string, value item) members { return m.without(key).plus(text(key), value) }

func (m members) value(key string) item {
	return m[slices.IndexFunc(m, func(e member) bool { return e.key.meaning == key })].value
}

func (m members) sorted() members {
	return slices.SortedStableFunc(slices.Values(m), func(a, b member) int { return bytes.Compare(a.key.data, b.key.data) })
}

// item is the map as ENC-1 orders it.
func (m members) item() item { return m.sorted().inOrder() }

func (m members) inOrder() item {
	data, parts, meaning := head(5, uint64(len(m))), []string{}, object{}
	for _, e := range m {
		data = slices.Concat(data, e.key.data, e.value.data)
		parts = append(parts, e.key.diagnostic+": "+e.value.diagnostic)
		meaning[fmt.Sprint(e.key.meaning)] = e.value.meaning
	}
	return item{data, "{" + strings.Join(parts, ", ") + "}", meaning}
}

func message(id uint64, kind string) members {
	return members{}.with("id", integer(id)).with("type", text(kind))
}

// nested is depth arrays, or maps, inside one another.
func nested(depth int, maps bool) item {
	it := integer(0)
	for range depth {
		if maps {
			it = members{}.with("x", it).item()
		} else {
			it = array(it)
		}
	}
	return it
}
