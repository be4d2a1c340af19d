package replica_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// POL-10: if each change of policy cut a reading short, frequent changes would
// keep the end of a long feed out of reach.
func TestAReadingEndsBeforeTheNextBegins(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conns, requests := make(chan *websocket.Conn, 1), make(chan wire.Request, 8)
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		conn := fatal.Must(websocket.Accept(w, req, nil))
		conns <- conn
		for {
			_, message, err := conn.Read(ctx)
			if err != nil {
				return
			}
			requests <- fatal.Must(wire.ParseRequest(message))
		}
	}))
	defer peer.Close()
	d := openDirectory(t)
	r := fatal.Must(replica.Start(d, []string{peer.URL}, replica.Options{Logger: slog.New(slog.DiscardHandler)}))
	defer r.Close()

	conn, first := <-conns, <-requests
	sendFeed := func(behind int64) {
		feed := wire.Feed{Cursor: "somewhere", Behind: behind, Now: time.Now().Unix(), Epoch: "peer"}
		fatal.If(t, conn.Write(ctx, websocket.MessageBinary, wire.Reply{ID: first.ID, Type: wire.TypeFeed, Feed: feed}.Append(nil)))
	}
	sendFeed(1000)
	fatal.If(t, d.SetPolicy(ctx, wire.Policy{NetworkShare: 4, BlockedAuthors: []wire.PublicKey{{1}}}))
	select {
	case <-requests:
		t.Fatal("it began again with 1,000 records unread")
	case <-time.After(1500 * time.Millisecond): // The follower looks once a second.
	}

	sendFeed(0)
	select {
	case again := <-requests:
		if again.Cursor != wire.Start {
			t.Errorf("it read again from %q", again.Cursor)
		}
	case <-ctx.Done():
		t.Fatal("it did not read again")
	}
}
