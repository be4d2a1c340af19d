package relay

import (
	"errors"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/wire"
)

// A session is one WebSocket of SPEC.md, section 9.
type session struct {
	*pipeline.Conn
	buf        []byte // for results, which only turns send
	subscribed int64  // the id of the subscription
}

func serveWebSocket(conn *pipeline.Conn, _ *http.Request) {
	s := &session{Conn: conn}
	s.Run(pipeline.Front{MaxBytes: wire.MaxRequestBytes, Receive: s.receive, Farewell: s.farewell})
}

func (s *session) receive(message []byte, fault error) error {
	var req wire.Request
	switch {
	case fault == nil:
		req, fault = wire.ParseRequest(message)
	case errors.Is(fault, link.ErrText):
		fault = malformed("send binary messages of CBOR, not text")
	case errors.Is(fault, link.ErrTooLong):
		s.Then(func() error { return s.result(0, s.Refusal(errTooLong)) })
		return &pipeline.HangUp{Code: websocket.StatusMessageTooBig, Reason: "message too long"}
	}
	id := req.ID // A turn must not hold on to the request.
	if req.Type == wire.TypePublish {
		s.Publish(req.Record, fault, func(result wire.Result) error { return s.result(id, result) })
	} else {
		s.request(req, fault)
	}
	return nil
}

func (s *session) request(req wire.Request, fault error) {
	s.Request(fault, func(refusal error) error {
		switch {
		case refusal != nil:
			return s.result(req.ID, s.Refusal(refusal))
		case req.Type == wire.TypeSubscribe:
			return s.subscribe(req)
		}
		return s.listOrGet(req)
	})
}

func (s *session) result(id int64, result wire.Result) error {
	s.buf = wire.Reply{ID: id, Type: wire.TypeResult, Result: result}.Append(s.buf[:0])
	return s.Link.Queue(s.buf)
}

// These spare each page the clearing of a megabyte, and each feed an allocation.
var (
	pageBuffers = sync.Pool{New: func() any { return new([]byte) }}
	feedBuffers = sync.Pool{New: pageBuffers.New}
)

func (s *session) listOrGet(req wire.Request) error {
	var buf *[]byte
	data, memory := s.Read(req, func(r wire.Reply) []byte {
		if len(r.Page.Records) < 64 { // It may be short, and is charged for its whole buffer.
			return r.Append(nil)
		}
		buf = pageBuffers.Get().(*[]byte)
		*buf = r.Append((*buf)[:0])
		return *buf
	})
	defer memory.Release()
	if buf != nil {
		defer pageBuffers.Put(buf)
	}
	return s.Link.Queue(data)
}

// subscribe is SUB-1 and WS-5.
func (s *session) subscribe(req wire.Request) error {
	push := func(feed wire.Feed) error {
		buf := feedBuffers.Get().(*[]byte)
		defer feedBuffers.Put(buf)
		*buf = wire.Reply{ID: req.ID, Type: wire.TypeFeed, Feed: feed}.Append((*buf)[:0])
		return s.Link.Queue(*buf)
	}
	start, err := s.Follow(req.Cursor, req.Authors, push)
	if err != nil {
		return s.result(req.ID, s.Refusal(err))
	}
	s.subscribed = req.ID
	return push(start)
}

func (s *session) farewell(h *pipeline.HangUp) {
	if h.Cause != nil {
		_ = s.Link.Send(wire.Reply{ID: s.subscribed, Type: wire.TypeResult, Result: s.Refusal(h.Cause)}.Append(nil))
	}
}
