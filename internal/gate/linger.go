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

// Linger is for a handler to call once it has answered. If the connection is to
// close, it sends the answer and then discards what is left of the request's body.
// Closing a socket with data unread resets it, and a client that is still sending
// would never see why it was refused (RFC 9112, section 9.6).
func Linger(w http.ResponseWriter, req *http.Request) {
	closing := req.Close || w.Header().Get("Connection") == "close"
	// A GET may have become a WebSocket. The context ends if a read has failed.
	if !closing || req.ContentLength == 0 || req.Method == http.MethodGet || req.Context().Err() != nil {
		return
	}
	control := http.NewResponseController(w)
	if control.SetReadDeadline(time.Now().Add(lingerTime)) == nil && control.Flush() == nil {
		_, _ = io.CopyN(io.Discard, req.Body, lingerBytes)
	}
}
