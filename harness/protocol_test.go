package harness

// The rules of the WebSocket and HTTP front ends that the state machine does not reach.

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// WS-4: each publish would be stale, and each get wrong, in any other order.
func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	s := rig.Unlimited()
	s.ClockSkewToleranceSeconds = 1000
	url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, s, rig.NewClock()), relay.Options{})
	socket := rig.DialSocket(t, url, nil)
	const n = 400
	isGet := func(id int64) bool { return id%50 == 0 }
	for id := int64(1); id <= n; id++ {
		if isGet(id) {
			socket.Send(wire.Request{ID: id, Type: wire.TypeGet, Author: rig.Author(0)})
		} else {
			socket.Send(wire.Request{ID: id, Type: wire.TypePublish, Record: rig.Signed(0, rig.T0+id, "")})
		}
	}
	for id := int64(1); id <= n; id++ {
		r := socket.Receive()
		if r.ID != id || isGet(id) && r.Records[0].Timestamp != rig.T0+id-1 || !isGet(id) && r.Result.Status != wire.Stored {
			t.Fatalf("reply %d is %+v", id, r)
		}
	}
}

// WS-6, FEED-2.
func TestMalformedMessagesLeaveTheConnectionOpen(t *testing.T) {
	url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), relay.Options{})
	socket := rig.DialSocket(t, url, nil)
	for _, c := range []struct {
		message any
		id      int64
		names   string
	}{
		{[]byte{}, 0, "message"},
		{[]byte("{}"), 0, "CBOR map"},
		{[]byte{0xa1, 0x62, 'i'}, 0, "cut short"},
		{map[string]any{"type": "list"}, 0, "id"},
		{map[string]any{"id": 7, "type": "delete"}, 7, "delete"},
		{map[string]any{"id": 8, "type": "list", "limit": -1}, 8, "limit"},
		{map[string]any{"id": 9, "type": "subscribe", "cursor": "a b"}, 9, "cursor"},
	} {
		if r := socket.Call(c.message); r.ID != c.id || r.Result.Status != wire.Malformed || !strings.Contains(r.Result.Message, c.names) {
			t.Errorf("%v: %d %+v", c.message, r.ID, r.Result)
		}
	}
	list := wire.Request{ID: 1, Type: wire.TypeList}
	fatal.If(t, socket.Write(t.Context(), websocket.MessageText, list.Append(nil)))
	if r := socket.Receive(); r.ID != 0 || r.Result.Status != wire.Malformed {
		t.Errorf("a text message: %+v", r)
	}
	if r := socket.Call(list); r.Type != wire.TypePage {
		t.Errorf("a list after all that: %+v", r)
	}
}

// WS-5.
func TestSubscribingAgainEndsTheFirst(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	url, _ := rig.StartRelay(t, d, relay.Options{})
	socket := rig.DialSocket(t, url, nil)
	socket.Send(wire.Request{ID: 1, Type: wire.TypeSubscribe})
	socket.Send(wire.Request{ID: 2, Type: wire.TypeSubscribe})
	for socket.Receive().ID != 2 {
	}
	for author := range 3 {
		expect(t, d, rig.Signed(author, rig.T0, ""), wire.Stored)
		for events := 0; events == 0; {
			r := socket.Receive()
			events = len(r.Feed.Events)
			if r.ID != 2 || r.Feed.Now != rig.T0 {
				t.Fatalf("%+v", r)
			}
		}
	}
	if n := hive.Status(t, url).AttachedChannels; n != 1 {
		t.Errorf("%d subscriptions", n)
	}
}

// LIM-1, for the bodies that TestConformURL does not send.
func TestLongestRequest(t *testing.T) {
	url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), relay.Options{})
	body := asJSON(rig.Signed(0, rig.T0, ""))
	if got := post(t, url, nil, fmt.Appendf(body, "%*s", 131072-len(body), "")); got.Status != wire.Stored {
		t.Errorf("a body of 131,072 bytes: %+v", got)
	}
	for name, rest := range map[string]string{
		"declared, and never sent": "Content-Length: 131073\r\n\r\n",
		"chunked, and never ended": "Transfer-Encoding: chunked\r\n\r\n20001\r\n" + strings.Repeat(" ", 131073) + "\r\n",
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		fatal.If(t, err)
		if code, body := rawExchange(t, conn, "POST /v1/records HTTP/1.1\r\nHost: x\r\n"+rest); code != 413 || !strings.Contains(body, "131072") {
			t.Errorf("a body that is %s: %d %s", name, code, body)
		}
		_ = conn.Close()
	}
}

