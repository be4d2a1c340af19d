// Package hiverelay reads and writes the protocol of HiveRelay's clients and
// relays: five messages on a Protomux channel (SPEC.md, annex B). It does no
// I/O, and checks no signature.
//
// Send the item of [Mux.Open] first. Split each frame that arrives with
// [Items], give the items to [Mux.Receive], and read those that it delivers
// with [ParseMessage]. Every error is a [*wire.Refusal] that names the fault.
// What is read shares the frame's memory.
package hiverelay

import (
	"iter"

	"github.com/signeddir/signeddir/wire"
)

// An Item is one Protomux message. Channel is its sender's number for the
// channel, or 0 for a control message.
type Item struct {
	Channel, Type uint64
	Body          []byte
}

// The types of channel 0.
const (
	controlBatch = iota
	controlOpen
	controlReject
	controlClose
)

// maxBatchDepth bounds the reader's stack. No known sender nests batches at all.
const maxBatchDepth = 8

// Append adds a frame that holds the item alone.
func (it Item) Append(b []byte) []byte {
	return append(appendUint(appendUint(b, it.Channel), it.Type), it.Body...)
}

// AppendBatch adds a frame that holds all the items (HR-3).
func AppendBatch(b []byte, items ...Item) []byte {
	var channel uint64
	if len(items) > 0 {
		channel = items[0].Channel
	}
	b = appendUint(append(b, 0, controlBatch), channel)
	for _, it := range items {
		if it.Channel != channel {
			channel = it.Channel
			b = appendUint(append(b, 0), channel)
		}
		b = appendUint(b, uint64(uintSize(it.Type)+len(it.Body)))
		b = append(appendUint(b, it.Type), it.Body...)
	}
	return b
}

// Items yields a frame's items in order, with batches unpacked. An empty frame
// has none. An error comes last, and is fatal to the connection.
func Items(frame []byte) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if len(frame) > 0 {
			r := reader{rest: frame}
			channel := r.uint("channel")
			unpack(r, channel, 0, yield)
		}
	}
}

// unpack yields the item, or the batch, that r holds, and reports whether to go on.
func unpack(r reader, channel uint64, depth int, yield func(Item, error) bool) bool {
	kind := r.uint("message type")
	if r.err == nil && (channel != 0 || kind != controlBatch) {
		return yield(Item{channel, kind, r.rest}, nil)
	}
	if depth == maxBatchDepth {
		r.fail(wire.Malformed, "batches are nested more than %d deep", maxBatchDepth)
	}
	for channel = r.uint("batch's channel"); len(r.rest) > 0; {
		size := r.uint("length of a batch's item")
		if size == 0 {
			channel = r.uint("batch's channel")
		} else if !unpack(reader{rest: r.take("item", min(size, uint64(len(r.rest))))}, channel, depth+1, yield) {
			return false
		}
	}
	if r.err != nil {
		yield(Item{}, r.err)
	}
	return r.err == nil
}
