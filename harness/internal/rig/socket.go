package rig

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/coder/websocket"
	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// BehindProxy lets a test on loopback speak for any source.
var BehindProxy = relay.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}

// SourceHeader names a source by a documentation address, which is never dialled.
func SourceHeader(source int) http.Header {
	return http.Header{"X-Forwarded-For": {Source(source)}}
}

// Source is the address of a numbered source. Each 256 share a network.
func Source(n int) string { return fmt.Sprintf("192.0.%d.%d", 2+n/256, n%256) }

// Patience ends a read that would otherwise hang a failing test.
const Patience = 30 * time.Second

// A RawSocket is a WebSocket to /v1/ws with no client in between.
type RawSocket struct {
	T fatal.T
	*websocket.Conn
}

func DialSocket(t fatal.T, base string, header http.Header) RawSocket {
	t.Helper()
	conn, _, err := websocket.Dial(context.Background(), base+"/v1/ws", &websocket.DialOptions{HTTPHeader: header})
	fatal.If(t, err)
	conn.SetReadLimit(-1)
	s := RawSocket{t, conn}
	t.Cleanup(s.Close)
	return s
}

// Send takes a wire.Request, the bytes of a message, or a value to encode.
func (s RawSocket) Send(message any) {
	s.T.Helper()
	data, isBytes := message.([]byte)
	if r, ok := message.(wire.Request); ok {
		data = r.Append(nil)
	} else if !isBytes {
		data, _ = cbor.Marshal(message)
	}
	fatal.If(s.T, s.Write(context.Background(), websocket.MessageBinary, data))
}

func (s RawSocket) Receive() wire.Reply {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_, data, err := s.Read(ctx)
	fatal.If(s.T, err)
	reply, err := wire.ParseReply(data)
	fatal.If(s.T, err)
	return reply
}

func (s RawSocket) Call(message any) wire.Reply {
	s.T.Helper()
	s.Send(message)
	return s.Receive()
}

func (s RawSocket) Take(n int) (events []wire.Event) {
	s.T.Helper()
	for deadline := time.Now().Add(Patience); len(events) < n && time.Now().Before(deadline); {
		events = append(events, s.Receive().Feed.Events...)
	}
	return events
}

func (s RawSocket) Close() { _ = s.CloseNow() }
