package blackbox

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// A stream is a subscription, on a WebSocket or as server-sent events. It is
// read in the background until it is closed, or its trial ends.
type stream struct {
	c       client
	first   wire.Feed // with only a cursor, for server-sent events
	refused bool      // as unavailable, which only an eager client takes
	close   func()

	events chan event             // closed when the stream ends
	ended  *stop                  // why; set before that
	signs  atomic.Int64           // messages and lines of any kind
	stands atomic.Pointer[string] // the cursor that the relay gave last
	resume chan struct{}          // reading waits until this is closed
}

// An event has, from a WebSocket, the feed of which it is the last.
type event struct {
	wire.Event
	ends *wire.Feed
}

func (c client) subscribe(cursor string, header ...string) *stream {
	s := c.stalled(wire.Request{Cursor: cursor}, header...)
	close(s.resume)
	return s
}

// stalled subscribes, and then reads nothing until resume is closed.
func (c client) stalled(r wire.Request, header ...string) *stream {
	r.ID, r.Type = 5, wire.TypeSubscribe
	c.note("%s%s", c.t.describe(r), showHeader(header))
	ctx, cancel := context.WithCancel(c.t.ctx)
	s := &stream{c: c, close: cancel, events: make(chan event, 4096), resume: make(chan struct{})}
	var read func()
	c.persist(func() bool {
		if c.route == overSocket {
			read = s.openSocket(ctx, r)
		} else {
			read = s.openEvents(ctx, r, header)
		}
		s.refused = read == nil
		return s.refused
	})
	if !s.refused {
		go func() {
			defer close(s.events)
			select {
			case <-s.resume:
				s.ended = c.t.try(read)
			case <-ctx.Done():
			}
		}()
	}
	return s
}

func (s *stream) deliver(ctx context.Context, e event) {
	select {
	case s.events <- e:
	case <-ctx.Done():
		s.c.t.answered(ctx.Err())
	}
}

// openSocket returns what reads the rest, or nil if the relay is unavailable.
func (s *stream) openSocket(ctx context.Context, r wire.Request) func() {
	t, socket := s.c.t, s.c.eagerly().dial()
	if socket.conn == nil {
		return nil
	}
	context.AfterFunc(ctx, socket.close)
	socket.send(r)
	reply := socket.read()
	if reply.Result.Status == wire.Unavailable {
		socket.close()
		return nil
	}
	t.expect("", "reply to subscribe", wire.TypeFeed, kind(reply))
	t.expect("WS-1", "id", r.ID, reply.ID)
	t.expect("WS-5", "number of events in the first feed", 0, len(reply.Feed.Events))
	s.first = reply.Feed
	s.stands.Store(&s.first.Cursor)
	return func() {
		for {
			reply := socket.next(ctx)
			if reply.Type == wire.TypeResult && reply.ID == r.ID {
				t.answered(io.EOF) // WS-5 lets the relay end it so.
			}
			t.expect("WS-5", "message on a subscription", wire.TypeFeed, kind(reply))
			t.expect("WS-1 WS-5", "id of a feed", r.ID, reply.ID)
			t.expect("WS-3", "epoch, which the first feed gave", s.first.Epoch, reply.Feed.Epoch)
			s.signs.Add(1)
			s.stands.Store(&reply.Feed.Cursor)
			for i, e := range reply.Feed.Events {
				next := event{Event: e}
				if i == len(reply.Feed.Events)-1 {
					next.ends = &reply.Feed
				}
				s.deliver(ctx, next)
			}
		}
	}
}

