package impl_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"flag"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

const now = 1_800_000_000

func settings() wire.Settings {
	s := wire.DefaultSettings()
	s.Enabled, s.MaxEntriesPerAuthor = true, 2
	return s
}

func open(dir string, s wire.Settings) (*impl.Directory, error) {
	return impl.Open(dir, s, impl.WithClock(func() time.Time { return time.Unix(now, 0) }), impl.WithLogger(slog.New(slog.DiscardHandler)))
}

func mustOpen(t *testing.T, dir string) *impl.Directory {
	t.Helper()
	d, err := open(dir, settings())
	fatal.If(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func record(author byte, timestamp int64, size int) wire.Record {
	return wire.Sign(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{author}, 32)), timestamp, bytes.Repeat([]byte{author}, size))
}

// fixtureRecords are written in this order, and the first is superseded.
var fixtureRecords = []wire.Record{record(1, now-2, 5), record(1, now-1, 0), record(2, now, 2000), record(1, now, 100)}

var writeFixture = flag.String("write-fixture", "", "write a store of today's format to this new folder, for testdata")

// makeFixture leaves what a kill would: a checkpoint with a catalog, and an open
// journal that deletes from it.
func makeFixture(t *testing.T, to string) {
	dir := t.TempDir()
	d := mustOpen(t, dir)
	_, err := d.Replicate(t.Context(), fixtureRecords[:3]...)
	fatal.If(t, errors.Join(err, d.Close()))

	folder, err := disk.Claim(dir)
	fatal.If(t, err)
	s, err := store.OpenFolder(folder, "", store.Options{SegmentBytes: 4096})
	fatal.If(t, err)
	_, err = s.Load(func(store.Header) {})
	for worked := true; worked && err == nil; {
		worked, err = s.Reclaim()
	}
	fatal.If(t, errors.Join(err, s.Close()))

	d = mustOpen(t, dir)
	_, err = d.Replicate(t.Context(), fixtureRecords[3])
	fatal.If(t, err)
	page, err := d.List(t.Context(), wire.Query{Limit: 1})
	fatal.If(t, errors.Join(err, d.Bookmark("peer").Save(t.Context(), "abc.1"), os.CopyFS(to, os.DirFS(dir)),
		os.WriteFile(filepath.Join(to, "cursor.txt"), []byte(page.Cursor), 0o600), os.Remove(filepath.Join(to, "LOCK"))))
}

// TestReleasedFormats opens a store of each released format. Never write a
// fixture again: a new format gets a new one.
func TestReleasedFormats(t *testing.T) {
	if *writeFixture != "" {
		makeFixture(t, *writeFixture)
	}
	for _, fixture := range []string{"store-v1", "store-v2"} {
		dir := t.TempDir()
		fatal.If(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", fixture))))
		cursor, err := os.ReadFile(filepath.Join(dir, "cursor.txt"))
		fatal.If(t, err)
		if last, err := impl.LastSettings(dir); last != settings() {
			t.Errorf("%s: the last settings are %+v: %v", fixture, last, err)
		}
		d := mustOpen(t, dir)
		for cursor, want := range map[string][]wire.Record{"": fixtureRecords[1:], string(cursor): fixtureRecords[2:]} {
			page, err := d.List(t.Context(), wire.Query{Cursor: cursor})
			if diff := cmp.Diff(want, page.Records); diff != "" || err != nil {
				t.Errorf("%s, from cursor %q: %v\n%s", fixture, cursor, err, diff)
			}
		}
		if got := d.Bookmark("peer").Cursor; got != "abc.1" || d.Stats().Damaged > 0 {
			t.Errorf("%s: the peer's cursor is %q, and the damage %d", fixture, got, d.Stats().Damaged)
		}
	}
}

func TestOpenRefusals(t *testing.T) {
	dir := t.TempDir()
	if _, err := impl.LastSettings(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the last settings of no store: %v", err)
	}
	d := mustOpen(t, dir)
	if _, err := open(dir, settings()); !errors.Is(err, impl.ErrLocked) || !strings.Contains(err.Error(), dir) {
		t.Errorf("a second open: %v", err)
	}
	fatal.If(t, d.Close())
	if _, err := d.List(t.Context(), wire.Query{}); !errors.Is(err, impl.ErrClosed) {
		t.Errorf("a list after Close: %v", err)
	}

	format := filepath.Join(dir, "FORMAT")
	for text, names := range map[string]string{"signeddir store 3\n": "newer signeddir wrote format 3", "hello": "not signeddir's"} {
		fatal.If(t, os.WriteFile(format, []byte(text), 0o600))
		_, err := open(dir, settings())
		if after, _ := os.ReadFile(format); !errors.Is(err, impl.ErrFormat) || !strings.Contains(err.Error(), names) || string(after) != text {
			t.Errorf("FORMAT %q: %v", text, err)
		}
	}
	fatal.If(t, os.Remove(format))
	if _, err := open(dir, settings()); !errors.Is(err, impl.ErrFormat) {
		t.Errorf("no FORMAT: %v", err)
	}
	if _, err := open(t.TempDir(), wire.Settings{Enabled: true}); err == nil || !strings.Contains(err.Error(), "maxEntryBytes") {
		t.Errorf("SET-1: zero settings: %v", err)
	}
}

// A crash can leave badger's log files created and not yet sized, or emptied
// and not yet removed.
func TestOpenWithEmptyLogFiles(t *testing.T) {
	dir := t.TempDir()
	fatal.If(t, os.CopyFS(dir, os.DirFS("testdata/store-v1")))
	for _, name := range []string{"00001.mem", "00009.mem", "000007.vlog"} {
		fatal.If(t, os.WriteFile(filepath.Join(dir, "records", name), nil, 0o600))
	}
	if page, err := mustOpen(t, dir).List(t.Context(), wire.Query{}); len(page.Records) != 3 {
		t.Errorf("%d records: %v", len(page.Records), err)
	}
}

func flip(t *testing.T, path string, at func(data []byte) int) {
	t.Helper()
	data, err := os.ReadFile(path)
	fatal.If(t, err)
	data[at(data)] ^= 0x41
	fatal.If(t, os.WriteFile(path, data, 0o600))
}

// A folder of format 1 whose structure is damaged is refused, and left as it is.
func TestDamageThatStopsAStart(t *testing.T) {
	tables, _ := filepath.Glob("testdata/store-v1/records/*.sst")
	table := filepath.Join("records", filepath.Base(tables[0]))
	manifest := filepath.Join("records", "MANIFEST")
	for name, damage := range map[string]func(dir string){
		"no manifest":       func(dir string) { fatal.If(t, os.Remove(filepath.Join(dir, manifest))) },
		"an empty manifest": func(dir string) { fatal.If(t, os.Truncate(filepath.Join(dir, manifest), 16)) },
		"a table's index":   func(dir string) { flip(t, filepath.Join(dir, table), func(b []byte) int { return len(b) - 30 }) },
		"a table's block":   func(dir string) { flip(t, filepath.Join(dir, table), func([]byte) int { return 3 }) },
	} {
		dir := t.TempDir()
		fatal.If(t, os.CopyFS(dir, os.DirFS("testdata/store-v1")))
		damage(dir)
		_, err := open(dir, settings())
		if _, kept := os.Stat(filepath.Join(dir, table)); err == nil || !strings.Contains(err.Error(), "is damaged") || strings.Contains(err.Error(), "\n") || kept != nil {
			t.Errorf("%s: %v; the table: %v", name, err, kept)
		}
	}
}
