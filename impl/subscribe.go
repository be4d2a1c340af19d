package impl

import (
	"context"

	"github.com/signeddir/signeddir/wire"
)

// feedRoom bounds one Feed, and so what a stalled subscriber keeps in memory.
var feedRoom = pageRoom{records: 128, bytes: 32 << 10}

// A Subscription is a place in the feed. It has no queue and needs no closing:
// one that is never read costs nothing. It is for one goroutine at a time.
type Subscription struct {
	d        *Directory
	position uint64
	authors  authorFilter
	changed  <-chan struct{} // if not nil, there is nothing to read until it is closed
}

// Subscribe starts reading the feed after cursor: from now on if it is empty,
// and from the beginning if it is [wire.Start] or not this directory's. If
// any authors are given, it reads only their records, as [wire.Query] describes.
func (d *Directory) Subscribe(ctx context.Context, cursor string, authors ...wire.PublicKey) (*Subscription, error) {
	if err := d.checkRead(ctx, wire.Query{Cursor: cursor}); err != nil {
		return nil, err
	}
	set, err := newAuthorFilter(authors)
	if err != nil {
		return nil, err
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	s := &Subscription{d: d, position: d.feed.head, authors: set}
	if cursor != "" {
		s.position = d.epochs.position(cursor, d.feed.head)
	}
	return s, nil
}

// Mark returns where the subscription stands, as a Feed with no events.
func (s *Subscription) Mark() wire.Feed {
	s.d.mu.RLock()
	defer s.d.mu.RUnlock()
	return s.feed(s.d.clock.now(), s.d.feed.head)
}

func (s *Subscription) feed(now int64, head uint64) wire.Feed {
	return wire.Feed{Cursor: s.d.epochs.cursor(s.position, head), Behind: int64(head - s.position), Now: now, Epoch: s.d.epochs.name}
}

// Poll returns the next events, or none if there are none yet. After an error,
// the subscription stands where it did.
func (s *Subscription) Poll(ctx context.Context) (wire.Feed, error) {
	d := s.d
	var next stretch
	var at int64
	var head uint64
	var changed <-chan struct{}
	s.changed = nil
	records, err := d.read(ctx, d.recent.load, func(now int64) []*entry {
		next, at, head, changed = d.scan(now, s.position, 0, s.authors, feedRoom), now, d.feed.head, d.changed
		return next.entries
	})
	if err != nil {
		return wire.Feed{}, err
	}
	s.position = next.end
	if !next.more {
		s.changed = changed
	}
	feed := s.feed(at, head)
	feed.Events = make([]wire.Event, len(records))
	for i, r := range records {
		feed.Events[i] = wire.Event{Cursor: d.epochs.cursor(next.entries[i].Position, head), Record: r}
	}
	return feed, nil
}

// Next is Poll that waits for at least one event.
func (s *Subscription) Next(ctx context.Context) (wire.Feed, error) {
	for {
		if s.changed != nil {
			if err := s.d.awaitTurn(ctx, s.changed); err != nil {
				return wire.Feed{}, err
			}
		}
		if feed, err := s.Poll(ctx); err != nil || len(feed.Events) > 0 {
			return feed, err
		}
	}
}
