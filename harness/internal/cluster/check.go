package cluster

// What the cluster simulation checks. It knows the guarantees of SPEC.md,
// section 13, and nothing of how replication works.

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// A member is a node, and what its readers have seen of it.
type member struct {
	*Node
	backup  *memstore.Store
	jumped  atomic.Bool              // its clock has, which ends G-4 and G-7
	highest map[wire.PublicKey]int64 // timestamp served, by author

	// A reader that comes and goes, and keeps its cursor whatever happens.
	cursor   string
	position uint64
	given    map[wire.Digest]bool
}

func nameOf(r wire.Record) string {
	digest := r.Digest()
	return fmt.Sprintf("%s (timestamp %d, digest %x)", bytes.TrimRight(r.Payload, "."), r.Timestamp, digest[:3])
}

// watch checks G-4, and the caps of G-2, after every commit that stores a
// record, until the node goes down.
func (c *cluster) watch(up context.Context, m *member, d *impl.Directory) {
	feed, err := d.Subscribe(up, "")
	for ; err == nil; _, err = feed.Next(up) {
		page, err := d.List(up, wire.Query{Limit: 1000})
		if err != nil || page.More {
			continue
		}
		newest, count := map[wire.PublicKey]wire.Record{}, map[wire.PublicKey]int64{}
		for _, r := range page.Records {
			if r.Timestamp > newest[r.Author].Timestamp {
				newest[r.Author] = r
			}
			if count[r.Author]++; count[r.Author] > c.settings.MaxEntriesPerAuthor || int64(len(page.Records)) > c.settings.MaxTotalEntries {
				c.t.Errorf("G-2 Bounded: relay %d is over a cap with %s", m.ID, nameOf(r))
				return
			}
		}
		for author, r := range newest {
			if r.Timestamp < m.highest[author] && !m.jumped.Load() {
				c.t.Errorf("G-4 No rollback: relay %d serves %s as the newest, after timestamp %d", m.ID, nameOf(r), m.highest[author])
				return
			}
			m.highest[author] = r.Timestamp
		}
	}
}

// read takes the member's reader to the end of the feed, and checks G-7.
func (c *cluster) read(m *member) {
	feed, err := m.Directory.Subscribe(m.Up, m.cursor)
	for more := true; more && err == nil; {
		var part wire.Feed
		if part, err = feed.Poll(m.Up); err != nil {
			break
		}
		for _, e := range part.Events {
			position, _ := strconv.ParseUint(strings.Split(e.Cursor, ".")[1], 10, 64) // epoch.position.head
			if position <= m.position {
				c.t.Fatalf("G-7 Complete feed: relay %d gave position %d after %d", m.ID, position, m.position)
			}
			m.position, m.given[e.Record.Digest()] = position, true
		}
		m.cursor, more = part.Cursor, len(part.Events) > 0
	}
	if err != nil {
		c.t.Fatalf("reading relay %d: %v", m.ID, err)
	}
	for _, r := range rig.ListAll(c.t, m.Directory) {
		if !m.given[r.Digest()] && !m.jumped.Load() {
			c.t.Fatalf("G-7 Complete feed: relay %d holds %s, which its reader was never given", m.ID, nameOf(r))
		}
	}
}

// converged checks G-8, and that the relays did not agree by losing records:
// each one that is owed is held, or the rules have put it out. It returns how
// many records the check covered.
func (c *cluster) converged() (covered int) {
	var held [][]wire.Record
	floor := int64(math.MinInt64) // G-8 says nothing of timestamps up to this
	for _, m := range c.members {
		records := rig.ListAll(c.t, m.Directory)
		held = append(held, records)
		floor = max(floor, m.Now()-c.settings.TTLSeconds-1)
		if int64(len(records)) == c.settings.MaxTotalEntries {
			c.meet("a full directory at the end")
			floor = max(floor, slices.MinFunc(records, func(a, b wire.Record) int { return int(a.Timestamp - b.Timestamp) }).Timestamp)
		}
	}
	for i, records := range held {
		for _, r := range records {
			if r.Timestamp <= floor {
				continue
			}
			covered++
			for j, others := range held {
				if !holds(others, r) {
					c.t.Fatalf("G-8 Convergent: relay %d holds %s, and relay %d does not", i, nameOf(r), j)
				}
			}
		}
	}
	for _, r := range c.owed {
		if r.Timestamp > floor && !holds(held[0], r) && !c.beaten(r, held[0]) {
			c.t.Fatalf("G-5 Durable: %s was stored, and now no relay has it or a better one", nameOf(r))
		}
	}
	return covered
}

func holds(records []wire.Record, r wire.Record) bool {
	return slices.ContainsFunc(records, func(other wire.Record) bool { return other.Signature == r.Signature })
}

// beaten is PUB-9 and PUB-11.
func (c *cluster) beaten(r wire.Record, held []wire.Record) bool {
	var newer int64
	for _, other := range held {
		switch ours, theirs := r.Digest(), other.Digest(); {
		case other.Author != r.Author:
		case other.Timestamp == r.Timestamp:
			return bytes.Compare(theirs[:], ours[:]) < 0
		case other.Timestamp > r.Timestamp:
			newer++
		}
	}
	return newer >= c.settings.MaxEntriesPerAuthor
}

// silent checks the other half of G-8 on the wire, and that the quiet is not
// that of broken links.
func (c *cluster) silent() {
	before := c.net.recordsSent()
	Pause(70)
	if sent := c.net.recordsSent() - before; sent > 0 {
		c.t.Fatalf("G-8 Convergent: %d records crossed links long after publishing stopped", sent)
	}
	for _, m := range c.members {
		for _, peer := range m.Replica.Status() {
			if !peer.Connected || peer.Invalid > 0 {
				c.t.Fatalf("REP-9: after healing, relay %d reports %+v", m.ID, peer)
			}
		}
	}
}

// crowd fills every relay at one instant with its own records of one timestamp.
// Only REP-4 keeps them from trading those for ever.
func (c *cluster) crowd() {
	c.note("every relay is filled with records of one timestamp")
	now := c.members[0].Now()
	for _, m := range c.members {
		for i := range int(c.settings.MaxTotalEntries) {
			m.Directory.Submit(m.Up, "client", rig.Signed(500+10*m.ID+i, now, "crowd"))
		}
	}
	Pause(2)
	before := c.net.recordsSent()
	Pause(1)
	if sent := c.net.recordsSent() - before; sent > 0 {
		c.t.Fatalf("G-8 Convergent: full relays are still trading records, %d in a second", sent)
	}
}