func (s *stream) openEvents(ctx context.Context, r wire.Request, header []string) func() {
	t := s.c.t
	ctx, cancel := context.WithCancelCause(ctx)
	opening := time.AfterFunc(t.timeout, func() { cancel(context.DeadlineExceeded) })
	defer opening.Stop()
	resp := s.c.open(ctx, "GET", "/v1/subscribe?"+query(r), nil, append(header, "Accept", "text/event-stream")...)
	context.AfterFunc(ctx, func() { _ = resp.Body.Close() })
	head := response{code: resp.StatusCode, header: resp.Header}
	if resp.StatusCode == http.StatusServiceUnavailable && t.readResponse(resp).unavailable() {
		return nil
	}
	t.expect("HTTP-3", "code of the event stream", 200, head.code)
	t.expect("HTTP-3", "Content-Type", "text/event-stream", head.mediaType())
	t.held.Add(1)
	context.AfterFunc(ctx, func() { t.held.Add(-1) })
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 1<<20)
	opener := s.nextBlock(lines)
	if _, raises := opener["data"]; raises {
		t.expect("HTTP-3", "first block", "one with no data", opener)
	}
	s.first.Cursor = opener["id"]
	return func() {
		for {
			block := s.nextBlock(lines)
			if data, raises := block["data"]; raises {
				t.expect("HTTP-3", "type of an event", "message", cmp.Or(block["event"], "message"))
				record, f := conform.ReadJSONRecord([]byte(data))
				t.reject(f)
				s.deliver(ctx, event{Event: wire.Event{Cursor: block["id"], Record: record}})
			}
		}
	}
}

// nextBlock reads, as a browser does, the next block that has an id or data.
func (s *stream) nextBlock(lines *bufio.Scanner) map[string]string {
	block := map[string]string{}
	for lines.Scan() {
		s.signs.Add(1)
		name, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		_, hasID := block["id"]
		earlier, hasData := block["data"]
		switch {
		case lines.Text() == "" && (hasID || hasData):
			if !conform.IsCursor(block["id"]) {
				s.c.t.expect("HTTP-3", "block", "one with a cursor as its id", block)
			}
			s.stands.Store(new(block["id"]))
			return block
		case lines.Text() == "":
			clear(block)
		case name == "data" && hasData:
			block[name] = earlier + "\n" + value
		case name == "id", name == "data", name == "event":
			block[name] = value
		}
	}
	s.c.t.answered(cmp.Or(lines.Err(), io.EOF))
	return nil
}

// next waits for the next record. what says which one is due.
func (s *stream) next(rules, what string) event {
	t := s.c.t
	select {
	case e, ok := <-s.events:
		if !ok {
			s.failed()
		}
		return e
	case <-time.After(t.timeout):
		t.fail(rules, "%s did not come on the %s subscription within %v", what, s.c.route, t.timeout)
	}
	return event{}
}

// failed ends the check as the stream ended.
func (s *stream) failed() {
	if s.ended == nil {
		panic(outOfTime)
	}
	panic(s.ended)
}

// expect requires that these records come next, and returns their events.
func (s *stream) expect(rules string, want ...wire.Record) []event {
	t := s.c.t
	var events []event
	for i, r := range want {
		e := s.next(rules, t.label(r))
		events = append(events, e)
		if !same(r, e.Record) {
			if i > 0 {
				s.c.note("pushed %s", t.brief(want[:i]))
			}
			t.expect(rules, "record pushed on the "+string(s.c.route)+" subscription", t.label(r), t.label(e.Record))
		}
	}
	s.c.note("pushed %s", t.brief(want))
	return events
}

// until returns the records that come before last.
func (s *stream) until(rules string, last wire.Record) (records []wire.Record) {
	for {
		e := s.next(rules, s.c.t.label(last))
		if same(e.Record, last) {
			s.c.note("pushed %s", s.c.t.brief(append(records[:len(records):len(records)], last)))
			return records
		}
		if records = append(records, e.Record); len(records) > 100_000 {
			s.c.t.fail(rules, "100,000 records came, and not %s", s.c.t.label(last))
		}
	}
}

// drain returns the records that have come so far, and whether more can.
func (s *stream) drain() (records []wire.Record, open bool) {
	for {
		select {
		case e, ok := <-s.events:
			if !ok {
				return records, false
			}
			records = append(records, e.Record)
		default:
			return records, true
		}
	}
}

// within reports whether done comes true before limit. It counts only its own
// pauses, and between them waits for the relay, so a slow machine gets longer.
func (c client) within(limit time.Duration, done func() bool) bool {
	pause := 5 * time.Millisecond
	for waited := time.Duration(0); !done(); waited += pause {
		if waited >= limit {
			return false
		}
		pause = min(2*pause, 500*time.Millisecond)
		c.t.sleep(pause)
		if pause == 500*time.Millisecond {
			c.quietly().eagerly().fetch("GET", "/healthz", nil)
		}
	}
	return true
}

// pause lets time pass that the relay had the use of.
func (c client) pause(d time.Duration) { c.within(d, func() bool { return false }) }
