package blackbox

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/wire"
)

// The checks of the optional features of section 15.

var featureChecks = []check{
	{feature: "authors", name: "authors selects records on every route", rules: "FIL-1 FIL-2 FIL-3", run: selectedAuthors},
	{feature: "authors", name: "a malformed list of authors is refused", rules: "FIL-1 FIL-2", run: malformedAuthors},
	{feature: "authors", name: "a subscription shows signs of life while others publish", rules: "FIL-3", run: filteredHeartbeat, waits: true},
	{feature: "policy", name: "a policy outside its range stops the start", rules: "POL-1", run: badPolicies},
	{feature: "policy", name: "blocked sources and authors who are not allowed are refused", rules: "POL-2 POL-3", run: refusedPublishers},
	{feature: "policy", name: "a blocked author leaves the disk, and returns when unblocked", rules: "POL-2 POL-3 POL-10", run: takedown, waits: true},
	{feature: "policy", name: "pinned authors stand outside the cap", rules: "POL-4 POL-10", run: pinnedAuthors},
	{feature: "policy", name: "the reserve is kept for networks that hold few records", rules: "POL-5 POL-7 POL-8 POL-9", run: reserve},
}

func keys(names ...string) (all []wire.PublicKey) {
	for _, name := range names {
		all = append(all, authorOf(name))
	}
	return all
}

func hexKeys(names ...string) []string { return strings.Split(keyList(keys(names...)...), ",") }

func selectedAuthors(t *trial) {
	r := t.start(config{perAuthor: 2})
	a1, x, b, y, a0, z := t.record("a", 1), t.record("x", 0), t.record("b", 0), t.record("y", 0), t.record("a", 0), t.record("z", 0)
	r.store(a1, x, b, y, a0, z)
	chosen := keys("b", "a", "absent", "b")
	for _, route := range routes {
		t.alone(func() {
			c := r.over(route)
			first := c.list(wire.Request{Authors: chosen, Limit: 2})
			t.expectRecords("FIL-3", "records", []wire.Record{a1, b}, first.Records)
			second := c.list(wire.Request{Authors: chosen, Limit: 1, Cursor: first.Cursor})
			t.expectRecords("FIL-3", "records", []wire.Record{a0}, second.Records)
			t.expect("FIL-3", "more, on the two pages", "true false", fmt.Sprint(first.More, second.More))
			t.expectRecords("FIL-3", "records of anyone after the first page", []wire.Record{y, a0, z}, c.after(first.Cursor))
			t.expectRecords("FIL-3", "records of anyone after the last page", nil, c.after(second.Cursor))
			t.expectRecords("FIL-3", "records", []wire.Record{a1}, c.list(wire.Request{Authors: chosen, Since: t.base}).Records)
		})
	}
	hundred := keyList(append(slices.Repeat([]wire.PublicKey{nobody}, 99), b.Author)...)
	for query, want := range map[string][]wire.Record{
		"authors=": {a1, x, b, y, a0, z}, "authors=" + strings.ToUpper(x.Author.String()): {x}, "authors=" + hundred: {b},
		"authors=" + z.Author.String() + "&authors=" + x.Author.String(): {x, z},
	} {
		t.alone(func() {
			t.expectRecords("FIL-2", "records", want, r.fetch("GET", "/v1/records?"+query, nil).reply(wire.TypePage).Page.Records)
		})
	}
	thousand := append(slices.Repeat([]wire.PublicKey{nobody}, 999), b.Author)
	t.expectRecords("FIL-1", "records", []wire.Record{b}, r.list(wire.Request{Authors: thousand}).Records)

	var streams []*stream
	for _, route := range feedRoutes {
		s := r.over(route).stalled(wire.Request{Cursor: wire.Start, Authors: chosen})
		close(s.resume)
		s.expect("FIL-3", a1, b, a0)
		streams = append(streams, s)
	}
	r.store(t.record("x", 1), t.record("b", 1))
	for _, s := range streams {
		s.expect("FIL-3", t.record("b", 1))
	}
}

func malformedAuthors(t *trial) {
	r, key := t.start(), nobody.String()
	for _, target := range []string{"/v1/records", "/v1/subscribe"} {
		for _, wrong := range []string{"abc", key + ",", "," + key, key + "00", key[2:], key + ",%20" + key, key[:62] + "zz"} {
			r.refused("FIL-2", wire.Malformed, "GET", target+"?authors="+wrong, nil)
		}
	}
	s := r.dial()
	for _, request := range []string{"\x64list", "\x69subscribe"} {
		for what, value := range map[string]string{
			"an empty array": "\x80", "null": "\xf6", "a key that is in no array": "\x58\x20" + string(nobody[:]),
			"a key of 31 bytes": "\x81\x58\x1f" + string(nobody[1:]), "1,001 keys": "\x99\x03\xe9" + strings.Repeat("\x58\x20"+string(nobody[:]), 1001),
		} {
			t.alone(func() {
				t.note("WebSocket: %s with %s as authors", request[1:], what)
				t.expect("FIL-1", "answer", wire.Malformed, kind(s.exchange(websocket.MessageBinary, []byte("\xa3\x62id\x01\x64type"+request+"\x67authors"+value))))
			})
		}
	}
}

func filteredHeartbeat(t *trial) {
	r := t.start()
	t.together(len(feedRoutes), func(i int) {
		s := r.over(feedRoutes[i]).stalled(wire.Request{Authors: keys("absent")})
		close(s.resume)
		r.pause(time.Second)
		before, n := s.signs.Load(), int64(0)
		if !r.within(17*time.Second, func() bool {
			n++
			r.quietly().store(t.record(fmt.Sprint("other", i), n))
			return s.signs.Load() > before
		}) {
			t.fail("FIL-3 SUB-4", "while others published, the %s subscription was silent for 18 s", s.c.route)
		}
		pushed, _ := s.drain()
		t.expectRecords("FIL-3", "records pushed", nil, pushed)
	})
}

