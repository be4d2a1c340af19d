package replica

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/signeddir/signeddir/internal/text/logcap"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

const maxErrorLen = 300 // characters; an error may quote the peer

// A report is what the operator is told about one peer, in Status and in the
// log. Only read may be called from outside the follower's goroutine.
type report struct {
	log   *slog.Logger
	lines map[string]*logcap.Allowance // by message, and those are constants
	// announced is whether the log's last word on the link is that it is up.
	announced bool

	mu         sync.Mutex // guards the fields below
	status     wire.PeerStatus
	down       string // why there is no link; empty while there is one
	misconduct string // the last invalid thing that the peer sent
}

func newReport(url string, log *slog.Logger) *report {
	return &report{log: log.With("peer", url), lines: map[string]*logcap.Allowance{}, status: wire.PeerStatus{URL: url}}
}

func (r *report) read() wire.PeerStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.LastError = cmp.Or(r.down, r.misconduct)
	return status
}

func (r *report) update(change func(*wire.PeerStatus)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// warn logs a line, unless one like it was logged within a minute.
func (r *report) warn(message string, args ...any) (written bool) {
	a := cmp.Or(r.lines[message], new(logcap.Allowance))
	r.lines[message] = a
	if !a.Admit(1) {
		return false
	}
	if a.Dropped > 0 {
		args, a.Dropped = append(args, "omitted", a.Dropped), 0
	}
	r.log.Warn(message, args...)
	return true
}

func safe(err error) string { return printable.Cut(err.Error(), maxErrorLen) }

// heard notes a feed that arrived when this relay's clock read now.
func (r *report) heard(feed *wire.Feed, now int64) {
	r.update(func(s *wire.PeerStatus) {
		if !s.Connected {
			s.Connected, s.Behind, r.down = true, feed.Behind, ""
		}
		s.Received += int64(len(feed.Events))
		if len(feed.Events) == 0 || feed.Behind == 0 { // The rest may have waited in buffers.
			s.ClockOffsetSeconds = feed.Now - now
		}
	})
	if !r.announced {
		r.announced = true
		r.log.Info("following a peer", "behind", feed.Behind, "clockOffsetSeconds", feed.Now-now)
	}
}

func (r *report) judged(results []wire.Result) {
	r.update(func(s *wire.PeerStatus) {
		for i := range results {
			if results[i].Status == wire.Stored {
				s.Stored++
			}
		}
	})
}

func (r *report) behind(n int64) { r.update(func(s *wire.PeerStatus) { s.Behind = n }) }

func (r *report) deferred(seconds int64) {
	r.update(func(s *wire.PeerStatus) { s.Deferred++ })
	r.warn("a peer's record is ahead of this clock, and will be taken later; check both clocks", "aheadSeconds", seconds)
}

func (r *report) tooLarge(size int) {
	r.warn("a peer's record is longer than this relay's maxEntryBytes, and is left out", "bytes", size)
}

func (r *report) jumped() {
	r.warn("a peer's clock jumped; its feed is read again from the start")
}

func (r *report) invalid(err error) {
	text := safe(err)
	r.update(func(s *wire.PeerStatus) { s.Invalid, r.misconduct = s.Invalid+1, text })
	r.warn("a peer sent something invalid", "error", text)
}

func (r *report) failed(err error) {
	text := safe(err)
	r.update(func(s *wire.PeerStatus) { s.Connected, r.down = false, text })
	if r.warn("no link to a peer; trying again", "error", text) {
		r.announced = false
	}
}

// stopped notes the end of following: for a reason, or else by Close.
func (r *report) stopped(reason error) {
	r.update(func(s *wire.PeerStatus) {
		s.Connected = false
		if reason != nil {
			r.down = safe(reason)
		}
	})
	if reason != nil {
		r.warn("stopped following a peer", "reason", safe(reason))
	}
}
