package impl

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// The place of an expired record outlasts its deletion (POL-6), and a restart
// (POL-9). It is then an entry of a second index, the graces, and a named value
// that is written in the commit of the deletion.

// metaGrace and a position name the author, timestamp and charge of a place.
const metaGrace = store.SparePrefix

func graceName(e *entry) string { return metaGrace + strconv.FormatUint(e.Position, 10) }

// leastGraces is the lowest bound on their number, which is otherwise the
// directory's cap. Past it the oldest end early, and their networks gain by that.
const leastGraces = 1000

// loadGraces fills d.graces from the named values.
func (d *Directory) loadGraces(meta map[string][]byte) {
	for name, value := range meta {
		digits, isGrace := strings.CutPrefix(name, metaGrace)
		position, err := strconv.ParseUint(digits, 10, 64)
		if isGrace && err == nil && len(value) == 48 {
			d.graces.add(&entry{Header: store.Header{
				Position: position, Author: wire.PublicKey(value),
				Timestamp: int64(binary.BigEndian.Uint64(value[32:])), Charge: binary.BigEndian.Uint64(value[40:]),
			}})
		}
	}
}

// beginGrace keeps the place of an expired entry that b deletes, if it lasts.
func (b *batch) beginGrace(e *entry) {
	if e.Timestamp < b.tally.from {
		return
	}
	place := &entry{Header: e.Header, pinned: e.pinned}
	b.graces.add(place)
	b.begun = append(b.begun, place)
	value := append(make([]byte, 0, 48), e.Author[:]...)
	b.mustCommit()
	b.meta[graceName(e)] = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(value, uint64(e.Timestamp)), e.Charge)
}

// endGrace forgets an entry of b.graces.
func (b *batch) endGrace(place *entry) {
	b.graces.remove(place)
	b.ended = append(b.ended, place)
	b.mustCommit()
	b.meta[graceName(place)] = nil
}

// applyGraces is the graces' part of apply.
func (d *Directory) applyGraces(b *batch) {
	for _, place := range b.begun {
		d.graces.add(place)
	}
	for _, place := range b.ended {
		d.graces.remove(place)
	}
}

// oldestInGrace returns the place that a new record of the author takes over:
// an expired entry of b, one of b.graces, or nil.
func (r *rules) oldestInGrace(b *batch, author wire.PublicKey) (oldest *entry) {
	held, deleted := b.history(author), b.graces.history(author)
	held = held[:held.search(b.now-r.TTLSeconds)]
	for _, own := range []history{held, deleted} {
		for _, e := range own[own.search(b.tally.from):] {
			if oldest != nil && cmp.Or(cmp.Compare(e.Timestamp, oldest.Timestamp), cmp.Compare(e.Position, oldest.Position)) > 0 {
				continue
			}
			oldest = e
		}
	}
	return oldest
}

// takeOver ends a place that oldestInGrace returned, and deletes its record if
// that is still held.
func (b *batch) takeOver(lapsed *entry) {
	if slices.Contains(b.history(lapsed.Author), lapsed) {
		b.drop(lapsed, expiry)
	}
	own := b.graces.history(lapsed.Author)
	b.endGrace(own[slices.IndexFunc(own, func(e *entry) bool { return e.Position == lapsed.Position })])
}

// sweepGraces forgets the places that had ended at the time.
func (d *Directory) sweepGraces(b *batch, at int64) {
	from, most := d.rules.placesFrom(at), max(d.rules.MaxTotalEntries, leastGraces)
	for e := b.graces.oldest(); e != nil && (e.Timestamp < from || int64(b.graces.len()) > most) && !b.full(); e = b.graces.oldest() {
		b.endGrace(e)
	}
	for e := range b.graces.pinnedBefore(from) {
		if b.full() {
			break
		}
		b.endGrace(e)
	}
}
