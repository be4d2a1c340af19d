package replica

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/internal/link"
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
	jitter *rand.Rand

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
	// The epoch is random, so no two followers dial in step.
	seed := sha256.Sum256([]byte(own.Mark().Epoch + peer.String()))
	f := &follower{d: d, peer: peer, own: own, report: newReport(peer.String(), log), jitter: rand.New(rand.NewChaCha8(seed))}
	f.openBookmark()
	return f, nil
}

func (f *follower) openBookmark() {
	f.bookmark = f.d.Bookmark(f.peer.String())
	f.saved, f.place = f.bookmark.Cursor, place{cursor: f.bookmark.Cursor}
}

// run follows the peer until ctx ends, the directory closes or REP-11 applies.
func (f *follower) run(ctx context.Context) {
	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		lasted, err := f.follow(ctx)
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		f.save(last)
		cancel()

		switch {
		case ctx.Err() != nil:
			f.report.stopped(nil)
			return
		case errors.Is(err, errSelf), errors.Is(err, impl.ErrClosed):
			f.report.stopped(err)
			return
		case lasted >= longestDelay:
			delay = firstDelay
		}
		f.report.failed(err)
		select {
		case <-time.After(delay/2 + time.Duration(f.jitter.Int64N(int64(delay/2)))):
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

// void reports whether REP-8 applies.
func (f *follower) void() bool {
	select {
	case <-f.bookmark.Void:
		return true
	default:
		return false
	}
}
