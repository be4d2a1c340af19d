package impl

import (
	"log/slog"
	"time"
)

// driftSeconds is how far the clock may gain at once and still be believed.
const driftSeconds = 5

// A horizon is the time by which expired records are deleted unasked (TIME-4).
// Answers follow the clock at once, but a deletion cannot be undone. So the
// horizon moves with the monotonic clock, and follows a jump ahead only once
// that has lasted. It is never ahead of the clock. It belongs to the writer.
type horizon struct {
	patience time.Duration // how long a jump must last
	log      *slog.Logger

	time int64     // what it was
	at   time.Time // at this monotonic instant

	jump      int64     // how far the clock is ahead of it, or 0
	since     time.Time // when that began
	announced bool      // the log has told of the jump
}

// resume continues from the horizon of the last run. The time between two runs
// cannot be told from a jump, so it is doubted like one.
func (h *horizon) resume(last, now int64) {
	h.time, h.at = last, time.Now()
	h.jump, h.since = max(now-last, 0), h.at
}

// advance returns the horizon, given the clock's reading.
func (h *horizon) advance(now int64) int64 {
	at := time.Now()
	expected := h.time + int64(at.Sub(h.at)/time.Second)
	ahead := now - expected
	if h.announced && ahead < h.jump-driftSeconds {
		h.announced = false
		h.log.Info("the clock was put right")
	}
	if h.patience > 0 && ahead > driftSeconds {
		if h.jump == 0 || ahead > h.jump+driftSeconds {
			h.since = at
			h.announce("the clock jumped ahead", ahead)
		}
		h.jump = ahead
		if at.Sub(h.since) < h.patience {
			return expected
		}
	}
	if h.announced {
		h.log.Info("the clock's time has lasted, and expired records are deleted by it again")
	}
	h.time, h.at, h.jump, h.announced = now, at, 0, false
	return now
}

func (h *horizon) announce(what string, seconds int64) {
	h.announced = true
	h.log.Warn(what+"; records that it makes expire are not served, but stay on disk for now", "seconds", seconds, "kept", h.patience)
}
