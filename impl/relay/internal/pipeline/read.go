package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
)

const (
	// heartbeat is how often a quiet subscription shows a sign of life (SUB-4).
	heartbeat = 5 * time.Second
	// longestRest is how long a read waits for its source's turn before it is refused.
	longestRest = 5 * time.Second
	// A reply to a get ends at so many records, or bytes of payloads (GET-2).
	getRecords, getBytes = 8192, 4 << 20
)

// Read returns the reply to a list or a get, or its refusal. The caller releases
// the lease once it has sent the bytes. encode may be called twice.
func (c *Caller) Read(req wire.Request, encode func(wire.Reply) []byte) ([]byte, gate.Lease) {
	data, lease, err := c.Build(req, func() (data []byte, next string, err error) {
		if req.Type == wire.TypeList {
			err = c.Directory.Lend(c.Context, wire.Query{Since: req.Since, Cursor: req.Cursor, Limit: req.Limit, Authors: req.Authors}, func(page wire.Page) {
				data = encode(wire.Reply{ID: req.ID, Type: wire.TypePage, Page: page})
				if page.More {
					next = page.Cursor
				}
			})
			return data, next, err
		}
		records, more, err := c.Directory.Newest(c.Context, req.Author, getRecords, getBytes)
		if err != nil {
			return nil, "", err
		}
		return encode(wire.Reply{ID: req.ID, Type: wire.TypeRecords, Records: records, More: more}), "", nil
	})
	if err != nil {
		data = encode(wire.Reply{ID: req.ID, Type: wire.TypeResult, Result: c.Refusal(err)})
	}
	return data, lease
}

// Build runs build when the source's turn for a request like req has come, and
// charges the source for the work and for the reply's memory. build also returns
// the cursor of the next page, if there is one.
func (c *Caller) Build(req wire.Request, build func() (data []byte, next string, err error)) ([]byte, gate.Lease, error) {
	pacer := c.lists
	if req.Type == wire.TypeGet {
		pacer = c.gets
	}
	patience, cancel := context.WithTimeout(c.Context, longestRest)
	step, err := pacer.Begin(patience, c.Visit.Source(), req.Cursor)
	cancel()
	if err != nil && c.Context.Err() != nil { // The client has left, and was refused nothing.
		return nil, gate.Lease{}, err
	} else if err != nil {
		c.Paced.Add(1)
		return nil, gate.Lease{}, gate.Refusal(fmt.Sprintf("this source is at the limit %s (%d)", PaceLimit, c.Limits.MaxCorePercentPerSource))
	}

	select {
	case c.building <- struct{}{}:
		defer func() { <-c.building }()
	case <-c.Context.Done():
		step.End(0, "")
		return nil, gate.Lease{}, c.Context.Err()
	}
	began := time.Now()
	data, next, err := build()
	if req.Type == wire.TypeGet && len(data) <= link.SmallMessage {
		step.End(0, "") // It cost no more than any other request.
	} else {
		charge(step, began, len(data), next)
	}
	if err != nil {
		return nil, gate.Lease{}, err
	}
	lease, err := c.Visit.Take(c.Buffers, int64(cap(data)))
	return data, lease, err
}

// charge ends a step whose page has so many bytes. The sending cannot be timed,
// since it waits for the client, so it is reckoned.
func charge(step gate.Step, began time.Time, bytes int, next string) {
	if bytes <= link.SmallMessage { // A walk in tiny pages would run far longer than one in full ones.
		next = ""
	}
	step.End(time.Since(began)+150*time.Microsecond+time.Duration(bytes)*time.Nanosecond, next)
}

// A Subscription is for one goroutine at a time.
type Subscription struct {
	*impl.Subscription
	caller  *Caller
	place   string // the cursor after the last part of the backlog
	backlog int64  // at most this many of the records held at the start are still unread
}

// Subscribe is SUB-1. The caller takes a lease of Subscriptions for it.
func (c *Caller) Subscribe(cursor string, authors []wire.PublicKey) (*Subscription, error) {
	s, err := c.Directory.Subscribe(c.Context, cursor, authors...)
	if err != nil {
		return nil, err
	}
	return &Subscription{Subscription: s, caller: c, backlog: s.Mark().Behind}, nil
}

// Stream gives send each part of the feed, and an empty one for each heartbeat,
// until either fails or ctx ends.
func (s *Subscription) Stream(ctx context.Context, send func(wire.Feed) error) error {
	for {
		if err := s.streamUntilQuiet(ctx, send); err != nil {
			return err
		}
		if err := send(s.Mark()); err != nil {
			return err
		}
	}
}

// streamUntilQuiet returns nil once a heartbeat is due. It keeps one timer for
// all its messages, since there may be 100,000 of them a second.
func (s *Subscription) streamUntilQuiet(ctx context.Context, send func(wire.Feed) error) error {
	quiet, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(heartbeat, cancel)
	defer timer.Stop()
	for {
		feed, err := s.next(quiet)
		if errors.Is(err, context.Canceled) && ctx.Err() == nil {
			return nil
		}
		if err == nil {
			err = send(feed)
		}
		if err != nil {
			return err
		}
		timer.Reset(heartbeat)
	}
}

// next paces the backlog, which is a list by another name, and nothing after it.
func (s *Subscription) next(ctx context.Context) (wire.Feed, error) {
	if s.backlog <= 0 {
		return s.Next(ctx)
	}
	step, err := s.caller.lists.Begin(ctx, s.caller.Visit.Source(), s.place)
	if err != nil {
		return wire.Feed{}, err
	}
	began := time.Now()
	feed, err := s.Poll(ctx)
	bytes := 0
	for i := range feed.Events {
		bytes += len(feed.Events[i].Record.Payload) + 256
	}
	charge(step, began, 2*bytes, feed.Cursor) // Its encoding is not timed either.
	if err != nil {
		return feed, err
	}
	if len(feed.Events) == 0 {
		s.backlog = 0
		return s.Next(ctx)
	}
	s.place, s.backlog = feed.Cursor, min(s.backlog-int64(len(feed.Events)), feed.Behind)
	return feed, nil
}
