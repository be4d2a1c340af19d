package impl

import "iter"

// The entries of pinned authors stand in a tree of their own, so that whatever
// counts the directory or looks for a victim does not see them (POL-4).

func (x *index) treeOf(e *entry) ages {
	if e.pinned {
		return x.pinned
	}
	return x.byAge
}

// pin makes these the pinned authors. Entries keep their last use.
func (x *index) pin(authors authorSet) {
	var moved []*entry
	x.pinned.Scan(func(a age) bool {
		if !authors[a.entry.Author] {
			moved = append(moved, a.entry)
		}
		return true
	})
	for author := range authors {
		if own := x.authors[author]; len(own) > 0 && !own[0].pinned {
			moved = append(moved, own...)
		}
	}
	for _, e := range moved {
		x.tally.count(e, -1)
		x.treeOf(e).Delete(ageOf(e))
		e.pinned = !e.pinned
		x.treeOf(e).Set(ageOf(e))
		x.tally.count(e, 1)
	}
}

// pinnedBefore yields the base's pinned entries below a timestamp that the
// overlay still holds. The caller may remove them from the overlay meanwhile.
func (o *overlay) pinnedBefore(timestamp int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		o.base.pinned.Scan(func(a age) bool {
			return a.timestamp < timestamp && (o.gone[a.entry] || yield(a.entry))
		})
	}
}
