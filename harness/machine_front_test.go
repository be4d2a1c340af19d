package harness

// The front ends of the state machine. Those on the network write their own
// requests, so that they can send what package wire cannot.

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// directFront calls the directory itself.
type directFront struct {
	t *rapid.T
	d *impl.Directory
}

func openDirect(t *rapid.T, d *impl.Directory) frontEnd { return directFront{t, d} }

func (f directFront) publish(source int, r model.Record) wire.Result {
	if len(r.Author) != 32 || len(r.Signature) != 64 || r.Payload == nil {
		r = modelRecord(signed(0, -1, "")) // A wire.Record can be malformed only so.
	}
	publish := f.d.Publish
	if source == 1 {
		publish = func(ctx context.Context, source string, r wire.Record) (wire.Result, error) {
			return f.d.Submit(ctx, source, r).Wait(ctx)
		}
	}
	result, err := publish(context.Background(), fmt.Sprint(source), wireRecord(r))
	if result.Status.OK() != (err == nil) || result.Message == "" || err != nil && wire.ResultOf(err) != result {
		f.t.Fatalf("PUB-18: the result %+v comes with the error %v", result, err)
	}
	return result
}

func (f directFront) list(q wire.Query) (wire.Page, error) { return f.d.List(context.Background(), q) }

func (f directFront) get(a wire.PublicKey) ([]wire.Record, error) {
	return f.d.Get(context.Background(), a)
}

func (f directFront) subscribe(cursor string) (subscriber, string, error) {
	s, err := f.d.Subscribe(context.Background(), cursor)
	if err != nil {
		return nil, "", err
	}
	return directSubscriber{f.t, s}, s.Mark().Cursor, nil
}

func (directFront) close() {}

type directSubscriber struct {
	t *rapid.T
	s *impl.Subscription
}

func (s directSubscriber) take(int) []wire.Event {
	feed, err := s.s.Poll(context.Background())
	noError(s.t, err)
	return feed.Events
}

func (directSubscriber) close() {}

func noError(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// behindProxy lets a test on loopback speak for any source.
var behindProxy = relay.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}

// sourceHeader names a source by a documentation address, which is never dialled.
func sourceHeader(source int) http.Header {
	return http.Header{"X-Forwarded-For": {fmt.Sprintf("192.0.2.%d", source)}}
}

func looseRecord(r model.Record) map[string]any {
	return map[string]any{"authorPubkey": r.Author, "timestamp": r.Timestamp, "payload": r.Payload, "signature": r.Signature}
}

// patience ends a read that would otherwise hang a failing test.
const patience = 30 * time.Second

// A rawSocket is a WebSocket to /v1/ws with no client in between.
type rawSocket struct {
	t tester
	*websocket.Conn
}

func dialSocket(t tester, base string, header http.Header) rawSocket {
	t.Helper()
	conn, _, err := websocket.Dial(context.Background(), base+"/v1/ws", &websocket.DialOptions{HTTPHeader: header})
	noError(t, err)
	conn.SetReadLimit(-1)
	s := rawSocket{t, conn}
	t.Cleanup(s.close)
	return s
}

// send takes a wire.Request, the bytes of a message, or a value to encode.
func (s rawSocket) send(message any) {
	s.t.Helper()
	data, isBytes := message.([]byte)
	if r, ok := message.(wire.Request); ok {
		data = r.Append(nil)
	} else if !isBytes {
		data, _ = cbor.Marshal(message)
	}
	noError(s.t, s.Write(context.Background(), websocket.MessageBinary, data))
}

func (s rawSocket) receive() wire.Reply {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, data, err := s.Read(ctx)
	noError(s.t, err)
	reply, err := wire.ParseReply(data)
	noError(s.t, err)
	return reply
}

func (s rawSocket) call(message any) wire.Reply {
	s.t.Helper()
	s.send(message)
	return s.receive()
}

func (s rawSocket) take(n int) (events []wire.Event) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); len(events) < n && time.Now().Before(deadline); {
		events = append(events, s.receive().Feed.Events...)
	}
	return events
}

func (s rawSocket) close() { _ = s.CloseNow() }

