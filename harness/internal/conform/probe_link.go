package conform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/wire"
)

// How a prober talks to its relay.

const (
	jsonType = "application/json"
	cborType = "application/cbor"

	// maxReply is above 1,000 records of the longest payload.
	maxReply = 128 << 20

	busy = skip("the relay answered unavailable, which is no verdict")
)

// httpCodes are those of SPEC.md, section 3.
var httpCodes = map[wire.Status]int{
	wire.Disabled: 503, wire.Malformed: 400, wire.TooLarge: 413, wire.BadTimestamp: 400, wire.RateLimited: 429,
	wire.BadSignature: 400, wire.Duplicate: 200, wire.Stored: 200, wire.Stale: 409, wire.Full: 507,
}

// open sends an HTTP request. header is names and values in turn.
func (p *prober) open(ctx context.Context, method, target string, body []byte, header ...string) (*http.Response, error) {
	path, query, _ := strings.Cut(target, "?")
	u := p.base.JoinPath(path)
	u.RawQuery = query
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return p.client.Do(req)
}

// A response is an HTTP answer, read whole.
type response struct {
	code   int
	header http.Header
	body   []byte
}

func (p *prober) fetch(ctx context.Context, method, target string, body []byte, header ...string) (r response, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	resp, err := p.open(ctx, method, target, body, header...)
	if err != nil {
		return r, err
	}
	defer resp.Body.Close()
	r.code, r.header = resp.StatusCode, resp.Header
	r.body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err == nil && r.code == http.StatusServiceUnavailable {
		if result, _ := r.result(); result.Status == wire.Unavailable {
			return r, busy
		}
	}
	return r, err
}

func (r response) isCBOR() bool { return strings.HasPrefix(r.header.Get("Content-Type"), cborType) }

func (r response) decode(into any) error {
	unmarshal := json.Unmarshal
	if r.isCBOR() {
		unmarshal = cbor.Unmarshal
	}
	if err := unmarshal(r.body, into); err != nil {
		return &Failure{Problem: fmt.Sprintf("the body, with code %d, cannot be read: %.200v", r.code, err), Actual: string(r.body)}
	}
	return nil
}

// result reads a body that has the members of a result, and checks its code.
func (r response) result() (result wire.Result, err error) {
	if err = r.decode(&result); err == nil && httpCodes[result.Status] != 0 {
		err = expect("HTTP code for "+string(result.Status), httpCodes[result.Status], r.code, "HTTP-1")
	}
	return result, err
}

// refusal requires that an HTTP request is answered with the status.
func (p *prober) refusal(ctx context.Context, want wire.Status, method, target string, body []byte, header ...string) error {
	r, err := p.fetch(ctx, method, target, body, header...)
	if err != nil {
		return err
	}
	result, err := r.result()
	return cmp.Or(err, expect(fmt.Sprintf("status of %s %.80s", method, target), want, result.Status))
}

// A socket is one WebSocket to the relay.
type socket struct {
	conn    *websocket.Conn
	timeout time.Duration
}

// withSocket runs use on a new connection.
func (p *prober) withSocket(ctx context.Context, use func(socket) error) error {
	dialing, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	conn, resp, err := websocket.Dial(dialing, p.base.JoinPath("/v1/ws").String(), &websocket.DialOptions{HTTPClient: p.client})
	if err != nil && resp != nil && resp.StatusCode == http.StatusServiceUnavailable {
		return busy
	} else if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxReply)
	return use(socket{conn, p.timeout})
}

func (s socket) write(ctx context.Context, kind websocket.MessageType, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.conn.Write(ctx, kind, message)
}

func (s socket) read(ctx context.Context) (wire.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	kind, data, err := s.conn.Read(ctx)
	if err != nil {
		return wire.Reply{}, err
	}
	reply, f := readReply(data)
	switch {
	case kind != websocket.MessageBinary:
		return reply, &Failure{Rules: []string{"WS-1"}, Problem: "the relay sent a text message", Actual: string(data)}
	case f != nil:
		return reply, f
	case reply.Result.Status == wire.Unavailable:
		return reply, busy
	}
	return reply, nil
}

func (s socket) exchange(ctx context.Context, message []byte) (wire.Reply, error) {
	if err := s.write(ctx, websocket.MessageBinary, message); err != nil {
		return wire.Reply{}, err
	}
	return s.read(ctx)
}

// call requires a reply of the given type, with the request's id.
func (s socket) call(ctx context.Context, r wire.Request, want wire.Type) (wire.Reply, error) {
	r.ID = cmp.Or(r.ID, 1)
	reply, err := s.exchange(ctx, r.Append(nil))
	if err != nil {
		return reply, err
	}
	if reply.Type != want {
		return reply, expect("reply to "+string(r.Type), want, fmt.Sprint(reply.Type, " ", reply.Result.Status))
	}
	return reply, expect("id", r.ID, reply.ID, "WS-1")
}

// A route is a way to publish.
type route func(context.Context, wire.Record) (wire.Result, error)

func (s socket) publish(ctx context.Context, r wire.Record) (wire.Result, error) {
	reply, err := s.call(ctx, wire.Request{Type: wire.TypePublish, Record: r}, wire.TypeResult)
	return reply.Result, err
}

func (p *prober) viaSocket(ctx context.Context, r wire.Record) (result wire.Result, err error) {
	err = p.withSocket(ctx, func(s socket) (err error) {
		result, err = s.publish(ctx, r)
		return err
	})
	return result, err
}

func (p *prober) post(ctx context.Context, kind string, body []byte) (wire.Result, error) {
	r, err := p.fetch(ctx, "POST", "/v1/records", body, "Content-Type", kind, "Accept", kind)
	if err != nil {
		return wire.Result{}, err
	}
	return r.result()
}

func (p *prober) viaJSON(ctx context.Context, r wire.Record) (wire.Result, error) {
	return p.post(ctx, jsonType, jsonRecord(r))
}

func (p *prober) viaCBOR(ctx context.Context, r wire.Record) (wire.Result, error) {
	body, _ := r.MarshalCBOR() // It cannot fail.
	return p.post(ctx, cborType, body)
}
