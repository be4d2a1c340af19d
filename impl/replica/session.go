package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
)

const (
	// maxRecords bounds one call of Replicate, within which the directory checks
	// later signatures while earlier records are synced.
	maxRecords = 4096

	// Reading again must not become all that a link does. It waits until the
	// backlog is read, and for this long for each record that was in it, but no
	// longer than longestRest.
	restPerRecord = 2 * time.Millisecond
	longestRest   = 20 * time.Second
	// retryAfter is the least time between two readings for a reason that the
	// peer gave: an unreadable message, or a jump of its clock.
	retryAfter = time.Minute
)

// A session is one connection to the peer.
type session struct {
	*follower
	conn  *link.Conn
	inbox *inbox
	heard time.Time // when the last feed was dealt with
	pass  pass
}

// A pass is one subscription.
type pass struct {
	id       int64
	began    time.Time
	opened   bool  // its first feed has come
	backlog  int64 // at most this many records were waiting then
	read     int64 // of the backlog
	caughtUp bool
}

func (p *pass) advance(feed *wire.Feed) {
	if !p.opened {
		p.opened, p.backlog, p.caughtUp = true, feed.Behind, feed.Behind == 0
	} else if !p.caughtUp {
		p.read += int64(len(feed.Events))
		p.caughtUp = feed.Behind == 0 || len(feed.Events) == 0 || p.read >= p.backlog
	}
}

func (p *pass) rested() bool {
	return p.caughtUp && time.Since(p.began) >= min(time.Duration(p.read)*restPerRecord, longestRest)
}

// run returns why the connection is of no more use.
func (s *session) run(ctx context.Context) error {
	s.heard = time.Now()
	s.rewind(true)
	err := s.subscribe()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for err == nil {
		select {
		case first, ok := <-s.inbox.messages:
			if !ok {
				if errors.Is(s.inbox.err, link.ErrTooLong) {
					s.report.invalid(s.inbox.err)
				}
				return s.inbox.err
			}
			batch := s.inbox.with(first)
			err = s.handle(ctx, batch)
			s.inbox.release(batch)
		case <-ticker.C:
			err = s.upkeep(ctx)
		}
	}
	return err
}

// subscribe starts a pass at the place's cursor, and ends the last (WS-5).
func (s *session) subscribe() error {
	s.pass = pass{id: s.pass.id + 1, began: time.Now()}
	request := wire.Request{ID: s.pass.id, Type: wire.TypeSubscribe, Cursor: s.place.cursor}
	if err := s.conn.Send(request.Append(nil)); err != nil {
		return broken(err)
	}
	return nil
}

func (s *session) upkeep(ctx context.Context) error {
	if time.Since(s.heard) >= silenceLimit && len(s.inbox.messages) == 0 { // REP-9
		return fmt.Errorf("the peer's feed was silent for %.0f s", silenceLimit.Seconds())
	}
	if s.rewind(false) {
		if err := s.subscribe(); err != nil {
			return err
		}
	}
	s.save(ctx)
	return nil
}

// rewind moves the place back if there is reason to, and reports whether it
// did. It reads the directory's clock each time, since that may jump.
func (s *session) rewind(connecting bool) bool {
	now := s.own.Mark().Now
	switch {
	case s.void() && (connecting || s.pass.caughtUp): // Frequent changes of policy must not keep the end out of reach.
		s.openBookmark()
		s.clock.jumped = false
	case connecting, !s.pass.rested():
		return false // First make progress, however often the link breaks.
	case s.clock.heed():
		s.place = place{cursor: wire.Start}
		s.report.jumped()
	case s.place.ripe(now):
		s.place = place{cursor: s.place.anchor}
	default:
		return false
	}
	return true
}

// handle deals with messages in order, and each run of feeds at once.
func (s *session) handle(ctx context.Context, batch []message) error {
	var feeds []*wire.Feed
	for i := range batch {
		m := &batch[i]
		if m.fault == nil && m.Type == wire.TypeFeed && m.ID == s.pass.id {
			feeds = append(feeds, &m.Feed)
			continue
		}
		if err := s.take(ctx, feeds); err != nil {
			return err
		}
		feeds = feeds[:0]
		switch {
		case m.fault != nil: // REP-10
			s.report.invalid(fmt.Errorf("a message could not be read: %w", m.fault))
			s.place.skip(time.Now().Add(retryAfter))
		case m.Type == wire.TypeResult && (m.ID == s.pass.id || m.ID == 0):
			return fmt.Errorf("the peer ended the subscription: %s: %s", m.Result.Status, m.Result.Message)
		case m.ID == 0 || m.ID >= s.pass.id:
			s.report.invalid(fmt.Errorf("a %s message with id %d answers no request", m.Type, m.ID))
		} // What is left is the tail of an earlier pass, which this one repeats.
	}
	return s.take(ctx, feeds)
}

// take has the directory judge the feeds' records, and then moves past them.
func (s *session) take(ctx context.Context, feeds []*wire.Feed) error {
	if len(feeds) == 0 {
		return nil
	}
	own := s.own.Mark()
	var records []wire.Record
	for _, feed := range feeds {
		if feed.Epoch == own.Epoch { // REP-11
			return errSelf
		}
		s.clock.observe(feed.Now)
		s.report.heard(feed, own.Now)
		for i := range feed.Events {
			records = append(records, feed.Events[i].Record)
		}
	}

	results := make([]wire.Result, 0, len(records))
	for some := range slices.Chunk(records, maxRecords) {
		verdicts, err := s.d.Replicate(ctx, some...)
		s.report.judged(verdicts)
		if err != nil {
			return fmt.Errorf("this relay cannot store the peer's records: %w", err)
		}
		results = append(results, verdicts...)
	}

	for _, feed := range feeds {
		for i := range feed.Events {
			s.settle(&feed.Events[i].Record, &results[0])
			s.place.cursor, results = feed.Events[i].Cursor, results[1:]
		}
		s.place.cursor = feed.Cursor
		s.pass.advance(feed)
	}
	s.report.behind(feeds[len(feeds)-1].Behind)
	s.heard = time.Now()
	return nil
}

// settle acts on the verdict on the record just after the place's cursor.
func (s *session) settle(r *wire.Record, result *wire.Result) {
	forged := result.Status == wire.BadSignature
	if result.Status == wire.BadTimestamp && r.Timestamp > result.Now { // REP-7
		// The directory refuses by the clock before it checks a signature. A
		// record that is not the first one due changes nothing here, so its
		// check can wait until it is.
		if due := r.Timestamp - result.ToleranceSeconds + 1; s.place.waitsBeyond(due) {
			if forged = !wire.Verify(r.Author, r.Digest(), r.Signature); !forged {
				s.place.postpone(due)
			}
		}
		if !forged {
			s.report.deferred(r.Timestamp - result.Now)
		}
	}
	switch {
	case forged:
		s.report.invalid(fmt.Errorf("a record of author %x has a forged signature", r.Author[:]))
	case result.Status == wire.TooLarge:
		s.report.tooLarge(len(r.Payload))
	}
}
