package client

import (
	"context"
	"time"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
)

// leastSilence is how long a quiet relay is given in any case (SUB-4).
const leastSilence = 20 * time.Second

// A Subscription is a relay's feed, on a connection of its own. It is for one
// goroutine, except for Close.
type Subscription struct {
	c      *Client
	conn   *link.Conn
	cursor string
}

// Subscribe follows the relay's feed after cursor: from now on if it is empty,
// and from the beginning if it is [wire.Start]. The context bounds only this
// call.
func (c *Client) Subscribe(ctx context.Context, cursor string) (*Subscription, error) {
	if c.closed.Err() != nil {
		return nil, c.failure(errClosed)
	}
	ctx, cancel := c.untilClosed(ctx)
	defer cancel()
	conn, err := c.dial(ctx, c.feeds)
	if err != nil {
		return nil, c.failure(err)
	}
	s := &Subscription{c: c, conn: conn}
	if err := conn.Send(wire.Request{ID: 1, Type: wire.TypeSubscribe, Cursor: cursor, Authors: c.authors.asked}.Append(nil)); err != nil {
		s.Close()
		return nil, c.failure(lost(err))
	}
	first, err := s.receive(ctx, c.options.Timeout)
	if err != nil {
		return nil, err
	}
	s.cursor = first.Cursor
	return s, nil
}

// Cursor is where to subscribe again, to miss nothing that Next has not returned.
func (s *Subscription) Cursor() string { return s.cursor }

// Next waits for records, and returns at least one: an offer, a withdrawal, or
// one that was dropped. Any error, the context's too, closes the subscription.
//
// A Subscription remembers no record from one call to the next. To be given only
// what supersedes all before it, use [Group.Watch].
func (s *Subscription) Next(ctx context.Context) (Listing, error) {
	l, err := s.next(ctx)
	return s.c.offers(l), err
}

func (s *Subscription) next(ctx context.Context) (Listing, error) {
	for {
		feed, err := s.receive(ctx, max(s.c.options.Timeout, leastSilence))
		if err != nil {
			return Listing{}, err
		}
		s.cursor = feed.Cursor
		records := make([]wire.Record, len(feed.Events))
		for i, e := range feed.Events {
			records[i] = e.Record
		}
		records = s.c.authors.keep(records)
		if len(records) == 0 {
			continue
		}
		l := Listing{Cursor: feed.Cursor}
		l.sift(s.c.options.Verifier, records, nil)
		return l, nil
	}
}

func (s *Subscription) receive(ctx context.Context, within time.Duration) (wire.Feed, error) {
	defer context.AfterFunc(ctx, s.Close)()
	reply, err := receive(s.conn, within)
	if err == nil {
		err = checkType(reply, wire.TypeFeed)
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if err != nil {
		s.Close()
	}
	return reply.Feed, s.c.failure(err)
}

// Close ends the subscription, and any call of Next.
func (s *Subscription) Close() { s.conn.Close() }
