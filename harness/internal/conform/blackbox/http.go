package blackbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// How a client speaks HTTP.

const (
	jsonType = "application/json"
	cborType = "application/cbor"

	// maxReply is above 1,000 records of the longest payload.
	maxReply = 128 << 20
)

// httpCodes are those of SPEC.md, sections 3 and 15.
var httpCodes = map[wire.Status]int{
	"disabled": 503, "malformed": 400, "too_large": 413, "bad_timestamp": 400, "rate_limited": 429, "bad_signature": 400,
	"duplicate": 200, "stored": 200, "stale": 409, "full": 507, "unavailable": 503, "blocked": 403, "over_share": 507,
}

func (c client) dialer() *net.Dialer {
	if c.local == nil {
		return &net.Dialer{}
	}
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: c.local}}
}

// httpClient keeps no idle connection, which would count against a limit.
func (c client) httpClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: c.dialer().DialContext, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// header is the client's own, with names and values in turn added.
func (c client) header(more ...string) http.Header {
	h := http.Header{}
	for _, value := range c.forwarded {
		h.Add("X-Forwarded-For", value)
	}
	for i := 0; i < len(more); i += 2 {
		h.Add(more[i], more[i+1])
	}
	return h
}

// open sends a request. A header Transfer-Encoding makes its body chunked.
func (c client) open(ctx context.Context, method, target string, body []byte, header ...string) *http.Response {
	path, query, _ := strings.Cut(target, "?")
	u := c.base.JoinPath(path)
	u.RawQuery = query
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	c.t.must(err)
	if req.Header = c.header(header...); req.Header.Get("Transfer-Encoding") != "" {
		req.ContentLength = -1
	}
	resp, err := c.httpClient().Do(req)
	c.t.answered(err)
	return resp
}

// A response is an HTTP answer, read whole.
type response struct {
	t      *trial
	code   int
	header http.Header
	body   []byte
}

func (t *trial) readResponse(resp *http.Response) response {
	defer resp.Body.Close()
	r := response{t: t, code: resp.StatusCode, header: resp.Header}
	if r.mediaType() != "text/event-stream" {
		var err error
		r.body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply))
		t.answered(err)
	}
	return r
}

// fetch makes any request. Of an event stream it reads only the header.
func (c client) fetch(method, target string, body []byte, header ...string) (r response) {
	if !c.silent {
		c.t.note("%s %.160s%s%s", method, target, showHeader(header), showBody(body))
	}
	c.persist(func() bool {
		ctx, cancel := context.WithTimeout(c.t.ctx, c.t.timeout)
		defer cancel()
		r = c.t.readResponse(c.open(ctx, method, target, body, header...))
		return r.unavailable()
	})
	return r
}

func showHeader(header []string) (text string) {
	for i := 0; i < len(header); i += 2 {
		text += fmt.Sprintf(", %s: %s", header[i], header[i+1])
	}
	return text
}

func showBody(body []byte) string {
	if body == nil {
		return ""
	}
	return fmt.Sprintf(", with a body of %d bytes", len(body))
}

func (r response) mediaType() string {
	kind, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

func (r response) unavailable() bool {
	if r.code != http.StatusServiceUnavailable {
		return false
	}
	reply, _ := conform.ReadBody(r.body, r.mediaType() != cborType, wire.TypeResult)
	return reply.Result.Status == wire.Unavailable
}

// reply reads the body as that type or as a result, and checks the code.
func (r response) reply(want wire.Type) wire.Reply {
	reply, f := conform.ReadBody(r.body, r.mediaType() != cborType, want)
	if f != nil {
		f.Problem = fmt.Sprintf("the body, with code %d, is no %s: %s", r.code, want, f.Problem)
	}
	r.t.reject(f)
	r.t.checkMembers(reply.Result)
	code := http.StatusOK
	if reply.Type == wire.TypeResult {
		code = httpCodes[reply.Result.Status]
	} else if reply.Type == wire.TypeRecords && len(reply.Records) == 0 {
		code = http.StatusNotFound
	}
	if code != 0 {
		r.t.expect("HTTP-1", "HTTP code for "+kind(reply), code, r.code)
	}
	return reply
}

// refused requires that a request is answered with the status.
func (c client) refused(rules string, want wire.Status, method, target string, body []byte, header ...string) {
	c.t.alone(func() {
		r := c.fetch(method, target, body, header...)
		if r.code == http.StatusOK {
			c.t.expect(rules, "answer", want, "code 200")
		}
		c.t.expect(rules, "status", want, kind(r.reply(wire.TypeResult)))
	})
}

func query(r wire.Request) string {
	q := url.Values{}
	for name, n := range map[string]int64{"since": r.Since, "limit": r.Limit} {
		if n != 0 {
			q.Set(name, fmt.Sprint(n))
		}
	}
	if r.Cursor != "" {
		q.Set("cursor", r.Cursor)
	}
	if r.Authors != nil {
		q.Set("authors", keyList(r.Authors...))
	}
	return q.Encode()
}

func keyList(keys ...wire.PublicKey) string {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = key.String()
	}
	return strings.Join(texts, ",")
}

func (c client) callHTTP(r wire.Request) wire.Reply {
	encoding := map[route]string{overJSON: jsonType, overCBOR: cborType}[c.route]
	var answer response
	switch r.Type {
	case wire.TypePublish:
		body := conform.JSONRecord(r.Record)
		if c.route == overCBOR {
			body, _ = r.Record.MarshalCBOR() // It cannot fail.
		}
		answer = c.fetch("POST", "/v1/records", body, "Content-Type", encoding, "Accept", encoding)
	case wire.TypeGet:
		answer = c.fetch("GET", "/v1/records/"+r.Author.String(), nil, "Accept", encoding)
	case wire.TypeList:
		answer = c.fetch("GET", "/v1/records?"+query(r), nil, "Accept", encoding)
	default:
		answer = c.fetch("GET", "/v1/subscribe?"+query(r), nil, "Accept", encoding)
	}
	if answer.mediaType() == "text/event-stream" {
		return wire.Reply{Type: wire.TypeFeed}
	}
	reply := answer.reply(replyTypes[r.Type])
	if !answer.unavailable() { // which may be said before the request is read
		c.t.expect("HTTP-2", "Content-Type", encoding, answer.mediaType())
	}
	return reply
}

// raw opens a connection on which the check writes what it likes.
func (c client) raw(text string) net.Conn {
	ctx, cancel := context.WithTimeout(c.t.ctx, c.t.timeout)
	defer cancel()
	conn, err := c.dialer().DialContext(ctx, "tcp", c.base.Host)
	c.t.answered(err)
	context.AfterFunc(c.t.ctx, func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, text) // The relay may hang up on it.
	return conn
}
