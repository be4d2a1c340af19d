// Package fakerelay is a relay that says whatever a test tells it to, for
// testing clients against liars.
package fakerelay

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/wire"
)

// A Relay is an [http.Handler] for /v1/ws and /status.
type Relay struct {
	// Answer returns the messages to send for a request. A nil one hangs up.
	Answer func(wire.Request) [][]byte
	// Edit, if not nil, changes the status from that of a relay on the defaults.
	Edit func(*wire.RelayStatus)
}

// Holding returns a Relay that answers every read with the records, whatever was
// asked, and calls every publish stored.
func Holding(records ...wire.Record) *Relay {
	return &Relay{Answer: func(req wire.Request) [][]byte {
		switch req.Type {
		case wire.TypeList:
			return Say(req, wire.Reply{Type: wire.TypePage, Page: wire.Page{Records: records, Cursor: "end"}})
		case wire.TypeGet:
			return Say(req, wire.Reply{Type: wire.TypeRecords, Records: records})
		case wire.TypeSubscribe:
			return Say(req, Feed("first"), Feed("end", records...))
		}
		return Say(req, Result(wire.Result{Status: wire.Stored}))
	}}
}

// Say encodes replies to req.
func Say(req wire.Request, replies ...wire.Reply) (messages [][]byte) {
	for _, r := range replies {
		r.ID = req.ID
		messages = append(messages, r.Append(nil))
	}
	return messages
}

// Result returns r as a reply.
func Result(r wire.Result) wire.Reply { return wire.Reply{Type: wire.TypeResult, Result: r} }

// Feed returns a reply that pushes the records, and then stands at cursor.
func Feed(cursor string, records ...wire.Record) wire.Reply {
	f := wire.Feed{Cursor: cursor, Now: 1, Epoch: "fake"}
	for _, r := range records {
		f.Events = append(f.Events, wire.Event{Cursor: cursor, Record: r})
	}
	return wire.Reply{Type: wire.TypeFeed, Feed: f}
}

// Key returns the same key for the same name.
func Key(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

// ServeHTTP implements [http.Handler].
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/status" {
		s := wire.RelayStatus{Settings: wire.DefaultSettings(), Now: time.Now().Unix()}
		s.Enabled = true
		if r.Edit != nil {
			r.Edit(&s)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"signedDirectory": s})
		return
	}
	ws, err := websocket.Accept(w, req, nil)
	if err != nil {
		return
	}
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(wire.MaxRequestBytes)
	for ctx := context.Background(); ; {
		_, data, err := ws.Read(ctx)
		if err != nil {
			return
		}
		request, _ := wire.ParseRequest(data)
		for _, message := range r.Answer(request) {
			if message == nil || ws.Write(ctx, websocket.MessageBinary, message) != nil {
				return
			}
		}
	}
}

// Unreachable returns a loopback URL at which connections are refused until
// release is called. Its port is the near end of an open connection, so nothing
// else is given it meanwhile.
func Unreachable() (url string, release func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.Dial("tcp", listener.Addr().String())
	if err != nil {
		_ = listener.Close()
		return "", nil, err
	}
	return "http://" + conn.LocalAddr().String(), func() {
		_ = conn.Close()
		_ = listener.Close()
	}, nil
}
