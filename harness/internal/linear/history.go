// Package linear records histories of concurrent clients, and checks with
// porcupine that the model could have given them.
package linear

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/faults"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

type Options struct{ Network, OnDisk bool }

// Run checks concurrent histories (G-6) and their subscriptions (G-7).
// The seed fixes the settings and the clients' dice, but not the schedule.
func Run(t *testing.T, histories int, o Options) {
	seen := map[string]int{}
	missing := func() []string {
		return slices.DeleteFunc([]string{
			"stored", "duplicate", "stale", "full", "rate_limited", "bad_timestamp", "bad_signature", "too_large", "unavailable",
			"calls inside a commit", "evicted", "expired",
		}, func(want string) bool { return seen[want] > 0 })
	}
	// What a history meets depends on the schedule, so go on until all was met.
	for seed := 0; seed < histories || len(missing()) > 0 && seed < histories+500; seed++ {
		passed := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, uint64(seed), o)
			h.run()
			for _, c := range h.calls {
				seen[string(c.Reply.Result.Status)]++
			}
			stats := h.d.Stats()
			seen["calls"] += len(h.calls)
			seen["calls inside a commit"] += int(h.intrusions.Load())
			seen["evicted"] += int(stats.Evicted)
			seen["expired"] += int(stats.Expired)
		})
		if !passed {
			return
		}
	}
	delete(seen, "")
	t.Log(seen)
	if len(missing()) > 0 {
		t.Errorf("no history had any of: %q", missing())
	}
}

// A history is three clients that make any call, two that read and move
// the clock while a commit is in flight, and two subscribers.
type history struct {
	t          *testing.T
	seed       uint64
	settings   wire.Settings
	maxSources int64
	clock      *rig.Clock
	d          *impl.Directory
	url        string // empty in process
	http       *http.Client

	time       atomic.Int64
	mishaps    atomic.Int64       // how many more calls or commits may be made to fail
	inFlight   chan chan struct{} // a commit offers a channel, and waits a while for it to close
	intrusions atomic.Int64

	mu    sync.Mutex
	calls []*Call
	feed  map[uint64]*Position
}

func newHistory(t *testing.T, seed uint64, o Options) *history {
	dice := rand.New(rand.NewPCG(seed, 100))
	h := &history{
		t: t, seed: seed, settings: rig.Enabled(), maxSources: 1 + dice.Int64N(3), clock: rig.NewClock(),
		inFlight: make(chan chan struct{}), feed: map[uint64]*Position{},
	}
	s := &h.settings
	s.TTLSeconds, s.ClockSkewToleranceSeconds, s.MaxEntryBytes = 20, 30, 1
	s.MaxEntriesPerAuthor, s.MaxTotalEntries = 1+dice.Int64N(2), 2+dice.Int64N(2)
	s.PublishRatePerMinute = Pick[int64](dice, 3, 6, 1000, 1000)

	var inner store.Store = memstore.New()
	if o.OnDisk {
		inner = faults.OpenOnDisk(t, t.TempDir())
	}
	st := faults.NewStore(inner)
	st.Mode = func(call string) faults.Mode {
		if call == "Commit" && dice.IntN(8) == 0 && h.mishaps.Add(-1) >= 0 {
			return Pick(dice, faults.Lost, faults.Persisted)
		}
		return faults.None
	}
	st.Syncing = h.syncing
	h.d = rig.OpenStore(t, st, h.settings, h.clock, impl.WithMaxSources(h.maxSources))
	h.mishaps.Store(int64(seed % 3))
	if o.Network {
		h.url, _ = rig.StartRelay(t, h.d, relay.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
		h.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clientCount}}
		t.Cleanup(h.http.CloseIdleConnections)
	}
	return h
}

