package harness

// A peer that says what a test tells it to, on the simulated network.

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/wire"
)

// onSimNet runs a test on virtual time, with 5 ms between any two hosts.
func onSimNet(t *testing.T, test func(*testing.T, *simNet)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newSimNet(func(int, int) time.Duration { return 5 * time.Millisecond }))
	})
}

type puppetPeer struct {
	t          *testing.T
	subscribed chan *puppetFeed
}

// A puppetFeed is one subscribe request, to be answered by the test.
type puppetFeed struct {
	wire.Request
	ws    *websocket.Conn
	clock int64 // seconds to add to the time
}

func newPuppetPeer(t *testing.T, net *simNet, host int) *puppetPeer {
	p := &puppetPeer{t: t, subscribed: make(chan *puppetFeed, 1000)}
	ctx, cancel := context.WithCancel(context.Background())
	serveOnSimNet(t, net, host, func(w http.ResponseWriter, r *http.Request) {
		ws, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = ws.CloseNow() }()
		for {
			_, data, err := ws.Read(ctx)
			if err != nil {
				return
			}
			request, err := wire.ParseRequest(data)
			if err != nil || request.Type != wire.TypeSubscribe {
				t.Errorf("the follower sent %+v, %v", request, err)
			}
			p.subscribed <- &puppetFeed{Request: request, ws: ws}
		}
	})
	t.Cleanup(cancel)
	return p
}

func serveOnSimNet(t *testing.T, net *simNet, host int, handler http.HandlerFunc) {
	server, listener := &http.Server{Handler: handler}, net.listen(host)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
}

// expect accepts the next subscription, which must come within 15 seconds and
// be from this cursor.
func (p *puppetPeer) expect(cursor string) *puppetFeed {
	p.t.Helper()
	select {
	case f := <-p.subscribed:
		if f.Cursor != cursor {
			p.t.Fatalf("the follower subscribed from %q, want %q", f.Cursor, cursor)
		}
		f.send(f.message(wire.Feed{Cursor: cursor}))
		return f
	case <-time.After(15 * time.Second):
		p.t.Fatalf("the follower did not subscribe from %q", cursor)
		return nil
	}
}

func (p *puppetPeer) expectNone() {
	p.t.Helper()
	if len(p.subscribed) > 0 {
		p.t.Fatalf("the follower subscribed again, from %q", (<-p.subscribed).Cursor)
	}
}

func (f *puppetFeed) message(feed wire.Feed) []byte {
	feed.Now, feed.Epoch = time.Now().Unix()+f.clock, "puppet"
	return wire.Reply{ID: f.ID, Type: wire.TypeFeed, Feed: feed}.Append(nil)
}

// send ignores errors: the follower is free to hang up.
func (f *puppetFeed) send(data []byte) {
	_ = f.ws.Write(context.Background(), websocket.MessageBinary, data)
}

// push sends one message of records, at the cursors c<first>, c<first+1> and so on.
func (f *puppetFeed) push(first int, records ...wire.Record) {
	var feed wire.Feed
	for i, r := range records {
		feed.Cursor = fmt.Sprint("c", first+i)
		feed.Events = append(feed.Events, wire.Event{Cursor: feed.Cursor, Record: r})
	}
	f.Cursor = feed.Cursor
	f.send(f.message(feed))
}

// idle sends a sign of life each second.
func (f *puppetFeed) idle(seconds int) {
	for range seconds {
		f.send(f.message(wire.Feed{Cursor: f.Cursor}))
		simPause(1)
	}
}

// offer has the node store a record, with a timestamp this far from its clock.
func (n *simNode) offer(author int, offset int64, payload string) wire.Record {
	n.t.Helper()
	r := signed(author, n.now()+offset, payload)
	if _, err := n.d.Publish(n.up, "client", r); err != nil {
		n.t.Fatalf("publish on relay %d: %v", n.id, err)
	}
	return r
}

// mustHold checks the payloads that the node serves, in feed order.
func (n *simNode) mustHold(want ...string) {
	n.t.Helper()
	var got []string
	for _, r := range listAll(n.t, n.d) {
		got = append(got, string(r.Payload))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		n.t.Fatalf("relay %d holds %q, want %q\n%s", n.id, got, want, n.log.String())
	}
}

// peer is the status of the node's first peer.
func (n *simNode) peer() wire.PeerStatus { return n.replica.Status()[0] }

// mustStand checks the durable cursor of the node's first peer.
func (n *simNode) mustStand(cursor string) {
	n.t.Helper()
	if got := n.d.Bookmark(n.peer().URL).Cursor; got != cursor {
		n.t.Fatalf("REP-6: the durable cursor is %q, want %q", got, cursor)
	}
}
