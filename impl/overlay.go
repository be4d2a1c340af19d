package impl

import (
	"slices"

	"github.com/signeddir/signeddir/wire"
)

// An overlay is the index as it will be once a batch is synced. The writer
// decides against it, so the index changes only for what is on disk, and a
// batch that fails is simply dropped. The index must not change while the
// overlay is read.
type overlay struct {
	base    *index
	authors map[wire.PublicKey]history // those that differ from the base's
	fresh   ages                       // added, not removed again, and not pinned
	gone    map[*entry]bool            // of the base
	uses    uint64
	growth  int // of len
	tally   tally

	// No entry of the base is left outside these two, once they are set.
	low, high age
}

func newOverlay(base *index) overlay {
	return overlay{
		base: base, authors: map[wire.PublicKey]history{}, fresh: newAges(), gone: map[*entry]bool{},
		uses: base.uses, tally: tally{from: base.tally.from},
	}
}

// len, oldest and newest leave out the entries that are pinned.
func (o *overlay) len() int { return o.base.len() + o.growth }

// history is valid until the author's entries next change.
func (o *overlay) history(author wire.PublicKey) history {
	if own, changed := o.authors[author]; changed {
		return own
	}
	return o.base.authors[author]
}

// own is history for a caller that will change it.
func (o *overlay) own(author wire.PublicKey) history {
	if own, changed := o.authors[author]; changed {
		return own
	}
	return slices.Clone(o.base.authors[author])
}

// oldest returns the victim, or nil if there is no entry.
func (o *overlay) oldest() *entry {
	if o.low.entry == nil || o.gone[o.low.entry] {
		o.base.byAge.Ascend(o.low, func(a age) bool {
			o.low = a
			return o.gone[a.entry]
		})
	}
	if a, ok := o.fresh.Min(); ok && (!o.holds(o.low) || a.before(o.low)) {
		return a.entry
	} else if o.holds(o.low) {
		return o.low.entry
	}
	return nil
}

// newest returns the last entry in the order of eviction, or nil.
func (o *overlay) newest() *entry {
	if o.high.entry == nil {
		o.high, _ = o.base.byAge.Max()
	}
	if o.gone[o.high.entry] {
		o.base.byAge.Descend(o.high, func(a age) bool {
			o.high = a
			return o.gone[a.entry]
		})
	}
	if a, ok := o.fresh.Max(); ok && (!o.holds(o.high) || o.high.before(a)) {
		return a.entry
	} else if o.holds(o.high) {
		return o.high.entry
	}
	return nil
}

func (o *overlay) holds(a age) bool { return a.entry != nil && !o.gone[a.entry] }

func (o *overlay) add(e *entry) {
	o.authors[e.Author] = o.own(e.Author).with(e)
	o.uses++
	e.used = o.uses
	o.tally.count(e, 1)
	if !e.pinned {
		o.growth++
		o.fresh.Set(ageOf(e))
	}
}

func (o *overlay) remove(e *entry) {
	o.authors[e.Author] = o.own(e.Author).without(e)
	o.tally.count(e, -1)
	if !e.pinned {
		o.growth--
	}
	if e.used > o.base.uses {
		o.fresh.Delete(ageOf(e))
	} else {
		o.gone[e] = true
	}
}
