package impl

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A view is the store as it was after one commit. A reader picks its entries
// and holds the view under Directory.mu, and reads payloads with no lock: later
// commits cannot take them away.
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

// A loader gets the records of entries from a snapshot.
type loader func(store.Snapshot, []*entry) ([]wire.Record, error)

// into returns a loader that puts the payloads in *space.
func into(space *[]byte) loader {
	return func(from store.Snapshot, entries []*entry) ([]wire.Record, error) {
		headers := make([]store.Header, len(entries))
		for i, e := range entries {
			headers[i] = e.Header
		}
		return from.Read(headers, space)
	}
}

// owned is the loader for a caller that keeps the payloads.
var owned = into(nil)

// fetch reads the entries' records, and releases v.
func (d *Directory) fetch(v *view, entries []*entry, load loader) ([]wire.Record, error) {
	defer v.release()
	if len(entries) == 0 {
		return []wire.Record{}, nil
	}
	records, err := load(v.Snapshot, entries)
	if damaged, ok := errors.AsType[*store.DamageError](err); ok {
		d.quarantine(damaged.Positions)
		return nil, errAgain
	} else if err != nil {
		return nil, unavailable(err)
	}
	return records, nil
}

// quarantine drops damaged records from memory at once, even if the store can
// take no writes (LIM-4), and leaves them for the next sweep to delete. Peers
// are read again, since they may have sound copies.
func (d *Directory) quarantine(positions []uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, position := range positions {
		if e, held := d.feed.entries.Get(position); held {
			d.forget(e)
			d.damaged = append(d.damaged, e)
			d.totals.damaged(1)
			d.options.Logger.Error("a stored record is damaged, and was dropped", "author", e.Author.String(), "timestamp", e.Timestamp)
			d.clock.rewind()
		}
	}
}

// read picks entries as of one instant, and returns their records. pick runs
// with d.mu held for reading, perhaps more than once.
func (d *Directory) read(ctx context.Context, load loader, pick func(now int64) []*entry) ([]wire.Record, error) {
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
		if records, err := d.fetch(v, entries, load); !errors.Is(err, errAgain) {
			return records, err
		}
	}
}
