package blackbox

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// A socket is one WebSocket to the relay. It closes with its trial, at the latest.
type socket struct {
	t      *trial
	conn   *websocket.Conn // nil if an eager client was refused as unavailable
	closed sync.Once
}

func (c client) dial(header ...string) *socket {
	s := &socket{t: c.t}
	c.persist(func() bool {
		ctx, cancel := context.WithTimeout(c.t.ctx, c.t.timeout)
		defer cancel()
		conn, resp, err := websocket.Dial(ctx, c.base.JoinPath("/v1/ws").String(), &websocket.DialOptions{HTTPClient: c.httpClient(), HTTPHeader: c.header(header...)})
		if err != nil && resp != nil && resp.StatusCode == http.StatusServiceUnavailable {
			return true
		}
		c.t.answered(err)
		conn.SetReadLimit(maxReply)
		s.conn = conn
		c.t.held.Add(1)
		context.AfterFunc(c.t.ctx, s.close)
		return false
	})
	return s
}

func (s *socket) close() {
	if s.conn != nil {
		s.closed.Do(func() { s.t.held.Add(-1) })
		_ = s.conn.CloseNow()
	}
}

func (s *socket) write(kind websocket.MessageType, message []byte) error {
	ctx, cancel := context.WithTimeout(s.t.ctx, s.t.timeout)
	defer cancel()
	return s.conn.Write(ctx, kind, message)
}

func (s *socket) send(r wire.Request) { s.t.answered(s.write(websocket.MessageBinary, r.Append(nil))) }

// next waits for a message for as long as ctx lasts.
func (s *socket) next(ctx context.Context) wire.Reply {
	kind, data, err := s.conn.Read(ctx)
	s.t.answered(err)
	if kind != websocket.MessageBinary {
		s.t.reject(&conform.Failure{Rules: []string{"WS-1"}, Problem: "the relay sent a text message", Actual: string(data)})
	}
	reply, f := conform.ReadReply(data)
	s.t.reject(f)
	s.t.checkMembers(reply.Result)
	return reply
}

func (s *socket) read() wire.Reply {
	ctx, cancel := context.WithTimeout(s.t.ctx, s.t.timeout)
	defer cancel()
	return s.next(ctx)
}

// reply reads a message that the check cannot ask for again.
func (s *socket) reply() wire.Reply {
	reply := s.read()
	if reply.Result.Status == wire.Unavailable {
		s.t.postpone(noVerdict)
	}
	return reply
}

const noVerdict = "the relay answered unavailable, which is no verdict"

// exchange sends a message that can be repeated, until it has a verdict.
func (s *socket) exchange(kind websocket.MessageType, message []byte) (reply wire.Reply) {
	client{t: s.t}.persist(func() bool {
		s.t.answered(s.write(kind, message))
		reply = s.read()
		return reply.Result.Status == wire.Unavailable
	})
	return reply
}

// closeCode waits for the relay to close the connection. It is -1 if no code was given.
func (s *socket) closeCode() websocket.StatusCode {
	ctx, cancel := context.WithTimeout(s.t.ctx, s.t.timeout)
	defer cancel()
	_, _, err := s.conn.Read(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		s.t.answered(err)
	}
	return websocket.CloseStatus(err)
}

// pipeline sends requests without waiting, and requires their ids back in order.
func (s *socket) pipeline(requests []wire.Request) []wire.Reply {
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for _, r := range requests {
			if s.write(websocket.MessageBinary, r.Append(nil)) != nil {
				return // Reading will fail too.
			}
		}
	})
	var replies []wire.Reply
	var want, got []int64
	for _, r := range requests {
		reply := s.read()
		if reply.Result.Status == wire.Unavailable {
			if s.t.retry && len(requests) > 1 {
				s.t.skip("the relay's limits leave one connection no room for %d requests at once", len(requests))
			}
			s.t.postpone(noVerdict)
		}
		replies, want, got = append(replies, reply), append(want, r.ID), append(got, reply.ID)
	}
	s.t.expect("WS-4 WS-1", "order of the replies' ids", want, got)
	return replies
}

func (c client) callSocket(r wire.Request) wire.Reply {
	s := c.socket
	if s == nil {
		if s = c.dial(); s.conn == nil {
			return wire.Reply{Type: wire.TypeResult, Result: wire.Result{Status: wire.Unavailable}}
		}
		defer s.close()
	}
	r.ID = cmp.Or(r.ID, 7)
	s.send(r)
	reply := s.read()
	if reply.Type == wire.TypeFeed && r.Type != wire.TypeSubscribe {
		c.t.fail("SUB-3", "a feed came on a connection that has not subscribed")
	}
	if reply.Result.Status != wire.Unavailable {
		c.t.expect("WS-1", "id", r.ID, reply.ID)
	}
	return reply
}
