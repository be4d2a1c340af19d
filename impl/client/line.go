package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// maxReplyBytes is far above any page, since a get has no pages.
const maxReplyBytes = 128 << 20

var errLost = errors.New("the connection was lost")

// A line is one connection, on which replies are matched to calls by id.
type line struct {
	conn     *link.Conn
	outgoing chan wire.Request
	ended    context.Context // its cause says why
	end      context.CancelCauseFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]chan wire.Reply
}

func newLine(conn *link.Conn) *line {
	l := &line{conn: conn, outgoing: make(chan wire.Request, 256), waiting: map[int64]chan wire.Reply{}}
	l.ended, l.end = context.WithCancelCause(context.Background())
	l.running.Go(l.sendAll)
	l.running.Go(l.receiveAll)
	return l
}

func (l *line) fail(err error) {
	l.end(err)
	l.conn.Close()
}

func (l *line) close() {
	l.fail(errClosed)
	l.running.Wait()
}

func (l *line) call(ctx context.Context, req wire.Request, timeout time.Duration) (wire.Reply, error) {
	answer := make(chan wire.Reply, 1)
	l.mu.Lock()
	l.lastID++
	req.ID = l.lastID
	l.waiting[req.ID] = answer
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		delete(l.waiting, req.ID)
		l.mu.Unlock()
	}()
	// Replies come in order, so one that is overdue holds up the whole line.
	overdue := time.AfterFunc(timeout, func() { l.fail(fmt.Errorf("no answer within %v", timeout)) })
	defer overdue.Stop()

	for outgoing := l.outgoing; ; {
		select {
		case outgoing <- req:
			outgoing = nil
		case reply := <-answer:
			return reply, nil
		case <-ctx.Done():
			return wire.Reply{}, ctx.Err()
		case <-l.ended.Done():
			if len(answer) > 0 {
				return <-answer, nil
			}
			return wire.Reply{}, context.Cause(l.ended)
		}
	}
}

func (l *line) sendAll() {
	var buf []byte
	for {
		select {
		case req := <-l.outgoing:
			buf = req.Append(buf[:0])
			err := l.conn.Queue(buf)
			if len(l.outgoing) == 0 {
				runtime.Gosched() // Callers that are about to send can share the write.
			}
			if err == nil && len(l.outgoing) == 0 {
				err = l.conn.Flush()
			}
			if err != nil {
				l.fail(lost(err))
				return
			}
		case <-l.ended.Done():
			return
		}
	}
}

func (l *line) receiveAll() {
	for {
		reply, err := receive(l.conn, 0)
		if err != nil {
			l.fail(err)
			return
		}
		l.mu.Lock()
		answer := l.waiting[reply.ID]
		delete(l.waiting, reply.ID)
		l.mu.Unlock()
		if answer != nil {
			answer <- reply
		}
	}
}

// receive returns the next reply that has a request, if one comes within the
// time, which may be zero for no limit.
func receive(conn *link.Conn, within time.Duration) (wire.Reply, error) {
	data, err := conn.Receive(link.Bounds{MaxBytes: maxReplyBytes, Idle: within, Read: within})
	if err != nil {
		return wire.Reply{}, lost(err)
	}
	reply, err := wire.ParseReply(data)
	if err != nil { // Not wrapped: the relay did not refuse anything.
		return wire.Reply{}, errors.New("it sent a malformed reply: " + printable.String(wire.ResultOf(err).Message))
	}
	reply.Result.Status = wire.Status(printable.Cut(string(reply.Result.Status), 40))
	reply.Result.Message = printable.Cut(reply.Result.Message, 400)
	switch {
	case reply.ID != 0:
		return reply, nil
	case reply.Type != wire.TypeResult || reply.Result.Status.OK():
		return wire.Reply{}, errors.New("it sent a reply to no request")
	}
	// It could not read some request, and cannot say which.
	return wire.Reply{}, reply.Result.Err()
}

func lost(err error) error {
	if e, ok := errors.AsType[websocket.CloseError](err); ok && e.Reason != "" {
		return fmt.Errorf("%w: %s", errLost, printable.String(e.Reason))
	}
	switch {
	case errors.Is(err, link.ErrTimeout), errors.Is(err, link.ErrText), errors.Is(err, link.ErrTooLong):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errLost
	}
	return fmt.Errorf("%w: %s", errLost, printable.Cut(err.Error(), 200))
}
