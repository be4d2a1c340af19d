package store

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/simdisk"
)

// varied returns a store with a checkpoint, a sealed journal and an open one,
// each with live and deleted records. Its last commit does all that one can.
func varied(t *testing.T) *subject {
	s := newSubject(t)
	s.commit([]Put{s.next(1, 0), s.next(2, 10), s.next(3, 0)})
	fatal.If(t, s.Close())
	s.start()
	s.commit([]Put{s.next(4, 0), s.next(5, 0)}, 1)
	s.reclaim()
	fatal.If(t, s.Close())
	s.start()
	s.commit([]Put{s.next(6, 0), s.next(7, 0)}, 4)
	s.commit([]Put{s.next(8, 0), s.next(9, 600)}, 2, 6)
	return s
}

func lost(contents Contents) (n int) {
	for _, d := range contents.Damage {
		n += d.Records
	}
	return n
}

// LIM-4, G-4: a flipped bit, anywhere in any file of a stopped or killed store,
// is reported, and costs the record that it is in and no other.
func TestEveryByteDamaged(t *testing.T) {
	s := varied(t)
	killed := s.disk.Files()
	fatal.If(t, s.Close())
	for how, files := range map[string]map[string][]byte{"killed": killed, "stopped": s.disk.Files()} {
		for name, data := range files {
			for at := 0; at < len(data); at++ {
				if name == manifestFile && at%4096 > 600 && at%97 != 0 && !need.Long() { // the padding
					continue
				}
				data[at] ^= 1 << (at % 8)
				store, found, contents := openAll(t, simdisk.Of(files))
				data[at] ^= 1 << (at % 8)

				want := maps.Clone(s.held)
				for position, p := range want {
					if start := bytes.Index(data, p.Payload); start >= 0 && at >= start-recordOverhead+sumSize && at < start+p.Size+sumSize {
						delete(want, position)
					}
				}
				if !maps.EqualFunc(found, want, samePut) || string(contents.Meta["head"]) != "9" {
					t.Fatalf("%s, byte %d of %s: it holds %v, want %v", how, at, name, positions(found), positions(want))
				}
				if len(contents.Damage) != 1 || contents.Damage[0].File != name || lost(contents) < len(s.held)-len(want) {
					t.Fatalf("%s, byte %d of %s: it reports %v", how, at, name, contents.Damage)
				}
				fatal.If(t, store.Close())
			}
		}
	}
}

// LIM-4: the loss of a file, or of its end, is counted, and reported until upkeep
// has mended the store.
func TestFilesLostOrCut(t *testing.T) {
	s := varied(t)
	fatal.If(t, s.Close())
	for name, data := range s.disk.Files() {
		if _, ok := segmentID(name); !ok {
			continue
		}
		for _, size := range []int{-1, 0, len(data) / 2, len(data) - 1} {
			files := s.disk.Files()
			delete(files, name)
			if size >= 0 {
				files[name] = data[:size]
			}
			damaged := &subject{t: t, disk: simdisk.Of(files)}
			var contents Contents
			damaged.Store, damaged.held, contents = openAll(t, damaged.disk)
			if len(contents.Damage) != 1 || lost(contents) != len(s.held)-len(damaged.held) {
				t.Errorf("%s at %d bytes: it holds %v of %v, and reports %v", name, size, positions(damaged.held), positions(s.held), contents.Damage)
			}
			damaged.reclaim()
			fatal.If(t, damaged.Close())
			damaged.start()
		}
	}
}

func TestManifestLost(t *testing.T) {
	s := varied(t)
	for _, data := range [][]byte{nil, {}, make([]byte, 8192)} {
		files := s.disk.Files()
		files[manifestFile] = data
		if data == nil {
			delete(files, manifestFile)
		}
		d := simdisk.Of(files)
		store, err := OpenFolder(d.Folder(), "", small)
		fatal.If(t, err)
		_, _, err = readAll(store)
		_ = store.Close()
		if !errors.Is(err, errBeyondRepair) || !maps.EqualFunc(d.Files(), files, bytes.Equal) {
			t.Errorf("with %d bytes of a manifest: %v, or files were changed", len(data), err)
		}
	}
}

