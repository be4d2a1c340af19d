package relay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/munnerz/goautoneg"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/wire"
)

const (
	jsonType = "application/json"
	cborType = "application/cbor"
)

var httpCodes = map[wire.Status]int{
	wire.Stored:       http.StatusOK,
	wire.Duplicate:    http.StatusOK,
	wire.Disabled:     http.StatusServiceUnavailable,
	wire.Malformed:    http.StatusBadRequest,
	wire.TooLarge:     http.StatusRequestEntityTooLarge,
	wire.BadTimestamp: http.StatusBadRequest,
	wire.RateLimited:  http.StatusTooManyRequests,
	wire.BadSignature: http.StatusBadRequest,
	wire.Stale:        http.StatusConflict,
	wire.Full:         http.StatusInsufficientStorage,
	wire.Blocked:      http.StatusForbidden,
	wire.OverShare:    http.StatusInsufficientStorage,
	wire.Unavailable:  http.StatusServiceUnavailable,
}

// call serves a route that has one answer.
func (r *Relay) call(parse func(http.ResponseWriter, *http.Request, string) (wire.Request, error)) handler {
	return func(w http.ResponseWriter, req *http.Request, source string) {
		if err := r.requests.take(source, 1); err != nil {
			r.refuse(w, req, err)
			return
		}
		defer r.requests.give(source, 1)

		request, err := parse(w, req, source)
		switch out := r.response(w, req); {
		case err != nil:
			r.noteUnread(request, err)
			r.refuse(w, req, err)
		case request.Type == wire.TypePublish:
			result, _ := r.d.Publish(req.Context(), source, request.Record)
			_ = out.send(out.encode(wire.Reply{Type: wire.TypeResult, Result: result}))
		default:
			_ = r.read(req.Context(), source, request, out.encode, out.send)
		}
	}
}

func (r *Relay) parsePublish(w http.ResponseWriter, req *http.Request, source string) (wire.Request, error) {
	request := wire.Request{Type: wire.TypePublish}
	body, err := r.readBody(w, req, source)
	if err != nil {
		w.Header().Set("Connection", "close") // rather than read the rest
		return request, err
	}
	if kind, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); kind == cborType {
		err = request.Record.UnmarshalCBOR(body)
	} else {
		err = request.Record.UnmarshalJSON(textfile.Decode(body))
	}
	return request, err
}

// readBody is LIM-1.
func (r *Relay) readBody(w http.ResponseWriter, req *http.Request, source string) ([]byte, error) {
	if req.ContentLength > wire.MaxRequestBytes {
		return nil, errTooLong
	}
	if req.ContentLength < 0 || req.ContentLength > link.SmallMessage {
		if err := r.buffers.take(source, wire.MaxRequestBytes); err != nil {
			return nil, err
		}
		defer r.buffers.give(source, wire.MaxRequestBytes)
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(seconds(r.options.Limits.ReadTimeoutSeconds)))
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, wire.MaxRequestBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, errTooLong
	} else if err != nil {
		return nil, malformed("the body was cut short, or came too slowly")
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

func parseList(_ http.ResponseWriter, req *http.Request, _ string) (wire.Request, error) {
	query, err := parseQuery(req)
	since, sinceErr := integerParameter(query, "since")
	limit, limitErr := integerParameter(query, "limit")
	return wire.Request{Type: wire.TypeList, Since: since, Limit: limit, Cursor: query.Get("cursor")}, cmp.Or(err, sinceErr, limitErr)
}

func parseGet(_ http.ResponseWriter, req *http.Request, _ string) (wire.Request, error) {
	author, err := wire.ParsePublicKey(req.PathValue("author"))
	return wire.Request{Type: wire.TypeGet, Author: author}, err
}

// parseQuery refuses what [url.URL.Query] would silently drop.
func parseQuery(req *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(req.URL.RawQuery)
	if err != nil {
		return nil, malformed(fmt.Sprintf("the query string cannot be read: %.100v", err))
	}
	return query, nil
}

func integerParameter(query url.Values, name string) (int64, error) {
	n, err := strconv.ParseUint(cmp.Or(query.Get(name), "0"), 10, 53)
	if err != nil {
		return 0, malformed(fmt.Sprintf("%s must be decimal digits, from 0 to 2^53-1, not %.32q", name, query.Get(name)))
	}
	return int64(n), nil
}

func malformed(message string) error {
	return wire.Result{Status: wire.Malformed, Message: message}.Err()
}

// A response is an HTTP answer in the encoding that the request prefers (HTTP-2).
type response struct {
	relay *Relay
	w     http.ResponseWriter
	kind  string
	code  int
}

func (r *Relay) response(w http.ResponseWriter, req *http.Request) *response {
	return &response{relay: r, w: w, kind: preferredType(req.Header.Get("Accept"))}
}

// preferredType is JSON unless CBOR has the higher weight, or the same weight
// and an earlier or more exact mention.
func preferredType(accept string) string {
	for _, a := range goautoneg.ParseAccept(accept) { // best first
		if kind := a.Type + "/" + a.SubType; a.Q > 0 && (kind == cborType || kind == jsonType || a.SubType == "*") {
			if kind == cborType {
				return cborType
			}
			break
		}
	}
	return jsonType
}

// encode returns the body for reply, and notes its HTTP code.
func (out *response) encode(reply wire.Reply) []byte {
	out.code = http.StatusOK
	if reply.Type == wire.TypeResult {
		out.code = httpCodes[reply.Result.Status]
	} else if reply.Type == wire.TypeRecords && len(reply.Records) == 0 {
		out.code = http.StatusNotFound
	}
	if wait := reply.Result.RetryAfterSeconds; wait > 0 {
		out.w.Header().Set("Retry-After", strconv.FormatInt(wait, 10))
	}
	if out.kind == cborType {
		return reply.CBORBody()
	}
	return reply.JSONBody()
}

func (out *response) send(body []byte) error {
	h := out.w.Header()
	h.Set("Content-Type", out.kind)
	h.Set("Content-Length", strconv.Itoa(len(body)))
	h.Set("Vary", "Accept")
	out.relay.allowWriting(out.w)
	out.w.WriteHeader(out.code)
	_, err := out.w.Write(body)
	return err
}

func (r *Relay) refuse(w http.ResponseWriter, req *http.Request, err error) {
	out := r.response(w, req)
	_ = out.send(out.encode(r.refusal(0, err)))
}
