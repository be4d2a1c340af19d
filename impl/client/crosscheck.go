package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/signeddir/signeddir/wire"
)

// This file has the two ways in which a watch holds one relay's feed against the
// other relays: before it shows a record, and afterwards.

// supersede returns each record, or in its place one on another relay that beats
// it, so that a lagging relay's old offer is not shown even for a moment. It asks
// only about records whose successors may have been stored before the watch began.
func (w *watch) supersede(ctx context.Context, from *feed, records []wire.Record) []news {
	best := make([]news, len(records))
	for i, r := range records {
		best[i] = news{Event{Record: r}, from}
	}
	var others []*Client
	for _, f := range w.feeds {
		if f != from && !f.down.Load() && time.Now().UnixNano() >= f.excused.Load() {
			others = append(others, f.Client)
		}
	}
	if len(others) == 0 {
		return best
	}

	ctx, cancel := context.WithTimeout(ctx, from.options.Timeout)
	defer cancel()
	recent := w.began + from.options.Verifier.toleranceSeconds()
	var mu sync.Mutex // guards best
	errs := gather(ctx, others, 0, func(ctx context.Context, _ int, c *Client) error {
		f := w.feedOf(c)
		asking, ctx := errgroup.WithContext(ctx)
		asking.SetLimit(64)
		for i, r := range records {
			if r.Timestamp >= recent || f.sent.reaches(r.Author, markOf(r)) {
				continue
			}
			asking.Go(func() error {
				l, err := f.get(ctx, r.Author)
				mu.Lock()
				defer mu.Unlock()
				if len(l.Records) > 0 && precedence(l.Records[0], best[i].Record) < 0 {
					best[i] = news{Event{Record: l.Records[0]}, f}
				}
				return err
			})
		}
		return asking.Wait()
	})
	for i, err := range errs {
		if err != nil { // A silent relay must not hold up every record.
			w.feedOf(others[i]).excused.Store(time.Now().Add(time.Minute).UnixNano())
		}
	}
	return best
}

func (w *watch) feedOf(c *Client) *feed {
	return w.feeds[slices.IndexFunc(w.feeds, func(f *feed) bool { return f.Client == c })]
}

// A debt is a record that another relay sent first.
type debt struct {
	author wire.PublicKey
	mark   mark
	due    time.Time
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
		switch l, err := f.get(ctx, d.author); {
		case err != nil: // An outage is for follow to report.
		case len(l.Records) == 0:
			w.tell(ctx, f, Lacked, missing, nil)
		case markOf(l.Records[0]).compare(d.mark) > 0:
			w.tell(ctx, f, Lagged, missing, nil)
		default:
			w.quorum.await(ctx)
			w.tell(ctx, f, Arrived, l.Records[0], nil)
		}
	}
}

// A quorum counts the relays that are up.
type quorum struct {
	mu      sync.Mutex
	lacking int
	reached chan struct{} // closed while none is lacking
}

func newQuorum(needed int) *quorum { return &quorum{lacking: needed, reached: make(chan struct{})} }

func (q *quorum) join() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lacking--
	if q.lacking == 0 {
		close(q.reached)
	}
}

func (q *quorum) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lacking++
	if q.lacking == 1 {
		q.reached = make(chan struct{})
	}
}

// await returns once enough relays are up, or ctx ends.
func (q *quorum) await(ctx context.Context) {
	q.mu.Lock()
	reached := q.reached
	q.mu.Unlock()
	select {
	case <-reached:
	case <-ctx.Done():
	}
}
