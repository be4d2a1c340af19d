package client

import (
	"context"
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
	Arrived EventKind = iota + 1 // Record is verified, and its author's newest so far.
	Dropped                      // Record was not believed, because of Err.
	Lacked                       // The relay has no record of this author, though another has.
	Lagged                       // The relay has a record that this one supersedes.
	Up                           // The relay's feed is being read.
	Down                         // It is not, because of Err. This comes once for each outage.
)

// Watch follows every relay's feed, from now on or from its start, until the
// context or the loop ends. A record arrives once, from whichever relay is
// first, and not at all after one that supersedes it (CLI-4). After a failure
// Watch reconnects, and resumes where it was.
//
// Its memory is bounded. It reads no faster than the loop runs, remembers at
// least the last 65,536 authors of each relay, and has at most 16,384 records
// waiting to be looked for on each; beyond that a lack goes unreported.
func (g *Group) Watch(ctx context.Context, fromStart bool) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()

		w := &watch{news: make(chan news), fromStart: fromStart, began: g.clients[0].options.Verifier.now().Unix()}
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
				if (n.Kind != Arrived || w.admit(n.from, n.Record)) && !yield(n.Event) {
					return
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
	fromStart bool
	began     int64
}

// A feed is one relay in a watch.
type feed struct {
	*Client
	sent marks
	owed chan debt // records that other relays sent first
	down atomic.Bool
}

type debt struct {
	author wire.PublicKey
	mark   mark
	due    time.Time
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
			w.tell(ctx, f, Up, wire.Record{}, nil)
			err = w.read(ctx, f, s, since)
			if cursor = s.Cursor(); time.Since(connected) > 10*time.Second {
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
		l, err := s.Next(ctx)
		if err != nil {
			return err
		}
		for _, d := range l.Dropped {
			w.tell(ctx, f, Dropped, d.Record, d.Err)
		}
		records := slices.DeleteFunc(l.Records, func(r wire.Record) bool { return r.Timestamp <= since })
		for _, best := range w.supersede(ctx, f, records) {
			if best.from != f {
				w.tell(ctx, f, Lagged, wire.Record{Author: best.Record.Author, Timestamp: best.Record.Timestamp}, nil)
			}
			w.tell(ctx, best.from, Arrived, best.Record, nil)
		}
	}
}

// supersede returns each record, or in its place one on another relay that beats
// it. It asks only about records from before the watch, whose successors no feed
// will bring, and waits one Grace at most.
func (w *watch) supersede(ctx context.Context, from *feed, records []wire.Record) []news {
	best := make([]news, len(records))
	for i, r := range records {
		best[i] = news{Event{Record: r}, from}
	}
	if w.fromStart || len(w.feeds) == 1 {
		return best
	}
	ctx, cancel := context.WithTimeout(ctx, from.options.Grace)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, f := range w.feeds {
		if f == from || f.down.Load() {
			continue
		}
		asking.Go(func() {
			for i, r := range records {
				if r.Timestamp >= w.began || f.sent.reaches(r.Author, markOf(r)) {
					continue
				}
				l, err := f.Get(ctx, r.Author)
				if err != nil {
					return
				}
				mu.Lock()
				if len(l.Records) > 0 && precedence(l.Records[0], best[i].Record) < 0 {
					best[i] = news{Event{Record: l.Records[0]}, f}
				}
				mu.Unlock()
			}
		})
	}
	asking.Wait()
	return best
}

// audit reports the records that a relay is still without when they fall due. It
// asks first: the relay may have had one since before the watch.
func (w *watch) audit(ctx context.Context, f *feed) {
	for {
		var d debt
		select {
		case d = <-f.owed:
		case <-ctx.Done():
			return
		}
		if pause(ctx, time.Until(d.due)) != nil || f.down.Load() || f.sent.reaches(d.author, d.mark) {
			continue
		}
		missing := wire.Record{Author: d.author, Timestamp: d.mark.timestamp}
		switch l, err := f.Get(ctx, d.author); {
		case err != nil: // An outage is for follow to report.
		case len(l.Records) == 0:
			w.tell(ctx, f, Lacked, missing, nil)
		case markOf(l.Records[0]).compare(d.mark) > 0:
			w.tell(ctx, f, Lagged, missing, nil)
		default:
			w.tell(ctx, f, Arrived, l.Records[0], nil)
		}
	}
}
