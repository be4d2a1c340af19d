package machine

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
	"net/url"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// DirectFront calls the directory itself.
type DirectFront struct {
	T         *rapid.T
	Directory *impl.Directory
}

func OpenDirect(t *rapid.T, d *impl.Directory) FrontEnd { return DirectFront{t, d} }

func (f DirectFront) Publish(source int, r model.Record) wire.Result {
	if len(r.Author) != 32 || len(r.Signature) != 64 || r.Payload == nil {
		r = convert.ModelRecord(rig.Signed(0, -1, "")) // A wire.Record can be malformed only so.
	}
	publish := f.Directory.Publish
	if source == 1 {
		publish = func(ctx context.Context, source string, r wire.Record) (wire.Result, error) {
			return f.Directory.Submit(ctx, source, r).Wait(ctx)
		}
	}
	result, err := publish(context.Background(), rig.Source(source), convert.WireRecord(r))
	if result.Status.OK() != (err == nil) || result.Message == "" || err != nil && wire.ResultOf(err) != result {
		f.T.Fatalf("PUB-18: the result %+v comes with the error %v", result, err)
	}
	return result
}

func (f DirectFront) list(q wire.Query) (wire.Page, error) {
	return f.Directory.List(context.Background(), q)
}

func (f DirectFront) get(a wire.PublicKey) ([]wire.Record, error) {
	return f.Directory.Get(context.Background(), a)
}

func (f DirectFront) Subscribe(cursor string, authors ...wire.PublicKey) (Subscriber, string, error) {
	s, err := f.Directory.Subscribe(context.Background(), cursor, authors...)
	if err != nil {
		return nil, "", err
	}
	return directSubscriber{f.T, s}, s.Mark().Cursor, nil
}

func (DirectFront) Close() {}

type directSubscriber struct {
	t *rapid.T
	s *impl.Subscription
}

func (s directSubscriber) Take(int) []wire.Event {
	feed, err := s.s.Poll(context.Background())
	fatal.If(s.t, err)
	return feed.Events
}

func (directSubscriber) Close() {}

func LooseRecord(r model.Record) map[string]any {
	return map[string]any{"authorPubkey": r.Author, "timestamp": r.Timestamp, "payload": r.Payload, "signature": r.Signature}
}

// socketFront is SPEC.md, section 9, with a connection for each source.
type socketFront struct {
	t       *rapid.T
	url     string
	stop    func()
	sockets map[int]rig.RawSocket
	lastID  int64
}

func OpenWebSocket(t *rapid.T, d *impl.Directory) FrontEnd {
	f := &socketFront{t: t, sockets: map[int]rig.RawSocket{}}
	f.url, f.stop = rig.StartRelay(t, d, rig.BehindProxy)
	return f
}

func (f *socketFront) socket(source int) rig.RawSocket {
	if _, ok := f.sockets[source]; !ok {
		f.sockets[source] = rig.DialSocket(f.t, f.url, rig.SourceHeader(source))
	}
	return f.sockets[source]
}

// call also checks SUB-3: a push would be taken for the reply.
func (f *socketFront) call(s rig.RawSocket, request map[string]any, want wire.Type) (wire.Reply, error) {
	f.lastID++
	request["id"] = f.lastID
	reply := s.Call(request)
	Same(f.t, "WS-1: the id", f.lastID, reply.ID)
	if reply.Type == wire.TypeResult && !reply.Result.Status.OK() {
		return reply, reply.Result.Err()
	}
	Same(f.t, "WS-2, WS-3, SUB-3: the type", want, reply.Type)
	return reply, nil
}

func (f *socketFront) Publish(source int, r model.Record) wire.Result {
	reply, _ := f.call(f.socket(source), map[string]any{"type": "publish", "record": LooseRecord(r)}, wire.TypeResult)
	return reply.Result
}

func withAuthors(request map[string]any, authors []wire.PublicKey) map[string]any {
	if len(authors) > 0 {
		request["authors"] = authors
	}
	return request
}

func (f *socketFront) list(q wire.Query) (wire.Page, error) {
	reply, err := f.call(f.socket(0), withAuthors(map[string]any{"type": "list", "since": q.Since, "cursor": q.Cursor, "limit": q.Limit}, q.Authors), wire.TypePage)
	return reply.Page, err
}

func (f *socketFront) get(a wire.PublicKey) ([]wire.Record, error) {
	reply, err := f.call(f.socket(0), map[string]any{"type": "get", "authorPubkey": a[:]}, wire.TypeRecords)
	return reply.Records, err
}

func (f *socketFront) Subscribe(cursor string, authors ...wire.PublicKey) (Subscriber, string, error) {
	s := rig.DialSocket(f.t, f.url, nil)
	reply, err := f.call(s, withAuthors(map[string]any{"type": "subscribe", "cursor": cursor}, authors), wire.TypeFeed)
	if err != nil {
		s.Close()
	}
	Same(f.t, "WS-5: events in the first feed", 0, len(reply.Feed.Events))
	return s, reply.Feed.Cursor, err
}

