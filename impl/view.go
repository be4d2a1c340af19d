package impl

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/directory/arena"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A view is the store as it was after one commit. A reader picks its entries
// and holds the view under Directory.mu, and reads payloads with no lock: later
// commits, and commits that failed halfway, cannot take them away.
type view struct {
	store.Snapshot
	holders atomic.Int64
	done    func()
}

func (d *Directory) newView() *view {
	d.running.Add(1)
	v := &view{Snapshot: d.store.Snapshot(), done: d.running.Done}
	return v.hold()
}

func (v *view) hold() *view {
	v.holders.Add(1)
	return v
}

func (v *view) release() {
	if v.holders.Add(-1) == 0 {
		v.Release()
		v.done()
	}
}

// errAgain means that damaged entries were dropped, and the read should be
// made again without them.
var errAgain = errors.New("read again")

type readFunc func(*entry) (wire.Record, error)

// dense reports whether entries are many, and close together in feed order.
func dense(entries []*entry) bool {
	n := len(entries)
	return n >= 16 && slices.IsSortedFunc(entries, byPosition) && entries[n-1].Position-entries[0].Position < uint64(8*n)
}

func byPosition(a, b *entry) int { return cmp.Compare(a.Position, b.Position) }

// fetch reads the entries' records, through cache and into space unless they
// are nil, and releases v.
func (d *Directory) fetch(v *view, entries []*entry, cache *recent, space *arena.Arena) ([]wire.Record, error) {
	defer v.release()
	from := v.Snapshot
	if scanner, ok := from.(store.Scanner); ok && dense(entries) {
		from = scanner.Scan(entries[0].Header, space)
		defer from.Release()
	}
	read := func(e *entry) (wire.Record, error) { return from.Read(e.Header) }
	if cache != nil {
		read = cache.through(read)
	}

	records := make([]wire.Record, len(entries))
	var damaged []*entry
	for i, e := range entries {
		var err error
		if records[i], err = read(e); errors.Is(err, store.ErrDamaged) {
			damaged = append(damaged, e)
		} else if err != nil {
			return nil, unavailable(err)
		}
	}
	if damaged != nil {
		d.quarantine(damaged)
		return nil, errAgain
	}
	return records, nil
}

// quarantine drops damaged entries from memory at once, even if the store can
// take no writes (LIM-4), and leaves them for the next sweep to delete. Peers
// are read again, since they may have sound copies.
func (d *Directory) quarantine(entries []*entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range entries {
		if !d.feed.remove(e) {
			continue
		}
		if e.used != 0 {
			d.index.remove(e)
			d.damaged = append(d.damaged, e)
		}
		d.totals.damaged(1)
		d.options.Logger.Error("a stored record is damaged, and was dropped", "author", e.Author.String(), "timestamp", e.Timestamp)
		d.clock.rewind()
	}
}

// read picks entries from the synced state, as of one instant, and returns
// their records. pick runs with d.mu held for reading, perhaps more than once.
func (d *Directory) read(ctx context.Context, cache *recent, space *arena.Arena, pick func(now int64) []*entry) ([]wire.Record, error) {
	for {
		if err := d.ready(ctx); err != nil {
			return nil, err
		}
		d.mu.RLock()
		if d.view == nil {
			d.mu.RUnlock()
			return nil, unavailable(ErrClosed)
		}
		entries, v := pick(d.clock.now()), d.view.hold()
		d.mu.RUnlock()
		if records, err := d.fetch(v, entries, cache, space); !errors.Is(err, errAgain) {
			return records, err
		}
	}
}
