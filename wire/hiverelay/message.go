package hiverelay

import (
	"strings"

	"github.com/signeddir/signeddir/wire"
)

// MaxListRecords is the most records that a list can hold.
const MaxListRecords = 512

const maxTextBytes = 512

// A Type is one of the five messages (HR-7).
type Type uint64

// The types, each with the fields of [Message] that it uses.
const (
	TypeStatus       Type = iota // STATUS: Code and Text
	TypeListResponse             // LIST_RES: Records
	TypeNotify                   // NOTIFY: Record
	TypePublish                  // PUBLISH: Record
	TypeListRequest              // LIST_REQ: Since
)

// A Message is what the directory's channel carries.
type Message struct {
	Type    Type
	Code    int64  // see [Code]
	Text    string // for people; escape it before it reaches a terminal
	Records []wire.Record
	Record  wire.Record
	Since   int64 // the lowest timestamp to list
}

// Code returns the number that stands for a status in a STATUS (HR-9). Stored
// and Duplicate are both 0. Full, Unavailable, Blocked and OverShare are all 7.
func Code(s wire.Status) int64 {
	switch s {
	case wire.Stored, wire.Duplicate:
		return 0
	case wire.Disabled:
		return 1
	case wire.Malformed:
		return 2
	case wire.BadSignature:
		return 3
	case wire.TooLarge:
		return 4
	case wire.BadTimestamp:
		return 5
	case wire.RateLimited:
		return 6
	case wire.Stale:
		return 8
	}
	return 7
}

// Item encodes the message for the channel that a [Mux] opens. It cuts Text to
// 512 bytes and Records to [MaxListRecords], since HiveRelay reads no more.
func (m Message) Item() Item {
	var b []byte
	switch m.Type {
	case TypeStatus:
		text := m.Text
		if len(text) > maxTextBytes {
			text = strings.ToValidUTF8(text[:maxTextBytes], "")
		}
		b = appendBytes(appendUint(b, uint64(m.Code)), text)
	case TypeListResponse:
		records := m.Records[:min(len(m.Records), MaxListRecords)]
		size := uintSize(uint64(len(records)))
		for i := range records {
			size += recordSize(&records[i])
		}
		b = appendUint(make([]byte, 0, size), uint64(len(records)))
		for i := range records {
			b = appendRecord(b, &records[i])
		}
	case TypeNotify, TypePublish:
		b = appendRecord(make([]byte, 0, recordSize(&m.Record)), &m.Record)
	case TypeListRequest:
		b = appendUint(b, uint64(m.Since))
	}
	return Item{Channel: ownChannel, Type: uint64(m.Type), Body: b}
}

// ParseMessage reads an item that [Mux.Receive] delivered, and ignores bytes
// after its body. On an error only Type is set; the status is [wire.TooLarge]
// for a payload over [wire.MaxPayloadBytes], and otherwise [wire.Malformed].
// Neither is fatal to the connection.
func ParseMessage(it Item) (Message, error) {
	m, r := Message{Type: Type(it.Type)}, reader{rest: it.Body}
	switch m.Type {
	case TypeStatus:
		m.Code = r.integer("code")
		text := r.bytes("text")
		if len(text) > maxTextBytes {
			r.fail(wire.Malformed, "the text is over %d bytes", maxTextBytes)
		}
		m.Text = string(text)
	case TypeListResponse:
		n := r.integer("count")
		if n > MaxListRecords {
			r.fail(wire.Malformed, "a list has at most %d records, not %d", MaxListRecords, n)
		}
		for ; n > 0 && r.err == nil; n-- {
			m.Records = append(m.Records, r.record())
		}
	case TypeNotify, TypePublish:
		m.Record = r.record()
	case TypeListRequest:
		m.Since = r.integer("since")
	default:
		r.fail(wire.Malformed, "there is no message of type %d", it.Type)
	}
	if r.err != nil {
		return Message{Type: m.Type}, r.err
	}
	return m, nil
}

func recordSize(r *wire.Record) int {
	return len(r.Author) + uintSize(uint64(r.Timestamp)) + uintSize(uint64(len(r.Payload))) + len(r.Payload) + len(r.Signature)
}

func appendRecord(b []byte, r *wire.Record) []byte {
	b = appendUint(append(b, r.Author[:]...), uint64(r.Timestamp))
	return append(appendBytes(b, r.Payload), r.Signature[:]...)
}

func (r *reader) record() (record wire.Record) {
	copy(record.Author[:], r.take("author", 32))
	record.Timestamp = r.integer("timestamp")
	size := r.integer("payload's length")
	if size > wire.MaxPayloadBytes {
		r.fail(wire.TooLarge, "a payload has at most %d bytes, not %d", wire.MaxPayloadBytes, size)
	}
	record.Payload = r.take("payload", uint64(size))
	copy(record.Signature[:], r.take("signature", 64))
	return record
}