// syncing notes a batch, and holds its commit open for an intruder. It cannot
// wait for ever, since a get may rightly be waiting for the commit.
func (h *history) syncing(b store.Batch) {
	h.mu.Lock()
	for _, p := range b.Puts {
		if h.feed[p.Position] == nil {
			h.feed[p.Position] = &Position{Record: wire.Record{Author: p.Author, Timestamp: p.Timestamp, Payload: p.Payload, Signature: p.Signature}}
		}
	}
	for _, gone := range b.Deletes {
		if p := h.feed[gone.Position]; p.Deleted == 0 {
			p.Deleted = h.time.Add(1)
		}
	}
	h.mu.Unlock()

	done := make(chan struct{})
	select {
	case h.inFlight <- done:
		select {
		case <-done:
			h.intrusions.Add(1)
		case <-time.After(2 * time.Millisecond):
		}
	default:
	}
}

func (h *history) run() {
	var writers, intruders, subscribers sync.WaitGroup
	ctx, cancel := context.WithTimeout(h.t.Context(), 90*time.Second) // only to end a test that would hang
	defer cancel()
	stop := make(chan struct{})
	for n := range 2 {
		intruders.Go(func() { h.client(3 + n).intrude(stop) })
	}
	var pushes [2][]Push
	for n := range pushes {
		subscribers.Go(func() { pushes[n] = h.client(5 + n).subscribe(ctx) })
	}
	for n := range 3 {
		writers.Go(h.client(n).work)
	}
	writers.Wait()
	close(stop)
	intruders.Wait()
	h.mishaps.Store(0)

	// The newest of all records, which tells the subscribers that they have seen everything.
	last := h.client(7)
	last.send(last.list())
	last.send(&Call{Request: wire.Request{Type: replicate, Record: rig.Signed(lastAuthor, h.clock.Load()+29, "")}})
	last.send(&Call{Request: wire.Request{Type: wire.TypeList}})
	subscribers.Wait()

	h.mu.Lock()
	defer h.mu.Unlock()
	stored := map[[64]byte]bool{}
	for _, p := range h.feed {
		stored[p.Record.Signature] = true
	}
	for _, c := range h.calls {
		c.neverStored = !stored[c.Record.Signature]
	}
	settings := convert.ModelSettings(h.settings)
	settings.MaxSources = h.maxSources
	if err := Check(settings, h.calls, 2*time.Minute, Picture); err != nil {
		h.t.Error(err)
	}
	for _, got := range pushes {
		if err := CheckFeed(h.feed, h.settings.TTLSeconds, got); err != nil {
			h.t.Error(err)
		}
	}
}

const authorCount, lastAuthor = 4, 9

// A client is one goroutine of a history.
type client struct {
	*history
	number int
	source string
	dice   *rand.Rand
	route  route
	cursor string
}

func (h *history) client(n int) *client {
	c := &client{history: h, number: n, source: fmt.Sprintf("192.0.2.%d", n%2), dice: rand.New(rand.NewPCG(h.seed, uint64(n)))}
	switch web := (httpRoute{h.http, h.url, c.source}); {
	case h.url == "":
		c.route = directRoute{h.d}
	case n%3 == 0:
		c.route = web
	default:
		socket := &socketRoute{httpRoute: web}
		h.t.Cleanup(socket.close)
		c.route = socket
	}
	return c
}

func (c *client) work() {
	_, socket := c.route.(*socketRoute)
	for range 7 {
		switch roll := c.dice.IntN(20); {
		case roll < 4 && socket:
			c.send(c.write(wire.TypePublish), Pick(c.dice, c.get(), c.list(), c.write(wire.TypePublish)), Pick(c.dice, c.get(), c.write(wire.TypePublish)))
		case roll < 4 && c.url == "":
			c.send(c.write(wire.TypePublish), c.write(wire.TypePublish), c.write(wire.TypePublish))
		case roll < 12:
			c.send(c.write(wire.TypePublish))
		case roll < 15:
			c.send(c.write(replicate), c.write(replicate))
		case roll < 19:
			c.send(c.glance())
		default:
			_ = c.d.Sweep(context.Background()) // It changes no answer (TIME-1), so it is no call.
		}
	}
}

