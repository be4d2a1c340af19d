package gate

import (
	"io"
	"net/http"
	"time"
)

// The most that Linger spends on a body that was refused.
const (
	lingerTime  = 2 * time.Second
	lingerBytes = 16 << 20
)

// Linger is for a handler to call once it has answered. It sends the answer, and then
// discards what is left of the request's body. Closing a socket with data unread
// resets it, and a client that is still sending would never see why it was refused
// (RFC 9112, section 9.6).
func Linger(w http.ResponseWriter, req *http.Request) {
	if req.ContentLength == 0 || req.Method == http.MethodGet { // A GET may have become a WebSocket.
		return
	}
	control := http.NewResponseController(w)
	if control.Flush() != nil || req.Context().Err() != nil { // The context ends if a read has failed.
		return
	}
	if control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.CopyN(io.Discard, req.Body, lingerBytes)
	}
}
