package wire

import (
	"bytes"
	"encoding/json"

	"github.com/fxamacker/cbor/v2"
)

// encoding is ENC-1. A nil payload or list is an empty one, never null.
var encoding = must(func() (cbor.UserBufferEncMode, error) {
	o := cbor.CoreDetEncOptions()
	o.NilContainers = cbor.NilContainerAsEmpty
	return o.UserBufferEncMode()
}())

// The structs below are the maps of spec/wire.cddl; CBOR reads the json tags.
//
// To add a member: make it optional, leave it out at its default, and read it
// in decode.go. Older readers ignore it (ENC-2). Never change a member's type
// or meaning.

// envelope is what a WebSocket message has and an HTTP body lacks.
type envelope struct {
	ID   *int64 `json:"id,omitempty"`
	Type Type   `json:"type,omitempty"`
}

type recordMap struct {
	Author    []byte `json:"authorPubkey"`
	Timestamp int64  `json:"timestamp"`
	Payload   []byte `json:"payload"`
	Signature []byte `json:"signature"`
}

type requestMap struct {
	envelope
	Record  *recordMap  `json:"record,omitempty"`
	Author  []byte      `json:"authorPubkey,omitempty"`
	Since   int64       `json:"since,omitempty"`
	Limit   int64       `json:"limit,omitempty"`
	Cursor  string      `json:"cursor,omitempty"`
	Authors []PublicKey `json:"authors,omitempty"`
}

type resultMap struct {
	envelope
	Status            Status `json:"status"`
	Message           string `json:"message"`
	Now               *int64 `json:"now,omitempty"`
	ToleranceSeconds  int64  `json:"toleranceSeconds,omitempty"`
	HeldTimestamp     int64  `json:"heldTimestamp,omitempty"`
	RetryAfterSeconds int64  `json:"retryAfterSeconds,omitempty"`
}

// In the next three, R is the form of a record in the encoding at hand.

type pageMap[R any] struct {
	envelope
	Records []R    `json:"records"`
	Cursor  string `json:"cursor"`
	More    bool   `json:"more"`
}

type recordsMap[R any] struct {
	envelope
	Records []R  `json:"records"`
	More    bool `json:"more,omitempty"`
}

type eventMap[R any] struct {
	Cursor string `json:"cursor"`
	Record R      `json:"record"`
}

type feedMap[R any] struct {
	envelope
	Events []eventMap[R] `json:"events"`
	Cursor string        `json:"cursor"`
	Behind int64         `json:"behind"`
	Now    int64         `json:"now"`
	Epoch  string        `json:"epoch"`
}

func cborForm(r *Record) recordMap {
	return recordMap{r.Author[:], r.Timestamp, r.Payload, r.Signature[:]}
}

// MarshalCBOR writes the record as ENC-5 says.
func (r Record) MarshalCBOR() ([]byte, error) { return encoding.Marshal(cborForm(&r)) }

// Append appends the request's WebSocket message to buf, which may be nil.
func (r Request) Append(buf []byte) []byte {
	m := requestMap{envelope: envelope{&r.ID, r.Type}}
	switch r.Type {
	case TypePublish:
		m.Record = new(cborForm(&r.Record))
	case TypeGet:
		m.Author = r.Author[:]
	case TypeList:
		m.Since, m.Limit, m.Cursor, m.Authors = r.Since, r.Limit, r.Cursor, r.Authors
	case TypeSubscribe:
		m.Cursor, m.Authors = r.Cursor, r.Authors
	}
	return appendCBOR(buf, len(r.Record.Payload)+recordOverhead, &m)
}

// Append appends the reply's WebSocket message to buf, which may be nil.
func (r Reply) Append(buf []byte) []byte {
	return appendCBOR(buf, r.size(), replyMap(&r, envelope{&r.ID, r.Type}, cborForm))
}

// CBORBody returns the reply as an HTTP body in CBOR (HTTP-2).
func (r Reply) CBORBody() []byte {
	return appendCBOR(nil, r.size(), replyMap(&r, envelope{}, cborForm))
}

// JSONBody returns the reply as an HTTP body in JSON.
func (r Reply) JSONBody() []byte {
	return append(must(json.Marshal(replyMap(&r, envelope{}, jsonForm))), '\n')
}

func replyMap[R any](r *Reply, e envelope, form func(*Record) R) any {
	forms := func(records []Record) []R {
		out := make([]R, len(records))
		for i := range records {
			out[i] = form(&records[i])
		}
		return out
	}
	switch r.Type {
	case TypePage:
		return &pageMap[R]{e, forms(r.Page.Records), r.Page.Cursor, r.Page.More}
	case TypeRecords:
		return &recordsMap[R]{e, forms(r.Records), r.More}
	case TypeFeed:
		f := &r.Feed
		events := make([]eventMap[R], len(f.Events))
		for i := range f.Events {
			events[i] = eventMap[R]{f.Events[i].Cursor, form(&f.Events[i].Record)}
		}
		return &feedMap[R]{e, events, f.Cursor, f.Behind, f.Now, f.Epoch}
	}
	res := &r.Result
	m := &resultMap{e, res.Status, res.Message, nil, res.ToleranceSeconds, res.HeldTimestamp, res.RetryAfterSeconds}
	if res.Now != 0 || res.ToleranceSeconds != 0 {
		m.Now = &res.Now
	}
	return m
}

// recordOverhead is room for everything around one payload.
const recordOverhead = 256

// size guesses the encoded length, so that a page is allocated once.
func (r *Reply) size() int {
	n := recordOverhead
	for _, records := range [][]Record{r.Page.Records, r.Records} {
		for i := range records {
			n += len(records[i].Payload) + recordOverhead
		}
	}
	for i := range r.Feed.Events {
		n += len(r.Feed.Events[i].Record.Payload) + recordOverhead
	}
	return n
}

func appendCBOR(buf []byte, size int, v any) []byte {
	b := bytes.NewBuffer(buf)
	b.Grow(size)
	if err := encoding.MarshalToBuffer(v, b); err != nil {
		panic(err) // The structs above always encode.
	}
	return b.Bytes()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
