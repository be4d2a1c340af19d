package cluster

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

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/wire"
)

// OnNet runs a test on virtual time, with 5 ms between any two hosts.
func OnNet(t *testing.T, test func(*testing.T, *Net)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newNet(func(int, int) time.Duration { return 5 * time.Millisecond }))
	})
}

type PuppetPeer struct {
	t          *testing.T
	Subscribed chan *PuppetFeed
}

// A PuppetFeed is one subscribe request, to be answered by the test.
type PuppetFeed struct {
	wire.Request
	Conn  *websocket.Conn
	Clock int64 // seconds to add to the time
}

func NewPuppetPeer(t *testing.T, net *Net, host int) *PuppetPeer {
	p := &PuppetPeer{t: t, Subscribed: make(chan *PuppetFeed, 1000)}
	ctx, cancel := context.WithCancel(context.Background())
	Serve(t, net, host, func(w http.ResponseWriter, r *http.Request) {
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
			p.Subscribed <- &PuppetFeed{Request: request, Conn: ws}
		}
	})
	t.Cleanup(cancel)
	return p
}

func Serve(t *testing.T, net *Net, host int, handler http.HandlerFunc) {
	server, listener := &http.Server{Handler: handler}, net.listen(host)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
}

// Expect accepts the next subscription, which must come within 15 seconds and
// be from this cursor.
func (p *PuppetPeer) Expect(cursor string) *PuppetFeed {
	p.t.Helper()
	select {
	case f := <-p.Subscribed:
		if f.Cursor != cursor {
			p.t.Fatalf("the follower subscribed from %q, want %q", f.Cursor, cursor)
		}
		f.Send(f.Message(wire.Feed{Cursor: cursor}))
		return f
	case <-time.After(15 * time.Second):
		p.t.Fatalf("the follower did not subscribe from %q", cursor)
		return nil
	}
}

func (p *PuppetPeer) ExpectNone() {
	p.t.Helper()
	if len(p.Subscribed) > 0 {
		p.t.Fatalf("the follower subscribed again, from %q", (<-p.Subscribed).Cursor)
	}
}

func (f *PuppetFeed) Message(feed wire.Feed) []byte {
	feed.Now, feed.Epoch = time.Now().Unix()+f.Clock, "puppet"
	return wire.Reply{ID: f.ID, Type: wire.TypeFeed, Feed: feed}.Append(nil)
}

// Send ignores errors: the follower is free to hang up.
func (f *PuppetFeed) Send(data []byte) {
	_ = f.Conn.Write(context.Background(), websocket.MessageBinary, data)
}

// Push sends one message of records, at the cursors c<first>, c<first+1> and so on.
func (f *PuppetFeed) Push(first int, records ...wire.Record) {
	var feed wire.Feed
	for i, r := range records {
		feed.Cursor = fmt.Sprint("c", first+i)
		feed.Events = append(feed.Events, wire.Event{Cursor: feed.Cursor, Record: r})
	}
	f.Cursor = feed.Cursor
	f.Send(f.Message(feed))
}

// Idle sends a sign of life each second.
func (f *PuppetFeed) Idle(seconds int) {
	for range seconds {
		f.Send(f.Message(wire.Feed{Cursor: f.Cursor}))
		Pause(1)
	}
}

// Offer has the node store a record, with a timestamp this far from its clock.
func (n *Node) Offer(author int, offset int64, payload string) wire.Record {
	n.t.Helper()
	r := rig.Signed(author, n.Now()+offset, payload)
	if _, err := n.Directory.Publish(n.Up, "client", r); err != nil {
		n.t.Fatalf("publish on relay %d: %v", n.ID, err)
	}
	return r
}

// MustHold checks the payloads that the node serves, in feed order.
func (n *Node) MustHold(want ...string) {
	n.t.Helper()
	var got []string
	for _, r := range rig.ListAll(n.t, n.Directory) {
		got = append(got, string(r.Payload))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		n.t.Fatalf("relay %d holds %q, want %q\n%s", n.ID, got, want, n.Log.String())
	}
}

// Peer is the status of the node's first peer.
func (n *Node) Peer() wire.PeerStatus { return n.Replica.Status()[0] }

// MustStand checks the durable cursor of the node's first peer.
func (n *Node) MustStand(cursor string) {
	n.t.Helper()
	if got := n.Directory.Bookmark(n.Peer().URL).Cursor; got != cursor {
		n.t.Fatalf("REP-6: the durable cursor is %q, want %q", got, cursor)
	}
}

// Pair starts two relays that follow each other.
func Pair(t *testing.T, net *Net, s wire.Settings) (a, b *Node) {
	a, b = NewNode(t, net, 0, s, 1).Start(), NewNode(t, net, 1, s, 0).Start()
	Pause(1)
	return a, b
}

func MustBeSilent(t *testing.T, net *Net) {
	t.Helper()
	before := net.recordsSent()
	Pause(300)
	if net.recordsSent() != before {
		t.Fatalf("G-8: %d records crossed links after convergence", net.recordsSent()-before)
	}
}