// socketFront is SPEC.md, section 9, with a connection for each source.
type socketFront struct {
	t       *rapid.T
	url     string
	stop    func()
	sockets map[int]rawSocket
	lastID  int64
}

func openWebSocket(t *rapid.T, d *impl.Directory) frontEnd {
	f := &socketFront{t: t, sockets: map[int]rawSocket{}}
	f.url, f.stop = startRelay(t, d, behindProxy)
	return f
}

func (f *socketFront) socket(source int) rawSocket {
	if _, ok := f.sockets[source]; !ok {
		f.sockets[source] = dialSocket(f.t, f.url, sourceHeader(source))
	}
	return f.sockets[source]
}

// call also checks SUB-3: a push would be taken for the reply.
func (f *socketFront) call(s rawSocket, request map[string]any, want wire.Type) (wire.Reply, error) {
	f.lastID++
	request["id"] = f.lastID
	reply := s.call(request)
	same(f.t, "WS-1: the id", f.lastID, reply.ID)
	if reply.Type == wire.TypeResult && !reply.Result.Status.OK() {
		return reply, reply.Result.Err()
	}
	same(f.t, "WS-2, WS-3, SUB-3: the type", want, reply.Type)
	return reply, nil
}

func (f *socketFront) publish(source int, r model.Record) wire.Result {
	reply, _ := f.call(f.socket(source), map[string]any{"type": "publish", "record": looseRecord(r)}, wire.TypeResult)
	return reply.Result
}

func (f *socketFront) list(q wire.Query) (wire.Page, error) {
	reply, err := f.call(f.socket(0), map[string]any{"type": "list", "since": q.Since, "cursor": q.Cursor, "limit": q.Limit}, wire.TypePage)
	return reply.Page, err
}

func (f *socketFront) get(a wire.PublicKey) ([]wire.Record, error) {
	reply, err := f.call(f.socket(0), map[string]any{"type": "get", "authorPubkey": a[:]}, wire.TypeRecords)
	return reply.Records, err
}

func (f *socketFront) subscribe(cursor string) (subscriber, string, error) {
	s := dialSocket(f.t, f.url, nil)
	reply, err := f.call(s, map[string]any{"type": "subscribe", "cursor": cursor}, wire.TypeFeed)
	if err != nil {
		s.close()
	}
	same(f.t, "WS-5: events in the first feed", 0, len(reply.Feed.Events))
	return s, reply.Feed.Cursor, err
}

func (f *socketFront) close() {
	for _, s := range f.sockets {
		s.close()
	}
	f.stop()
}

// httpFront is SPEC.md, section 10. It takes the four pairs of encodings in turn.
type httpFront struct {
	t      *rapid.T
	url    string
	stop   func()
	client *http.Client
	calls  int
}

