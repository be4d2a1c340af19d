package fuzz

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// cursorPool has records that each replace an earlier one of the same author.
var cursorPool = sync.OnceValue(func() (pool []wire.Record) {
	for i := range 48 {
		pool = append(pool, signed(byte(i%7), t0-50+int64(i), fmt.Sprint(i)))
	}
	return pool
})

// A cursorReader has followed its cursors, and so has seen all that came before its last.
type cursorReader struct {
	cursor string
	seen   map[string]bool // by payload
	undone bool            // its store was since wiped or restored
}

// FuzzCursor runs a script of publishes, reads, restarts, backups, restores and
// wipes, and then resumes from every cursor that was issued on the way (FEED-3,
// FEED-4, G-7), and from any text (FEED-2).
func FuzzCursor(f *testing.F) {
	const publish, read, restart, backUp, restore, wipe = 0, 2, 4, 5, 6, 7
	f.Add("start", []byte{publish, read, restart, publish, read + 8, restart, publish})
	f.Add("", []byte{publish, backUp, publish, publish, read, restore, publish, publish, publish, read})
	f.Add("x.1", []byte{publish, publish, read, wipe, publish, publish, publish})
	f.Add(".18446744073709551616", []byte{publish, backUp, restart, publish, read, backUp + 8, restore, publish, restart, publish, restore + 8, publish})
	f.Add("a b", []byte{publish})

	f.Fuzz(func(t *testing.T, text string, script []byte) {
		st := memstore.New()
		d, backups := openDirectory(t, st, unlimited(), newClock()), [2]*memstore.Store{memstore.New(), memstore.New()}
		readers := []cursorReader{{cursor: wire.Start}}
		for i, step := range script[:min(len(script), len(cursorPool()))] {
			switch op, arg := step&7, int(step>>3); op {
			case publish, publish + 1:
				if _, err := d.Publish(context.Background(), "", cursorPool()[i]); err != nil {
					t.Fatal(err)
				}
			case read, read + 1:
				readers = append(readers, readers[arg/4%len(readers)].resume(t, d, int64(arg%4)))
			case backUp:
				backups[arg%2] = st.Clone()
			default:
				_ = d.Close()
				switch op {
				case restore:
					st = backups[arg%2].Clone()
				case wipe:
					st = memstore.New()
				}
				for r := range readers {
					readers[r].undone = readers[r].undone || op != restart
				}
				d = openDirectory(t, st, unlimited(), newClock())
			}
		}

		all := list(t, d, wire.Query{}).Records
		for _, reader := range readers {
			end := reader.resume(t, d, 0)
			for _, r := range all {
				if !end.seen[string(r.Payload)] {
					t.Fatalf("FEED-4: the holder of %s misses record %s", reader.cursor, r.Payload)
				}
			}
		}

		page, err := d.List(context.Background(), wire.Query{Cursor: text})
		_, subscribeErr := d.Subscribe(context.Background(), text)
		if text != "" && !cursorSyntax.MatchString(text) {
			wantMalformed(t, err)
			wantMalformed(t, subscribeErr)
		} else if err != nil || subscribeErr != nil || !slices.EqualFunc(page.Records, all, sameRecord) {
			t.Fatalf("FEED-4: a cursor that was not issued gives %d of %d records: %v, %v", len(page.Records), len(all), err, subscribeErr)
		}
	})
}

// resume returns the reader after one more page.
func (r cursorReader) resume(t *testing.T, d *impl.Directory, limit int64) cursorReader {
	page := list(t, d, wire.Query{Cursor: r.cursor, Limit: limit})
	if !cursorSyntax.MatchString(page.Cursor) {
		t.Fatalf("FEED-2: the relay issued %q", page.Cursor)
	}
	next := cursorReader{cursor: page.Cursor, seen: map[string]bool{}, undone: r.undone}
	for payload := range r.seen {
		next.seen[payload] = true
	}
	for _, record := range page.Records {
		if r.seen[string(record.Payload)] && !r.undone {
			t.Fatalf("FEED-3, G-7: the holder of %s is given record %s again", r.cursor, record.Payload)
		}
		next.seen[string(record.Payload)] = true
	}
	return next
}
