package conform

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/wire"
)

// The runner's own reader of what a relay writes. It shares only its result
// types with package wire, so a fault of that decoder cannot excuse a subject.
// It also asks more: a reader must forgive forms that a writer must not use.

const (
	maxInteger   = 1<<53 - 1
	maxFeedBytes = 1 << 20 // WS-5
)

var (
	// The options are valid, so neither fails.
	coreDeterministic, _ = cbor.CoreDetEncOptions().EncMode()
	strict, _            = cbor.DecOptions{
		DupMapKey: cbor.DupMapKeyEnforcedAPF, IndefLength: cbor.IndefLengthForbidden, TagsMd: cbor.TagsForbidden, MaxNestedLevels: 16,
	}.DecMode()

	cursorSyntax = regexp.MustCompile(`^[A-Za-z0-9._~-]{1,128}$`)
)

// IsCursor reports whether text has the syntax of FEED-2.
func IsCursor(text string) bool { return cursorSyntax.MatchString(text) }

// deterministic returns data's value as ENC-1 encodes it, or nil if it has none.
func deterministic(data []byte) []byte {
	var v any
	if cbor.Unmarshal(data, &v) != nil {
		return nil
	}
	out, _ := coreDeterministic.Marshal(v)
	return out
}

// Diagnose returns CBOR in a form for people.
func Diagnose(data []byte) string {
	if text, err := cbor.Diagnose(data); err == nil {
		return text
	}
	return fmt.Sprintf("the bytes %x", data)
}

// A reader takes one message apart, and keeps its first fault.
type reader struct {
	json  bool
	rule  string // which defines the message
	fault *Failure
}

func (r *reader) fail(rule, format string, args ...any) {
	if r.fault == nil {
		r.fault = &Failure{Rules: []string{rule}, Problem: fmt.Sprintf(format, args...)}
	}
}

type object = map[string]any

func (r *reader) decode(data []byte) object {
	var v any
	if r.json {
		d := json.NewDecoder(bytes.NewReader(data))
		d.UseNumber()
		if !json.Valid(data) || !utf8.Valid(data) || d.Decode(&v) != nil {
			r.fail(r.rule, "it is not JSON in UTF-8")
		}
	} else if err := strict.Unmarshal(data, &v); err != nil {
		r.fail(r.rule, "it is not the CBOR that ENC-3 allows: %v", err)
	} else if right, _ := coreDeterministic.Marshal(v); !bytes.Equal(data, right) {
		r.fail("ENC-1", "it is not in the deterministic encoding")
		r.fault.Expected, r.fault.Actual = hex.EncodeToString(right), hex.EncodeToString(data)
	}
	return r.object(v, "the message")
}

// verdict returns the fault, if any, with the message that has it.
func (r *reader) verdict(data []byte) *Failure {
	if f := r.fault; f != nil && f.Actual == "" {
		f.Actual = string(data)
		if !r.json {
			f.Actual = Diagnose(data)
		}
	}
	return r.fault
}

func (r *reader) object(v any, what string) object {
	switch v := v.(type) {
	case object:
		return v
	case map[any]any:
		members := object{}
		for key, value := range v {
			switch key.(type) {
			case string, uint64, int64:
				members[fmt.Sprint(key)] = value
			default:
				r.fail(r.rule, "%s has a key that is neither text nor an integer", what)
			}
		}
		return members
	}
	r.fail(r.rule, "%s is not a map", what)
	return nil
}

func member[T any](r *reader, m object, name, kind string) T {
	value, ok := m[name].(T)
	if !ok {
		r.fail(r.rule, "%s is missing, or is not %s", name, kind)
	}
	return value
}

func (r *reader) text(m object, name string) string { return member[string](r, m, name, "text") }

func (r *reader) integer(m object, name string) int64 {
	n, ok := m[name].(uint64)
	if digits, isJSON := m[name].(json.Number); isJSON {
		var err error
		n, err = strconv.ParseUint(string(digits), 10, 64)
		ok = err == nil
	}
	if !ok || n > maxInteger {
		r.fail(r.rule, "%s is missing, or is not an integer from 0 to 2^53-1", name)
	}
	return int64(n)
}

func (r *reader) cursor(m object, name string) string {
	text := r.text(m, name)
	if !IsCursor(text) {
		r.fail(r.rule, "%s is not in the syntax of a cursor (FEED-2)", name)
	}
	return text
}

// bytes reads a field of a record. Those with a size are hex in JSON.
func (r *reader) bytes(m object, name string, size int) (data []byte) {
	switch {
	case !r.json:
		data = member[[]byte](r, m, name, "a byte string")
	case size > 0:
		text := r.text(m, name)
		if data, _ = hex.DecodeString(text); hex.EncodeToString(data) != text {
			r.fail(r.rule, "%s is not lower-case hex", name)
		}
	default:
		text := r.text(m, name)
		if data, _ = base64.StdEncoding.DecodeString(text); base64.StdEncoding.EncodeToString(data) != text {
			r.fail(r.rule, "%s is not padded base64 in the standard alphabet", name)
		}
	}
	if size > 0 && len(data) != size {
		r.fail(r.rule, "%s is not %d bytes", name, size)
	}
	return data
}

