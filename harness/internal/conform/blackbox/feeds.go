package blackbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// The checks of pages and subscriptions.

var feedChecks = []check{
	{name: "each record is pushed as it is stored, to subscribers only", rules: "SUB-1 SUB-2 SUB-3 WS-3 WS-5 HTTP-3", run: pushes},
	{name: "a subscription resumes from each of its cursors", rules: "SUB-1 SUB-2 HTTP-3 G-7", run: resumption},
	{name: "a second subscribe ends the first, unless it is refused", rules: "WS-5", run: secondSubscription},
	{name: "1,001 records, in pages and as a backlog", rules: "LIST-1 LIST-2 LIST-3 SUB-2 WS-3 WS-5", run: manyRecords},
	{name: "long payloads, in pages and as a backlog", rules: "LIST-2 LIST-3 SUB-2 WS-5", run: longRecords},
	{name: "get returns all of an author's records, or says that there are more", rules: "GET-1 GET-2", run: longGet},
	{name: "idle subscriptions show signs of life, and go on working", rules: "SUB-4 HTTP-3", run: idleSubscriptions, waits: true},
	{name: "/status counts what has happened since the start", rules: "HTTP-5", run: totals, waits: true},
}

func pushes(t *trial) {
	r := t.start()
	r.store(t.record("old", 0))
	before := clock()
	streams, bystander := []*stream{r.subscribe(""), r.over(overJSON).subscribe("")}, r.connected()
	t.between("WS-3", "now in the first feed", before, clock(), streams[0].first.Now)
	for i, c := range []client{bystander, r.over(overJSON), r.over(overCBOR)} {
		record := t.record(fmt.Sprint("a", i), -int64(i))
		c.want("PUB-7", wire.Duplicate, t.record("old", 0))
		c.want("PUB-6", wire.BadSignature, t.forged(record))
		c.store(record)
		for _, s := range streams {
			if !r.within(5*time.Second, func() bool { return len(s.events) > 0 }) {
				t.fail("SUB-2", "after 5 s, %s has not been pushed on the %s subscription", t.label(record), s.c.route)
			}
			r.expectCursors(s.expect("SUB-1 SUB-2", record), []wire.Record{record})
		}
		bystander.get(nobody)
	}

	s, own := r.dial(), t.record("own", 0)
	t.note("WebSocket: subscribe, and publish %s on the same connection", t.label(own))
	s.send(wire.Request{ID: 1, Type: wire.TypeSubscribe})
	s.send(wire.Request{ID: 2, Type: wire.TypePublish, Record: own})
	s.awaitPush("SUB-2", 1, own)
}

// awaitPush reads until a feed with that id has the record. It returns the other messages.
func (s *socket) awaitPush(rules string, id int64, record wire.Record) (others []wire.Reply) {
	for deadline := time.Now().Add(s.t.timeout); time.Now().Before(deadline); {
		reply := s.reply()
		if reply.ID == id && has(recordsOf(reply.Feed.Events), record) {
			return others
		}
		others = append(others, reply)
	}
	s.t.fail(rules, "%s was not pushed on the subscription with id %d", s.t.label(record), id)
	return nil
}

func resumption(t *trial) {
	r, records := t.start(), t.several("a", 4, 5)
	r.store(records[:3]...)
	for _, from := range feedRoutes {
		t.alone(func() {
			s := r.over(from).subscribe(wire.Start)
			defer s.close()
			cursors := []string{s.first.Cursor}
			for _, e := range s.expect("SUB-2", records[:3]...) {
				cursors = append(cursors, e.Cursor)
			}
			for i, cursor := range cursors {
				t.alone(func() { t.expectRecords("SUB-1 SUB-2", "records after that cursor", records[i:3], r.after(cursor)) })
			}
		})
	}
	first, end := r.list(wire.Request{Limit: 1}).Cursor, r.over(overJSON).subscribe("").first.Cursor
	t.expectRecords("SUB-1 HTTP-3", "records after the stream's starting cursor", nil, r.after(end))
	events := r.over(overJSON)
	streams := map[*stream][]wire.Record{
		r.subscribe(first):                                    records[1:],
		events.subscribe(first):                               records[1:],
		events.subscribe("", "Last-Event-ID", first):          records[1:],
		events.subscribe(end, "Last-Event-ID", first):         records[1:],
		events.subscribe(wire.Start, "Last-Event-ID", end):    records[3:],
		events.subscribe("", "Last-Event-ID", "never-issued"): records,
		r.subscribe("never-issued"):                           records,
	}
	r.store(records[3])
	for s, want := range streams {
		t.expectRecords("SUB-1 HTTP-3", "records after the starting cursor "+s.first.Cursor, want, r.quietly().after(s.first.Cursor))
		s.expect("SUB-2 HTTP-3", want...)
	}
}

