package blackbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/wire"
)

// The checks of what a follower makes of its peers' records.

var followerChecks = []check{
	{name: "a peer's records are judged, and travel further", rules: "REP-1 REP-2 REP-3 REP-5 HTTP-5 ENC-2", run: judgedRecords},
	{name: "a peer that is behind rolls nothing back, and a tie evicts nothing", rules: "REP-1 REP-4 G-4", run: laggingPeer},
	{name: "a backlog is read whole, through kills", rules: "REP-6 G-5", run: killedFollower, waits: true},
	{name: "forging peers change nothing, and stop no other", rules: "REP-1 REP-10 G-1", run: forgingPeers, waits: true},
	{name: "a peer's record that is ahead is read again when its time comes", rules: "REP-3 REP-7 G-3", run: deferredRecords, waits: true},
	{name: "a deferred record is not lost in a restart", rules: "REP-6 REP-7", run: deferredAcrossRestart, waits: true},
	{name: "each peer has a durable cursor, until the settings change", rules: "REP-6 REP-8", run: durableCursors, waits: true},
	{name: "a record that could not be stored is read again", rules: "REP-6", run: followerOnFullDisk, waits: true},
	{name: "relays that follow one another converge, and fall quiet", rules: "G-8 REP-5 WS-3", run: fleet, waits: true},
}

// reconnection is the longest that REP-9 lets a follower wait.
const reconnection = 10 * time.Second

// arrives requires that the relay comes to serve the record.
func (r *relay) arrives(rules string, record wire.Record) {
	limit := r.t.timeout + reconnection
	// A list, since a get would be a use.
	if !r.within(limit, func() bool {
		records, _ := r.over(overCBOR).quietly().rest(wire.Request{Since: record.Timestamp - 1})
		return has(records, record)
	}) {
		r.t.fail(rules, "after %v, the relay does not serve %s", limit, r.t.label(record))
	}
	r.t.note("the relay serves %s", r.t.label(record))
}

// sorted is for the records of a peer, which a follower may store in any order.
func sorted(records []wire.Record) []wire.Record {
	return slices.SortedFunc(slices.Values(records), func(a, b wire.Record) int { return bytes.Compare(a.Signature[:], b.Signature[:]) })
}

// comesToHold requires that the relay comes to serve these records and no others.
func (r *relay) comesToHold(rules string, want ...wire.Record) {
	var got []wire.Record
	r.within(r.t.timeout+reconnection, func() bool {
		got = r.quietly().after("")
		return !slices.ContainsFunc(want, func(record wire.Record) bool { return !has(got, record) })
	})
	for _, record := range got {
		if !has(want, record) {
			r.t.fail(rules, "the relay serves %s", r.t.label(record))
		}
	}
	for _, record := range want {
		if !has(got, record) {
			r.t.fail(rules, "after %v, the relay does not serve %s", r.t.timeout+reconnection, r.t.label(record))
		}
	}
}

func judgedRecords(t *trial) {
	p, old, last := t.newPeer(), t.record("old", -5000), t.record("last", 0)
	p.behave(wordy)
	good := t.several("a", 5, 5)
	p.add(good[:2]...)
	r := t.start(following(p), config{rate: 1, tolerance: 600, maxBytes: 20})
	streams := []*stream{r.subscribe(wire.Start), r.over(overJSON).subscribe(wire.Start)}
	r.arrives("REP-1 REP-6", good[0])
	p.add(good[2:]...)
	r.comesToHold("REP-2", good...)
	p.add(t.record("expired", -90_000), t.sized("long", 0, 21), good[0], old)
	r.comesToHold("REP-1 REP-3", append(good[:5:5], old)...)
	r.want("REP-1", wire.BadTimestamp, t.record("b", -5000))
	r.want("REP-2", wire.Stored, last)
	for _, s := range streams {
		t.expectRecords("REP-5", "records pushed", sorted(append(good[:5:5], old)), sorted(s.until("REP-5", last)))
	}
	r.counts(5*time.Second, "entries 7, published 7, replicated 6, rejected 3, evicted 0", func(s *status) string {
		s.TotalRejected = min(s.TotalRejected, 3) // A record that is read again is refused again.
		return s.totals()
	})
	r.counts(5*time.Second, "connected", p.state)
}

