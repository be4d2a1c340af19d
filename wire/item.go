package wire

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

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

// split returns the number in a well-formed item's head, and what follows it.
// Taking them in place spares a page a copy of every payload, and each member a
// call of the library.
func (it item) split() (n uint64, content []byte) {
	info := it[0] & 0x1f
	if info < 24 {
		return uint64(info), it[1:len(it):len(it)]
	}
	head := 1 + 1<<(info-24)
	for _, b := range it[1:head] {
		n = n<<8 | uint64(b)
	}
	return n, it[head:len(it):len(it)]
}

func (d *reader) text(name string, it item) string {
	if !d.is(name, it, majorText, "text") {
		return ""
	}
	_, content := it.split()
	if !utf8.Valid(content) {
		d.fail("%s is not valid UTF-8", name)
		return ""
	}
	return string(content)
}

func (d *reader) integer(name string, it item, least uint64) int64 {
	var n uint64
	if d.is(name, it, majorUnsigned, "an unsigned integer") {
		n, _ = it.split()
	}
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

// bytes returns a byte string's content in place.
func (d *reader) bytes(name string, it item) []byte {
	if !d.is(name, it, majorBytes, "a byte string") {
		return nil
	}
	_, content := it.split()
	return content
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