// G-5: a last commit that is cut short anywhere, or lacks any sector, vanishes
// whole: its records, its deletions and its named values.
func TestTornCommit(t *testing.T) {
	s := varied(t)
	name := s.onDisk("<record 9>")
	before, start := maps.Clone(s.held), len(s.disk.Files()[name])
	s.commit([]Put{s.next(1, 700), s.next(2, 0), s.next(3, 900)}, 3, 9)
	whole := s.disk.Files()[name]
	var tears [][]byte
	for size := start; size < len(whole); size++ {
		tears = append(tears, whole[:size])
	}
	for at := start &^ 511; at < len(whole); at += 512 {
		blank := bytes.Clone(whole)
		clear(blank[max(at, start):min(at+512, len(whole))])
		tears = append(tears, blank)
	}
	for i, data := range tears {
		files := s.disk.Files()
		files[name] = data
		_, found, contents := openAll(t, simdisk.Of(files))
		if !maps.EqualFunc(found, before, samePut) || string(contents.Meta["head"]) != "9" || len(contents.Damage) > 0 {
			t.Fatalf("tear %d of %d leaves %v and the damage %v, want %v", i, len(tears), positions(found), contents.Damage, positions(before))
		}
	}
}

// LIM-4, G-4: once upkeep has run, whatever a crashed store then loses of its open
// journal is reported and counted, and nothing that was deleted comes back.
func TestOpenJournalLost(t *testing.T) {
	s := varied(t)
	s.Store.(*files).SegmentBytes = 1 << 20 // It stays open.
	name := s.onDisk("<record 9>")
	s.commit([]Put{s.next(1, 700), s.next(2, 0)}, 3, 9)
	s.reclaim()
	whole := s.disk.Files()[name]
	losses := [][]byte{nil}
	for size := range whole {
		losses = append(losses, whole[:size])
	}
	for at := 0; at < len(whole); at += sector {
		for _, end := range []int{min(at+sector, len(whole)), len(whole)} {
			losses = append(losses, bytes.Clone(whole))
			clear(losses[len(losses)-1][at:end])
		}
	}
	for i, data := range losses {
		files := s.disk.Files()
		files[name] = data
		if data == nil {
			delete(files, name)
		}
		_, found, contents := openAll(t, simdisk.Of(files))
		returned := slices.ContainsFunc(positions(found), func(p uint64) bool { return s.held[p].Position != p })
		if returned || len(contents.Damage) != 1 || lost(contents) != len(s.held)-len(found) {
			t.Fatalf("loss %d of %d leaves %v of %v, and the damage %v", i, len(losses), positions(found), positions(s.held), contents.Damage)
		}
	}
}

// LIM-4: the manifest follows the journal within a second of a pause, and within
// seconds if there is none. Its failure holds up no commit.
func TestManifestFollowsTheJournal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t)
		s.Store.(*files).Options = Defaults(small.Log)
		s.commit(nil)
		written, fault := 0, simdisk.None
		s.disk.Before = func(operation, _ string) simdisk.Fault {
			if operation != "rename" {
				return simdisk.None
			}
			written++
			return fault
		}
		seconds := func(n int, each func()) int {
			written = 0
			for range n {
				time.Sleep(time.Second)
				each()
				_, _ = s.Reclaim()
			}
			return written
		}
		publish := func() { s.commit([]Put{s.next(1, 0)}) }
		if busy, pause, idle := seconds(12, publish), seconds(1, func() {}), seconds(60, func() {}); busy != 2 || pause != 1 || idle != 0 {
			t.Errorf("%d manifests in 12 busy seconds, %d in a pause, and %d in an idle minute", busy, pause, idle)
		}
		fault = simdisk.Refused
		if seconds(3, publish) == 0 {
			t.Error("no manifest was tried")
		}
		s.kill()
		s.disk = s.disk.PowerCut(nil)
		s.start()
	})
}

