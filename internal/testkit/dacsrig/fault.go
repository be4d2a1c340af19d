package dacsrig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

// A Request is one that the indexer makes of its node.
type Request struct {
	Locator string // of a storage read; empty for a page of transactions
	Start   int64  // of a page; node.Latest for the newest
	Limit   int
}

// A Reply is what comes back. With no status, the connection is dropped.
type Reply struct {
	Status int
	Body   string
	Header http.Header
}

// A Fault gives the reply to a request. It can ask the sound node anything, and is
// called for one request at a time.
type Fault func(q Request, sound func(Request) Reply) Reply

// Outages are replies to a read that are not the node's word on the program.
var Outages = map[string]Reply{
	"a dropped connection":    {},
	"503":                     {Status: 503, Body: "Service Unavailable"},
	"the node's own error":    {Status: 500, Body: `{"success":false,"errorCode":"INTERNAL_ERROR"}`},
	"200 with HTML":           {Status: 200, Body: "<html>Back soon</html>"},
	"200 without success":     {Status: 200, Body: `{"success":false}`},
	"a bare 403":              {Status: 403, Body: "<html>Forbidden</html>"},
	"a bare 404":              {Status: 404, Body: `{"success":false}`},
	"a gateway's 401":         {Status: 401, Body: `{"errorCode":"UNAUTHORIZED"}`},
	"a reply that breaks off": {Status: 200, Body: `{"success":true,"owner":"o","programName":"n","data":{`},
	"another program":         {Status: 200, Body: `{"success":true,"storageAddress":"stor-0","owner":"o","programName":"n","data":{}}`},
}

// Replies of the node's own.
var (
	NotFound  = Reply{Status: 404, Body: `{"success":false,"errorCode":"NOT_FOUND"}`}
	EmptyPage = Reply{Status: 200, Body: fake.EmptyPage}
	NullPage  = Reply{Status: 200, Body: `{"result":200,"response":null}`}
)

// TooMany is a 429 with this Retry-After.
func TooMany(retryAfter string) Reply {
	return Reply{Status: 429, Header: http.Header{"Retry-After": {retryAfter}}}
}

// Reads gives every storage read the same reply.
func Reads(reply Reply) Fault {
	return func(q Request, sound func(Request) Reply) Reply {
		if q.Locator != "" {
			return reply
		}
		return sound(q)
	}
}

// Ask returns a node's reply to a request.
func Ask(n *fake.Node, q Request) Reply {
	req := httptest.NewRequest(http.MethodGet, "/storage-program/"+q.Locator, nil)
	if q.Locator == "" {
		start := strings.Replace(strconv.FormatInt(q.Start, 10), "-1", `"latest"`, 1)
		body := fmt.Sprintf(`{"params":[{"message":"getTransactions","data":{"start":%s,"limit":%d}}]}`, start, q.Limit)
		req = httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	}
	w := httptest.NewRecorder()
	n.ServeHTTP(w, req)
	return Reply{Status: w.Code, Body: w.Body.String()}
}

// RoundTrip is the indexer's way to Node.
func (r *Rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.Fault == nil {
		return r.Node.RoundTrip(req)
	}
	var q Request
	if req.Method == http.MethodGet {
		q.Locator = strings.TrimPrefix(req.URL.Path, "/storage-program/")
	} else {
		var call struct {
			Params [1]struct {
				Data struct {
					Start any
					Limit int
				}
			}
		}
		if err := json.NewDecoder(req.Body).Decode(&call); err != nil {
			return nil, err
		}
		q.Start, q.Limit = node.Latest, call.Params[0].Data.Limit
		if start, ok := call.Params[0].Data.Start.(float64); ok {
			q.Start = int64(start)
		}
	}
	r.faultMu.Lock()
	defer r.faultMu.Unlock()
	reply := r.Fault(q, func(q Request) Reply { return Ask(r.Node, q) })
	if reply.Status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: reply.Status, Header: reply.Header, Body: io.NopCloser(strings.NewReader(reply.Body))}, nil
}