func (c *client) intrude(stop <-chan struct{}) {
	for range 10 {
		select {
		case done := <-c.inFlight:
			for range 1 + c.dice.IntN(3) {
				c.send(c.glance())
			}
			close(done)
		case <-stop:
			return
		}
	}
}

// write draws from few authors and timestamps, so that ties are the rule.
func (c *client) write(kind wire.Type) *Call {
	timestamp := c.clock.Load()/10*10 + Pick[int64](c.dice, -30, -20, -20, -10, -10, 0, 0, 0, 0, 0, 0, 0, 0, 10, 40)
	record := rig.Signed(c.dice.IntN(authorCount), timestamp, Pick(c.dice, "a", "a", "a", "a", "a", "a", "b", "b", "", "", "", "cc"))
	if c.dice.IntN(15) == 0 {
		record = rig.Forged(record)
	}
	return &Call{Request: wire.Request{Type: kind, Record: record}}
}

func (c *client) get() *Call {
	return &Call{Request: wire.Request{Type: wire.TypeGet, Author: rig.Author(c.dice.IntN(authorCount))}}
}

func (c *client) list() *Call {
	return &Call{Request: wire.Request{
		Type: wire.TypeList, Cursor: Pick(c.dice, "", c.cursor), Limit: Pick[int64](c.dice, 0, 0, 1, 2),
		Since: Pick(c.dice, 0, 0, 0, c.clock.Load()/10*10-10),
	}}
}

// glance is a call that needs no commit.
func (c *client) glance() *Call {
	tick := &Call{Request: wire.Request{Type: Tick}, Seconds: Pick[int64](c.dice, 1, 1, 10, 10, 20)}
	if c.seed%4 == 0 { // A clock that stands still leaves more ties for the order of uses to break.
		tick = c.get()
	}
	return Pick(c.dice, c.get(), c.get(), c.get(), c.list(), c.list(), tick)
}

// send makes the calls as one pipeline and records them. Now and then it gives
// up early, which over the network cuts the connection.
func (c *client) send(calls ...*Call) {
	ctx := context.Background()
	if calls[0].writes() && c.dice.IntN(8) == 0 && c.mishaps.Add(-1) >= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(c.dice.IntN(600))*time.Microsecond)
		defer cancel()
	}
	_, abandoned := ctx.Deadline()
	var previous *Call
	for _, call := range calls {
		call.client, call.source, call.Follows, previous = c.number, c.source, previous, call
		call.Began, call.Reply.Result.Status, call.abandoned = c.time.Add(1), wire.Unavailable, abandoned
	}
	answered := func(call *Call, reply wire.Reply) {
		call.Reply, call.Ended = reply, c.time.Add(1)
		if call.unknown() && c.seed%3 == 0 {
			c.t.Errorf("PUB-16: with no fault at all: %v", call)
		} else if call.Type == wire.TypeList && !call.unknown() {
			c.cursor = reply.Page.Cursor
		}
	}
	var err error
	switch calls[0].Type {
	case Tick:
		c.clock.Add(calls[0].Seconds)
		answered(calls[0], wire.Reply{})
	case replicate:
		err = directRoute{c.d}.send(ctx, calls, answered)
	default:
		err = c.route.send(ctx, calls, answered)
	}
	if err != nil && !abandoned {
		c.t.Errorf("%v: %v", calls, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, calls...)
}

// subscribe reads the whole feed, and often hangs up and resumes from its cursor.
func (c *client) subscribe(ctx context.Context) (pushes []Push) {
	for cursor, finished := wire.Start, false; !finished; {
		err := c.route.follow(ctx, cursor, func(e wire.Event) bool {
			pushes, cursor = append(pushes, Push{e, c.time.Add(1), c.clock.Load()}), e.Cursor
			finished = e.Record.Author == rig.Author(lastAuthor) || len(pushes) > 1000
			return !finished && c.dice.IntN(6) > 0
		})
		if err != nil {
			c.t.Errorf("SUB-2: the last record never came: %v", err)
			break
		}
	}
	return pushes
}