func (r *reader) record(v any) (record wire.Record) {
	defer func(rule string) { r.rule = rule }(r.rule)
	r.rule = "ENC-5"
	if r.json {
		r.rule = "ENC-6"
	}
	m := r.object(v, "a record")
	copy(record.Author[:], r.bytes(m, "authorPubkey", 32))
	copy(record.Signature[:], r.bytes(m, "signature", 64))
	record.Timestamp, record.Payload = r.integer(m, "timestamp"), r.bytes(m, "payload", 0)
	if len(m) != 4 {
		r.fail(r.rule, "a record has members beyond its four fields")
	}
	return record
}

func (r *reader) records(m object) (records []wire.Record) {
	for _, v := range member[[]any](r, m, "records", "an array") {
		records = append(records, r.record(v))
	}
	return records
}

// mayEnd reports whether GET-2 lets the answer to a get end after these records.
func mayEnd(records []wire.Record) bool {
	size := 0
	for _, r := range records {
		size += len(r.Payload)
	}
	return len(records) >= 8192 || size >= 4<<20
}

func (r *reader) result(m object) wire.Result {
	result := wire.Result{Status: wire.Status(r.text(m, "status")), Message: r.text(m, "message")}
	_, hasTolerance := m["toleranceSeconds"]
	for _, optional := range []struct {
		name  string
		value *int64
	}{
		{"toleranceSeconds", &result.ToleranceSeconds}, {"now", &result.Now},
		{"heldTimestamp", &result.HeldTimestamp}, {"retryAfterSeconds", &result.RetryAfterSeconds},
	} {
		_, written := m[optional.name]
		due := optional.name == "now" && hasTolerance
		if written || due {
			*optional.value = r.integer(m, optional.name)
		}
		if written && !due && *optional.value == 0 && !r.json {
			r.fail("ENC-1", "%s is written although it has its default value", optional.name)
		}
	}
	return result
}

func (r *reader) body(m object, kind wire.Type) wire.Reply {
	reply := wire.Reply{Type: kind}
	switch kind {
	case wire.TypeResult:
		reply.Result = r.result(m)
	case wire.TypePage:
		reply.Page = wire.Page{Records: r.records(m), Cursor: r.cursor(m, "cursor"), More: member[bool](r, m, "more", "a boolean")}
	case wire.TypeRecords:
		reply.Records = r.records(m)
		if _, written := m["more"]; written {
			if reply.More = member[bool](r, m, "more", "a boolean"); !reply.More && !r.json {
				r.fail("ENC-1", "more is written although it has its default value")
			}
		}
		if reply.More && !mayEnd(reply.Records) {
			r.fail("GET-2", "more is true, and the answer is too short to end early")
		}
	case wire.TypeFeed:
		reply.Feed = wire.Feed{Cursor: r.cursor(m, "cursor"), Behind: r.integer(m, "behind"), Now: r.integer(m, "now"), Epoch: r.cursor(m, "epoch")}
		for _, v := range member[[]any](r, m, "events", "an array") {
			event := r.object(v, "an event")
			reply.Feed.Events = append(reply.Feed.Events, wire.Event{Cursor: r.cursor(event, "cursor"), Record: r.record(event["record"])})
		}
	default:
		r.fail(r.rule, "%.32q is no type of reply", kind)
	}
	return reply
}

// ReadReply reads a relay's WebSocket message, and checks what holds of all of them.
func ReadReply(data []byte) (wire.Reply, *Failure) {
	r := reader{rule: "WS-3"}
	m := r.decode(data)
	reply := r.body(m, wire.Type(r.text(m, "type")))
	if reply.ID = r.integer(m, "id"); reply.ID == 0 && reply.Type != wire.TypeResult {
		r.fail("WS-3", "only a result may have id 0")
	}
	if r.fault == nil && reply.Type == wire.TypeFeed && len(data) > maxFeedBytes {
		return reply, &Failure{
			Rules: []string{"WS-5"}, Problem: "the feed is too long", Expected: "at most 1048576 bytes",
			Actual: fmt.Sprintf("%d bytes, with %d events", len(data), len(reply.Feed.Events)),
		}
	}
	return reply, r.verdict(data)
}

// ReadBody reads an HTTP body as the reply of the given type, or as a result if
// it has a status.
func ReadBody(data []byte, isJSON bool, kind wire.Type) (wire.Reply, *Failure) {
	r := reader{rule: "HTTP-1", json: isJSON}
	m := r.decode(data)
	if _, refused := m["status"]; refused && m["records"] == nil {
		kind = wire.TypeResult
	}
	if !isJSON && slices.ContainsFunc([]string{"id", "type"}, func(name string) bool { return m[name] != nil }) {
		r.fail("HTTP-2", "a CBOR body has no id and no type")
	}
	reply := r.body(m, kind)
	return reply, r.verdict(data)
}

// ReadJSONRecord reads a record as ENC-6 has a writer give it.
func ReadJSONRecord(data []byte) (wire.Record, *Failure) {
	r := reader{rule: "ENC-6", json: true}
	record := r.record(r.decode(data))
	return record, r.verdict(data)
}

// JSONRecord is ENC-6.
func JSONRecord(r wire.Record) []byte {
	return fmt.Appendf(nil, `{"authorPubkey":"%x","timestamp":%d,"payload":"%s","signature":"%x"}`,
		r.Author[:], r.Timestamp, base64.StdEncoding.EncodeToString(r.Payload), r.Signature[:])
}

// Identity is equal for two records exactly when all their fields are.
func Identity(r wire.Record) string {
	return fmt.Sprint(string(r.Author[:]), string(r.Signature[:]), r.Timestamp, "/", string(r.Payload))
}
