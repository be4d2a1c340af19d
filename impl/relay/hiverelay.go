package relay

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// The longest frames that are read (HR-16). A client's may be a batch of
// publishes. A trusted relay's may be as long as Hyperswarm can carry.
const (
	hiveClientFrameBytes = 1 << 20
	hiveRelayFrameBytes  = 1 << 24
)

// A hiveSession is one WebSocket of SPEC.md, annex B. One goroutine receives
// frames, submits their records and queues a turn for whatever must follow. A
// second takes the turns, and does all the sending (hiverelay_send.go).
type hiveSession struct {
	*Relay
	conn   *link.Conn
	source string
	peer   *hivePeer // nil unless the other side is a trusted relay
	ctx    context.Context
	cancel context.CancelFunc
	// Every turn is taken, even after the connection fails, so that each gives
	// back what it holds.
	turns chan func() error
	own   ownRecords

	// The receiving goroutine's own.
	mux    hiverelay.Mux
	isOpen bool

	// The sending goroutine's own.
	subscription *impl.Subscription // nil unless the channel is open
	batch        hiveBatch
	fetch        hiveFetch
}

// A hangUp is a reason to close a connection that the other side is told.
type hangUp struct {
	code   websocket.StatusCode
	reason string
}

func (h *hangUp) Error() string { return h.reason }

var errHiveCapacity = &hangUp{websocket.StatusTryAgainLater, "RELAY_AT_CAPACITY"} // in HiveRelay's words

func (r *Relay) serveHiveRelay(w http.ResponseWriter, req *http.Request, source string) {
	conn, err := link.Accept(w, req, seconds(r.options.Limits.WriteTimeoutSeconds))
	if err != nil {
		return
	}
	end := r.closer(conn)
	defer end()
	ctx, cancel := context.WithCancel(r.closing)
	defer cancel()
	defer context.AfterFunc(r.closing, end)()

	depth := min(pipelineDepth, r.options.Limits.MaxRequestsPerSource)
	s := &hiveSession{
		Relay: r, conn: conn, source: source, peer: r.hivePeerOf(req), ctx: ctx, cancel: cancel,
		turns: make(chan func() error, max(depth-2, 0)),
	}
	if conn.Send(s.mux.Open().Append(nil)) != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(s.sendAll)

	err = s.receiveAll()
	if _, told := errors.AsType[*hangUp](err); told {
		s.turns <- func() error { return err } // after the replies that are owed
	} else {
		cancel()
		end()
	}
	close(s.turns)
	sending.Wait()
}

// receiveAll returns why the connection can be read no further.
func (s *hiveSession) receiveAll() error {
	limits, account := s.options.Limits, s.source
	bounds := link.Bounds{MaxBytes: hiveClientFrameBytes, Read: seconds(limits.ReadTimeoutSeconds)}
	if s.peer != nil { // Its long frames must not use up the share that its replies need.
		bounds.MaxBytes, account = hiveRelayFrameBytes, s.peer.url
	}
	var large bool
	bounds.Large = func() error {
		if large = s.reserve(account, int64(bounds.MaxBytes)); !large {
			return errHiveCapacity // Replies have no ids, so a frame cannot be skipped.
		}
		return nil
	}
	for {
		if bounds.Idle = seconds(limits.IdleTimeoutSeconds); s.isOpen && s.d.Settings().Enabled {
			bounds.Idle = 0
		}
		frame, err := s.conn.Receive(bounds)
		if err == nil {
			err = s.receiveFrame(frame)
		}
		if large {
			s.buffers.give(account, int64(bounds.MaxBytes))
			large = false
		}
		switch {
		case errors.Is(err, link.ErrTooLong):
			return &hangUp{websocket.StatusMessageTooBig, "frame too long"}
		case errors.Is(err, link.ErrText):
			return &hangUp{websocket.StatusUnsupportedData, "send binary messages, not text"}
		case err != nil:
			return err
		}
	}
}

func (s *hiveSession) receiveFrame(frame []byte) error {
	if holdsSeveral(frame) {
		s.turns <- s.beginBatch
		defer func() { s.turns <- s.endBatch }()
	}
	for item, err := range hiverelay.Items(frame) {
		var event hiverelay.Event
		var answer *hiverelay.Item
		if err == nil {
			event, answer, err = s.mux.Receive(item)
		}
		if err != nil {
			return &hangUp{websocket.StatusProtocolError, wire.ResultOf(err).Message}
		}
		if answer != nil {
			s.turns <- func() error { return s.reply(*answer) }
		}
		switch event {
		case hiverelay.Opened:
			s.isOpen = true
			s.awaitTurn(s.openChannel)
		case hiverelay.Closed:
			s.isOpen = false
			s.turns <- s.closeChannel
		case hiverelay.Delivered:
			err = s.receiveMessage(hiverelay.ParseMessage(item))
		}
		if err = errors.Join(err, s.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func holdsSeveral(frame []byte) bool {
	n := 0
	for range hiverelay.Items(frame) {
		if n++; n == 2 {
			break
		}
	}
	return n == 2
}

// awaitTurn returns once the turn is taken, so that what is received later
// takes effect after it (HR-11).
func (s *hiveSession) awaitTurn(turn func() error) {
	done := make(chan struct{})
	s.turns <- func() error {
		defer close(done)
		return turn()
	}
	<-done
}

// receiveMessage takes a message, and the fault that was found in it, if any.
func (s *hiveSession) receiveMessage(m hiverelay.Message, fault error) error {
	switch {
	case m.Type == hiverelay.TypeListRequest:
		s.awaitTurn(func() error { return s.list(m.Since, fault) })
	case m.Type == hiverelay.TypePublish, m.Type == hiverelay.TypeNotify && s.peer == nil: // HR-13
		s.publish(m.Record, fault, m.Type == hiverelay.TypePublish)
	case s.peer != nil:
		return s.receiveFromPeer(m, fault)
	}
	return nil
}

func (s *hiveSession) publish(record wire.Record, refusal error, answered bool) {
	timestamp, signature := record.Timestamp, record.Signature // A turn must not hold on to the frame.
	answer := func(result wire.Result) error {
		if err := s.catchUp(); err != nil || !answered {
			return err
		}
		return s.reply(s.hiveStatus(result, timestamp))
	}
	if refusal == nil {
		refusal = s.requests.take(s.source, 1)
	}
	if refusal != nil {
		s.noteUnread(wire.Request{Type: wire.TypePublish}, refusal)
		s.turns <- func() error { return answer(s.refusal(0, refusal).Result) }
		return
	}
	if int64(len(record.Payload)) <= s.d.Settings().MaxEntryBytes { // The directory keeps no longer one.
		record.Payload = bytes.Clone(record.Payload)
	}
	s.own.add(signature)
	pending := s.d.Submit(s.ctx, s.source, record)
	s.turns <- func() (err error) {
		defer s.own.remove(signature)
		defer s.requests.give(s.source, 1)
		if !pending.Done() {
			err = s.conn.Flush()
		}
		result, _ := pending.Wait(s.ctx)
		return errors.Join(err, answer(result))
	}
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
	if o.bySignature[signature]--; o.bySignature[signature] == 0 {
		delete(o.bySignature, signature)
	}
}

func (o *ownRecords) has(signature [64]byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bySignature[signature] > 0
}
