package harness

import (
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// TestTraceRestore checks G-7, FEED-3 and FEED-4. Each trace is Spin's
// counterexample to a wrong design of cursors, a twin of spec/feed.pml, and impl
// has to come through it with no gap, and no repeat before a restore. A letter
// is a write by that author, and "list" reads one record from the cursor.
func TestTraceRestore(t *testing.T) {
	for twin, trace := range map[string]string{
		"EPOCH_AND_POSITION": "a a b restart backup a list restore list",
		"CURSOR_CLAMPED":     "a a a restart backup a list restore list",
		"EPOCHS_NOT_KEPT":    "a a a a list restart list",
	} {
		t.Run(twin, func(t *testing.T) { traceRestore(t, strings.Fields(trace)) })
	}
}

func traceRestore(t *testing.T, steps []string) {
	clock, disk := rig.NewClock(), memstore.New()
	d := rig.OpenStore(t, disk, rig.Enabled(), clock)
	start := func(from *memstore.Store) {
		fatal.If(t, d.Close())
		disk, d = from, rig.OpenStore(t, from, rig.Enabled(), clock)
	}
	var backup *memstore.Store
	var cursor string
	var given []string
	list := func(limit int64) {
		page, err := d.List(t.Context(), wire.Query{Cursor: cursor, Limit: limit})
		fatal.If(t, err)
		for _, name := range rig.NamesOf(page.Records) {
			if slices.Contains(given, name) && !slices.Contains(steps, "restore") {
				t.Errorf("G-7, FEED-3: the reader is given %s twice", name)
			}
			given = append(given, name)
		}
		cursor = page.Cursor
	}

	for i, step := range steps {
		switch step {
		case "backup":
			backup = disk.Clone()
		case "restore":
			start(backup)
		case "restart":
			start(disk)
		case "list":
			list(1)
		default:
			_, err := d.Publish(t.Context(), step, rig.Signed(int(step[0]-'a'), clock.Load()+int64(i), ""))
			fatal.If(t, err)
		}
	}
	list(0)
	for _, name := range rig.NamesOf(rig.ListAll(t, d)) {
		if !slices.Contains(given, name) {
			t.Errorf("G-7, FEED-4: the reader misses %s, which the relay holds", name)
		}
	}
}
