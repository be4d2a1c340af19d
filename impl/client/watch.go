package client

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/internal/backoff"
	"github.com/signeddir/signeddir/wire"
)

// An Event is one piece of news from [Group.Watch].
type Event struct {
	Kind   EventKind
	Relay  string // the base URL of the relay concerned
	Record wire.Record
	Err    error
}

// An EventKind says what an Event means. Ignore one that you do not know.
type EventKind int

// For Lacked and Lagged, the Record has only its Author and Timestamp.
const (
	Arrived EventKind = iota + 1 // Record is an offer, verified, and its author's newest so far.
	Dropped                      // Record was not believed, because of Err.
	Lacked                       // The relay has no record of this author, though another has.
	Lagged                       // The relay has a record that this one supersedes.
	Up                           // The relay's feed is being read.
	Down                         // It is not, because of Err. This comes once for each outage.
	// Withdrawn means that the author offers nothing now: forget its last offer.
	// Record is its newest so far, and either is a withdrawal, or has just been
	// Dropped with the same Err because [Verifier.Validate] refused it.
	Withdrawn
)

// Watch follows every relay's feed, from now on or from its start, until the
// context or the loop ends. A record arrives once, from whichever relay is
// first, and not at all after one that supersedes it (CLI-4, CLI-5). After a
// failure Watch reconnects, and resumes where it was. While fewer than
// [Options.MinRelays] relays are up, records wait.
//
// Its memory is bounded. It reads no faster than the loop runs, remembers at
// least the last 65,536 authors of each relay, and has at most 16,384 records
// waiting to be looked for on each; beyond that a lack goes unreported.
func (g *Group) Watch(ctx context.Context, fromStart bool) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		ctx, cancel := g.clients[0].untilClosed(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()

		v := g.options.Verifier
		w := &watch{news: make(chan news), quorum: newQuorum(max(g.options.MinRelays, 1)), fromStart: fromStart, began: v.now().Unix()}
		for _, c := range g.clients {
			w.feeds = append(w.feeds, &feed{Client: c, owed: make(chan debt, 1<<14)})
		}
		for _, f := range w.feeds {
			running.Go(func() { w.follow(ctx, f) })
			running.Go(func() { w.audit(ctx, f) })
		}
		for {
			select {
			case n := <-w.news:
				for _, e := range w.events(n, v) {
					if !yield(e) {
						return
					}
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

type watch struct {
	feeds     []*feed
	news      chan news
	quorum    *quorum
	fromStart bool
	began     int64
}

// A feed is one relay in a watch.
type feed struct {
	*Client
	sent    marks
	owed    chan debt
	down    atomic.Bool
	excused atomic.Int64 // until when it is not asked about others' records, in Unix nanoseconds
}

type news struct {
	Event
	from *feed
}

func (w *watch) tell(ctx context.Context, f *feed, kind EventKind, r wire.Record, err error) {
	if ctx.Err() != nil {
		return
	}
	select {
	case w.news <- news{Event{kind, f.URL(), r, err}, f}:
	case <-ctx.Done():
	}
}

// events is what to show of the news. Only here is a payload looked at.
func (w *watch) events(n news, v Verifier) []Event {
	if n.Kind != Arrived {
		return []Event{n.Event}
	}
	if !w.admit(n.from, n.Record) {
		return nil
	}
	switch err := v.verdict(n.Record); {
	case err == nil:
		return []Event{n.Event}
	case errors.Is(err, errWithdrawal):
		return []Event{{Withdrawn, n.Relay, n.Record, nil}}
	default:
		return []Event{{Dropped, n.Relay, n.Record, err}, {Withdrawn, n.Relay, n.Record, err}}
	}
}

// admit notes that a relay sent r, and reports whether r beats all before it.
func (w *watch) admit(from *feed, r wire.Record) bool {
	m := markOf(r)
	known := slices.ContainsFunc(w.feeds, func(f *feed) bool { return f.sent.reaches(r.Author, m) })
	from.sent.raise(r.Author, m)
	if known {
		return false
	}
	for _, f := range w.feeds {
		if f != from {
			select {
			case f.owed <- debt{r.Author, m, time.Now().Add(f.options.Grace)}:
			default:
			}
		}
	}
	return true
}

// follow reads one relay's feed, through any number of failures.
func (w *watch) follow(ctx context.Context, f *feed) {
	var cursor string
	var since int64
	if w.fromStart {
		cursor = wire.Start
	}
	for retry := backoff.Delay(0); ; {
		s, err := f.Subscribe(ctx, cursor)
		if err == nil {
			connected := time.Now()
			f.down.Store(false)
			f.excused.Store(0)
			w.tell(ctx, f, Up, wire.Record{}, nil)
			w.quorum.join()
			err = w.read(ctx, f, s, since)
			w.quorum.leave()
			cursor = s.Cursor()
			if time.Since(connected) > 10*time.Second {
				retry = 0
			}
		} else if cursor == "" {
			// "From now on" would skip what is published until the relay is
			// reached, all of which is signed later than this.
			cursor, since = wire.Start, w.began-f.options.Verifier.toleranceSeconds()
		}
		if !f.down.Swap(true) {
			w.tell(ctx, f, Down, wire.Record{}, err)
		}
		if pause(ctx, retry.Next(100*time.Millisecond, 5*time.Second)) != nil {
			return
		}
	}
}

// read passes on the records signed after since, until the subscription fails.
func (w *watch) read(ctx context.Context, f *feed, s *Subscription, since int64) error {
	for {
		l, err := s.next(ctx)
		if err != nil {
			return err
		}
		for _, d := range l.Dropped {
			w.tell(ctx, f, Dropped, d.Record, d.Err)
		}
		w.quorum.await(ctx)
		records := slices.DeleteFunc(l.Records, func(r wire.Record) bool { return r.Timestamp <= since })
		// A few at a time, or one relay could send more than a sound one can
		// answer for within the Timeout, and so have that one passed over.
		for few := range slices.Chunk(records, 256) {
			for _, best := range w.supersede(ctx, f, few) {
				// A successor that was signed just now may be on its way to this
				// relay, so that is left to the audit.
				if best.from != f && best.Record.Timestamp < w.began {
					w.tell(ctx, f, Lagged, wire.Record{Author: best.Record.Author, Timestamp: best.Record.Timestamp}, nil)
				}
				w.tell(ctx, best.from, Arrived, best.Record, nil)
			}
		}
	}
}
