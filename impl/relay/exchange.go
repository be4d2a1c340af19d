package relay

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/elnormous/contenttype"

	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/wire"
)

// An exchange is one HTTP request and its answer. Its Visit is nil until the
// request is admitted.
type exchange struct {
	pipeline.Caller
	w        http.ResponseWriter
	req      *http.Request
	control  *http.ResponseController
	shutdown context.Context // ends a stream or a WebSocket
	code     int             // of the reply that was encoded last
}

const (
	jsonType = "application/json"
	cborType = "application/cbor"
)

// answerTypes have the parameter so that a client may ask for it too.
var answerTypes = []contenttype.MediaType{
	contenttype.NewMediaType(jsonType + ";charset=utf-8"),
	contenttype.NewMediaType(cborType + ";charset=utf-8"),
}

// encode returns the body for reply in the encoding that the request prefers
// (HTTP-2), and sets the headers that go with it.
func (x *exchange) encode(reply wire.Reply) []byte {
	x.code = http.StatusOK
	if reply.Type == wire.TypeResult {
		x.code = httpCodes[reply.Result.Status]
	} else if reply.Type == wire.TypeRecords && len(reply.Records) == 0 {
		x.code = http.StatusNotFound
	}
	h := x.w.Header()
	if wait := reply.Result.RetryAfterSeconds; wait > 0 {
		h.Set("Retry-After", strconv.FormatInt(wait, 10))
	}
	h.Set("Vary", "Accept")
	preferred, _, _ := contenttype.GetAcceptableMediaTypeFromHeader(strings.Join(x.req.Header.Values("Accept"), ","), answerTypes)
	if preferred.MIME() == cborType {
		h.Set("Content-Type", cborType)
		return reply.CBORBody()
	}
	h.Set("Content-Type", jsonType)
	return reply.JSONBody()
}

func (x *exchange) send(body []byte) {
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.allowWriting()
	x.w.WriteHeader(x.code)
	_, _ = x.w.Write(body) // A client that has gone needs no answer.
}

func (x *exchange) answer(result wire.Result) {
	x.send(x.encode(wire.Reply{Type: wire.TypeResult, Result: result}))
}

func (x *exchange) refuse(err error) { x.answer(x.Refusal(err)) }

// allowWriting starts the write time-out anew, and reports whether it could.
func (x *exchange) allowWriting() bool {
	err := x.control.SetWriteDeadline(time.Now().Add(pipeline.Seconds(x.Limits.WriteTimeoutSeconds)))
	if x.Visit != nil && x.Visit.Dropped.Err() != nil { // The line above may have undone that.
		_ = x.control.SetWriteDeadline(time.Unix(1, 0))
	}
	return !errors.Is(err, http.ErrNotSupported)
}
