package relay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/wire"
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

var errTooLong = wire.Result{
	Status:  wire.TooLarge,
	Message: fmt.Sprintf("a request may be at most %d bytes", wire.MaxRequestBytes),
}.Err()

func servePublish(x *exchange) {
	record, err := x.readRecord()
	if err != nil {
		x.answer(x.RefusePublish(err))
		return
	}
	result, _ := x.Directory.Publish(x.Context, x.Visit.Client, record)
	x.answer(result)
}

func (x *exchange) readRecord() (record wire.Record, err error) {
	body, err := x.readBody()
	if err != nil {
		x.w.Header().Set("Connection", "close") // rather than read the rest before answering
		return record, err
	}
	if kind, _, _ := mime.ParseMediaType(x.req.Header.Get("Content-Type")); kind == cborType {
		err = record.UnmarshalCBOR(body)
	} else {
		err = record.UnmarshalJSON(bytes.TrimPrefix(body, []byte("\ufeff"))) // as RFC 8259 allows
		if err != nil && (!utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0) {
			err = malformed("the body must be JSON in UTF-8, or CBOR with the Content-Type " + cborType)
		}
	}
	return record, err
}

// readBody is LIM-1.
func (x *exchange) readBody() ([]byte, error) {
	if _, err := x.Visit.Take(x.Requests, 1); err != nil {
		return nil, err
	}
	if x.req.ContentLength > wire.MaxRequestBytes {
		return nil, errTooLong
	}
	if x.req.ContentLength < 0 || x.req.ContentLength > link.SmallMessage {
		if _, err := x.Visit.Take(x.Buffers, wire.MaxRequestBytes); err != nil {
			return nil, err
		}
	}
	_ = x.control.SetReadDeadline(time.Now().Add(pipeline.Seconds(x.Limits.ReadTimeoutSeconds)))
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.req.Body, wire.MaxRequestBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, errTooLong
	} else if err != nil {
		return nil, malformed("the body was cut short, or came too slowly")
	}
	_ = x.control.SetReadDeadline(time.Time{})
	return body, nil
}

func serveRead(parse func(*http.Request) (wire.Request, error)) func(*exchange) {
	return func(x *exchange) {
		request, err := parse(x.req)
		if err == nil {
			_, err = x.Visit.Take(x.Requests, 1)
		}
		if err != nil {
			x.refuse(err)
			return
		}
		body, _ := x.Read(request, x.encode)
		x.send(body)
	}
}

func parseList(req *http.Request) (wire.Request, error) {
	query, err := parseQuery(req)
	since, sinceErr := integerParameter(query, "since")
	limit, limitErr := integerParameter(query, "limit")
	authors, authorsErr := authorsParameter(query)
	request := wire.Request{Type: wire.TypeList, Since: since, Limit: limit, Cursor: query.Get("cursor"), Authors: authors}
	return request, cmp.Or(err, sinceErr, limitErr, authorsErr)
}

// authorsParameter is FIL-2.
func authorsParameter(query url.Values) (authors []wire.PublicKey, err error) {
	for _, list := range query["authors"] {
		if list == "" {
			continue
		}
		for text := range strings.SplitSeq(list, ",") {
			key, err := wire.ParsePublicKey(text)
			if err != nil {
				return nil, malformed(fmt.Sprintf("authors must be keys of 64 hex digits, separated by commas, and one is %.72q", text))
			}
			authors = append(authors, key)
		}
	}
	return authors, nil
}

func parseGet(req *http.Request) (wire.Request, error) {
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
