package impl_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

const (
	day  = 86400
	year = 365 * day
)

// A host runs one directory after another on the same store, with default options.
// In a synctest bubble, its clock runs with the bubble's, plus an error.
type host struct {
	*impl.Directory
	t     *testing.T
	store *memstore.Store
	began time.Time
	wrong atomic.Int64 // seconds

	mu  sync.Mutex
	log bytes.Buffer
}

// onHost gives a test a directory that holds these records.
func onHost(t *testing.T, s wire.Settings, records []wire.Record, test func(*testing.T, *host)) {
	synctest.Test(t, func(t *testing.T) {
		h := &host{t: t, store: memstore.New(), began: time.Now()}
		fatal.If(t, h.restart(s))
		defer func() { _ = h.Close() }()
		_, err := h.Replicate(t.Context(), records...)
		fatal.If(t, err)
		h.holds("at first", len(records), len(records))
		test(t, h)
	})
}

func (h *host) now() time.Time { return time.Unix(now+h.wrong.Load(), 0).Add(time.Since(h.began)) }

func (h *host) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.Write(line)
}

func (h *host) logged(text string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !strings.Contains(h.log.String(), text) {
		h.t.Errorf("the log lacks %q:\n%s", text, &h.log)
	}
}

func (h *host) restart(s wire.Settings, opts ...impl.Option) error {
	if h.Directory != nil {
		_ = h.Close()
	}
	d, err := impl.Open("", s, append(opts, tuning.Store(h.store), impl.WithClock(h.now), impl.WithLogger(slog.New(slog.NewTextHandler(h, nil))))...)
	if err == nil {
		h.Directory = d
	}
	return err
}

func (h *host) holds(when string, held, served int) {
	h.t.Helper()
	page, err := h.List(h.t.Context(), wire.Query{})
	if got := int(h.Stats().Records); got != held || len(page.Records) != served || err != nil {
		h.t.Errorf("TIME-4, RUN-4: %s it holds %d and serves %d, want %d and %d: %v", when, got, len(page.Records), held, served, err)
	}
}

var three = []wire.Record{record(1, now, 1), record(2, now, 1), record(3, now, 1)}

// TIME-4, G-9.
func TestClockAheadAndPutRight(t *testing.T) {
	s := settings()
	s.TTLSeconds = 2 * 3600
	wait := func(*host) { time.Sleep(59 * time.Minute) }
	restart := func(h *host) { fatal.If(h.t, h.restart(s)) }
	for name, meanwhile := range map[string][]func(*host){
		"while it runs":     {wait},
		"across a restart":  {func(*host) { time.Sleep(time.Minute) }, restart, restart, wait},
		"from its start on": {restart, wait},
		"in two jumps":      {wait, func(h *host) { h.wrong.Add(year) }, wait},
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, s, three, func(t *testing.T, h *host) {
				h.wrong.Store(year)
				for _, do := range meanwhile {
					do(h)
				}
				h.holds("a year on", 3, 0)
				h.logged("stay on disk for now")
				h.wrong.Store(0)
				time.Sleep(2 * time.Second)
				h.holds("put right", 3, 3)
				h.logged("the clock was put right")

				time.Sleep(2*time.Hour + 2*time.Minute - time.Since(h.began))
				h.holds("when they have truly expired", 0, 0)
			})
		})
	}
}

// TIME-4: a jump that lasts is believed, and so is the time between two runs.
func TestClockAheadForGood(t *testing.T) {
	for _, restart := range []bool{false, true} {
		onHost(t, settings(), three, func(t *testing.T, h *host) {
			h.wrong.Store(year)
			if restart {
				fatal.If(t, h.restart(settings()))
			}
			time.Sleep(61 * time.Minute)
			h.holds("after an hour", 0, 0)
		})
	}
}

// TIME-4: meanwhile a cap takes only the places that it needs, and Sweep takes all.
func TestClockAheadWhenRoomIsNeeded(t *testing.T) {
	s := settings()
	s.MaxTotalEntries = 3
	onHost(t, s, three, func(t *testing.T, h *host) {
		h.wrong.Store(year)
		_, err := h.Publish(t.Context(), "", record(4, now+year, 1))
		fatal.If(t, err)
		h.wrong.Store(0)
		h.holds("put right", 3, 2)
		h.wrong.Store(year)
		fatal.If(t, h.Sweep(t.Context()))
		h.holds("swept", 1, 1)
	})
}