// LIM-4: a flipped bit in FORMAT is reported once, and mended.
func TestFormatDamaged(t *testing.T) {
	s := varied(t)
	for bit := range 8 * len(formatText) {
		files := s.disk.Files()
		files[formatFile][bit/8] ^= 1 << (bit % 8)
		damaged := &subject{t: t, disk: simdisk.Of(files), held: s.held}
		store, found, contents := openAll(t, damaged.disk)
		if len(found) != len(s.held) || len(contents.Damage) != 1 {
			t.Fatalf("bit %d: it holds %v, and reports %v", bit, positions(found), contents.Damage)
		}
		fatal.If(t, store.Commit(Batch{}))
		fatal.If(t, store.Close())
		damaged.start()
	}
}

// LIM-4: neither a payload of zeros nor a second flipped bit makes damage to the
// last commit pass for a tear, and zeros do not hide a tear.
func TestDamageToALastCommitOfZeros(t *testing.T) {
	s := newSubject(t)
	zeros := s.next(1, 3000)
	clear(zeros.Payload[100:])
	s.commit([]Put{zeros, s.next(2, 900), s.next(3, 0)})
	name := s.onDisk("<record 1>")
	for how, c := range map[string]struct {
		spoil      func(data []byte)
		held, lost int
	}{
		"one bit":        {func(data []byte) { data[2000] ^= 1 }, 2, 1},
		"two bits":       {func(data []byte) { data[260] ^= 1; data[len(data)-100] ^= 1 }, 1, 2},
		"a blank sector": {func(data []byte) { clear(data[3584:4096]) }, 0, 0},
	} {
		files := s.disk.Files()
		c.spoil(files[name])
		if _, found, contents := openAll(t, simdisk.Of(files)); len(found) != c.held || lost(contents) != c.lost {
			t.Errorf("%s: it holds %v, and reports %v", how, positions(found), contents.Damage)
		}
	}
}

// rotten flips a bit in each read of the text.
type rotten struct {
	disk.File
	text string
}

func (r rotten) ReadAt(b []byte, at int64) (int, error) {
	n, err := r.File.ReadAt(b, at)
	if i := bytes.Index(b, []byte(r.text)); i >= 0 {
		b[i] ^= 1
	}
	return n, err
}

// LIM-4: a record that a checkpoint leaves out is reported, though the manifest
// then fails, and though the process is then killed.
func TestDamageOutlastsAFailedManifest(t *testing.T) {
	for _, fault := range []simdisk.Fault{simdisk.Refused, simdisk.None} {
		s := newSubject(t)
		s.commit([]Put{s.next(1, 0), s.next(2, 4000)})
		s.Store.(*files).finishJournal()
		fatal.If(t, s.Store.(*files).save())
		g := s.Store.(*files).sealed[0]
		g.file = rotten{g.file, "<record 1>"}
		s.disk.Before = func(operation, _ string) simdisk.Fault {
			if operation == "rename" {
				return fault
			}
			return simdisk.None
		}
		_, err := s.Reclaim()
		if e, ok := errors.AsType[*DamageError](err); !ok || !slices.Equal(e.Positions, []uint64{1}) {
			t.Errorf("upkeep returns %v", err)
		}
		if _, _, contents := openAll(t, s.disk.PowerCut(nil)); fault == simdisk.None && lost(contents) != 1 {
			t.Errorf("the next start reports %v", contents.Damage)
		}
	}
}

// G-1: a payload that looks like a journal of another store is never taken for
// records, even when the search for the next frame leads through it.
func TestPayloadWithFalseFrames(t *testing.T) {
	other := varied(t)
	s := newSubject(t)
	p := s.next(1, 0)
	p.Payload = other.disk.Files()[other.onDisk("<record 9>")]
	p.Size = len(p.Payload)
	s.commit([]Put{p})
	s.commit(nil)
	files := s.disk.Files()
	data := files[s.onDisk("<record 9>")]
	data[bytes.Index(data, p.Payload)-recordOverhead+sumSize] ^= 1
	if _, found, contents := openAll(t, simdisk.Of(files)); len(found) != 0 || lost(contents) != 1 {
		t.Errorf("it holds %v, and reports %v", positions(found), contents.Damage)
	}
}