func (f *socketFront) Close() {
	for _, s := range f.sockets {
		s.Close()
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

func OpenHTTP(t *rapid.T, d *impl.Directory) FrontEnd {
	f := &httpFront{t: t, client: &http.Client{Transport: &http.Transport{}, Timeout: rig.Patience}}
	f.url, f.stop = rig.StartRelay(t, d, rig.BehindProxy)
	return f
}

// An HTTPBody has the members of every answer.
type HTTPBody struct {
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

func (b HTTPBody) Result() wire.Result {
	return wire.Result{
		Status: b.Status, Message: b.Message, Now: b.Now, ToleranceSeconds: b.ToleranceSeconds,
		HeldTimestamp: b.HeldTimestamp, RetryAfterSeconds: b.RetryAfterSeconds,
	}
}

var codeOfStatus = map[wire.Status]int{
	"": 200, "stored": 200, "duplicate": 200, "malformed": 400, "bad_timestamp": 400, "bad_signature": 400,
	"stale": 409, "too_large": 413, "rate_limited": 429, "disabled": 503, "unavailable": 503, "full": 507,
	"blocked": 403, "over_share": 507,
}

func (f *httpFront) send(method, path string, header http.Header, body []byte) *http.Response {
	request, err := http.NewRequest(method, f.url+path, bytes.NewReader(body))
	fatal.If(f.t, err)
	request.Header = header
	if f.calls++; f.calls&1 == 1 {
		header.Set("Accept", "application/cbor")
	}
	response, err := f.client.Do(request)
	fatal.If(f.t, err)
	return response
}

func (f *httpFront) decode(response *http.Response) (b HTTPBody, err error) {
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	fatal.If(f.t, err)
	kind, unmarshal := "application/json", json.Unmarshal
	if response.Request.Header.Get("Accept") != "" {
		kind, unmarshal = "application/cbor", cbor.Unmarshal
	}
	Same(f.t, "HTTP-2", kind, response.Header.Get("Content-Type"))
	fatal.If(f.t, unmarshal(data, &b))

	code := codeOfStatus[b.Status]
	if b.Status == "" && b.Cursor == "" && len(b.Records) == 0 {
		code = 404
	}
	Same(f.t, "HTTP-1: the code", code, response.StatusCode)
	Same(f.t, "HTTP-1: whether there are records", b.Status == "", b.Records != nil)
	if b.Status == "" {
		return b, nil
	}
	return b, b.Result().Err()
}

func (f *httpFront) Publish(source int, r model.Record) wire.Result {
	header, members := rig.SourceHeader(source), LooseRecord(r)
	var body []byte
	if f.calls&2 == 0 {
		header.Set("Content-Type", "application/cbor")
		body, _ = cbor.Marshal(members)
	} else {
		members["authorPubkey"], members["signature"] = hex.EncodeToString(r.Author), hex.EncodeToString(r.Signature)
		body, _ = json.Marshal(members)
	}
	b, _ := f.decode(f.send("POST", "/v1/records", header, body))
	return b.Result()
}

func authorsParameter(authors []wire.PublicKey) string {
	var keys []string
	for _, author := range authors {
		keys = append(keys, author.String())
	}
	return "&authors=" + strings.Join(keys, ",")
}

func (f *httpFront) list(q wire.Query) (wire.Page, error) {
	path := fmt.Sprintf("/v1/records?since=%d&cursor=%s&limit=%d", q.Since, url.QueryEscape(q.Cursor), q.Limit) + authorsParameter(q.Authors)
	b, err := f.decode(f.send("GET", path, http.Header{}, nil))
	return wire.Page{Records: b.Records, Cursor: b.Cursor, More: b.More}, err
}

func (f *httpFront) get(a wire.PublicKey) ([]wire.Record, error) {
	b, err := f.decode(f.send("GET", "/v1/records/"+a.String(), http.Header{}, nil))
	return b.Records, err
}

// Subscribe is HTTP-3.
func (f *httpFront) Subscribe(cursor string, authors ...wire.PublicKey) (Subscriber, string, error) {
	header, parameter := http.Header{}, cursor
	if cursor != "" && f.calls&2 == 0 {
		header.Set("Last-Event-ID", cursor)
		parameter = wire.Start
	}
	response := f.send("GET", "/v1/subscribe?cursor="+parameter+authorsParameter(authors), header, nil)
	if response.StatusCode != 200 {
		_, err := f.decode(response)
		return nil, "", err
	}
	Same(f.t, "HTTP-3", "text/event-stream", response.Header.Get("Content-Type"))
	s := &EventStream{f.t, response.Body, bufio.NewScanner(response.Body)}
	first := s.Block()
	Same(f.t, "HTTP-3: data in the first block", "", first["data"])
	return s, first["id"], nil
}

func (f *httpFront) Close() {
	f.client.CloseIdleConnections()
	f.stop()
}

type EventStream struct {
	T     fatal.T
	Body  io.Closer
	Lines *bufio.Scanner
}

// Block returns the fields up to the next blank line; a comment has the name "".
func (s *EventStream) Block() map[string]string {
	s.T.Helper()
	fields := map[string]string{}
	for s.Lines.Scan() {
		if s.Lines.Text() == "" {
			return fields
		}
		name, value, _ := strings.Cut(s.Lines.Text(), ":")
		fields[name] = strings.TrimPrefix(value, " ")
	}
	s.T.Fatalf("HTTP-3: the stream ended: %v", s.Lines.Err())
	return nil
}

func (s *EventStream) Take(n int) (events []wire.Event) {
	for len(events) < n {
		if fields := s.Block(); fields["data"] != "" {
			e := wire.Event{Cursor: fields["id"]}
			fatal.If(s.T, json.Unmarshal([]byte(fields["data"]), &e.Record))
			events = append(events, e)
		}
	}
	return events
}

func (s *EventStream) Close() { _ = s.Body.Close() }