func openHTTP(t *rapid.T, d *impl.Directory) frontEnd {
	f := &httpFront{t: t, client: &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	f.url, f.stop = startRelay(t, d, behindProxy)
	return f
}

// An httpBody has the members of every answer.
type httpBody struct {
	Status            wire.Status   `json:"status"`
	Message           string        `json:"message"`
	Now               int64         `json:"now"`
	ToleranceSeconds  int64         `json:"toleranceSeconds"`
	HeldTimestamp     int64         `json:"heldTimestamp"`
	RetryAfterSeconds int64         `json:"retryAfterSeconds"`
	Records           []wire.Record `json:"records"`
	Cursor            string        `json:"cursor"`
	More              bool          `json:"more"`
}

func (b httpBody) result() wire.Result {
	return wire.Result{
		Status: b.Status, Message: b.Message, Now: b.Now, ToleranceSeconds: b.ToleranceSeconds,
		HeldTimestamp: b.HeldTimestamp, RetryAfterSeconds: b.RetryAfterSeconds,
	}
}

var codeOfStatus = map[wire.Status]int{
	"": 200, "stored": 200, "duplicate": 200, "malformed": 400, "bad_timestamp": 400, "bad_signature": 400,
	"stale": 409, "too_large": 413, "rate_limited": 429, "disabled": 503, "unavailable": 503, "full": 507,
}

func (f *httpFront) send(method, path string, header http.Header, body []byte) *http.Response {
	request, err := http.NewRequest(method, f.url+path, bytes.NewReader(body))
	noError(f.t, err)
	request.Header = header
	if f.calls++; f.calls&1 == 1 {
		header.Set("Accept", "application/cbor")
	}
	response, err := f.client.Do(request)
	noError(f.t, err)
	return response
}

func (f *httpFront) decode(response *http.Response) (b httpBody, err error) {
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	noError(f.t, err)
	kind, unmarshal := "application/json", json.Unmarshal
	if response.Request.Header.Get("Accept") != "" {
		kind, unmarshal = "application/cbor", cbor.Unmarshal
	}
	same(f.t, "HTTP-2", kind, response.Header.Get("Content-Type"))
	noError(f.t, unmarshal(data, &b))

	code := codeOfStatus[b.Status]
	if b.Status == "" && b.Cursor == "" && len(b.Records) == 0 {
		code = 404
	}
	same(f.t, "HTTP-1: the code", code, response.StatusCode)
	same(f.t, "HTTP-1: whether there are records", b.Status == "", b.Records != nil)
	if b.Status == "" {
		return b, nil
	}
	return b, b.result().Err()
}

func (f *httpFront) publish(source int, r model.Record) wire.Result {
	header, members := sourceHeader(source), looseRecord(r)
	var body []byte
	if f.calls&2 == 0 {
		header.Set("Content-Type", "application/cbor")
		body, _ = cbor.Marshal(members)
	} else {
		members["authorPubkey"], members["signature"] = hex.EncodeToString(r.Author), hex.EncodeToString(r.Signature)
		body, _ = json.Marshal(members)
	}
	b, _ := f.decode(f.send("POST", "/v1/records", header, body))
	return b.result()
}

func (f *httpFront) list(q wire.Query) (wire.Page, error) {
	path := fmt.Sprintf("/v1/records?since=%d&cursor=%s&limit=%d", q.Since, url.QueryEscape(q.Cursor), q.Limit)
	b, err := f.decode(f.send("GET", path, http.Header{}, nil))
	return wire.Page{Records: b.Records, Cursor: b.Cursor, More: b.More}, err
}

func (f *httpFront) get(a wire.PublicKey) ([]wire.Record, error) {
	b, err := f.decode(f.send("GET", "/v1/records/"+a.String(), http.Header{}, nil))
	return b.Records, err
}

// subscribe is HTTP-3.
func (f *httpFront) subscribe(cursor string) (subscriber, string, error) {
	header, parameter := http.Header{}, cursor
	if cursor != "" && f.calls&2 == 0 {
		header.Set("Last-Event-ID", cursor)
		parameter = wire.Start
	}
	response := f.send("GET", "/v1/subscribe?cursor="+parameter, header, nil)
	if response.StatusCode != 200 {
		_, err := f.decode(response)
		return nil, "", err
	}
	same(f.t, "HTTP-3", "text/event-stream", response.Header.Get("Content-Type"))
	s := &eventStream{f.t, response.Body, bufio.NewScanner(response.Body)}
	first := s.block()
	same(f.t, "HTTP-3: data in the first block", "", first["data"])
	return s, first["id"], nil
}

func (f *httpFront) close() {
	f.client.CloseIdleConnections()
	f.stop()
}

type eventStream struct {
	t     tester
	body  io.Closer
	lines *bufio.Scanner
}

// block returns the fields up to the next blank line; a comment has the name "".
func (s *eventStream) block() map[string]string {
	s.t.Helper()
	fields := map[string]string{}
	for s.lines.Scan() {
		if s.lines.Text() == "" {
			return fields
		}
		name, value, _ := strings.Cut(s.lines.Text(), ":")
		fields[name] = strings.TrimPrefix(value, " ")
	}
	s.t.Fatalf("HTTP-3: the stream ended: %v", s.lines.Err())
	return nil
}

func (s *eventStream) take(n int) (events []wire.Event) {
	for len(events) < n {
		if fields := s.block(); fields["data"] != "" {
			e := wire.Event{Cursor: fields["id"]}
			noError(s.t, json.Unmarshal([]byte(fields["data"]), &e.Record))
			events = append(events, e)
		}
	}
	return events
}

func (s *eventStream) close() { _ = s.body.Close() }
