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
)

// pipelineDepth is how many requests of one connection may be in progress. The
// relay then stops reading it, which slows the client and loses nothing.
const pipelineDepth = 256

// A session is one WebSocket of SPEC.md, section 9. One goroutine receives
// requests and submits the publishes; a second answers in the same order
// (WS-4); a third pushes the subscription.
type session struct {
	*Relay
	conn   *link.Conn
	source string
	ctx    context.Context
	turns  chan *turn

	unsubscribe func() // nil without a subscription; the answering goroutine's own
}

// A turn is a request's place in the order of replies. One of its last three
// fields is set.
type turn struct {
	id      int64
	counted bool // in Relay.requests

	refusal error
	publish *impl.Pending
	read    *read
}

// A read is any request but a publish. Nothing more is received until it is
// done, so that later publishes take effect after it.
type read struct {
	wire.Request
	done chan struct{}
}

func (r *Relay) serveWebSocket(w http.ResponseWriter, req *http.Request, source string) {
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
	s := &session{Relay: r, conn: conn, source: source, ctx: ctx, turns: make(chan *turn, max(depth-2, 0))}
	var answering sync.WaitGroup
	answering.Go(s.answerAll)

	tooLong := errors.Is(s.receiveAll(), link.ErrTooLong)
	if tooLong {
		s.turns <- &turn{refusal: errTooLong}
	} else {
		cancel()
		end()
	}
	close(s.turns)
	answering.Wait()
	if tooLong {
		conn.CloseWith(websocket.StatusMessageTooBig, "message too long")
	}
}

// closer returns a function that closes conn, and says why if the relay is
// closing. A second caller waits for the first, so as not to cut that off.
func (r *Relay) closer(conn *link.Conn) func() {
	turn := make(chan struct{}, 1) // not a mutex, which would stop the tests' virtual time
	return func() {
		turn <- struct{}{}
		defer func() { <-turn }()
		if r.closing.Err() != nil {
			conn.CloseWith(websocket.StatusGoingAway, "shutting down")
		}
		conn.Close()
	}
}

// receiveAll returns why the connection can be read no further.
func (s *session) receiveAll() error {
	var large bool
	bounds := link.Bounds{
		MaxBytes: wire.MaxRequestBytes,
		Idle:     seconds(s.options.Limits.IdleTimeoutSeconds),
		Read:     seconds(s.options.Limits.ReadTimeoutSeconds),
		Large: func() error {
			err := s.buffers.take(s.source, wire.MaxRequestBytes)
			large = err == nil
			return err
		},
	}
	for {
		data, err := s.conn.Receive(bounds)
		if large {
			s.buffers.give(s.source, wire.MaxRequestBytes)
			large = false
		}
		t := &turn{}
		switch _, refused := errors.AsType[*wire.Refusal](err); {
		case err == nil:
			t = s.accept(data)
		case refused:
			t.refusal = err
		case errors.Is(err, link.ErrText):
			t.refusal = wire.Result{Status: wire.Malformed, Message: "send binary messages of CBOR, not text"}.Err()
		default:
			return err
		}
		s.turns <- t
		if t.read != nil {
			if <-t.read.done; s.unsubscribe != nil {
				bounds.Idle = 0
			}
		}
	}
}

func (s *session) accept(data []byte) *turn {
	req, err := wire.ParseRequest(data)
	if err == nil {
		err = s.requests.take(s.source, 1)
	}
	t := &turn{id: req.ID, refusal: err, counted: err == nil}
	switch {
	case err != nil:
		s.noteUnread(req, err)
	case req.Type == wire.TypePublish:
		if payload := req.Record.Payload; int64(len(payload)) <= s.d.Settings().MaxEntryBytes && cap(data) > len(payload)+1024 {
			req.Record.Payload = bytes.Clone(payload) // so as not to hold on to padding
		}
		t.publish = s.d.Submit(s.ctx, s.source, req.Record)
	default:
		t.read = &read{req, make(chan struct{})}
	}
	return t
}

// answerAll takes every turn, even after the connection fails, so that each
// gives back what it holds.
func (s *session) answerAll() {
	var buf []byte
	for t := range s.turns {
		var err error
		switch {
		case t.refusal != nil:
			buf = s.refusal(t.id, t.refusal).Append(buf[:0])
			err = s.conn.Queue(buf)
		case t.publish != nil:
			if !t.publish.Done() {
				err = s.conn.Flush()
			}
			result, _ := t.publish.Wait(s.ctx)
			buf = wire.Reply{ID: t.id, Type: wire.TypeResult, Result: result}.Append(buf[:0])
			err = errors.Join(err, s.conn.Queue(buf))
		case t.read.Type == wire.TypeSubscribe:
			err = s.subscribe(t.read.Request)
		default:
			err = s.listOrGet(t.read.Request)
		}
		if t.counted {
			s.requests.give(s.source, 1)
		}
		if t.read != nil {
			close(t.read.done)
		}
		if err == nil && len(s.turns) == 0 {
			err = s.conn.Flush()
		}
		if err != nil {
			s.conn.Close()
		}
	}
	if s.unsubscribe != nil {
		s.unsubscribe()
		s.subscriptions.give(s.source, 1)
	}
}

// pageBuffers spare each page the clearing of a megabyte.
var pageBuffers sync.Pool

func (s *session) listOrGet(req wire.Request) error {
	var buf *[]byte
	encode := func(r wire.Reply) []byte {
		if len(r.Page.Records) < 64 { // It may be short, and is charged for its whole buffer.
			return r.Append(nil)
		}
		if buf, _ = pageBuffers.Get().(*[]byte); buf == nil {
			buf = new([]byte)
		}
		*buf = r.Append((*buf)[:0])
		return *buf
	}
	err := s.read(s.ctx, s.source, req, encode, s.conn.Queue)
	if buf != nil {
		pageBuffers.Put(buf)
	}
	return err
}

var feedBuffers = sync.Pool{New: func() any { return new([]byte) }}

// subscribe is SUB-1 and WS-5.
func (s *session) subscribe(req wire.Request) error {
	subscription, err := s.d.Subscribe(s.ctx, req.Cursor)
	if err == nil && s.unsubscribe == nil {
		err = s.subscriptions.take(s.source, 1)
	}
	if err != nil {
		return s.conn.Send(s.refusal(req.ID, err).Append(nil))
	}
	if s.unsubscribe != nil {
		s.unsubscribe()
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var pushing sync.WaitGroup
	s.unsubscribe = func() {
		cancel()
		pushing.Wait()
	}

	send := func(feed wire.Feed) error {
		buf := feedBuffers.Get().(*[]byte)
		defer feedBuffers.Put(buf)
		*buf = wire.Reply{ID: req.ID, Type: wire.TypeFeed, Feed: feed}.Append((*buf)[:0])
		return s.conn.Send(*buf)
	}
	if err := send(subscription.Mark()); err != nil {
		return err
	}
	pushing.Go(func() {
		if err := stream(ctx, subscription, send); ctx.Err() == nil {
			_ = s.conn.Send(s.refusal(req.ID, err).Append(nil))
			s.conn.CloseWith(websocket.StatusTryAgainLater, "the subscription failed")
		}
	})
	return nil
}
