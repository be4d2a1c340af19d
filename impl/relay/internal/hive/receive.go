// Package hive speaks the HiveRelay protocol (SPEC.md, annex B) on a relay's pipeline.
package hive

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// The longest frames that are read (HR-16). A client's may be a batch of
// publishes. A trusted relay's may be as long as Hyperswarm can carry.
const (
	clientFrameBytes = 1 << 20
	relayFrameBytes  = 1 << 24
)

// A session is one WebSocket. This file is its receiver, and send.go has its turns.
type session struct {
	*pipeline.Conn
	log  *slog.Logger
	peer *peer // nil unless the other side is a trusted relay
	own  ownRecords

	mux hiverelay.Mux // the receiver's own

	// These belong to the turns and the pushing, which never run at once.
	batch batch
	fetch fetch
	void  <-chan struct{} // as in impl.Bookmark, since the last fetch of everything
}

var errCapacity = &pipeline.HangUp{Code: websocket.StatusTryAgainLater, Reason: "RELAY_AT_CAPACITY"} // in HiveRelay's words

// Serve speaks the protocol on conn, which req opened, until it is closed.
func (f *Fleet) Serve(conn *pipeline.Conn, req *http.Request) {
	s := &session{Conn: conn, log: f.log, peer: f.peerOf(req)}
	front := pipeline.Front{MaxBytes: clientFrameBytes, Ordered: true, Receive: s.receive, Farewell: func(*pipeline.HangUp) { _ = s.endBatch() }}
	if s.peer != nil {
		// Its long frames must not use up the share that its replies need. All trusted
		// relays send their lists at once when a bridge starts, so they wait for each other.
		frames := gate.NewHolder(gate.SourceOf(s.peer.url), nil)
		defer frames.Close()
		front.MaxBytes = relayFrameBytes
		front.Reserve = func() (gate.Lease, error) {
			return s.awaitRoom(frames, relayFrameBytes, time.Now().Add(pipeline.Seconds(s.Limits.ReadTimeoutSeconds)/2))
		}
	}
	_ = s.Link.Send(s.mux.Open().Append(nil)) // If the link has failed, the receiver finds that too.
	s.Run(front)
	_ = s.closeChannel()
}

// awaitRoom takes from Buffers, and tries again until the deadline.
func (s *session) awaitRoom(h *gate.Holder, size int64, deadline time.Time) (gate.Lease, error) {
	for {
		lease, err := h.Take(s.Buffers, size)
		if err == nil || s.Context.Err() != nil || !time.Now().Before(deadline) {
			return lease, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *session) receive(frame []byte, skipped error) error {
	switch {
	case skipped == nil:
		return s.receiveFrame(frame)
	case errors.Is(skipped, link.ErrTooLong):
		return &pipeline.HangUp{Code: websocket.StatusMessageTooBig, Reason: "frame too long"}
	case errors.Is(skipped, link.ErrText):
		return &pipeline.HangUp{Code: websocket.StatusUnsupportedData, Reason: "send binary messages, not text"}
	}
	return errCapacity // Replies have no ids, so a frame cannot be skipped.
}

func (s *session) receiveFrame(frame []byte) error {
	if holdsSeveral(frame) {
		s.Then(s.beginBatch)
		defer s.Then(s.endBatch)
	}
	for item, err := range hiverelay.Items(frame) {
		var event hiverelay.Event
		var answer *hiverelay.Item
		if err == nil {
			event, answer, err = s.mux.Receive(item)
		}
		if err != nil {
			return &pipeline.HangUp{Code: websocket.StatusProtocolError, Reason: wire.ResultOf(err).Message}
		}
		if answer != nil {
			s.Then(func() error { return s.reply(*answer) })
		}
		switch event {
		case hiverelay.Opened:
			s.Await(s.openChannel)
		case hiverelay.Closed:
			s.Await(s.closeChannel)
		case hiverelay.Delivered:
			err = s.receiveMessage(hiverelay.ParseMessage(item))
		}
		if err := cmp.Or(err, s.Context.Err()); err != nil {
			return err
		}
	}
	return nil
}

func holdsSeveral(frame []byte) bool {
	n := 0
	for range hiverelay.Items(frame) {
		n++
		if n == 2 {
			break
		}
	}
	return n == 2
}

// receiveMessage takes a message, and the fault that was found in it, if any.
func (s *session) receiveMessage(m hiverelay.Message, fault error) error {
	switch {
	case m.Type == hiverelay.TypeListRequest:
		s.Request(fault, func(refusal error) error { return s.list(m.Since, refusal) })
	case m.Type == hiverelay.TypePublish, m.Type == hiverelay.TypeNotify && s.peer == nil: // HR-13
		s.publish(m.Record, fault, m.Type == hiverelay.TypePublish)
	case s.peer != nil:
		return s.receiveFromPeer(m, fault)
	}
	return nil
}

func (s *session) publish(record wire.Record, fault error, answered bool) {
	timestamp, signature := record.Timestamp, record.Signature // A turn must not hold on to the frame.
	s.own.add(signature)
	s.Publish(record, fault, func(result wire.Result) error {
		defer s.own.remove(signature)
		if err := s.CatchUp(); err != nil || !answered {
			return err
		}
		return s.reply(s.status(result, timestamp))
	})
}

// ownRecords are those that a connection has sent, and is not to be sent back
// (HR-12). Each stays until its turn has read the feed past it, so there are no
// more of them than the turns hold.
type ownRecords struct {
	mu          sync.Mutex
	bySignature map[[64]byte]int
}

func (o *ownRecords) add(signature [64]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bySignature == nil {
		o.bySignature = map[[64]byte]int{}
	}
	o.bySignature[signature]++
}

func (o *ownRecords) remove(signature [64]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bySignature[signature]--
	if o.bySignature[signature] == 0 {
		delete(o.bySignature, signature)
	}
}

func (o *ownRecords) has(signature [64]byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bySignature[signature] > 0
}
