package fuzz

// A second reading of SPEC.md, sections 8 and 9, that uses no CBOR library.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"
)

// The major types of RFC 8949.
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag
	cborSimple
)

const maxInteger = 1<<53 - 1

// A cborItem is a well-formed value. A map's keys and values alternate in items.
type cborItem struct {
	first byte
	n     uint64
	data  []byte
	items []*cborItem
}

func (it *cborItem) major() byte { return it.first >> 5 }

// cborSplit returns the first item, or nil if it breaks ENC-3.
func cborSplit(b []byte, depth int) (it *cborItem, rest []byte) {
	if len(b) == 0 {
		return nil, nil
	}
	it, info, b := &cborItem{first: b[0]}, b[0]&31, b[1:]
	it.n = uint64(info)
	if info >= 24 {
		width := 1 << (info - 24)
		if info > 27 || len(b) < width {
			return nil, nil
		}
		it.n, b = binary.BigEndian.Uint64(append(make([]byte, 8-width), b[:width]...)), b[width:]
	}
	switch major := it.major(); {
	case major == cborTag, it.first == 0xf8 && it.n < 32:
		return nil, nil
	case major < cborBytes, major == cborSimple:
	case it.n > uint64(len(b)):
		return nil, nil
	case major <= cborText:
		it.data, b = b[:it.n], b[it.n:]
	case depth == 16:
		return nil, nil
	default:
		for range it.n << (major - cborArray) {
			var inner *cborItem
			if inner, b = cborSplit(b, depth+1); inner == nil {
				return nil, nil
			}
			it.items = append(it.items, inner)
		}
	}
	return it, b
}

// A cborReading turns items into the values that a message defines, and gathers
// a verdict on the way.
type cborReading struct {
	verdict
	brokeEncoding bool // ENC-3, as against ENC-4
}

type cborMembers = map[string]*cborItem

func (r *cborReading) breaks(why string) {
	r.brokeEncoding = true
	r.refuse("ENC-3: " + why)
}

func (r *cborReading) whole(data []byte) *cborItem {
	it, rest := cborSplit(data, 0)
	if it == nil || len(rest) > 0 {
		r.breaks("not one well-formed item of definite length, without tags, at most 16 deep")
		return nil
	}
	return it
}

func (r *cborReading) typed(it *cborItem, major byte) *cborItem {
	if it == nil || it.major() != major {
		r.refuse("ENC-4: a member is missing, or of the wrong type")
		return &cborItem{}
	}
	return it
}

// members reads a map that SPEC.md defines.
func (r *cborReading) members(it *cborItem) cborMembers {
	members, seen := cborMembers{}, map[string]bool{}
	for pair := range slices.Chunk(r.typed(it, cborMap).items, 2) {
		key := pair[0]
		switch key.major() {
		case cborText:
			members[string(key.data)] = pair[1]
			if !utf8.Valid(key.data) {
				r.breaks("a key is not text")
			}
		case cborUnsigned, cborNegative:
			r.may = r.may || key.n > 1<<53-uint64(key.major())
		default:
			r.breaks("a key is neither text nor an integer")
		}
		name := fmt.Sprintf("%d %d %x", key.major(), key.n, key.data)
		if seen[name] {
			r.breaks("a key is repeated")
		}
		seen[name] = true
	}
	return members
}

func (r *cborReading) integer(it *cborItem, least uint64) uint64 {
	n := r.typed(it, cborUnsigned).n
	if n < least || n > maxInteger {
		r.refuse("ENC-4: an integer is out of range")
		return 0
	}
	return n
}

func (r *cborReading) text(it *cborItem) string {
	b := r.typed(it, cborText).data
	if !utf8.Valid(b) {
		r.refuse("ENC-4: text is not UTF-8")
	}
	return string(b)
}

func (r *cborReading) fixed(it *cborItem, size int) []byte {
	b := r.typed(it, cborBytes).data
	if len(b) != size {
		r.refuse("ENC-4: bytes of the wrong length")
	}
	return b
}

var cursorSyntax = regexp.MustCompile(`^[A-Za-z0-9._~-]{1,128}$`)

func (r *cborReading) cursor(it *cborItem) string {
	text := r.text(it)
	if !cursorSyntax.MatchString(text) {
		r.refuse("FEED-2")
	}
	return text
}

// optionalIntegers copies those of the named members that are not at their default.
func (r *cborReading) optionalIntegers(to map[string]any, from cborMembers, names ...string) {
	for _, name := range names {
		if it := from[name]; it != nil && r.integer(it, 0) != 0 {
			to[name] = it.n
		}
	}
}