// state says how /status shows the peer.
func (p *peer) state(s *status) string {
	for _, shown := range s.Peers {
		if strings.Contains(*shown.URL, strings.TrimPrefix(p.url, "http://")) {
			return map[bool]string{true: "connected", false: "not connected"}[*shown.Connected]
		}
	}
	return "no such peer"
}

func laggingPeer(t *trial) {
	p, rivals := t.newPeer(), t.rivals("c", 5)
	r := t.start(following(p), config{total: 3})
	a := t.record("a", 0)
	r.store(a, t.record("b", 5), rivals[1])
	p.add(t.record("b", 4), rivals[2], t.record("older", -1), t.record("tied", 0), t.record("b", 6))
	r.arrives("REP-1", t.record("b", 6))
	r.holds("REP-1 REP-4 G-4", a, rivals[1], t.record("b", 6))
	p.add(rivals[0], t.record("newer", 1))
	r.comesToHold("REP-1 REP-4", t.record("b", 6), rivals[0], t.record("newer", 1))
}

func killedFollower(t *trial) {
	p, r := t.newPeer(), t.newRelay(config{maxBytes: 65536})
	all := t.several("long", 15, 65536) // a feed that is nearly as long as can be
	p.add(all...)
	r.start(following(p))
	r.comesToHold("REP-1 WS-5", all...)
	for round := range 3 {
		s, more := r.quietly().subscribe(""), t.several(fmt.Sprint("a", round, "-"), 80, 5)
		p.add(more...)
		all = append(all, more...)
		pushed := s.next("REP-5", "a record of the peer")
		p.behave(refusing)
		r.restart()
		if !has(r.quietly().get(pushed.Record.Author), pushed.Record) {
			t.fail("PUB-15 G-5", "%s was pushed before the kill, and is gone", t.label(pushed.Record))
		}
		p.behave(honest)
		r.comesToHold("REP-6", all...)
	}
}

func forgingPeers(t *trial) {
	genuine := t.record("a", 0)
	raw := func(kind websocket.MessageType, message []byte) item {
		return item{once: true, message: func(int64) (websocket.MessageType, []byte) { return kind, message }}
	}
	once := func(records ...wire.Record) (items []item) {
		for _, r := range records {
			items = append(items, item{record: r, once: true})
		}
		return items
	}
	edges, _ := t.verdicts(false)
	slices.Reverse(edges) // The edge cases of the curve come last in the vectors.
	smuggled := t.record("smuggled", 0)
	feeds := [][]item{
		once(t.forged(t.record("b", 0))), once(t.misuses(genuine)...), once(edges...),
		{raw(websocket.MessageBinary, []byte{0xff})}, {raw(websocket.MessageText, []byte("{}"))}, {raw(websocket.MessageBinary, nil)},
		{raw(websocket.MessageBinary, bytes.Repeat([]byte{0x81}, 100_000))}, {raw(websocket.MessageBinary, make([]byte, 3<<20))},
		{{once: true, message: func(id int64) (websocket.MessageType, []byte) {
			return websocket.MessageBinary, slices.Concat([]byte("\xa3\x62id\x1b"), binary.BigEndian.AppendUint64(nil, uint64(id)), []byte("\x64type\x64feed\x66events\x81\xf6"))
		}}},
		{{once: true, message: func(id int64) (websocket.MessageType, []byte) { // A byte follows the item.
			feed := wire.Feed{Events: []wire.Event{{Cursor: "c", Record: smuggled}}, Cursor: "c", Now: clock(), Epoch: "e"}
			return websocket.MessageBinary, append(wire.Reply{ID: id, Type: wire.TypeFeed, Feed: feed}.Append(nil), 0)
		}}},
	}
	honest := t.newPeer(genuine)
	all := []*peer{honest}
	for range feeds {
		all = append(all, t.newPeer())
	}
	// The honest peer stands in the middle, so that it is neither the first to be served nor the last.
	r := t.start(following(slices.Concat(all[1:4], all[:1], all[4:])...), anyTime)
	r.arrives("REP-1", genuine)
	allowed := []wire.Record{genuine}
	t.note("%d other peers send forgeries and malformed messages, each followed by a genuine record", len(feeds))
	for i, feed := range feeds {
		allowed = append(allowed, t.record(fmt.Sprint("after", i), 0))
		all[i+1].put(append(feed, item{record: allowed[i+1]})...)
	}
	// A follower may give up on such a peer, so the records after the faults need not come.
	r.within(reconnection+3*time.Second, func() bool { return len(r.quietly().after("")) >= len(allowed) })
	last := t.record("last", 0)
	honest.add(last)
	r.arrives("REP-10", last)
	held := r.quietly().after("")
	for _, record := range held {
		if !has(allowed, record) && !same(record, last) {
			t.fail("REP-1 REP-10 G-1", "the relay serves %s", t.label(record))
		}
	}
	if !has(held, genuine) {
		t.fail("REP-10", "the relay no longer serves %s", t.label(genuine))
	}
}

