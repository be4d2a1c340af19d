package impl

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

const (
	defaultLimit = 500
	maxLimit     = 1000
)

// List returns a page of the visible records, in the order that they were
// stored. It reads only that page's payloads, which the caller then owns.
func (d *Directory) List(ctx context.Context, q wire.Query) (wire.Page, error) {
	return d.list(ctx, q, owned)
}

// pageMemory holds the *[]byte that Lend reads pages into.
var pageMemory = sync.Pool{New: func() any { return new([]byte) }}

// Lend is [Directory.List] for a caller that is soon done with the page, such as
// a front end that encodes it. It calls use, unless there is an error, and then
// takes the payloads' memory back, so that a page leaves no garbage.
func (d *Directory) Lend(ctx context.Context, q wire.Query, use func(wire.Page)) error {
	space := pageMemory.Get().(*[]byte)
	defer pageMemory.Put(space)
	page, err := d.list(ctx, q, into(space))
	if err == nil {
		use(page)
	}
	return err
}

func (d *Directory) list(ctx context.Context, q wire.Query, load loader) (wire.Page, error) {
	if err := d.checkRead(ctx, q); err != nil {
		return wire.Page{}, err
	}
	authors, err := newAuthorFilter(q.Authors)
	if err != nil {
		return wire.Page{}, err
	}
	var s stretch
	var head uint64
	records, err := d.read(ctx, load, func(now int64) []*entry {
		room := pageRoom{min(cmp.Or(q.Limit, defaultLimit), maxLimit), d.options.MaxPageBytes}
		head = d.feed.head
		s = d.scan(now, d.epochs.position(q.Cursor, head), q.Since, authors, room)
		return s.entries
	})
	if err != nil {
		return wire.Page{}, err
	}
	return wire.Page{Records: records, Cursor: d.epochs.cursor(s.end, head), More: s.more}, nil
}

func (d *Directory) checkRead(ctx context.Context, q wire.Query) error {
	if err := d.ready(ctx); err != nil {
		return err
	}
	if min(q.Since, q.Limit) < 0 || max(q.Since, q.Limit) > wire.MaxInteger {
		return wire.Result{Status: wire.Malformed, Message: "since and limit must be from 0 to 2^53-1"}.Err()
	}
	return wire.CheckCursor(q.Cursor)
}

// pageRoom is what a page can still take. It takes a record of any size while
// there is room at all.
type pageRoom struct{ records, bytes int64 }

func (r *pageRoom) take(e *entry) bool {
	if r.records <= 0 || r.bytes <= 0 {
		return false
	}
	r.records, r.bytes = r.records-1, r.bytes-int64(e.Size)
	return true
}

// A stretch is part of the feed, and where its reader stands after it.
type stretch struct {
	entries []*entry
	end     uint64
	more    bool
}

// scan is LIST-1 and LIST-3. The caller holds d.mu.
func (d *Directory) scan(now int64, after uint64, since int64, authors authorFilter, room pageRoom) (s stretch) {
	var hidden *entry // the first that follows the last entry taken
	for e := range d.following(after, authors) {
		switch {
		case d.rules.ahead(now, e.Timestamp):
			hidden = cmp.Or(hidden, e)
		case d.rules.expired(now, e.Timestamp) || e.Timestamp <= since:
		case room.take(e):
			s.entries, hidden = append(s.entries, e), nil
		default:
			s.more, s.end = true, s.entries[len(s.entries)-1].Position
			return s
		}
	}
	s.end = d.feed.head
	if hidden != nil {
		s.end = hidden.Position - 1
	}
	return s
}

// Oldest returns the visible records with timestamps of from or higher, lowest
// first and then in the order stored, for protocols that page by time and have
// no cursor. It ends the list at limit records, or before the one that would
// take the payloads past maxBytes.
func (d *Directory) Oldest(ctx context.Context, from int64, limit, maxBytes int) ([]wire.Record, error) {
	return d.read(ctx, owned, func(now int64) (entries []*entry) {
		from := max(from, now-d.rules.TTLSeconds)
		for _, tree := range []ages{d.index.byAge, d.index.pinned} {
			before := len(entries)
			tree.Ascend(age{timestamp: from}, func(a age) bool {
				// The index orders one second's entries by use, so take all of the last second.
				if d.rules.ahead(now, a.timestamp) || len(entries)-before >= max(limit, 1) && a.timestamp > entries[len(entries)-1].Timestamp {
					return false
				}
				entries = append(entries, a.entry)
				return true
			})
		}
		slices.SortFunc(entries, func(a, b *entry) int {
			return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Position, b.Position))
		})
		bytes := 0
		for i, e := range entries {
			if bytes += e.Size; i >= limit || bytes > maxBytes {
				return entries[:i]
			}
		}
		return entries
	})
}

// Get returns the author's visible records, newest first, and counts as a use
// of them. If there are none, the error is nil.
func (d *Directory) Get(ctx context.Context, author wire.PublicKey) ([]wire.Record, error) {
	records, _, err := d.Newest(ctx, author, math.MaxInt64, math.MaxInt64)
	return records, err
}

// Newest is [Directory.Get] in bounded memory. It ends at limit records, or once
// their payloads total maxBytes, and reports whether the author has older ones.
func (d *Directory) Newest(ctx context.Context, author wire.PublicKey, limit, maxBytes int64) (_ []wire.Record, more bool, _ error) {
	for {
		if err := d.ready(ctx); err != nil {
			return nil, false, err
		}
		entries, v, retry, err := d.useAuthor(author)
		if err == nil && retry != nil {
			err = d.await(ctx, retry)
		}
		if err != nil {
			return nil, false, err
		}
		if retry == nil {
			n, room := 0, pageRoom{limit, maxBytes}
			for n < len(entries) && room.take(entries[n]) {
				n++
			}
			if records, err := d.fetch(v, entries[:n], owned); !errors.Is(err, errAgain) {
				return records, n < len(entries), err
			}
		}
	}
}

// useAuthor picks and uses the author's visible entries, and holds their view.
//
// If a commit in flight evicts one of them, a use now would have made another
// record the victim. The get must then come after that commit, and retry is
// the event to wait for.
func (d *Directory) useAuthor(author wire.PublicKey) (entries []*entry, v *view, retry <-chan struct{}, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.view == nil {
		return nil, nil, nil, unavailable(ErrClosed)
	}
	now := d.clock.now()
	visible := func(e *entry) bool { return d.rules.visible(now, e.Timestamp) }
	if d.flight != nil && d.flight.evicts(author, visible) {
		return nil, nil, d.changed, nil
	}
	for _, e := range d.index.authors[author] {
		if visible(e) {
			d.index.use(e)
			entries = append(entries, e)
		}
	}
	slices.Reverse(entries)
	return entries, d.view.hold(), nil, nil
}
