package link

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// ErrNoHijack means that the ResponseWriter will not give up its connection.
var ErrNoHijack = errors.New("the connection cannot be taken over")

// Accept upgrades a request from any origin. On failure it has answered the
// request, unless the error is [ErrNoHijack].
func Accept(w http.ResponseWriter, r *http.Request, writeTimeout time.Duration) (*Conn, error) {
	var c *Conn
	h := &hijacker{ResponseWriter: w}
	ws, err := websocket.Accept(h, r, &websocket.AcceptOptions{
		InsecureSkipVerify: true, // Nothing here is private and there are no cookies, so origins do not matter.
		OnPingReceived: func(context.Context, []byte) bool {
			c.heard()
			return true
		},
		OnPongReceived: func(context.Context, []byte) { c.heard() },
	})
	if err != nil {
		return nil, err
	}
	c = newConn(ws, h.raw, writeTimeout)
	c.readTimer.ring = func() {
		c.raw.timedOut.Store(true)
		if c.idle.Load() > 0 {
			c.CloseWith(websocket.StatusNormalClosure, "idle for too long")
		} else {
			c.CloseWith(websocket.StatusPolicyViolation, "the message came too slowly")
		}
	}
	return c, nil
}

// A hijacker puts a cork under the WebSocket library. It also holds back the
// library's 101 until the connection is in hand, so that a failure can be answered.
type hijacker struct {
	http.ResponseWriter
	switching bool
	raw       *cork
}

func (h *hijacker) WriteHeader(code int) {
	h.switching = h.switching || code == http.StatusSwitchingProtocols
	if !h.switching {
		h.ResponseWriter.WriteHeader(code)
	}
}

func (h *hijacker) Write(p []byte) (int, error) {
	if h.switching {
		return len(p), nil
	}
	return h.ResponseWriter.Write(p)
}

type corkedConn struct {
	net.Conn
	raw *cork
}

func (c corkedConn) Read(p []byte) (int, error) { return c.raw.Read(p) }

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		for _, name := range []string{"Connection", "Upgrade", "Sec-WebSocket-Accept"} {
			h.Header().Del(name)
		}
		return nil, nil, fmt.Errorf("%w: %w", ErrNoHijack, err)
	}
	answer := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Header().Write(answer)
	answer.WriteString("\r\n")
	_, _ = answer.WriteTo(conn) // If the client has gone, the first Receive finds that.
	_ = conn.SetDeadline(time.Time{})
	h.raw = &cork{ReadWriteCloser: conn}
	return corkedConn{conn, h.raw}, bufio.NewReadWriter(rw.Reader, bufio.NewWriterSize(h.raw, 256)), nil
}