// record is ENC-5.
func (r *cborReading) record(it *cborItem) any {
	m := r.members(it)
	return map[string]any{
		"authorPubkey": r.fixed(m["authorPubkey"], 32),
		"timestamp":    r.integer(m["timestamp"], 1),
		"payload":      r.typed(m["payload"], cborBytes).data,
		"signature":    r.fixed(m["signature"], 64),
	}
}

func (r *cborReading) array(it *cborItem, read func(*cborItem) any) (values []any) {
	for _, inner := range r.typed(it, cborArray).items {
		values = append(values, read(inner))
	}
	return values
}

// request is WS-1 and WS-2. The id is 0 unless it is valid.
func (r *cborReading) request(data []byte) map[string]any {
	m := r.members(r.whole(data))
	out := map[string]any{"id": r.integer(m["id"], 1), "type": r.text(m["type"])}
	switch out["type"] {
	case "publish":
		out["record"] = r.record(m["record"])
	case "get":
		out["authorPubkey"] = r.fixed(m["authorPubkey"], 32)
	case "list":
		r.optionalIntegers(out, m, "since", "limit")
		fallthrough
	case "subscribe":
		if it := m["cursor"]; it != nil && r.text(it) != "" {
			out["cursor"] = r.cursor(it)
		}
		if it := m["authors"]; it != nil {
			keys := r.array(it, func(key *cborItem) any { return r.fixed(key, 32) })
			if len(keys) < 1 || len(keys) > 1000 {
				r.refuse("FIL-1: too few keys, or too many")
			}
			out["authors"] = keys
		}
	default:
		r.refuse("WS-6: unknown type")
	}
	return out
}

func (r *cborReading) boolean(it *cborItem) bool {
	first := r.typed(it, cborSimple).first
	if first != 0xf4 && first != 0xf5 {
		r.refuse("ENC-4: not a boolean")
	}
	return first == 0xf5
}

// reply is WS-3.
func (r *cborReading) reply(data []byte) map[string]any {
	m := r.members(r.whole(data))
	out := map[string]any{"id": r.integer(m["id"], 0), "type": r.text(m["type"])}
	switch out["type"] {
	case "result":
		out["status"], out["message"] = r.text(m["status"]), r.text(m["message"])
		r.optionalIntegers(out, m, "now", "toleranceSeconds", "heldTimestamp", "retryAfterSeconds")
		if out["toleranceSeconds"] != nil && out["now"] == nil {
			out["now"] = uint64(0)
		}
	case "page":
		out["cursor"], out["more"] = r.cursor(m["cursor"]), r.boolean(m["more"])
		out["records"] = r.array(m["records"], r.record)
	case "records":
		out["records"] = r.array(m["records"], r.record)
		if m["more"] != nil && r.boolean(m["more"]) { // GET-2
			out["more"] = true
		}
	case "feed":
		out["events"] = r.array(m["events"], func(it *cborItem) any {
			event := r.members(it)
			return map[string]any{"cursor": r.cursor(event["cursor"]), "record": r.record(event["record"])}
		})
		out["cursor"], out["epoch"] = r.cursor(m["cursor"]), r.cursor(m["epoch"])
		out["behind"], out["now"] = r.integer(m["behind"], 0), r.integer(m["now"], 0)
	default:
		r.refuse("WS-3: unknown type")
	}
	return out
}

// cborRaw is written as it is.
type cborRaw string

// cborWrite is ENC-1.
func cborWrite(value any) []byte {
	switch v := value.(type) {
	case cborRaw:
		return []byte(v)
	case bool:
		return map[bool][]byte{false: {0xf4}, true: {0xf5}}[v]
	case uint64:
		return cborHead(cborUnsigned, v)
	case []byte:
		return append(cborHead(cborBytes, uint64(len(v))), v...)
	case string:
		return append(cborHead(cborText, uint64(len(v))), v...)
	case []any:
		out := cborHead(cborArray, uint64(len(v)))
		for _, inner := range v {
			out = append(out, cborWrite(inner)...)
		}
		return out
	case map[string]any:
		out := cborHead(cborMap, uint64(len(v)))
		for _, key := range slices.SortedFunc(maps.Keys(v), func(a, b string) int { return bytes.Compare(cborWrite(a), cborWrite(b)) }) {
			out = append(append(out, cborWrite(key)...), cborWrite(v[key])...)
		}
		return out
	}
	panic(fmt.Sprintf("no CBOR for %T", value))
}

func cborHead(major byte, n uint64) []byte {
	if n < 24 {
		return []byte{major<<5 | byte(n)}
	}
	info := byte(0)
	for info < 3 && n>>(8<<info) != 0 {
		info++
	}
	return append([]byte{major<<5 | 24 + info}, binary.BigEndian.AppendUint64(nil, n)[8-1<<info:]...)
}
