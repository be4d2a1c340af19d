package blackbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/wire"
)

// A peer is the runner as a relay that the subject follows. It keeps the rules
// of a subscription, but its feed has whatever a check puts there.
type peer struct {
	t   *trial
	url string

	mu      sync.Mutex
	epoch   string
	feed    []item // position n is feed[n-1]
	conduct conduct
	skew    int64         // how far its clock is ahead
	changed chan struct{} // closed and replaced with each change
	links   []*link
	dials   []time.Time
	asked   []int // where each subscription began; -1 if it gave no cursor
}

// An item of a peer's feed is a record, or else a message to send as it is.
type item struct {
	record  wire.Record
	message func(id int64) (websocket.MessageType, []byte)
	once    bool // it is gone once it has been sent, so that a follower can get past it
	gone    bool
}

// A conduct is how a peer treats a follower.
type conduct int

const (
	honest   conduct = iota
	wordy            // its messages have unknown members, and keys in another order
	refusing         // it answers 503
	hangsUp          // it closes the connection without an answer
	mute             // it never answers the upgrade
	fadesOut         // it sends the first feed, and nothing more, not even a pong
)

// A link is one follower's connection. Its fields are under the peer's lock.
type link struct {
	conn     *websocket.Conn
	id       int64 // of its subscription; 0 if it has none
	position int
	opening  bool // the first feed is still to be sent
	ending   bool // the subscription is to be ended with a result
}

func (t *trial) newPeer(records ...wire.Record) *peer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	p := &peer{t: t, url: "http://" + l.Addr().String(), epoch: rand.Text(), changed: make(chan struct{})}
	server := &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(l) }() // It ends with Close.
	t.cleanup(func() { _ = server.Close() })
	if len(records) > 0 {
		p.add(records...)
	}
	return p
}

func following(all ...*peer) config {
	var urls []string
	for _, p := range all {
		urls = append(urls, p.url)
	}
	return config{peers: urls}
}

// change runs f under the lock, and then wakes the links.
func (p *peer) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *peer) put(items ...item) { p.change(func() { p.feed = append(p.feed, items...) }) }

func (p *peer) add(records ...wire.Record) {
	p.t.note("the peer at %s gets %s", p.url, p.t.brief(records))
	items := make([]item, len(records))
	for i, r := range records {
		items[i].record = r
	}
	p.put(items...)
}

func (p *peer) behave(c conduct) { p.change(func() { p.conduct = c }) }

// drop closes every link without a word.
func (p *peer) drop() {
	p.t.note("the peer drops its connections")
	p.change(func() {
		for _, l := range p.links {
			go func() { _ = l.conn.CloseNow() }()
			l.id = 0
		}
	})
}

// subscriptions returns the position at which each has begun, so far.
func (p *peer) subscriptions() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func (p *peer) dialed() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.dials)
}

// cursor is long, and neither a number nor in order, so that a follower can only hand it back.
func (p *peer) cursor(position int) string {
	return fmt.Sprintf("~%s_%x-%s.", p.epoch, position^0xfffff, strings.Repeat("z", 90))
}

func (p *peer) position(cursor string) int {
	for n := range len(p.feed) + 1 {
		if p.cursor(n) == cursor {
			return n
		}
	}
	return 0
}

func (p *peer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/ws" {
		http.NotFound(w, r)
		return
	}
	p.mu.Lock()
	conduct := p.conduct
	p.dials = append(p.dials, time.Now())
	p.mu.Unlock()
	switch conduct {
	case refusing:
		w.WriteHeader(http.StatusServiceUnavailable)
	case hangsUp:
		panic(http.ErrAbortHandler)
	case mute:
		<-r.Context().Done()
	default:
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err == nil {
			p.serve(&link{conn: conn}, conduct)
		}
	}
}

func (p *peer) serve(l *link, conduct conduct) {
	ctx, cancel := context.WithCancel(p.t.ctx)
	defer cancel()
	defer func() { _ = l.conn.CloseNow() }()
	p.change(func() { p.links = append(p.links, l) })
	defer p.change(func() { p.links = slices.DeleteFunc(p.links, func(other *link) bool { return other == l }) })
	go func() {
		for p.listen(ctx, l) {
			if conduct == fadesOut {
				return
			}
		}
		cancel()
	}()

	heart := time.NewTicker(5 * time.Second)
	defer heart.Stop()
	for beat := false; ctx.Err() == nil; {
		p.mu.Lock()
		kind, message := p.next(l, beat)
		changed := p.changed
		p.mu.Unlock()
		beat = false
		if message != nil {
			if l.conn.Write(ctx, kind, message) != nil {
				return
			}
			if conduct == fadesOut {
				<-ctx.Done()
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-heart.C:
			beat = true
		}
	}
}

// listen takes one request, and reports whether the link is still open.
func (p *peer) listen(ctx context.Context, l *link) bool {
	_, data, err := l.conn.Read(ctx)
	if err != nil {
		return false
	}
	var r struct {
		ID     int64  `cbor:"id"`
		Type   string `cbor:"type"`
		Cursor string `cbor:"cursor"`
	}
	if cbor.Unmarshal(data, &r) != nil || r.Type != string(wire.TypeSubscribe) || r.ID < 1 {
		p.t.note("the peer refuses a request of its follower that is no subscribe")
		refusal := wire.Reply{ID: max(r.ID, 0), Type: wire.TypeResult, Result: wire.Result{Status: wire.Unavailable}}
		return l.conn.Write(ctx, websocket.MessageBinary, refusal.Append(nil)) == nil
	}
	p.change(func() {
		l.id, l.position, l.opening = r.ID, p.position(r.Cursor), true
		began := l.position
		if r.Cursor == "" {
			l.position, began = len(p.feed), -1
		}
		p.asked = append(p.asked, began)
		p.t.note("the relay subscribes at %s, after position %d of %d", p.url, l.position, len(p.feed))
	})
	return true
}

// next returns the link's next message, if one is due. The caller holds the lock.
func (p *peer) next(l *link, beat bool) (websocket.MessageType, []byte) {
	id := l.id
	if id == 0 {
		return 0, nil
	}
	if l.ending {
		l.id, l.ending = 0, false
		return websocket.MessageBinary, wire.Reply{ID: id, Type: wire.TypeResult, Result: wire.Result{Status: wire.Unavailable}}.Append(nil)
	}
	var feed wire.Feed
	for size := 0; !l.opening && l.position < len(p.feed); l.position++ {
		it := &p.feed[l.position]
		size += len(it.record.Payload) + 400
		if it.gone {
			continue
		}
		if len(feed.Events) > 0 && (size > 1<<20 || it.once) {
			break
		}
		it.gone = it.once
		if it.message != nil {
			l.position++
			return it.message(id)
		}
		feed.Events = append(feed.Events, wire.Event{Cursor: p.cursor(l.position + 1), Record: it.record})
	}
	if !l.opening && !beat && len(feed.Events) == 0 {
		return 0, nil
	}
	l.opening = false
	feed.Cursor, feed.Behind, feed.Now, feed.Epoch = p.cursor(l.position), int64(len(p.feed)-l.position), clock()+p.skew, p.epoch
	message := wire.Reply{ID: id, Type: wire.TypeFeed, Feed: feed}.Append(nil)
	if p.conduct == wordy {
		message = slices.Concat([]byte{0xb8, message[0]&31 + 2}, []byte("\x6aunheard-of\xf9\x3e\x00\x01\xf6"), message[1:])
	}
	return websocket.MessageBinary, message
}
