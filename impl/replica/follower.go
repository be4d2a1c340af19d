package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/internal/backoff"
)

const (
	// The delay before dialling again doubles from firstDelay to longestDelay
	// (REP-9), and starts over once a link has lasted for longestDelay.
	firstDelay   = 100 * time.Millisecond
	longestDelay = 10 * time.Second

	// patience bounds dialling, sending a request, and the last save.
	patience = 10 * time.Second
	// silenceLimit is three of the intervals of SUB-4.
	silenceLimit = 45 * time.Second
	// tick is how often the cursor is saved if it has moved, and how often the
	// follower asks whether to read again. A crash repeats one tick's records.
	tick = time.Second
)

var errSelf = errors.New("this peer is the relay itself, and is not followed")

// A follower follows one peer. All but report belongs to its goroutine, and
// outlives each connection.
type follower struct {
	d      *impl.Directory
	peer   link.Endpoint
	own    *impl.Subscription // never read: its Mark gives this relay's clock and epoch
	report *report
	stop   func() // ends run, and waits for it; the Replica's own

	bookmark *impl.Bookmark
	saved    string // what the bookmark holds
	place    place
	clock    peerClock
}

func newFollower(d *impl.Directory, peer link.Endpoint, log *slog.Logger) (*follower, error) {
	own, err := d.Subscribe(context.Background(), "")
	if err != nil {
		return nil, err
	}
	return &follower{d: d, peer: peer, own: own, report: newReport(peer.String(), log)}, nil
}

func (f *follower) openBookmark() {
	f.bookmark = f.d.Bookmark(f.peer.String())
	f.saved, f.place = f.bookmark.Cursor, place{cursor: f.bookmark.Cursor}
}

func (f *follower) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.run(ctx) })
	f.stop = func() {
		cancel()
		running.Wait()
	}
}

// run follows the peer until ctx ends, the directory closes or REP-11 applies.
func (f *follower) run(ctx context.Context) {
	var delay backoff.Delay
	for {
		lasted, err := f.follow(ctx)
		f.saveNow()
		switch {
		case ctx.Err() != nil:
			f.report.stopped(nil)
			return
		case errors.Is(err, errSelf), errors.Is(err, impl.ErrClosed):
			f.report.stopped(err)
			return
		case lasted >= longestDelay:
			delay = 0
		}
		f.report.failed(err)
		select {
		case <-time.After(delay.Next(firstDelay, longestDelay)):
		case <-ctx.Done():
			return
		}
	}
}

// follow makes one connection, and returns how long it lasted and why it ended.
func (f *follower) follow(ctx context.Context) (time.Duration, error) {
	dialling, cancel := context.WithTimeout(ctx, patience)
	conn, err := f.peer.Dial(dialling, patience)
	cancel()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	in := receive(ctx, conn)
	defer in.close()
	err = (&session{follower: f, conn: conn, inbox: in}).run(ctx)
	return time.Since(began), err
}

// save is REP-6. A failure costs only records read twice; the directory logs
// its cause, and the next tick tries again.
func (f *follower) save(ctx context.Context) {
	if cursor := f.place.durable(); cursor != f.saved && f.bookmark.Save(ctx, cursor) == nil {
		f.saved = cursor
	}
}

func (f *follower) saveNow() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f.save(ctx)
}

// void reports whether REP-8 applies.
func (f *follower) void() bool {
	select {
	case <-f.bookmark.Void:
		return true
	default:
		return false
	}
}
