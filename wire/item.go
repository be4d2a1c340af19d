package wire

import (
	"errors"
	"io"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// decoding is ENC-2 and ENC-3.
var decoding = must(cbor.DecOptions{
	DupMapKey:         cbor.DupMapKeyEnforcedAPF,
	IndefLength:       cbor.IndefLengthForbidden,
	TagsMd:            cbor.TagsForbidden,
	FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	MaxNestedLevels:   16,
}.DecMode())

// An item is one well-formed CBOR value, not yet converted; it is nil for an
// absent member. Members are first decoded into items because the library's
// conversions are looser than ENC-4: it takes null for 0, an array for bytes,
// and any length for a fixed array.
type item []byte

// UnmarshalCBOR keeps data without a copy: it is a part of the message.
func (it *item) UnmarshalCBOR(data []byte) error {
	*it = data
	return nil
}

// The major types of RFC 8949, section 3.1.
const (
	majorUnsigned = 0
	majorBytes    = 2
	majorText     = 3
	majorArray    = 4
	majorMap      = 5
)

// A reader converts items by ENC-4. After its first fault it returns zeros, so
// a caller reads every member and then looks at err once.
type reader struct{ err error }

func (d *reader) fail(format string, args ...any) {
	if d.err == nil {
		d.err = malformed(format, args...)
	}
}

// is reports whether it has the major type, and otherwise records the fault.
func (d *reader) is(name string, it item, major byte, want string) bool {
	switch {
	case len(it) == 0:
		d.fail("%s is missing", name)
	case it[0]>>5 != major:
		d.fail("%s must be %s", name, want)
	}
	return d.err == nil
}

func (d *reader) decode(name string, it item, major byte, want string, into any) {
	if !d.is(name, it, major, want) {
		return
	}
	switch err := decoding.Unmarshal(it, into); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		d.fail("%s is cut short", name)
	case err != nil:
		// The library's text can quote a key of any length.
		d.fail("%s is not valid CBOR: %.160s", name, strings.ToValidUTF8(strings.TrimPrefix(err.Error(), "cbor: "), "?"))
	}
}

// members decodes a map into a struct of items.
func (d *reader) members(name string, it item, into any) {
	d.decode(name, it, majorMap, "a CBOR map", into)
}

func (d *reader) array(name string, it item) (items []item) {
	d.decode(name, it, majorArray, "an array", &items)
	return items
}

func (d *reader) text(name string, it item) (s string) {
	d.decode(name, it, majorText, "text", &s)
	return s
}

func (d *reader) integer(name string, it item, least uint64) int64 {
	var n uint64
	d.decode(name, it, majorUnsigned, "an unsigned integer", &n)
	if n < least || n > MaxInteger {
		d.fail("%s must be from %d to 2^53-1, not %d", name, least, n)
		return 0
	}
	return int64(n)
}

func (d *reader) optionalInteger(name string, it item) int64 {
	if it == nil {
		return 0
	}
	return d.integer(name, it, 0)
}

func (d *reader) boolean(name string, it item) bool {
	const no, yes = "\xf4", "\xf5"
	if string(it) != no && string(it) != yes {
		d.fail("%s must be true or false", name)
	}
	return string(it) == yes
}

// bytes returns a byte string's content in place, which spares a page one copy
// of every payload.
func (d *reader) bytes(name string, it item) []byte {
	if !d.is(name, it, majorBytes, "a byte string") {
		return nil
	}
	head := 1
	if info := it[0] & 0x1f; info >= 24 {
		head += 1 << (info - 24)
	}
	return it[head:len(it):len(it)]
}

func (d *reader) fixed(name string, it item, into []byte) {
	b := d.bytes(name, it)
	if len(b) != len(into) {
		d.fail("%s must be %d bytes, not %d", name, len(into), len(b))
	}
	copy(into, b)
}

func (d *reader) cursor(name string, it item) string {
	text := d.optionalCursor(name, it)
	if text == "" {
		d.fail("%s is missing or empty", name)
	}
	return text
}

func (d *reader) optionalCursor(name string, it item) string {
	if it == nil {
		return ""
	}
	text := d.text(name, it)
	if d.err == nil {
		d.err = CheckCursor(text)
	}
	return text
}