func rawExchange(t testing.TB, conn net.Conn, request string) (code int, body string) {
	t.Helper()
	_, err := io.WriteString(conn, request)
	fatal.If(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	fatal.If(t, err)
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

// HTTP-1, HTTP-2, HTTP-4.
func TestHTTPRoutes(t *testing.T) {
	s := rig.Enabled()
	s.PublishRatePerMinute = 1
	d := rig.OpenStore(t, nil, s, rig.NewClock())
	url, _ := rig.StartRelay(t, d, relay.Options{})
	post(t, url, nil, asJSON(rig.Signed(0, rig.T0, "")))
	for request, want := range map[string]int{
		"GET /v1/records?since=&cursor=&limit=":                      200,
		"GET /v1/records?since=-1":                                   400,
		"GET /v1/records?since=1e3":                                  400,
		"GET /v1/records?since=%zz":                                  400,
		"GET /v1/records?limit=9007199254740992":                     400,
		"GET /v1/records?cursor=a/b":                                 400,
		"GET /v1/subscribe?cursor=%0a":                               400,
		"GET /v1/records/abc":                                        400,
		"GET /v1/records/" + strings.ToUpper(rig.Author(0).String()): 200,
		"GET /v1/records/" + rig.Author(1).String():                  404,
		"GET /healthz":                                               200,
		"GET /v1/ws":                                                 426,
		"GET /elsewhere":                                             404,
		"DELETE /v1/records":                                         405,
		"OPTIONS /v1/records":                                        204,
	} {
		method, path, _ := strings.Cut(request, " ")
		response, body := fetch(t, method, url+path, nil, nil)
		if response.StatusCode != want || response.Header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("%s: %d %v %s", request, response.StatusCode, response.Header, body)
		}
		if method == "OPTIONS" && !strings.Contains(response.Header.Get("Access-Control-Allow-Headers"), "Content-Type") {
			t.Errorf("preflight: %v", response.Header)
		}
	}
	for accept, want := range map[string]string{
		"":                            "application/json",
		"*/*":                         "application/json",
		"text/html":                   "application/json",
		"application/cbor;q=0":        "application/json",
		"application/cbor;q=0.5, */*": "application/json",
		"Application/CBOR":            "application/cbor",
		"text/html\napplication/cbor": "application/cbor",
		"application/json;q=0, */*":   "application/cbor",
		"application/json; charset=UTF-8, application/cbor;q=0.5": "application/json",
		"application/cbor, */*":                                   "application/cbor",
		"application/json;q=0.5, application/cbor":                "application/cbor",
	} {
		if response, _ := fetch(t, "GET", url+"/v1/records", http.Header{"Accept": strings.Split(accept, "\n")}, nil); response.Header.Get("Content-Type") != want {
			t.Errorf("Accept: %s gives %s", accept, response.Header.Get("Content-Type"))
		}
	}
	if response, _ := fetch(t, "POST", url+"/v1/records", nil, asJSON(rig.Signed(1, rig.T0, ""))); response.Header.Get("Retry-After") != "60" {
		t.Errorf("Retry-After: %v", response.Header)
	}
	fatal.If(t, d.Close())
	if response, _ := fetch(t, "GET", url+"/healthz", nil, nil); response.StatusCode != 503 {
		t.Errorf("/healthz of a closed directory: %d", response.StatusCode)
	}
}

// READ-1, HTTP-5.
func TestDisabledRelay(t *testing.T) {
	url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, wire.DefaultSettings(), rig.NewClock()), relay.Options{})
	if r := rig.DialSocket(t, url, nil).Call([]byte("junk")); r.Result.Status != wire.Disabled {
		t.Errorf("a malformed message: %+v", r.Result)
	}
	for path, want := range map[string]string{
		"/status": `200 {"signedDirectory":null}`, "/healthz": "503 ",
		"/v1/records?since=x": `503 {"status":"disabled"`, "/v1/records/x": `503 {"status":"disabled"`,
	} {
		response, body := fetch(t, "GET", url+path, nil, nil)
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s", path, got)
		}
	}
}