func badPolicies(t *trial) {
	t.expectRefusedStart("POL-1", "reservedEntries", 10_001)
	t.expectRefusedStart("POL-1", "networkShare", 0)
	t.expectRefusedStart("POL-1", "blockedAuthors", []string{"abc"})
	t.expectRefusedStart("POL-1", "blockedSources", []string{"192.0.2.0/33"})
}

func refusedPublishers(t *trial) {
	r, held := t.start(config{proxies: []string{"127.0.0.1"}}), t.record("held", 0)
	r.store(held)
	p := t.newPeer(t.record("stranger", 0), t.record("c", 0))
	r.restart(following(p), config{rate: 1, "allowedAuthors": hexKeys("a", "b", "c"), "blockedSources": []string{"192.0.2.0/25", "2001:db8::1"}})
	for _, route := range routes {
		t.alone(func() {
			c := r.over(route)
			c.want("POL-2", wire.Blocked, t.record("held", 1))
			c.want("POL-2", wire.Blocked, t.record("stranger", 9000))
			c.want("POL-2 PUB-3", wire.TooLarge, t.sized("stranger", 0, 8193))
			for _, address := range []string{"192.0.2.127", "::ffff:192.0.2.1", "2001:db8::1"} {
				c.forwarding(address).want("POL-2", wire.Blocked, t.record("a", 0))
			}
			t.expectRecords("POL-2 POL-3", "records", []wire.Record{held}, c.forwarding("192.0.2.1").get(held.Author))
		})
	}
	r.want("POL-2", wire.Stored, t.record("a", 0))
	r.forwarding("2001:db8::2").want("POL-2", wire.Stored, t.record("b", 0))
	r.comesToHold("POL-2", held, t.record("a", 0), t.record("b", 0), t.record("c", 0))
}

func takedown(t *trial) {
	unwanted, other := t.sized("a", 0, 300), t.record("b", 0)
	p := t.newPeer(unwanted, other)
	r := t.start(following(p))
	r.comesToHold("REP-1", unwanted, other)
	r.restart(config{"blockedAuthors": []string{strings.ToUpper(unwanted.Author.String())}, "pinnedAuthors": hexKeys("a")})
	r.holds("POL-3", other)
	r.over(overJSON).want("POL-2", wire.Blocked, t.record("a", 1))
	p.add(t.record("c", 0))
	r.comesToHold("POL-2", other, t.record("c", 0))
	if !r.within(time.Minute+3*time.Second, func() bool { return len(r.find(unwanted.Payload)) == 0 }) {
		t.fail("POL-3", "after a minute, the payload of %s is still in the relay's files", t.label(unwanted))
	}
	r.pause(2 * time.Second)
	r.stop()
	r.start(config{"blockedAuthors": nil})
	r.arrives("POL-10", unwanted)
}

func pinnedAuthors(t *trial) {
	r := t.start(config{total: 2, "pinnedAuthors": hexKeys("p", "q")})
	p, a, b, c, q := t.record("p", -9), t.record("a", 0), t.record("b", 1), t.record("c", 2), t.record("q", -8)
	for _, record := range []wire.Record{p, a, b, c, q} {
		r.want("POL-4", wire.Stored, record)
	}
	r.want("POL-4", wire.Stale, t.record("p", -10))
	r.restart()
	r.holds("POL-4", p, b, c, q)
	r.restart(config{"pinnedAuthors": hexKeys("q")})
	r.holds("POL-10", b, c, q)
}

func reserve(t *trial) {
	r := t.start(config{total: 20, "reservedEntries": 17, "networkShare": 2, proxies: []string{"127.0.0.1"}})
	n := 0
	publish := func(rules string, want wire.Status, address string, record wire.Record) {
		n++
		r.over(routes[n%len(routes)]).forwarding(address).want(rules, want, record)
	}
	for i, author := range []string{"a", "b", "c"} {
		publish("POL-8", wire.Stored, fmt.Sprint("192.0.2.", i+1), t.record(author, 0))
	}
	publish("POL-5 POL-8", wire.OverShare, "192.0.2.200", t.record("d", 0))
	publish("POL-5", wire.OverShare, "::ffff:192.0.2.9", t.record("d", 0))
	publish("POL-7", wire.Stored, "192.0.2.1", t.record("a", 1))
	for _, author := range []string{"a", "b", "c"} {
		publish("POL-7", wire.Stored, "198.51.100.1", t.record(author, 2))
	}
	publish("POL-7", wire.OverShare, "192.0.2.1", t.record("d", 0))
	publish("POL-7", wire.Stored, "198.51.100.1", t.record("e", 0))
	publish("POL-5", wire.Stored, "2001:db8:1:1::1", t.record("f", 0))
	publish("POL-5", wire.Stored, "2001:db8:1:2::1", t.record("g", 0))
	publish("POL-5", wire.OverShare, "2001:db8:1:ffff::1", t.record("h", 0))
	publish("POL-5", wire.Stored, "2001:db8:2::1", t.record("h", 0))
	for _, record := range t.several("local", 3, 5) {
		r.want("POL-5", wire.Stored, record)
	}
	r.restart()
	publish("POL-9", wire.OverShare, "192.0.2.1", t.record("d", 0))
	publish("POL-9", wire.Stored, "198.51.100.1", t.record("i", 0))
	publish("POL-9", wire.OverShare, "198.51.100.1", t.record("j", 0))
}
