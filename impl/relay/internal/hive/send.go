package hive

import (
	"cmp"
	"errors"
	"time"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// listBytes bounds the frame of a LIST_RES (HR-10).
const listBytes = 8 << 20

// openChannel is HR-12, and HR-20 and HR-22 for a trusted relay.
func (s *session) openChannel() error {
	if !s.Directory.Settings().Enabled {
		return nil // Each request is told so.
	}
	var cursor string
	if s.peer != nil {
		cursor = wire.Start
	}
	_, err := s.Follow(cursor, nil, s.push)
	switch _, full := errors.AsType[gate.Refusal](err); {
	case full:
		return errCapacity
	case err != nil:
		return pipeline.SubscriptionFailed(err)
	case s.peer != nil:
		return s.greetPeer()
	}
	return nil
}

func (s *session) closeChannel() error {
	wasOpen := s.Unfollow()
	if wasOpen && s.peer != nil {
		s.losePeer()
	}
	return nil
}

func (s *session) push(feed wire.Feed) error {
	if len(feed.Events) == 0 { // Protomux skips an empty frame, so it serves for SUB-4.
		return cmp.Or(s.fetchDeferred(feed.Now), s.Link.Queue(nil))
	}
	for _, e := range feed.Events {
		if s.own.has(e.Record.Signature) {
			continue
		}
		if err := s.send(hiverelay.Message{Type: hiverelay.TypeNotify, Record: e.Record}.Item()); err != nil {
			return err
		}
	}
	return s.fetchDeferred(feed.Now)
}

// list is HR-10.
func (s *session) list(since int64, refusal error) error {
	if err := s.CatchUp(); err != nil {
		return err
	}
	if refusal == nil {
		frame, memory, err := s.buildList(since)
		if err == nil {
			defer memory.Release()
			return s.replyWith(frame)
		}
		refusal = err
	}
	result := s.Refusal(refusal)
	if result.Status == wire.Malformed {
		return s.reply(statusItem(result.Status, "malformed list request"))
	}
	return s.reply(s.status(result, 0))
}

// buildList returns the frame of a LIST_RES. Two full ones can fill a source's
// share, and HiveRelay's clients do not expect a refusal. So it waits a little,
// holding nothing, and lists again.
func (s *session) buildList(since int64) ([]byte, gate.Lease, error) {
	// Beside its payload a record takes at most 110 bytes, and the frame 5.
	const payloadBytes = listBytes - 110*hiverelay.MaxListRecords - 5
	for deadline := time.Now().Add(2 * time.Second); ; {
		frame, memory, err := s.Build(wire.Request{Type: wire.TypeList}, func() ([]byte, string, error) {
			records, err := s.Directory.Oldest(s.Context, since, hiverelay.MaxListRecords, payloadBytes)
			return frameOf(hiverelay.Message{Type: hiverelay.TypeListResponse, Records: records}.Item()), "", err
		})
		size := int64(cap(frame))
		if err == nil || size == 0 || !time.Now().Before(deadline) {
			return frame, memory, err
		}
		room, err := s.awaitRoom(s.Visit.Holder, size, deadline)
		if err != nil {
			return nil, gate.Lease{}, err
		}
		room.Release()
	}
}

// status is the STATUS for a record's result, in HiveRelay's words where it
// has any for the case (HR-9), since its clients may compare them.
func (s *session) status(result wire.Result, timestamp int64) hiverelay.Item {
	text := result.Message
	switch result.Status {
	case wire.Stored, wire.Duplicate:
		text = "stored"
	case wire.Disabled:
		text = "directory disabled"
	case wire.Malformed:
		text = "malformed entry"
	case wire.BadSignature:
		text = "signature verification failed"
	case wire.TooLarge:
		text = "entry exceeds maxEntryBytes"
		if timestamp == 0 { // The record could not even be read.
			text = "entry exceeds wire payload cap"
		}
	case wire.BadTimestamp:
		if timestamp > result.Now {
			text = "timestamp too far in the future"
		} else if result.Now-timestamp > s.Directory.Settings().TTLSeconds {
			text = "timestamp older than TTL"
		}
	case wire.RateLimited:
		text = "publish rate exceeded"
	case wire.Full:
		text = "storage at capacity"
	}
	return statusItem(result.Status, text)
}

func statusItem(status wire.Status, text string) hiverelay.Item {
	return hiverelay.Message{Type: hiverelay.TypeStatus, Code: hiverelay.Code(status), Text: text}.Item()
}

// A batch gathers the replies to a batch, to send them as one as HiveRelay
// does. It stays small, and so needs no quota.
type batch struct {
	gathering bool
	items     []hiverelay.Item
	bytes     int
}

func (s *session) beginBatch() error {
	s.batch.gathering = true
	return nil
}

func (s *session) endBatch() error {
	s.batch.gathering = false
	return s.sendBatch()
}

func (s *session) sendBatch() error {
	items := s.batch.items
	s.batch.items, s.batch.bytes = nil, 0
	if len(items) == 0 {
		return nil
	}
	return s.Link.Queue(hiverelay.AppendBatch(nil, items...))
}

func (s *session) reply(item hiverelay.Item) error {
	const itemBytes = 48 // in memory, beside its body
	b := &s.batch
	b.bytes += itemBytes + len(item.Body)
	if !b.gathering || b.bytes > link.SmallMessage {
		return s.send(item)
	}
	b.items = append(b.items, item)
	return nil
}

// send queues an item in a frame of its own, behind whatever was gathered.
func (s *session) send(item hiverelay.Item) error {
	if err := s.sendBatch(); err != nil {
		return err
	}
	return s.Link.Queue(frameOf(item))
}

// replyWith is reply for an item that is framed already, and may be too long to copy.
func (s *session) replyWith(frame []byte) error {
	if len(frame) <= link.SmallMessage {
		for item := range hiverelay.Items(frame) {
			return s.reply(item)
		}
	}
	return cmp.Or(s.sendBatch(), s.Link.Queue(frame))
}

func frameOf(item hiverelay.Item) []byte { return item.Append(make([]byte, 0, 2+len(item.Body))) }
