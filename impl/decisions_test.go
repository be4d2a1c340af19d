package impl

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// TestDecisions is a quick test of the deciding code, which is the first to try each
// of its mutants (docs/mutants.md). The thorough ones are in package harness.
func TestDecisions(t *testing.T) {
	t.Run("timestamp range", timestampRange)
	t.Run("query range", queryRange)
	t.Run("hints", timestampHints)
	t.Run("page room", pageEnds)
	t.Run("cursors", cursorsOfOtherRuns)
}

func timestampRange(t *testing.T) {
	r := rules{wire.DefaultSettings()}
	for timestamp, malformed := range map[int64]bool{0: true, 1: false, wire.MaxInteger: false, wire.MaxInteger + 1: true} {
		if got, _ := r.checkForm(&wire.Record{Timestamp: timestamp}); (got.Status == wire.Malformed) != malformed {
			t.Errorf("REC-1: timestamp %d is %s", timestamp, got.Status)
		}
	}
}

func queryRange(t *testing.T) {
	s := wire.DefaultSettings()
	s.Enabled = true
	d, err := Open("", s, tuning.Store(memstore.New()), WithLogger(slog.New(slog.DiscardHandler)))
	fatal.If(t, err)
	for n, malformed := range map[int64]bool{-1: true, 0: false, wire.MaxInteger: false, wire.MaxInteger + 1: true} {
		for _, q := range []wire.Query{{Since: n}, {Limit: n}} {
			if _, err := d.List(t.Context(), q); (err != nil) != malformed {
				t.Errorf("ENC-4: %+v gives %v", q, err)
			}
		}
	}
	_ = d.Close() // Not deferred: after a panic under a lock it would hang.
}

func timestampHints(t *testing.T) {
	const now, hour, day, plain = 1_800_000_000, 3600, 86400, "check the author's clock"
	r := rules{wire.DefaultSettings()}
	for _, c := range []struct {
		now, timestamp int64
		want           string
	}{
		{now, now + 60, "is 60 s ahead of"},
		{now, now - 61, "is 61 s behind"},
		{now, now - 60, plain},
		{now, now - 59, "has expired"},
		{now, (now + day) * 1e3, "milliseconds"},
		{now, (now - day - 1) * 1e3, plain},
		{now, (now - day) * 1e6, "microseconds"},
		{now, (now + day + 1) * 1e6, plain},
		{100, 100 + day, plain}, // On a clock this early, any timestamp is near some multiple.
		{now, now + hour - 120, "looks 1 h off"},
		{now, now + hour - 121, plain},
		{now, now - 14*hour - 120, "looks 14 h off"},
		{now, now + 15*hour, plain},
	} {
		if got := r.badTimestamp(c.now, c.timestamp).Message; !strings.Contains(got, c.want) {
			t.Errorf("%q lacks %q", got, c.want)
		}
	}
}

func pageEnds(t *testing.T) {
	for bytes, want := range map[int64]int{1: 1, 20: 2, 21: 3, 1000: 5} {
		room, taken := pageRoom{records: 5, bytes: bytes}, 0
		for taken < 10 && room.take(&entry{Header: store.Header{Size: 10}}) {
			taken++
		}
		if taken != want {
			t.Errorf("LIST-2: room for %d bytes took %d records of 10, not %d", bytes, taken, want)
		}
	}
}

func cursorsOfOtherRuns(t *testing.T) {
	first, past := nextEpoch(nil, 0)
	e, past := nextEpoch(past, 5)
	for cursor, want := range map[string]uint64{
		first.cursor(3, 5): 3, first.cursor(5, 5): 5, e.cursor(7, 9): 7,
		first.cursor(3, 6): 0, // The store was restored.
		e.cursor(7, 10):    0, e.cursor(8, 7): 0, "other.1.1": 0, e.name + ".x.9": 0, e.name + ".1.x": 0,
	} {
		if got := e.position(cursor, 9); got != want {
			t.Errorf("FEED-4: %s stands at %d, not %d", cursor, got, want)
		}
	}
	for starts := 2; starts <= rememberedEpochs+1; starts++ {
		past = append(past, epoch{"a later run", 5})
		if starts < rememberedEpochs {
			continue
		}
		e, _ := nextEpoch(past[:starts:starts], 5)
		if known := e.position(first.cursor(3, 5), 5) == 3; known != (starts == rememberedEpochs) {
			t.Errorf("FEED-3: after %d starts, the first run is known: %t", starts, known)
		}
	}
}