func secondSubscription(t *trial) {
	r := t.start()
	s := r.dial()
	t.note("WebSocket: subscribe with id 1, then with id 2, then with id 3 and a malformed cursor")
	for id, cursor := range []string{"", "", "!"} {
		s.send(wire.Request{ID: int64(id + 1), Type: wire.TypeSubscribe, Cursor: cursor})
		for s.reply().ID != int64(id+1) {
			t.sleep(0)
		}
	}
	for _, record := range t.several("a", 3, 5) {
		r.store(record)
		for _, other := range s.awaitPush("WS-5", 2, record) {
			if other.ID != 2 || len(other.Feed.Events) > 0 {
				t.fail("WS-5", "there also came, with id %d: %s", other.ID, t.describeReply(other))
			}
		}
	}
}

// expectBacklog requires the records from the start, by both routes.
func (r *relay) expectBacklog(records []wire.Record) {
	t := r.t
	for _, route := range feedRoutes {
		s := r.over(route).subscribe(wire.Start)
		if route == overSocket {
			t.between("WS-3", "behind in the first feed", int64(len(records)), wire.MaxInteger, s.first.Behind)
		}
		r.expectCursors(s.expect("SUB-2", records...), records)
		s.close()
	}
}

// expectCursors requires, of events that reach the end of the feed, that behind
// is never too low, and that a few of their cursors stand where they should.
func (r *relay) expectCursors(events []event, records []wire.Record) {
	t, feeds := r.t, 0
	for i, e := range events {
		stands := func(rules, what, cursor string) {
			t.alone(func() {
				next := r.list(wire.Request{Cursor: cursor, Limit: 1}).Records
				t.expectRecords(rules, "record after the cursor of "+what+t.label(e.Record), records[i+1:min(i+2, len(records))], next)
			})
		}
		if i < 3 || i == len(events)/2 {
			stands("SUB-2", "", e.Cursor)
		}
		if e.ends == nil {
			continue
		}
		t.between("WS-3", "behind after "+t.label(e.Record), int64(len(records)-1-i), wire.MaxInteger, e.ends.Behind)
		if feeds++; feeds <= 2 {
			stands("WS-3", "the feed that ends with ", e.ends.Cursor)
		}
	}
}

func manyRecords(t *trial) {
	r, records := t.start(), t.several("a", 1001, 2)
	r.store(records...)
	for _, route := range routes {
		for _, limit := range [][2]int64{{0, 500}, {501, 501}, {1000, 1000}, {1001, 1000}, {wire.MaxInteger, 1000}} {
			t.alone(func() {
				page := r.over(route).list(wire.Request{Limit: limit[0]})
				t.expect("LIST-2", "number of records", limit[1], len(page.Records))
				t.expectRecords("LIST-1", "records", records[:limit[1]], page.Records)
				t.expect("LIST-3", "more", true, page.More)
				t.expectRecords("LIST-3", "records of the next page", records[limit[1]:][:1], r.list(wire.Request{Cursor: page.Cursor, Limit: 1}).Records)
			})
		}
	}
	for _, limit := range []string{"0", ""} {
		t.alone(func() {
			t.expect("LIST-2", "number of records", 500, len(r.fetch("GET", "/v1/records?limit="+limit, nil).reply(wire.TypePage).Page.Records))
		})
	}
	r.expectBacklog(records)
	r.restart()
	r.holds("RUN-1", records...)
}

func longRecords(t *trial) {
	r := t.start(config{maxBytes: 65536})
	// The first 32 payloads fit in a feed, but not with their signatures.
	records := slices.Concat(t.several("a", 32, 32_760), t.several("b", 20, 65536))
	for i, route := range routes {
		records = append(records, t.sized(fmt.Sprint("c", i), 0, 65536))
		t.alone(func() { r.over(route).want("PUB-3", wire.TooLarge, t.sized("long", 0, 65537)) })
	}
	live := r.stalled(wire.Request{})
	r.store(records[:52]...)
	for i, route := range routes {
		r.over(route).store(records[52+i])
	}
	close(live.resume)
	t.tolerate(func() { live.expect("SUB-2", records...) }) // LIM-3 lets it be closed.
	r.expectBacklog(records)
	for _, route := range routes {
		t.alone(func() {
			t.between("LIST-2", "number of records, of which the first two have under 65,536 bytes", 3, 55, int64(len(r.over(route).list(wire.Request{}).Records)))
			r.over(route).holds("LIST-1 LIST-3", records...)
		})
	}
	r.restart()
	r.holds("RUN-1", records...)
}

