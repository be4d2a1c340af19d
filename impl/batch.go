package impl

import (
	"encoding/json"
	"maps"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A batch is the changes that one commit makes. Until it is synced they are
// only in its overlay, which no reader sees.
type batch struct {
	overlay
	now     int64
	horizon int64  // the time by which expired records are deleted unasked
	era     int64  // of the clock
	head    uint64 // of the feed, after the batch

	puts    []store.Put
	added   []*entry // those of puts
	removed []removal
	buried  []*entry         // damaged or blocked, and already dropped from memory
	scrub   []wire.PublicKey // see store.Batch
	meta    map[string][]byte

	graces       overlay  // of Directory.graces
	begun, ended []*entry // the changes to it
	overShare    int      // publishes that POL-8 refused

	// landed run in order, with Directory.mu held, once the batch is applied.
	landed []func()
}

type removal struct {
	*entry
	why cause
}

// A cause is why a record was removed.
type cause int

const (
	superseded cause = iota // by its own author
	capacity
	expiry
	damage
)

// newBatch starts a batch. The caller holds d.mu until it is decided.
func (d *Directory) newBatch() *batch {
	now := d.clock.now()
	d.index.recount(d.rules.placesFrom(now))
	d.graces.recount(d.rules.placesFrom(now))
	b := &batch{overlay: newOverlay(&d.index), graces: newOverlay(&d.graces), now: now, head: d.feed.head, meta: maps.Clone(d.unsaved)}
	b.horizon = d.horizon.advance(b.now)
	b.era, _ = d.clock.era()
	if b.era != d.marks.era && len(d.marks.cursors) > 0 {
		d.setBookmarks(b, nil) // Void ones must not outlive the record of the later clock.
	}
	return b
}

// reserve makes room for n records, each of which displaces one.
func (b *batch) reserve(n int) {
	b.authors, b.gone = make(map[wire.PublicKey]history, 2*n), make(map[*entry]bool, n)
	b.puts, b.added, b.removed = make([]store.Put, 0, n), make([]*entry, 0, n), make([]removal, 0, n)
}

// put stores t's record at the next position.
func (b *batch) put(t *task, c charge) {
	r := &t.record
	b.head++
	e := &entry{pinned: t.pinned, Header: store.Header{
		Position: b.head, Author: r.Author, Timestamp: r.Timestamp, Digest: t.digest, Size: len(r.Payload), Charge: c,
	}}
	b.add(e)
	b.added = append(b.added, e)
	b.puts = append(b.puts, store.Put{Payload: r.Payload, Signature: r.Signature})
}

// drop deletes an entry that the overlay holds.
func (b *batch) drop(e *entry, why cause) {
	b.remove(e)
	b.removed = append(b.removed, removal{e, why})
	if why == expiry {
		b.beginGrace(e)
	}
}

// full reports whether the batch can take no more deletions.
func (b *batch) full() bool { return len(b.removed)+len(b.buried)+len(b.ended) >= store.MaxDeletes }

func (b *batch) empty() bool {
	return len(b.added)+len(b.removed)+len(b.buried)+len(b.scrub) == 0 && b.meta == nil
}

// mustCommit has the batch committed even if it changes nothing.
func (b *batch) mustCommit() {
	if b.meta == nil {
		b.meta = map[string][]byte{}
	}
}

func (b *batch) setMeta(name string, value any) {
	b.mustCommit()
	b.meta[name], _ = json.Marshal(value) // Maps of strings and plain structs always encode.
}

// evicts reports whether the batch takes a record of the author that is now
// visible, to make room for another author's.
func (b *batch) evicts(author wire.PublicKey, visible func(*entry) bool) bool {
	for _, r := range b.removed {
		if r.why == capacity && r.Author == author && b.gone[r.entry] && visible(r.entry) {
			return true
		}
	}
	return false
}

// changes returns what the store is to write.
func (b *batch) changes() store.Batch {
	c := store.Batch{Puts: b.puts, Scrub: b.scrub, Meta: map[string][]byte{}, Deletes: make([]store.Header, len(b.removed))}
	for i, e := range b.added {
		c.Puts[i].Header = e.Header
	}
	for i, r := range b.removed {
		c.Deletes[i] = r.Header
	}
	for _, e := range b.buried {
		c.Deletes = append(c.Deletes, e.Header)
	}
	maps.Copy(c.Meta, b.meta)
	c.Meta[metaProgress] = progress{b.head, b.now, b.horizon}.encode()
	return c
}

// apply makes a synced batch what readers see. The caller holds d.mu.
func (d *Directory) apply(b *batch) {
	// Removals go first, since a tie has the timestamp of the entry that it replaces.
	var fleeting map[*entry]bool // stored and removed within the batch
	for _, r := range b.removed {
		if b.gone[r.entry] {
			d.forget(r.entry)
		} else if fleeting == nil {
			fleeting = map[*entry]bool{r.entry: true}
		} else {
			fleeting[r.entry] = true
		}
	}
	for _, e := range b.added {
		if !fleeting[e] {
			d.index.add(e)
			d.feed.add(e)
		}
	}
	d.applyGraces(b)
	d.logReserve(b)
	d.feed.head = b.head
	d.damaged, d.unsaved = d.damaged[len(b.buried):], nil
	for _, run := range b.landed {
		run()
	}
}

// forget drops e from memory, and reports whether it was there. The caller
// holds d.mu.
func (d *Directory) forget(e *entry) bool {
	held := d.feed.remove(e)
	if held {
		d.index.remove(e)
	}
	return held
}
