package fuzz

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

func hiveSeedMessages() []hiverelay.Message {
	key := ed25519.NewKeyFromSeed(make([]byte, 32))
	short, long := wire.Sign(key, 252, nil), wire.Sign(key, 1<<32, make([]byte, 253))
	return []hiverelay.Message{
		{Type: hiverelay.TypeStatus, Code: 8, Text: "stale"},
		{Type: hiverelay.TypeListResponse, Records: []wire.Record{short, long}},
		{Type: hiverelay.TypeNotify, Record: short},
		{Type: hiverelay.TypePublish, Record: long},
		{Type: hiverelay.TypeListRequest, Since: 65536},
	}
}

// FuzzHiveRelayMessage checks HR-1 and HR-7: a body is refused with a reason, or
// is within the caps and has one shortest form, every byte of which is needed.
func FuzzHiveRelayMessage(f *testing.F) {
	for _, m := range hiveSeedMessages() {
		f.Add(uint8(m.Type), m.Item().Body)
	}
	f.Fuzz(func(t *testing.T, kind uint8, body []byte) {
		parse := func(body []byte) (hiverelay.Message, error) {
			return hiverelay.ParseMessage(hiverelay.Item{Channel: 1, Type: uint64(kind % 6), Body: body})
		}
		m, err := parse(body)
		if err != nil {
			refusal, ok := errors.AsType[*wire.Refusal](err)
			if !ok || refusal.Message == "" || refusal.Status != wire.Malformed && refusal.Status != wire.TooLarge {
				t.Fatalf("the error is %#v", err)
			}
			if !reflect.DeepEqual(m, hiverelay.Message{Type: hiverelay.Type(kind % 6)}) {
				t.Fatalf("a refused message keeps %+v", m)
			}
			return
		}
		for _, r := range append(slices.Clone(m.Records), m.Record) {
			if r.Timestamp < 0 || r.Timestamp > wire.MaxInteger || len(r.Payload) > wire.MaxPayloadBytes {
				t.Fatalf("a record of time %d and %d bytes was read", r.Timestamp, len(r.Payload))
			}
		}
		if len(m.Records) > 512 || len(m.Text) > 512 || min(m.Since, m.Code) < 0 || max(m.Since, m.Code) > wire.MaxInteger {
			t.Fatalf("%+v is over a cap", m)
		}
		shortest := m.Item().Body
		if len(shortest) > len(body) || len(shortest) == len(body) && !bytes.Equal(shortest, body) {
			t.Fatalf("%x was written again as %x", body, shortest)
		}
		for _, same := range [][]byte{shortest, slices.Concat(body, []byte{0xff})} {
			if again, err := parse(same); err != nil || !reflect.DeepEqual(m, again) {
				t.Fatalf("%x reads as %+v, %v; want %+v", same, again, err, m)
			}
		}
		if _, err := parse(shortest[:len(shortest)-1]); err == nil {
			t.Fatalf("%x is read without its last byte", shortest)
		}
	})
}

func hiveItems(frame []byte) (items []hiverelay.Item, err error) {
	for item, fault := range hiverelay.Items(frame) {
		if err != nil {
			panic("an item follows an error")
		}
		if err = fault; err == nil {
			items = append(items, item)
		}
	}
	return items, err
}

// FuzzHiveRelayFrames checks HR-2 to HR-6 on two frames of one connection: how
// items are packed does not matter, and the channel opens and closes in turn.
func FuzzHiveRelayFrames(f *testing.F) {
	open := new(hiverelay.Mux).Open()
	reject, shut := hiverelay.Item{Type: 2, Body: []byte{1}}, hiverelay.Item{Type: 3, Body: []byte{1}}
	other := hiverelay.Item{Type: 1, Body: []byte("\x02\x01x\x01y")}
	for _, m := range hiveSeedMessages() {
		f.Add(open.Append(nil), m.Item().Append(nil))
		f.Add(hiverelay.AppendBatch(nil, reject, open, other), hiverelay.AppendBatch(nil, m.Item(), shut, m.Item(), open))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var mux hiverelay.Mux
		mux.Open()
		var isOpen, offerSpent bool
		var channel uint64 // the one that delivers, once it is known
		for _, frame := range [][]byte{first, second} {
			items, fault := hiveItems(frame)
			hiveCheckPacking(t, frame, items)
			for _, item := range items {
				event, answer, err := mux.Receive(item)
				if err != nil {
					if item.Channel != 0 || event != hiverelay.Ignored || answer != nil {
						t.Fatalf("%+v is fatal, with event %d and answer %v", item, event, answer)
					}
					return
				}
				isControl := func(kind uint64) bool { return item.Channel == 0 && item.Type == kind }
				sound := answer == nil
				switch event {
				case hiverelay.Opened:
					sound = !isOpen && isControl(1) && bytes.Contains(item.Body, open.Body[2:28]) &&
						(offerSpent && reflect.DeepEqual(answer, &open) || !offerSpent && answer == nil)
					isOpen, offerSpent, channel = true, true, 0
				case hiverelay.Closed:
					sound, isOpen = sound && isOpen && isControl(3), false
				case hiverelay.Delivered:
					sound = sound && isOpen && item.Type <= 4 && item.Channel != 0 && (channel == 0 || channel == item.Channel)
					channel = item.Channel
				case hiverelay.Ignored:
					if isControl(1) {
						sound = answer != nil && answer.Channel == 0 && answer.Type == 2
					} else if isControl(2) {
						sound, offerSpent = sound && !offerSpent, true
					}
				}
				if !sound {
					t.Fatalf("%+v gave event %d and answer %+v", item, event, answer)
				}
			}
			if fault != nil {
				return
			}
		}
	})
}

func hiveCheckPacking(t *testing.T, frame []byte, items []hiverelay.Item) {
	size := 0
	for _, item := range items {
		size += 2 + len(item.Body)
		if alone, err := hiveItems(item.Append(nil)); err != nil || !reflect.DeepEqual(alone, []hiverelay.Item{item}) {
			t.Fatalf("%+v, sent alone, reads as %+v, %v", item, alone, err)
		}
	}
	if size > len(frame) {
		t.Fatalf("a frame of %d bytes gave items of %d", len(frame), size)
	}
	if batched, err := hiveItems(hiverelay.AppendBatch(nil, items...)); err != nil || !reflect.DeepEqual(batched, items) {
		t.Fatalf("%+v, batched, read as %+v, %v", items, batched, err)
	}
	for range hiverelay.Items(frame) {
		break // The runtime panics if the iterator goes on.
	}
}