const shortWindow = 600

// ripening is a record that is ahead for that many seconds more.
func (t *trial) ripening(author string, seconds int64) (_ wire.Record, due int64) {
	due = clock() + seconds
	return t.record(author, due+shortWindow-1-t.base), due
}

// ripens requires that the record is served once it is due, and not before.
func (r *relay) ripens(record wire.Record, due int64) {
	t := r.t
	if served := has(r.get(record.Author), record); served && clock() < due {
		t.fail("REP-3 G-3", "%s is served while it is ahead", t.label(record))
	}
	t.sleepUntil(due, 0)
	t.note("wait until %s is no longer ahead", t.label(record))
	r.arrives("REP-7", record)
}

func deferredRecords(t *trial) {
	p := t.newPeer()
	p.change(func() { p.skew = 30 })
	r := t.start(following(p), config{tolerance: shortWindow})
	far, _ := t.ripening("far", 3600)
	second, secondDue := t.ripening("second", 16)
	first, firstDue := t.ripening("first", 6)
	p.add(t.record("a", 0), second, far, first, t.record("b", 0))
	r.arrives("REP-7", t.record("b", 0))
	entries := r.running().Entries
	if clock() < firstDue {
		t.expect("REP-3 TIME-2", "entries, among which no record may be ahead", 2, entries)
	}
	r.ripens(first, firstDue)
	r.ripens(second, secondDue)

	// Now the first deferred record is the one that is due last.
	third, thirdDue := t.ripening("third", 4)
	p.add(third, t.record("c", 0))
	r.ripens(third, thirdDue)
	r.comesToHold("REP-7", t.record("a", 0), t.record("b", 0), t.record("c", 0), first, second, third)
}

// saving is how long Annex C gives a follower to save its cursor.
const saving = 15 * time.Second

func deferredAcrossRestart(t *trial) {
	p := t.newPeer()
	r := t.start(following(p), config{tolerance: shortWindow})
	deferred, due := t.ripening("deferred", 35)
	later, _ := t.ripening("later", 3600)
	p.add(t.record("a", 0), deferred, t.record("b", 0), later, t.record("c", 0))
	r.arrives("REP-7", t.record("c", 0))
	r.pause(saving)
	r.stop()
	r.start()
	r.ripens(deferred, due)
}

// resumes restarts the relay, and returns where it then subscribes at each peer.
func (r *relay) resumes(change config, all ...*peer) (positions []int) {
	r.stop()
	var before []int
	for _, p := range all {
		before = append(before, len(p.subscriptions()))
	}
	r.start(change)
	for i, p := range all {
		if !r.within(r.t.timeout+reconnection, func() bool { return len(p.subscriptions()) > before[i] }) {
			r.t.fail("REP-9", "after its start, the relay does not subscribe at its peer")
		}
		positions = append(positions, p.subscriptions()[before[i]])
	}
	return positions
}

