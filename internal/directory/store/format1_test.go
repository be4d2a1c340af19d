package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/simdisk"
	"github.com/signeddir/signeddir/wire"
)

// killed is the folder of a relay of format 1 that got SIGKILL. Its records are
// in a table, two value logs and a journal, which also deletes from the table.
// The zeros at the ends of its open logs were cut short, and page.json is what
// it served.
const killed = "testdata/format1-killed"

func served(t *testing.T) []wire.Record {
	var page struct{ Records []wire.Record }
	data, err := os.ReadFile(filepath.Join(killed, "page.json"))
	fatal.If(t, errors.Join(err, json.Unmarshal(data, &page)))
	return page.Records
}

// missing returns how many of the wanted records are not found, and how many
// others are.
func missing(found map[uint64]Put, want []wire.Record) (absent, extra int) {
	for _, p := range found {
		if !slices.ContainsFunc(want, func(r wire.Record) bool {
			return r.Signature == p.Signature && r.Digest() == p.Digest && bytes.Equal(r.Payload, p.Payload)
		}) {
			extra++
		}
	}
	return len(want) - (len(found) - extra), extra
}

func requireWhole(t *testing.T, when string, r Reader) {
	t.Helper()
	found, contents, err := readAll(r)
	fatal.If(t, errors.Join(err, r.Close()))
	if absent, extra := missing(found, served(t)); absent+extra > 0 || len(contents.Damage) > 0 || !slices.Equal(positions(found), []uint64{2, 3, 4, 5, 7, 8}) {
		t.Fatalf("RUN-1: %s, it has the positions %v and the damage %v", when, positions(found), contents.Damage)
	}
	if names := slices.Sorted(maps.Keys(contents.Meta)); !slices.Equal(names, []string{"epochs", "progress", "settings"}) {
		t.Fatalf("FEED-3: %s, its named values are %v", when, names)
	}
}

func copyOfKilled(t *testing.T) string {
	dir := t.TempDir()
	fatal.If(t, os.CopyFS(dir, os.DirFS(killed)))
	return dir
}

func TestConversion(t *testing.T) {
	dir := copyOfKilled(t)
	for _, when := range []string{"before", "after"} {
		r, err := Inspect(dir, small.Log)
		fatal.If(t, err)
		requireWhole(t, when+" it", r)
		if _, err := os.Stat(filepath.Join(dir, format1Folder)); (err == nil) != (when == "before") {
			t.Errorf("%s it, the old files: %v", when, err)
		}
		s, err := Open(dir, small.Log)
		fatal.If(t, err)
		requireWhole(t, "opened "+when+" it", s)
	}
}

// Reclaiming in format 1 often left an empty named value behind. That is no damage.
func TestConversionOfAFlushMark(t *testing.T) {
	dir, key := copyOfKilled(t), y.KeyWithTs([]byte("m-flush"), 99)
	entry := slices.Concat([]byte{0, 0, byte(len(key)), sumSize, 0}, key, make([]byte, sumSize))
	journal := append(make([]byte, 20), be.AppendUint32(entry, checksum(entry))...)
	fatal.If(t, os.WriteFile(filepath.Join(dir, format1Folder, "00003.mem"), journal, 0o600))
	s, err := Open(dir, small.Log)
	fatal.If(t, err)
	requireWhole(t, "with the mark", s)
}

// RUN-1: a fault or a power cut at any operation of a conversion loses nothing.
func TestConversionInterrupted(t *testing.T) {
	old, dice := filepath.Join(killed, format1Folder), rand.New(rand.NewPCG(1, 0))
	for failing, reached := 1, true; reached; failing++ {
		for _, fault := range []simdisk.Fault{simdisk.Refused, simdisk.Done} {
			d, operations := simdisk.Of(map[string][]byte{formatFile: []byte("signeddir store 1\n")}), 0
			var left []*simdisk.Disk
			d.Before = func(string, string) simdisk.Fault {
				if operations++; operations != failing {
					return simdisk.None
				}
				left = append(left, d.PowerCut(nil), d.PowerCut(dice), d.PowerCut(dice))
				return fault
			}
			if _, err := OpenFolder(d.Folder(), old, small); err != nil && !errors.Is(err, simdisk.ErrInjected) {
				t.Fatal(err)
			}
			d.Before, reached = nil, operations >= failing
			for _, after := range append(left, d.PowerCut(dice), d) {
				s, err := OpenFolder(after.Folder(), old, small)
				fatal.If(t, err)
				requireWhole(t, "after an interruption", s)
			}
		}
	}
}

// LIM-4: badger's own recovery would drop every write that follows damage to its
// journal, and cut a value log there.
func TestConversionOfDamage(t *testing.T) {
	records := served(t)
	for name, c := range map[string]struct {
		file string
		text []byte
		skip int
	}{
		"a payload in the journal": {"00002.mem", []byte("journal"), 0},
		"a size in the journal":    {"00002.mem", records[4].Signature[:], -100},
		"a payload in a table":     {"000003.sst", []byte("table"), 0},
		"a value log":              {"000001.vlog", []byte("valuelog"), 0},
	} {
		dir := copyOfKilled(t)
		path := filepath.Join(dir, format1Folder, c.file)
		data, err := os.ReadFile(path)
		fatal.If(t, err)
		data[bytes.Index(data, c.text)+c.skip] ^= 0x41
		fatal.If(t, os.WriteFile(path, data, 0o600))

		s, err := Open(dir, small.Log)
		fatal.If(t, err)
		found, contents, err := readAll(s)
		fatal.If(t, errors.Join(err, s.Close()))
		if absent, extra := missing(found, records); absent != 1 || extra != 0 || lost(contents) != 1 {
			t.Errorf("%s: %d records are lost and %d are back, and it reports %v", name, absent, extra, contents.Damage)
		}
		if _, err := os.Stat(path); err != nil {
			t.Errorf("%s: the damaged source was not kept: %v", name, err)
		}
	}
}

// Only the start that has converted the folder "records" may remove it.
func TestOldFolderIsNeverRemovedUnread(t *testing.T) {
	dir := copyOfKilled(t)
	old, aside := filepath.Join(dir, format1Folder), filepath.Join(dir, "aside")
	fatal.If(t, errors.Join(os.Rename(old, aside), os.Mkdir(old, 0o700)))
	if _, err := Open(dir, small.Log); !errors.Is(err, errNoDatabase) {
		t.Fatalf("with its volume not mounted: %v", err)
	}
	for _, when := range []string{"put back", "put into the converted folder"} {
		fatal.If(t, os.CopyFS(old, os.DirFS(aside)))
		s, err := Open(dir, small.Log)
		fatal.If(t, err)
		requireWhole(t, when, s)
		if _, err := os.Stat(old); (err == nil) == (when == "put back") {
			t.Errorf("%s: %v", when, err)
		}
	}
}

// A FORMAT that wrongly says 1 must not have the records taken for leftovers.
func TestFormatFileOfTheWrongVersion(t *testing.T) {
	files := varied(t).disk.Files()
	files[formatFile] = []byte("signeddir store 1\n")
	d := simdisk.Of(files)
	if _, err := OpenFolder(d.Folder(), "absent", small); err == nil || !maps.EqualFunc(d.Files(), files, bytes.Equal) {
		t.Errorf("it opened, or changed the folder: %v", err)
	}
}
