package hiverelay

import (
	"encoding/binary"
	"fmt"

	"github.com/signeddir/signeddir/wire"
)

// This file is the part of compact-encoding that the protocol uses (HR-1).

func appendUint(b []byte, n uint64) []byte {
	switch {
	case n < 0xfd:
		return append(b, byte(n))
	case n <= 0xffff:
		return binary.LittleEndian.AppendUint16(append(b, 0xfd), uint16(n))
	case n <= 0xffffffff:
		return binary.LittleEndian.AppendUint32(append(b, 0xfe), uint32(n))
	}
	return binary.LittleEndian.AppendUint64(append(b, 0xff), n)
}

func uintSize(n uint64) int {
	var room [9]byte
	return len(appendUint(room[:0], n))
}

func appendBytes[T string | []byte](b []byte, content T) []byte {
	return append(appendUint(b, uint64(len(content))), content...)
}

// A reader takes values from the front of rest. It keeps its first fault, and
// has only zero values to give after that.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(status wire.Status, format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, wire.Result{Status: status, Message: fmt.Sprintf(format, args...)}.Err()
	}
}

func (r *reader) take(what string, n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail(wire.Malformed, "the %s is cut short", what)
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) uint(what string) uint64 {
	digits := r.take(what, 1)
	if len(digits) == 1 && digits[0] >= 0xfd {
		digits = r.take(what, 2<<(digits[0]-0xfd))
	}
	var wide [8]byte
	copy(wide[:], digits)
	return binary.LittleEndian.Uint64(wide[:])
}

// integer is a uint of a directory message, which JavaScript must hold exactly.
func (r *reader) integer(what string) int64 {
	n := r.uint(what)
	if n > wire.MaxInteger {
		r.fail(wire.Malformed, "the %s is above 2^53-1", what)
		return 0
	}
	return int64(n)
}

func (r *reader) bytes(what string) []byte { return r.take(what, r.uint(what)) }