func durableCursors(t *trial) {
	long, a, b := t.sized("long", 0, 21), t.record("a", 0), t.record("b", 0)
	p, q := t.newPeer(long, a), t.newPeer(b)
	r := t.start(following(p, q), config{maxBytes: 20})
	r.comesToHold("REP-1", a, b)
	// settle makes sure that the cursors are on disk, or what follows would show nothing.
	wait := 2 * time.Second
	settle := func() {
		for r.pause(wait); slices.Min(r.resumes(nil, p, q)) <= 0; r.pause(wait) {
			if wait == saving {
				t.fail("REP-6", "%v after it read a peer's records, the relay was restarted, and did not resume from that peer's cursor", saving)
			}
			wait = saving
		}
	}
	settle()
	r.resumes(config{maxBytes: 21}, p, q)
	r.arrives("REP-8", long)
	for _, change := range []config{{total: 20_000}, {ttl: 90_000}, {perAuthor: 2}} {
		r.pause(wait)
		t.expect("REP-8", "positions from which the peers are read", []int{0, 0}, r.resumes(change, p, q))
	}
	r.pause(wait)
	r.kill()
	r.wipe()
	r.start()
	r.comesToHold("REP-6", a, b, long)
}

func followerOnFullDisk(t *trial) {
	p, records := t.newPeer(), t.several("a", 5, 4000)
	r := t.start(following(p))
	before := sizes(r.data)
	p.add(records[0])
	r.arrives("REP-1", records[0])
	lift := r.fillDisk(before)
	p.add(records[1:4]...)
	t.sleep(3 * time.Second)
	lift()
	p.add(records[4])
	t.sleep(saving)
	r.stop() // A relay need not recover by itself.
	r.start()
	r.comesToHold("REP-6", records...)
}

// fleet is a ring of three, so that each record has to be passed on, and comes back.
func fleet(t *trial) {
	const size = 3
	relays, doors := make([]*relay, size), make([]*forwarder, size)
	for i := range size {
		doors[i] = t.newForwarder()
	}
	join := func() {
		for i, r := range relays {
			doors[i].point(r.base.Host)
		}
	}
	t.note("three relays follow one another in a ring; two start from a copy of the third's folder")
	relays[0] = t.start(config{peers: []string{doors[1].url}, total: 6})
	copied := relays[0].backup()
	epochs := []string{relays[0].quietly().subscribe("").first.Epoch}
	for i := 1; i < size; i++ {
		relays[i] = t.newRelay(config{peers: []string{doors[(i+1)%size].url}, total: 6})
		relays[i].restore(copied)
		relays[i].start()
		epoch := relays[i].quietly().subscribe("").first.Epoch
		if slices.Contains(epochs, epoch) {
			t.fail("WS-3", "two running relays have the epoch %s", epoch)
		}
		epochs = append(epochs, epoch)
	}

	t.note("while they are cut off, each is given other records")
	rivals, want := t.rivals("rival", 5), []wire.Record{t.record("a", 7)}
	for i, r := range relays {
		own := t.record(fmt.Sprint("own", i), 5)
		r.store(own, t.record("a", 5+int64(i)), rivals[(i+1)%size])
		want = append(want, own)
	}
	t.note("they are joined")
	join()
	for _, r := range relays {
		r.comesToHold("G-8", append(want[:4:4], rivals[0])...)
	}

	t.note("each is given a record for the last place, all with one timestamp")
	for i, r := range relays {
		r.store(t.record(fmt.Sprint("tied", i), 0))
	}
	var counts []int64
	for range 10 {
		before := counts
		relays[0].pause(2 * time.Second)
		counts = nil
		for _, r := range relays {
			s := r.running()
			counts = append(counts, s.TotalPublished, s.TotalRejected)
		}
		if slices.Equal(before, counts) {
			return
		}
	}
	t.fail("G-8 REP-4 REP-5", "20 s after the last publish, the relays still exchange records")
}
