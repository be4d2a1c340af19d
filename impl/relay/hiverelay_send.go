package relay

import (
	"context"
	"errors"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// This file is the sending goroutine of a hiveSession.

// hiveListBytes bounds the frame of a LIST_RES (HR-10).
const hiveListBytes = 8 << 20

func (s *hiveSession) sendAll() {
	for turn := s.nextTurn(); turn != nil; turn = s.nextTurn() {
		s.endIf(turn())
	}
	_ = s.closeChannel()
}

func (s *hiveSession) endIf(err error) {
	if err == nil || s.closing.Err() != nil { // A second close could cut off the one that says why.
		return
	}
	if h, told := errors.AsType[*hangUp](err); told {
		_ = s.endBatch()
		s.conn.CloseWith(h.code, h.reason)
	}
	s.conn.Close()
	s.cancel()
}

// nextTurn pushes records until there is a turn. After the last it returns nil.
func (s *hiveSession) nextTurn() (turn func() error) {
	select {
	case turn = <-s.turns:
		return turn
	default:
	}
	s.endIf(s.conn.Flush())
	if s.subscription == nil {
		return <-s.turns
	}
	idle, wake := context.WithCancel(s.ctx)
	next := make(chan func() error)
	go func() {
		turn := <-s.turns
		wake()
		next <- turn
	}()
	err := stream(idle, s.subscription, func(feed wire.Feed) error {
		if len(feed.Events) == 0 { // Protomux skips an empty frame, so it serves for SUB-4.
			return errors.Join(s.fetchDeferred(feed.Now), s.conn.Send(nil))
		}
		return errors.Join(s.push(feed), s.conn.Flush())
	})
	if !errors.Is(err, context.Canceled) {
		s.endIf(errors.Join(errHiveSubscription, err))
	}
	return <-next
}

var errHiveSubscription = &hangUp{websocket.StatusTryAgainLater, "the subscription failed"}

// openChannel is HR-12, and HR-20 and HR-22 for a trusted relay.
func (s *hiveSession) openChannel() error {
	if !s.d.Settings().Enabled {
		return nil // Each request is told so.
	}
	var cursor string
	if s.peer != nil {
		cursor = wire.Start
	}
	subscription, err := s.d.Subscribe(s.ctx, cursor)
	if err != nil {
		return errHiveSubscription
	}
	if s.subscriptions.take(s.source, 1) != nil {
		return errHiveCapacity
	}
	if s.subscription = subscription; s.peer != nil {
		return s.greetPeer()
	}
	return nil
}

func (s *hiveSession) closeChannel() error {
	if s.subscription != nil {
		s.subscription = nil
		s.subscriptions.give(s.source, 1)
		if s.peer != nil {
			s.losePeer()
		}
	}
	return nil
}

// catchUp pushes all that the feed has now, and perhaps a little that comes
// meanwhile. Doing so before each reply keeps a busy client's subscription moving.
func (s *hiveSession) catchUp() error {
	if s.subscription == nil {
		return nil
	}
	for left := s.subscription.Mark().Behind; left > 0; {
		feed, err := s.subscription.Poll(s.ctx)
		if err != nil {
			return errHiveSubscription
		}
		if err := s.push(feed); err != nil || len(feed.Events) == 0 {
			return err
		}
		left = min(left-int64(len(feed.Events)), feed.Behind)
	}
	return nil
}

func (s *hiveSession) push(feed wire.Feed) error {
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

// list is HR-10. refusal is the fault of the request, if any.
func (s *hiveSession) list(since int64, refusal error) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	var item hiverelay.Item
	if refusal == nil {
		if refusal = s.requests.take(s.source, 1); refusal == nil {
			defer s.requests.give(s.source, 1)
			item, refusal = s.buildList(since)
		}
	}
	size := 2 * int64(len(item.Body)) // It is copied into its frame.
	room := refusal == nil && s.buffers.take(s.source, size) == nil
	if refusal == nil && !room {
		// Two full lists can fill a source's share, and HiveRelay's clients do not
		// expect a refusal. Wait a little, holding nothing, and list again.
		item = hiverelay.Item{}
		if refusal = s.awaitRoom(s.source, size, 2*time.Second); refusal == nil {
			room = true
			item, refusal = s.buildList(since)
		}
	}
	if room {
		defer s.buffers.give(s.source, size)
	}
	if refusal != nil {
		result := s.refusal(0, refusal).Result
		if result.Status == wire.Malformed {
			return s.reply(statusItem(result.Status, "malformed list request"))
		}
		return s.reply(s.hiveStatus(result, 0))
	}
	return s.reply(item)
}

func (s *hiveSession) buildList(since int64) (hiverelay.Item, error) {
	select {
	case s.building <- struct{}{}:
		defer func() { <-s.building }()
	case <-s.ctx.Done():
		return hiverelay.Item{}, s.ctx.Err()
	}
	// Beside its payload a record takes at most 110 bytes, and the frame 5.
	const payloadBytes = hiveListBytes - 110*hiverelay.MaxListRecords - 5
	records, err := s.d.Oldest(s.ctx, since, hiverelay.MaxListRecords, payloadBytes)
	return hiverelay.Message{Type: hiverelay.TypeListResponse, Records: records}.Item(), err
}

// hiveStatus is the STATUS for a record's result, in HiveRelay's words where it
// has any for the case (HR-9), since its clients may compare them.
func (r *Relay) hiveStatus(result wire.Result, timestamp int64) hiverelay.Item {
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
		if text = "entry exceeds maxEntryBytes"; timestamp == 0 { // The record could not even be read.
			text = "entry exceeds wire payload cap"
		}
	case wire.BadTimestamp:
		if timestamp > result.Now {
			text = "timestamp too far in the future"
		} else if result.Now-timestamp > r.d.Settings().TTLSeconds {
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

// A hiveBatch gathers the replies to a batch, to send them as one as HiveRelay
// does. It stays small, and so needs no quota.
type hiveBatch struct {
	gathering bool
	items     []hiverelay.Item
	bytes     int
}

func (s *hiveSession) beginBatch() error {
	s.batch.gathering = true
	return nil
}

func (s *hiveSession) endBatch() error {
	s.batch.gathering = false
	return s.sendBatch()
}

func (s *hiveSession) sendBatch() error {
	items := s.batch.items
	if s.batch.items, s.batch.bytes = nil, 0; len(items) == 0 {
		return nil
	}
	return s.conn.Queue(hiverelay.AppendBatch(nil, items...))
}

func (s *hiveSession) reply(item hiverelay.Item) error {
	const itemBytes = 48 // in memory, beside its body
	b := &s.batch
	if b.bytes += itemBytes + len(item.Body); !b.gathering || b.bytes > link.SmallMessage {
		return s.send(item)
	}
	b.items = append(b.items, item)
	return nil
}

// send queues an item in a frame of its own, behind whatever was gathered.
func (s *hiveSession) send(item hiverelay.Item) error {
	if err := s.sendBatch(); err != nil {
		return err
	}
	return s.conn.Queue(item.Append(make([]byte, 0, 2+len(item.Body))))
}
