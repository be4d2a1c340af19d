package link

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// A connection that ends inside a message gives an error, not a shorter message.
func TestCutMessage(t *testing.T) {
	const upgrade = "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
	for frames, whole := range map[string]bool{
		"\x82\x82\x00\x00\x00\x00ab": true,
		"\x82\x82\x00\x00\x00\x00a":  false,
		"\x82\x82\x00\x00\x00\x00":   false, // just after the header
		"\x02\x82\x00\x00\x00\x00ab": false, // between two fragments
	} {
		received := make(chan error, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, err := Accept(w, r, 0)
			if err == nil {
				defer conn.Close()
				_, err = conn.Receive(Bounds{MaxBytes: 1 << 20})
			}
			received <- err
		}))
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		fatal.If(t, err)
		fmt.Fprint(conn, upgrade)
		_, _ = conn.Read(make([]byte, 1024))
		fmt.Fprint(conn, frames)
		_ = conn.(*net.TCPConn).CloseWrite()
		if err := <-received; whole != (err == nil) {
			t.Errorf("%q: %v", frames, err)
		}
		_ = conn.Close()
		server.Close()
	}
}
