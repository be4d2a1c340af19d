package linear

// The three ways in which the clients of a history reach the directory.

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

// A route is one client's way to the directory.
type route interface {
	// send makes the calls as one pipeline, and gives answered each reply that
	// comes before ctx ends.
	send(ctx context.Context, calls []*Call, answered func(*Call, wire.Reply)) error
	// follow subscribes, and gives pushed each event until it returns false.
	follow(ctx context.Context, cursor string, pushed func(wire.Event) bool) error
}

type directRoute struct{ d *impl.Directory }

func (r directRoute) send(ctx context.Context, calls []*Call, answered func(*Call, wire.Reply)) error {
	var reply wire.Reply
	var err error
	switch c := calls[0]; {
	case c.Type == wire.TypeGet:
		reply.Records, err = r.d.Get(ctx, c.Author)
	case c.Type == wire.TypeList:
		reply.Page, err = r.d.List(ctx, wire.Query{Since: c.Since, Cursor: c.Cursor, Limit: c.Limit})
	case c.Type == replicate:
		var records []wire.Record
		for _, c := range calls {
			records = append(records, c.Record)
		}
		results, _ := r.d.Replicate(ctx, records...)
		for i, c := range calls {
			answered(c, wire.Reply{Result: results[i]})
		}
		return nil
	case len(calls) == 1:
		reply.Result, _ = r.d.Publish(ctx, c.source, c.Record)
	default:
		var pending []*impl.Pending
		for _, c := range calls {
			pending = append(pending, r.d.Submit(ctx, c.source, c.Record))
		}
		for i, c := range calls {
			reply.Result, _ = pending[i].Wait(ctx)
			answered(c, reply)
		}
		return nil
	}
	if err != nil {
		reply.Result = wire.ResultOf(err)
	}
	answered(calls[0], reply)
	return nil
}

func (r directRoute) follow(ctx context.Context, cursor string, pushed func(wire.Event) bool) error {
	s, err := r.d.Subscribe(ctx, cursor)
	for err == nil {
		var feed wire.Feed
		feed, err = s.Next(ctx)
		for _, e := range feed.Events {
			if !pushed(e) {
				return nil
			}
		}
	}
	return err
}

// httpRoute names its source as a trusted proxy would (RATE-3).
type httpRoute struct {
	client      *http.Client
	url, source string
}

func (r httpRoute) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, method, r.url+path, bytes.NewReader(body))
	request.Header.Set("X-Forwarded-For", r.source)
	return r.client.Do(request)
}

func (r httpRoute) send(ctx context.Context, calls []*Call, answered func(*Call, wire.Reply)) error {
	c, method, path, body := calls[0], "GET", "/v1/records", []byte(nil)
	switch c.Type {
	case wire.TypeGet:
		path += "/" + c.Author.String()
	case wire.TypeList:
		path += fmt.Sprintf("?since=%d&cursor=%s&limit=%d", c.Since, c.Cursor, c.Limit)
	default:
		method = "POST"
		body, _ = c.Record.MarshalJSON()
	}
	response, err := r.do(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		wire.Result
		wire.Page
	}
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	} else if err := json.Unmarshal(body, &answer); err != nil {
		return err
	}
	answered(c, wire.Reply{Result: answer.Result, Page: answer.Page, Records: answer.Records})
	return nil
}

func (r httpRoute) follow(ctx context.Context, cursor string, pushed func(wire.Event) bool) error {
	response, err := r.do(ctx, "GET", "/v1/subscribe?cursor="+cursor, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var e wire.Event
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
		case "id":
			e.Cursor = value
		case "data":
			if err := e.Record.UnmarshalJSON([]byte(value)); err != nil || !pushed(e) {
				return err
			}
		}
	}
	return io.ErrUnexpectedEOF
}

// socketRoute cuts its connection when a call's context ends.
type socketRoute struct {
	httpRoute
	conn *websocket.Conn
}

func (r *socketRoute) close() {
	if r.conn != nil {
		_ = r.conn.CloseNow()
		r.conn = nil
	}
}

func (r *socketRoute) write(ctx context.Context, request wire.Request) (err error) {
	if r.conn == nil {
		options := &websocket.DialOptions{HTTPClient: r.client, HTTPHeader: http.Header{"X-Forwarded-For": {r.source}}}
		if r.conn, _, err = websocket.Dial(context.WithoutCancel(ctx), r.url+"/v1/ws", options); err != nil {
			return err
		}
	}
	return r.conn.Write(ctx, websocket.MessageBinary, request.Append(nil))
}

func (r *socketRoute) read(ctx context.Context, id int64) (wire.Reply, error) {
	_, data, err := r.conn.Read(ctx)
	if err != nil {
		return wire.Reply{}, err
	}
	reply, err := wire.ParseReply(data)
	if err == nil && reply.ID != id {
		err = fmt.Errorf("WS-4: the reply to %d came in place of the reply to %d", reply.ID, id)
	}
	return reply, err
}

func (r *socketRoute) send(ctx context.Context, calls []*Call, answered func(*Call, wire.Reply)) error {
	if _, mayEnd := ctx.Deadline(); mayEnd {
		defer r.close()
	}
	for i, c := range calls {
		request := c.Request
		request.ID = int64(i + 1)
		if err := r.write(ctx, request); err != nil {
			return err
		}
	}
	for i, c := range calls {
		reply, err := r.read(ctx, int64(i+1))
		if err != nil {
			return err
		}
		answered(c, reply)
	}
	return nil
}

func (r *socketRoute) follow(ctx context.Context, cursor string, pushed func(wire.Event) bool) error {
	defer r.close()
	err := r.write(ctx, wire.Request{ID: 1, Type: wire.TypeSubscribe, Cursor: cursor})
	for err == nil {
		var reply wire.Reply
		reply, err = r.read(ctx, 1)
		for _, e := range reply.Feed.Events {
			if !pushed(e) {
				return nil
			}
		}
	}
	return err
}