// RUN-4.
func TestStartThatWouldDelete(t *testing.T) {
	roomy := settings()
	roomy.TTLSeconds = 7 * day
	records := []wire.Record{record(1, now-3*day, 1), record(1, now-2*day, 1), record(2, now-2*day, 1), record(3, now, 1)}
	for name, c := range map[string]struct {
		later   int64
		change  func(*wire.Settings)
		refusal string
		left    int
	}{
		"the TTL":          {0, func(s *wire.Settings) { s.TTLSeconds = day }, "ttlSeconds was 604800 and is now 86400, which deletes 3 of 4", 1},
		"the author's cap": {0, func(s *wire.Settings) { s.MaxEntriesPerAuthor = 1 }, "maxEntriesPerAuthor was 2 and is now 1, which deletes 1 of 4", 3},
		"the cap":          {0, func(s *wire.Settings) { s.MaxTotalEntries = 2 }, "maxTotalEntries was 10000 and is now 2, which deletes 2 of 4", 2},
		"the TTL, later":   {2 * day, func(s *wire.Settings) { s.TTLSeconds = 3*day + 9 }, "which deletes 3 of 4", 1},
		"two at once": {0, func(s *wire.Settings) { s.TTLSeconds, s.MaxTotalEntries = 2*day, 1 },
			"which deletes 1 of 4; maxTotalEntries was 10000 and is now 1, which deletes 2 of 4", 1},
		"a cap that is enough":    {0, func(s *wire.Settings) { s.MaxTotalEntries = 4 }, "", 4},
		"a TTL that is enough":    {0, func(s *wire.Settings) { s.TTLSeconds = 3 * day }, "", 4},
		"the cap, a year on":      {year, func(s *wire.Settings) { s.MaxTotalEntries = 1 }, "", 1},
		"a lower limit on length": {0, func(s *wire.Settings) { s.MaxEntryBytes = 1 }, "", 4},
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, roomy, records, func(t *testing.T, h *host) {
				h.wrong.Store(c.later)
				changed := roomy
				c.change(&changed)
				if c.refusal != "" {
					for range 2 { // A refusal must not make the new settings the folder's last.
						if err := h.restart(changed); !errors.Is(err, impl.ErrWouldDelete) || !strings.Contains(err.Error(), c.refusal) {
							t.Fatalf("RUN-4: %v", err)
						}
					}
					fatal.If(t, h.restart(roomy))
					h.wrong.Store(0)
					h.holds("after the refusal", 4, 4)
					h.wrong.Store(c.later)
					fatal.If(t, h.restart(changed, impl.WithAllowDeletion()))
					h.logged(c.refusal)
				}
				fatal.If(t, h.restart(changed))
				h.wrong.Store(0)
				h.holds("in the end", c.left, c.left)
			})
		})
	}
}

// RUN-4, TIME-4: records that expired during a stop do not hold up a start with a
// lower TTL. If the clock was wrong too, there is an hour to put both right.
func TestLowerTTLAfterALongStop(t *testing.T) {
	roomy := settings()
	roomy.TTLSeconds = 7 * day
	records := []wire.Record{record(1, now-3*day, 1), record(2, now, 1)}
	for _, slip := range []bool{true, false} {
		onHost(t, roomy, records, func(t *testing.T, h *host) {
			h.wrong.Store(year)
			fatal.If(t, h.restart(settings()))
			fatal.If(t, h.restart(settings()))
			h.logged("stay on disk for now")
			time.Sleep(59 * time.Minute)
			if slip {
				h.wrong.Store(0)
				time.Sleep(10 * time.Second)
				fatal.If(t, h.restart(roomy))
				h.holds("put right", 2, 2)
			} else {
				time.Sleep(2 * time.Minute)
				h.holds("after an hour", 0, 0)
			}
		})
	}
}
