package wire

import "bytes"

// ParseRequest reads a client's WebSocket message. With an error, the ID is
// still the one to answer to (WS-6), and the Type is as far as it was read. A
// payload shares data's memory.
func ParseRequest(data []byte) (Request, error) {
	var m struct {
		ID      item `cbor:"id"`
		Type    item `cbor:"type"`
		Record  item `cbor:"record"`
		Author  item `cbor:"authorPubkey"`
		Since   item `cbor:"since"`
		Limit   item `cbor:"limit"`
		Cursor  item `cbor:"cursor"`
		Authors item `cbor:"authors"`
	}
	var d reader
	d.members("the message", data, &m)
	r := Request{ID: d.integer("id", m.ID, 1), Type: Type(d.text("type", m.Type))}
	switch r.Type {
	case TypePublish:
		r.Record = d.record(m.Record)
	case TypeGet:
		d.fixed("authorPubkey", m.Author, r.Author[:])
	case TypeList:
		r.Since = d.optionalInteger("since", m.Since)
		r.Limit = d.optionalInteger("limit", m.Limit)
		fallthrough
	case TypeSubscribe:
		r.Cursor = d.optionalCursor("cursor", m.Cursor)
		r.Authors = d.optionalAuthors(m.Authors)
	default:
		d.fail("type must be publish, list, get or subscribe, not %.32q", r.Type)
	}
	if d.err != nil {
		return Request{ID: r.ID, Type: r.Type}, d.err
	}
	return r, nil
}

// ParseReply reads a relay's WebSocket message. Payloads share data's memory.
func ParseReply(data []byte) (Reply, error) {
	var m struct {
		ID         item `cbor:"id"`
		Type       item `cbor:"type"`
		Status     item `cbor:"status"`
		Message    item `cbor:"message"`
		Now        item `cbor:"now"`
		Tolerance  item `cbor:"toleranceSeconds"`
		Held       item `cbor:"heldTimestamp"`
		RetryAfter item `cbor:"retryAfterSeconds"`
		Records    item `cbor:"records"`
		Cursor     item `cbor:"cursor"`
		More       item `cbor:"more"`
		Events     item `cbor:"events"`
		Behind     item `cbor:"behind"`
		Epoch      item `cbor:"epoch"`
	}
	var d reader
	d.members("the message", data, &m)
	r := Reply{ID: d.integer("id", m.ID, 0), Type: Type(d.text("type", m.Type))}
	switch r.Type {
	case TypeResult:
		r.Result = Result{
			Status:            Status(d.text("status", m.Status)),
			Message:           d.text("message", m.Message),
			Now:               d.optionalInteger("now", m.Now),
			ToleranceSeconds:  d.optionalInteger("toleranceSeconds", m.Tolerance),
			HeldTimestamp:     d.optionalInteger("heldTimestamp", m.Held),
			RetryAfterSeconds: d.optionalInteger("retryAfterSeconds", m.RetryAfter),
		}
	case TypePage:
		r.Page = Page{d.records(m.Records), d.cursor("cursor", m.Cursor), d.boolean("more", m.More)}
	case TypeRecords:
		r.Records, r.More = d.records(m.Records), m.More != nil && d.boolean("more", m.More)
	case TypeFeed:
		r.Feed = Feed{
			Events: d.events(m.Events),
			Cursor: d.cursor("cursor", m.Cursor),
			Behind: d.integer("behind", m.Behind, 0),
			Now:    d.integer("now", m.Now, 0),
			Epoch:  d.cursor("epoch", m.Epoch),
		}
	default:
		d.fail("type must be result, page, records or feed, not %.32q", r.Type)
	}
	if d.err != nil {
		return Reply{ID: r.ID}, d.err
	}
	return r, nil
}

// UnmarshalCBOR reads exactly one record (ENC-2 to ENC-5), and copies its
// payload. After an error, r is unchanged.
func (r *Record) UnmarshalCBOR(data []byte) error {
	var d reader
	record := d.record(data)
	if d.err == nil {
		record.Payload = bytes.Clone(record.Payload)
		*r = record
	}
	return d.err
}

func (d *reader) record(it item) (r Record) {
	var m struct {
		Author    item `cbor:"authorPubkey"`
		Timestamp item `cbor:"timestamp"`
		Payload   item `cbor:"payload"`
		Signature item `cbor:"signature"`
	}
	d.members("the record", it, &m)
	d.fixed("authorPubkey", m.Author, r.Author[:])
	r.Timestamp = d.integer("timestamp", m.Timestamp, 1)
	r.Payload = d.bytes("payload", m.Payload)
	d.fixed("signature", m.Signature, r.Signature[:])
	return r
}

func (d *reader) records(it item) []Record {
	return each(d, d.array("records", it), d.record)
}

// optionalAuthors is FIL-1.
func (d *reader) optionalAuthors(it item) []PublicKey {
	if it == nil {
		return nil
	}
	keys := d.array("authors", it)
	if len(keys) == 0 || len(keys) > MaxAuthors {
		d.fail("authors must have 1 to %d keys, not %d", MaxAuthors, len(keys))
		return nil
	}
	return each(d, keys, func(it item) (key PublicKey) {
		d.fixed("each of authors", it, key[:])
		return key
	})
}

func (d *reader) events(it item) []Event {
	return each(d, d.array("events", it), func(it item) Event {
		var m struct {
			Cursor item `cbor:"cursor"`
			Record item `cbor:"record"`
		}
		d.members("an event", it, &m)
		return Event{d.cursor("cursor", m.Cursor), d.record(m.Record)}
	})
}

// each converts items up to the first fault. It allocates as it goes, so an
// array of one-byte items cannot claim the memory of as many records.
func each[T any](d *reader, items []item, convert func(item) T) []T {
	out := make([]T, 0, min(len(items), 1000))
	for _, it := range items {
		out = append(out, convert(it))
		if d.err != nil {
			return nil
		}
	}
	return out
}