func longGet(t *trial) {
	const n, enough = 66, 64 // of which the payloads total 4 MiB
	r := t.start(config{maxBytes: 65536, perAuthor: n})
	var records []wire.Record
	for i := range int64(n) {
		records = append(records, t.sized("a", i, 65536))
	}
	r.store(records...)
	slices.Reverse(records)
	for _, route := range feedRoutes {
		reply := r.over(route).read(wire.Request{Type: wire.TypeGet, Author: records[0].Author})
		t.between("GET-1 GET-2", "number of records", enough, n, int64(len(reply.Records)))
		t.expectRecords("GET-1", "records", records[:len(reply.Records)], reply.Records)
		t.expect("GET-2", "more", len(reply.Records) < n, reply.More)
	}
}

func idleSubscriptions(t *trial) {
	r := t.start()
	r.store(t.record("old", 0))
	streams := []*stream{r.subscribe(""), r.over(overJSON).subscribe("")}
	heartbeat(r.client, 3)
	record, cursors := t.record("a", 0), []string{*streams[0].stands.Load(), *streams[1].stands.Load()}
	r.store(record)
	for i, s := range streams {
		s.expect("SUB-2", record)
		t.expectRecords("WS-3 HTTP-3", "records after the cursor of the last sign of life", []wire.Record{record}, r.after(cursors[i]))
	}
}

// counts waits for members of /status to have these values.
func (r *relay) counts(limit time.Duration, want string, show func(*status) string) {
	var got string
	r.within(limit, func() bool {
		got = show(r.running())
		return got == want
	})
	r.t.expect("HTTP-5", "/status", want, got)
}

func (s *status) totals() string {
	return fmt.Sprintf("entries %d, published %d, replicated %d, rejected %d, evicted %d", s.Entries, s.TotalPublished, s.TotalReplicated, s.TotalRejected, s.TotalEvicted)
}

func (s *status) channels() string { return fmt.Sprint("attachedChannels ", s.AttachedChannels) }

func totals(t *trial) {
	const soon = 5 * time.Second
	r := t.start(config{total: 2, maxBytes: 20})
	r.expectSettings()
	r.want("PUB-14", wire.Stored, t.rivals("a", 1)[1])
	r.over(overJSON).want("PUB-8", wire.Stored, t.rivals("a", 1)[0])
	r.over(overCBOR).want("PUB-14", wire.Stored, t.record("b", 2))
	r.want("PUB-7", wire.Duplicate, t.record("b", 2))
	r.counts(soon, "entries 2, published 3, replicated 0, rejected 0, evicted 0", (*status).totals)
	r.want("PUB-13", wire.Stored, t.record("c", 3))
	r.want("PUB-12", wire.Full, t.record("d", 0))
	r.over(overJSON).want("PUB-11", wire.Stale, t.record("c", 0))
	r.over(overCBOR).want("PUB-6", wire.BadSignature, t.forged(t.record("e", 9)))
	r.want("PUB-3", wire.TooLarge, t.sized("e", 9, 21))
	r.want("PUB-4", wire.BadTimestamp, t.record("e", 9000))
	r.counts(soon, "entries 2, published 4, replicated 0, rejected 5, evicted 1", (*status).totals)
	r.restart()
	r.counts(soon, "entries 2, published 0, replicated 0, rejected 0, evicted 0", (*status).totals)

	twice, events := r.dial(), r.over(overJSON).subscribe("")
	t.note("WebSocket: subscribe twice on one connection, and open another that does not")
	for id := range int64(2) {
		twice.send(wire.Request{ID: id + 1, Type: wire.TypeSubscribe})
	}
	r.connected().get(nobody)
	r.counts(soon, "attachedChannels 2", (*status).channels)
	t.note("close both subscriptions")
	twice.close()
	events.close()
	r.counts(50*time.Second, "attachedChannels 0", (*status).channels) // It may take two signs of life to notice.
}