// LIM-4: a start reads only the catalog of long records. Damage to the rest of
// their file comes to light unasked, and damage to the catalog costs nothing.
func TestDamageBehindACatalog(t *testing.T) {
	for _, kind := range []string{".journal", ".checkpoint"} {
		s := newSubject(t)
		s.commit([]Put{s.next(1, 1500), s.next(2, 1500), s.next(3, 1500)})
		s.commit(nil)
		if kind == ".checkpoint" {
			s.reclaim()
		}
		fatal.If(t, s.Close())
		name := s.onDisk("<record 2>")
		whole := s.disk.Files()[name]
		for what, c := range map[string]struct{ at, lost, foundAtStart int }{
			"a record":    {bytes.Index(whole, []byte("<record 2>")), 1, 0},
			"its framing": {3, 0, 0},
			"the catalog": {len(whole) - 20, 0, 1},
		} {
			files := s.disk.Files()
			files[name][c.at] ^= 1
			var log bytes.Buffer
			o := Options{Log: slog.New(slog.NewTextHandler(&log, nil)), SegmentBytes: small.SegmentBytes, Settle: time.Hour}
			d := simdisk.Of(files)
			store, err := OpenFolder(d.Folder(), "", o)
			fatal.If(t, err)
			contents, err := store.Load(func(Header) {})
			fatal.If(t, err)
			named := 0
			for worked := true; worked; {
				worked, err = store.Reclaim()
				if e, ok := errors.AsType[*DamageError](err); ok {
					named += len(e.Positions)
				}
			}
			fatal.If(t, store.Close())
			reports := len(contents.Damage) + strings.Count(log.String(), name)
			if !strings.HasSuffix(name, kind) || len(contents.Damage) != c.foundAtStart || reports != 1 || named != c.lost {
				t.Errorf("%s of %s: the start found %v, upkeep named %d records, and the log is %q", what, name, contents.Damage, named, &log)
			}
			if _, found, contents := openAll(t, d); len(found) != 3-c.lost || len(contents.Damage) > 0 {
				t.Errorf("%s of %s: afterwards it holds %v, with the damage %v", what, name, positions(found), contents.Damage)
			}
		}
	}
}

// LIM-4: damage that comes while the store is open is met by a read, or by upkeep.
func TestDamageWhileOpen(t *testing.T) {
	dir := t.TempDir()
	folder, err := disk.Claim(dir)
	fatal.If(t, err)
	s := &subject{t: t, held: map[uint64]Put{}}
	s.Store, err = OpenFolder(folder, "", small)
	fatal.If(t, err)
	defer s.Close()
	_, _, err = readAll(s)
	fatal.If(t, err)
	s.commit([]Put{s.next(1, 0), s.next(2, 0), s.next(3, 4000)})
	s.commit(nil)
	path := filepath.Join(dir, "00000001.journal")
	data, err := os.ReadFile(path)
	fatal.If(t, err)
	fatal.If(t, os.WriteFile(path, []byte(strings.Replace(string(data), "<record 2>", "<record X>", 1)), 0o600))

	names := func(when string, err error) {
		if e, ok := errors.AsType[*DamageError](err); !ok || !slices.Equal(e.Positions, []uint64{2}) {
			t.Errorf("%s: %v", when, err)
		}
	}
	read := func() error {
		snapshot := s.Snapshot()
		defer snapshot.Release()
		readsAll(t, snapshot, []Put{s.held[1], s.held[3]})
		_, err := snapshot.Read([]Header{s.held[1].Header, s.held[2].Header, s.held[3].Header}, nil)
		return err
	}
	names("a read", read())
	_, err = s.Reclaim()
	names("a checkpoint", err)
	names("a read of that", read())
}
