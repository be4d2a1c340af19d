package fuzz

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/wire"
)

// addWithExtras seeds f with a CBOR map, and with copies that have more members
// of the kinds that ENC-2 and ENC-3 tell apart.
func addWithExtras(f *testing.F, message []byte) {
	f.Add(message)
	for _, extra := range [][]string{
		{"\x61x\xf6"}, {"\x01\x02", "\x20\xf9\x00\x00"}, {"\x01\x02", "\x18\x01\x02"}, {"\x01\x02", "\x611\x02"},
		{"\x61x\x00", "\x78\x01x\x00"}, {"\x62id\x01"}, {"\x62ID\x01"}, {"\x41x\x00"}, {"\x61\xff\x00"},
		{"\x61x\xc1\x00"}, {"\x61x\x9f\xff"}, {"\x65since\xf6"}, {"\x1b\x00\x20\x00\x00\x00\x00\x00\x00\x00"},
		{"\x61x" + strings.Repeat("\x81", 15) + "\x00"}, {"\x61x" + strings.Repeat("\x81", 16) + "\x00"},
	} {
		f.Add(slices.Concat([]byte{message[0] + byte(len(extra))}, message[1:], []byte(strings.Join(extra, ""))))
	}
}

// FuzzRequest reads the same bytes as a WebSocket request and as the CBOR body
// of an HTTP publish (ENC-1 to ENC-5, WS-1, WS-2, WS-6).
func FuzzRequest(f *testing.F) {
	record := signed(1, t0, "an offer")
	for _, r := range []wire.Request{
		{ID: 1, Type: wire.TypePublish, Record: record},
		{ID: 24, Type: wire.TypePublish, Record: signed(2, wire.MaxInteger, "")},
		{ID: wire.MaxInteger, Type: wire.TypeGet, Author: record.Author},
		{ID: 256, Type: wire.TypeList, Since: t0, Limit: 1001, Cursor: "a-Z_0.9~"},
		{ID: 65536, Type: wire.TypeSubscribe, Cursor: wire.Start},
		{ID: 2, Type: wire.TypeSubscribe, Authors: []wire.PublicKey{{2}, {1}, {2}}},
	} {
		addWithExtras(f, r.Append(nil))
	}
	for _, keys := range []int{wire.MaxAuthors, wire.MaxAuthors + 1} {
		f.Add(wire.Request{ID: 1, Type: wire.TypeList, Authors: make([]wire.PublicKey, keys)}.Append(nil))
	}
	for _, authors := range []any{[]any{}, []any{make([]byte, 31)}, make([]byte, 32), cborRaw("\xf6")} {
		f.Add(cborWrite(map[string]any{"id": uint64(1), "type": "list", "authors": authors}))
	}
	body, _ := record.MarshalCBOR()
	addWithExtras(f, body)
	relay := newPublishRig(f)

	f.Fuzz(func(t *testing.T, data []byte) {
		checkRequest(t, data)

		var reading cborReading
		want := reading.record(reading.whole(data))
		got := record
		if err := got.UnmarshalCBOR(data); reading.check(t, err) {
			if written, _ := got.MarshalCBOR(); !bytes.Equal(written, cborWrite(want)) {
				t.Fatalf("ENC-1, ENC-5: the record is written %x, want %x", written, cborWrite(want))
			}
			relay.publish(t, "application/cbor", data, &got)
		} else if !sameRecord(got, record) {
			t.Fatal("a refusal changed the record that was to be filled")
		} else if bytes.Contains(data, []byte("signature")) { // Others would only slow the search.
			relay.publish(t, "application/cbor", data, nil)
		}
	})
}

func checkRequest(t *testing.T, data []byte) {
	var reading cborReading
	want := reading.request(data)
	got, err := wire.ParseRequest(data)
	accepted := reading.check(t, err)
	if eitherID := !accepted && (reading.brokeEncoding || reading.may); uint64(got.ID) != want["id"] && (!eitherID || got.ID != 0) {
		t.Fatalf("WS-6: the answer would have id %d, want %d", got.ID, want["id"])
	}
	if !accepted {
		refusal := wire.Reply{ID: got.ID, Type: wire.TypeResult, Result: wire.ResultOf(err)}
		if _, err := wire.ParseReply(refusal.Append(nil)); err != nil {
			t.Fatalf("WS-6: a client cannot read the refusal: %v", err)
		}
	} else if written := got.Append(nil); !bytes.Equal(written, cborWrite(want)) {
		t.Fatalf("ENC-1: the request is written %x, want %x", written, cborWrite(want))
	}
}

// FuzzReply is what a client or a follower reads (ENC-1 to ENC-5, WS-3), and
// the same reply as an HTTP body (HTTP-2).
func FuzzReply(f *testing.F) {
	a, b := signed(1, t0, "an offer"), signed(2, 1, "")
	for _, r := range []wire.Reply{
		{Type: wire.TypeResult, Result: wire.Result{Status: wire.Stored}},
		{ID: 1, Type: wire.TypeResult, Result: wire.Result{Status: "new", Message: "é", Now: t0, ToleranceSeconds: 60, HeldTimestamp: 1, RetryAfterSeconds: 2}},
		{ID: 2, Type: wire.TypePage, Page: wire.Page{Records: []wire.Record{a, b}, Cursor: "e.1", More: true}},
		{ID: 3, Type: wire.TypeRecords},
		{ID: 3, Type: wire.TypeRecords, Records: []wire.Record{a}, More: true},
		{ID: 4, Type: wire.TypeFeed, Feed: wire.Feed{Events: []wire.Event{{Cursor: "e.1", Record: a}}, Cursor: "e.2", Behind: 3, Now: t0, Epoch: "e"}},
	} {
		addWithExtras(f, r.Append(nil))
	}

	f.Fuzz(func(t *testing.T, data []byte) {
		var reading cborReading
		want := reading.reply(data)
		got, err := wire.ParseReply(data)
		if !reading.check(t, err) {
			return
		}
		if written := got.Append(nil); !bytes.Equal(written, cborWrite(want)) {
			t.Fatalf("ENC-1: the reply is written %x, want %x", written, cborWrite(want))
		}
		delete(want, "id")
		delete(want, "type")
		if body := got.CBORBody(); !bytes.Equal(body, cborWrite(want)) {
			t.Fatalf("HTTP-2: the body is written %x, want %x", body, cborWrite(want))
		}
		var body struct {
			wire.Result
			Records []wire.Record
		}
		if err := json.Unmarshal(got.JSONBody(), &body); err != nil || body.Records != nil && !slices.EqualFunc(body.Records, append(got.Records, got.Page.Records...), sameRecord) ||
			got.Type == wire.TypeResult && body.Result != got.Result {
			t.Fatalf("HTTP-1: the JSON body %s does not read back as %+v: %v", got.JSONBody(), got, err)
		}
	})
}
