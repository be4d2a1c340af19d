package link

import (
	"bufio"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// Accept upgrades a request from any origin. On failure it has answered the
// request.
func Accept(w http.ResponseWriter, r *http.Request, writeTimeout time.Duration) (*Conn, error) {
	h := &hijacker{ResponseWriter: w}
	// Nothing here is private and there are no cookies, so origins do not matter.
	ws, err := websocket.Accept(h, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	return newConn(ws, h.raw, writeTimeout), nil
}

// A hijacker puts a cork under the WebSocket library.
type hijacker struct {
	http.ResponseWriter
	raw *cork
}

type corkedConn struct {
	net.Conn
	raw *cork
}

func (c corkedConn) Read(p []byte) (int, error) { return c.raw.Read(p) }

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	h.raw = &cork{ReadWriteCloser: conn}
	return corkedConn{conn, h.raw}, bufio.NewReadWriter(rw.Reader, bufio.NewWriterSize(h.raw, 256)), nil
}
