package harness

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

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

func TestLinearizableInProcess(t *testing.T) { linearTest(t, scaled(150), linearOptions{}) }

func TestLinearizableOverNetwork(t *testing.T) {
	linearTest(t, scaled(40), linearOptions{network: true})
}

func TestLinearizableOnBadger(t *testing.T) { linearTest(t, scaled(5), linearOptions{badger: true}) }

type linearOptions struct{ network, badger bool }

// linearTest checks concurrent histories (G-6) and their subscriptions (G-7).
// The seed fixes the settings and the clients' dice, but not the schedule.
func linearTest(t *testing.T, histories int, o linearOptions) {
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
			h := newLinearHistory(t, uint64(seed), o)
			h.run()
			for _, c := range h.calls {
				seen[string(c.reply.Result.Status)]++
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

// A linearHistory is three clients that make any call, two that read and move
// the clock while a commit is in flight, and two subscribers.
type linearHistory struct {
	t          *testing.T
	seed       uint64
	settings   wire.Settings
	maxSources int64
	clock      *testClock
	d          *impl.Directory
	url        string // empty in process
	http       *http.Client

	time       atomic.Int64
	mishaps    atomic.Int64       // how many more calls or commits may be made to fail
	inFlight   chan chan struct{} // a commit offers a channel, and waits a while for it to close
	intrusions atomic.Int64

	mu    sync.Mutex
	calls []*linearCall
	feed  map[uint64]*linearPosition
}

func newLinearHistory(t *testing.T, seed uint64, o linearOptions) *linearHistory {
	dice := rand.New(rand.NewPCG(seed, 100))
	h := &linearHistory{
		t: t, seed: seed, settings: enabled(), maxSources: 1 + dice.Int64N(3), clock: newClock(),
		inFlight: make(chan chan struct{}), feed: map[uint64]*linearPosition{},
	}
	s := &h.settings
	s.TTLSeconds, s.ClockSkewToleranceSeconds, s.MaxEntryBytes = 20, 30, 1
	s.MaxEntriesPerAuthor, s.MaxTotalEntries = 1+dice.Int64N(2), 2+dice.Int64N(2)
	s.PublishRatePerMinute = linearPick[int64](dice, 3, 6, 1000, 1000)

	var inner store.Store = memstore.New()
	if o.badger {
		inner = faultOpenBadger(t, t.TempDir())
	}
	st := newFaultStore(inner)
	st.mode = func(call string) faultMode {
		if call == "Commit" && dice.IntN(8) == 0 && h.mishaps.Add(-1) >= 0 {
			return linearPick(dice, faultLost, faultPersisted)
		}
		return faultNone
	}
	st.syncing = h.syncing
	h.d = openStore(t, st, h.settings, h.clock, impl.WithMaxSources(h.maxSources))
	h.mishaps.Store(int64(seed % 3))
	if o.network {
		h.url, _ = startRelay(t, h.d, relay.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
		h.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: linearClients}}
		t.Cleanup(h.http.CloseIdleConnections)
	}
	return h
}

// syncing notes a batch, and holds its commit open for an intruder. It cannot
// wait for ever, since a get may rightly be waiting for the commit.
func (h *linearHistory) syncing(b store.Batch) {
	h.mu.Lock()
	for _, p := range b.Puts {
		if h.feed[p.Position] == nil {
			h.feed[p.Position] = &linearPosition{record: wire.Record{Author: p.Author, Timestamp: p.Timestamp, Payload: p.Payload, Signature: p.Signature}}
		}
	}
	for _, gone := range b.Deletes {
		if p := h.feed[gone.Position]; p.deleted == 0 {
			p.deleted = h.time.Add(1)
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

func (h *linearHistory) run() {
	var writers, intruders, subscribers sync.WaitGroup
	ctx, cancel := context.WithTimeout(h.t.Context(), 90*time.Second) // only to end a test that would hang
	defer cancel()
	stop := make(chan struct{})
	for n := range 2 {
		intruders.Go(func() { h.client(3 + n).intrude(stop) })
	}
	var pushes [2][]linearPush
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
	last.send(&linearCall{Request: wire.Request{Type: linearReplicate, Record: signed(linearLastAuthor, h.clock.Load()+29, "")}})
	last.send(&linearCall{Request: wire.Request{Type: wire.TypeList}})
	subscribers.Wait()

	h.mu.Lock()
	defer h.mu.Unlock()
	stored := map[[64]byte]bool{}
	for _, p := range h.feed {
		stored[p.record.Signature] = true
	}
	for _, c := range h.calls {
		c.neverStored = !stored[c.Record.Signature]
	}
	settings := modelSettings(h.settings)
	settings.MaxSources = h.maxSources
	if err := linearCheck(settings, h.calls, 2*time.Minute, linearPicture); err != nil {
		h.t.Error(err)
	}
	for _, got := range pushes {
		if err := linearCheckFeed(h.feed, h.settings.TTLSeconds, got); err != nil {
			h.t.Error(err)
		}
	}
}

const linearAuthors, linearLastAuthor = 4, 9

// A linearClient is one goroutine of a history.
type linearClient struct {
	*linearHistory
	number int
	source string
	dice   *rand.Rand
	route  linearRoute
	cursor string
}

func (h *linearHistory) client(n int) *linearClient {
	c := &linearClient{linearHistory: h, number: n, source: fmt.Sprintf("192.0.2.%d", n%2), dice: rand.New(rand.NewPCG(h.seed, uint64(n)))}
	switch web := (linearHTTP{h.http, h.url, c.source}); {
	case h.url == "":
		c.route = linearInProcess{h.d}
	case n%3 == 0:
		c.route = web
	default:
		socket := &linearWebSocket{linearHTTP: web}
		h.t.Cleanup(socket.close)
		c.route = socket
	}
	return c
}

func (c *linearClient) work() {
	_, socket := c.route.(*linearWebSocket)
	for range 7 {
		switch roll := c.dice.IntN(20); {
		case roll < 4 && socket:
			c.send(c.write(wire.TypePublish), linearPick(c.dice, c.get(), c.list(), c.write(wire.TypePublish)), linearPick(c.dice, c.get(), c.write(wire.TypePublish)))
		case roll < 4 && c.url == "":
			c.send(c.write(wire.TypePublish), c.write(wire.TypePublish), c.write(wire.TypePublish))
		case roll < 12:
			c.send(c.write(wire.TypePublish))
		case roll < 15:
			c.send(c.write(linearReplicate), c.write(linearReplicate))
		case roll < 19:
			c.send(c.glance())
		default:
			_ = c.d.Sweep(context.Background()) // It changes no answer (TIME-1), so it is no call.
		}
	}
}

func (c *linearClient) intrude(stop <-chan struct{}) {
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
func (c *linearClient) write(kind wire.Type) *linearCall {
	timestamp := c.clock.Load()/10*10 + linearPick[int64](c.dice, -30, -20, -20, -10, -10, 0, 0, 0, 0, 0, 0, 0, 0, 10, 40)
	record := signed(c.dice.IntN(linearAuthors), timestamp, linearPick(c.dice, "a", "a", "a", "a", "a", "a", "b", "b", "", "", "", "cc"))
	if c.dice.IntN(15) == 0 {
		record = forged(record)
	}
	return &linearCall{Request: wire.Request{Type: kind, Record: record}}
}

func (c *linearClient) get() *linearCall {
	return &linearCall{Request: wire.Request{Type: wire.TypeGet, Author: testAuthor(c.dice.IntN(linearAuthors))}}
}

func (c *linearClient) list() *linearCall {
	return &linearCall{Request: wire.Request{
		Type: wire.TypeList, Cursor: linearPick(c.dice, "", c.cursor), Limit: linearPick[int64](c.dice, 0, 0, 1, 2),
		Since: linearPick(c.dice, 0, 0, 0, c.clock.Load()/10*10-10),
	}}
}

// glance is a call that needs no commit.
func (c *linearClient) glance() *linearCall {
	tick := &linearCall{Request: wire.Request{Type: linearTick}, seconds: linearPick[int64](c.dice, 1, 1, 10, 10, 20)}
	if c.seed%4 == 0 { // A clock that stands still leaves more ties for the order of uses to break.
		tick = c.get()
	}
	return linearPick(c.dice, c.get(), c.get(), c.get(), c.list(), c.list(), tick)
}

// send makes the calls as one pipeline and records them. Now and then it gives
// up early, which over the network cuts the connection.
func (c *linearClient) send(calls ...*linearCall) {
	ctx := context.Background()
	if calls[0].writes() && c.dice.IntN(8) == 0 && c.mishaps.Add(-1) >= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(c.dice.IntN(600))*time.Microsecond)
		defer cancel()
	}
	_, abandoned := ctx.Deadline()
	var previous *linearCall
	for _, call := range calls {
		call.client, call.source, call.follows, previous = c.number, c.source, previous, call
		call.began, call.reply.Result.Status, call.abandoned = c.time.Add(1), wire.Unavailable, abandoned
	}
	answered := func(call *linearCall, reply wire.Reply) {
		call.reply, call.ended = reply, c.time.Add(1)
		if call.unknown() && c.seed%3 == 0 {
			c.t.Errorf("PUB-16: with no fault at all: %v", call)
		} else if call.Type == wire.TypeList && !call.unknown() {
			c.cursor = reply.Page.Cursor
		}
	}
	var err error
	switch calls[0].Type {
	case linearTick:
		c.clock.Add(calls[0].seconds)
		answered(calls[0], wire.Reply{})
	case linearReplicate:
		err = linearInProcess{c.d}.send(ctx, calls, answered)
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
func (c *linearClient) subscribe(ctx context.Context) (pushes []linearPush) {
	for cursor, finished := wire.Start, false; !finished; {
		err := c.route.follow(ctx, cursor, func(e wire.Event) bool {
			pushes, cursor = append(pushes, linearPush{e, c.time.Add(1), c.clock.Load()}), e.Cursor
			finished = e.Record.Author == testAuthor(linearLastAuthor) || len(pushes) > 1000
			return !finished && c.dice.IntN(6) > 0
		})
		if err != nil {
			c.t.Errorf("SUB-2: the last record never came: %v", err)
			break
		}
	}
	return pushes
}
