package impl

import (
	"cmp"
	"context"
	"maps"

	"github.com/signeddir/signeddir/wire"
)

// bookmarks are the synced cursors of peers. They count only in the era of the
// clock in which they were saved.
type bookmarks struct {
	era     int64
	cursors map[string]string
}

// A Bookmark is the durable cursor of one peer (REP-6). Package replica uses
// it; so can a program that follows a peer over a transport of its own.
type Bookmark struct {
	// Cursor is where to resume, as of the call that returned the Bookmark.
	Cursor string
	// Void is closed when records that were refused before might be wanted
	// now: the clock went back, the policy's lists of authors changed, or a stored
	// record was found damaged. Get a new Bookmark then, which stands at the start.
	Void <-chan struct{}

	d    *Directory
	peer string
	era  int64
}

// Bookmark returns the bookmark of the peer with this name. It stands at
// [wire.Start] at first, and again after the settings change (REP-8).
func (d *Directory) Bookmark(peer string) *Bookmark {
	d.mu.RLock()
	defer d.mu.RUnlock()
	d.clock.now()
	b := &Bookmark{Cursor: wire.Start, d: d, peer: peer}
	if b.era, b.Void = d.clock.era(); b.era == d.marks.era {
		b.Cursor = cmp.Or(d.marks.cursors[peer], wire.Start)
	}
	return b
}

// Save syncs cursor as the place to resume. Call it only once
// [Directory.Replicate] has given a verdict on every record before the cursor.
// It does nothing if the bookmark is void.
func (b *Bookmark) Save(ctx context.Context, cursor string) error {
	if err := wire.CheckCursor(cursor); err != nil {
		return err
	}
	return b.d.do(ctx, func(next *batch) {
		if next.era != b.era {
			return
		}
		cursors := map[string]string{}
		if b.d.marks.era == b.era {
			maps.Copy(cursors, b.d.marks.cursors)
		}
		cursors[b.peer] = cursor
		b.d.setBookmarks(next, cursors)
	})
}

func (d *Directory) setBookmarks(b *batch, cursors map[string]string) {
	b.landed = append(b.landed, func() { d.marks = bookmarks{b.era, cursors} })
	b.setMeta(metaPeers, cursors)
}
