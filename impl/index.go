package impl

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// An entry stands for a held record, whose payload and signature stay on disk.
type entry struct {
	store.Header        // never changes
	used         uint64 // when it was last used (EVI-2)
	pinned       bool   // its author is (POL-4)
}

// A history is one author's entries, oldest first. A new record nearly always
// joins at the end and displaces the first, and neither moves the rest.
type history []*entry

// search returns how many entries are older than timestamp.
func (h history) search(timestamp int64) int {
	i, _ := slices.BinarySearchFunc(h, timestamp, func(e *entry, t int64) int { return cmp.Compare(e.Timestamp, t) })
	return i
}

func (h history) at(timestamp int64) *entry {
	if i := h.search(timestamp); i < len(h) && h[i].Timestamp == timestamp {
		return h[i]
	}
	return nil
}

// with returns h and e, in h's memory.
func (h history) with(e *entry) history { return slices.Insert(h, h.search(e.Timestamp), e) }

// without returns the rest of h, in h's memory.
func (h history) without(e *entry) history {
	if h[0] == e {
		h[0] = nil
		return h[1:]
	}
	i := h.search(e.Timestamp)
	i += slices.Index(h[i:], e) // Two places in grace can have one timestamp.
	return slices.Delete(h, i, i+1)
}

// An index finds the synced entries by author and in the order of eviction (EVI-1).
type index struct {
	authors map[wire.PublicKey]history
	byAge   ages // those that the directory's cap counts
	pinned  ages // the rest
	tally   tally
	uses    uint64
}

// An age repeats its entry's sort key, so that a search follows no pointers.
type age struct {
	timestamp int64
	used      uint64
	entry     *entry
}

func ageOf(e *entry) age { return age{e.Timestamp, e.used, e} }

func (a age) before(b age) bool {
	return a.timestamp < b.timestamp || a.timestamp == b.timestamp && a.used < b.used
}

// ages are entries in the order of eviction.
type ages = *btree.BTreeG[age]

func newAges() ages { return btree.NewBTreeGOptions(age.before, btree.Options{NoLocks: true}) }

func newIndex() index {
	return index{authors: map[wire.PublicKey]history{}, byAge: newAges(), pinned: newAges()}
}

func (x *index) len() int { return x.byAge.Len() }

// oldest returns the victim, or nil if the index is empty.
func (x *index) oldest() *entry {
	a, _ := x.byAge.Min()
	return a.entry
}

// newest returns the highest timestamp, pinned or not, or 0.
func (x *index) newest() int64 {
	a, _ := x.byAge.Max()
	b, _ := x.pinned.Max()
	return max(a.timestamp, b.timestamp)
}

func (x *index) add(e *entry) {
	x.authors[e.Author] = x.authors[e.Author].with(e)
	x.tally.count(e, 1)
	x.stamp(e)
}

func (x *index) remove(e *entry) {
	x.tally.count(e, -1)
	x.treeOf(e).Delete(ageOf(e))
	if own := x.authors[e.Author]; len(own) == 1 {
		delete(x.authors, e.Author)
	} else {
		x.authors[e.Author] = own.without(e)
	}
}

// use makes e the most recently used entry.
func (x *index) use(e *entry) {
	x.treeOf(e).Delete(ageOf(e))
	x.stamp(e)
}

func (x *index) stamp(e *entry) {
	x.uses++
	e.used = x.uses
	x.treeOf(e).Load(ageOf(e)) // It is Set, and quicker for the newest.
}

// A feed is the synced entries, by position (FEED-1).
type feed struct {
	entries btree.Map[uint64, *entry]
	head    uint64 // the last position that was synced
	bytes   int64  // of payloads
}

func (f *feed) add(e *entry) {
	f.entries.Load(e.Position, e)
	f.head = max(f.head, e.Position)
	f.bytes += int64(e.Size)
}

// remove reports whether e was in the feed.
func (f *feed) remove(e *entry) bool {
	_, found := f.entries.Delete(e.Position)
	if found {
		f.bytes -= int64(e.Size)
	}
	return found
}
