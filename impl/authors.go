package impl

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/signeddir/signeddir/wire"
)

// An authorFilter is those whose records a reader asked for (FIL-3). A nil one is everyone.
type authorFilter map[wire.PublicKey]bool

func newAuthorFilter(keys []wire.PublicKey) (authorFilter, error) {
	if len(keys) > wire.MaxAuthors {
		return nil, wire.Result{Status: wire.Malformed, Message: fmt.Sprintf("authors may have at most %d keys, not %d", wire.MaxAuthors, len(keys))}.Err()
	}
	if len(keys) == 0 {
		return nil, nil
	}
	set := make(authorFilter, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set, nil
}

// following yields the authors' entries after a position, in feed order. The
// caller holds d.mu.
//
// Its work does not grow with the directory (FIL-4). It walks the feed, which is
// the short way for a subscriber that has kept up, but once it has passed as many
// strangers as there are keys, it takes the rest from the authors' histories.
func (d *Directory) following(after uint64, authors authorFilter) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		strangers, passed := 0, after
		d.feed.entries.Ascend(after+1, func(position uint64, e *entry) bool {
			passed = position
			if authors == nil || authors[e.Author] {
				return yield(e)
			}
			strangers++
			return strangers <= len(authors)
		})
		if strangers <= len(authors) {
			return
		}
		var rest []*entry
		for author := range authors {
			for _, e := range d.index.authors[author] {
				if e.Position > passed {
					rest = append(rest, e)
				}
			}
		}
		slices.SortFunc(rest, func(a, b *entry) int { return cmp.Compare(a.Position, b.Position) })
		slices.Values(rest)(yield)
	}
}
