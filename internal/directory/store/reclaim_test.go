package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/simdisk"
	"github.com/signeddir/signeddir/wire"
)

// churn commits a random batch that keeps about so many records.
func (s *subject) churn(dice *rand.Rand, keep int) {
	var puts []Put
	var deletes []uint64
	for range dice.IntN(5) {
		puts = append(puts, s.next(byte(dice.IntN(20)), dice.IntN(400)))
	}
	for held := positions(s.held); len(held) > keep && len(deletes) < 10; {
		i := dice.IntN(len(held))
		deletes, held = append(deletes, held[i]), append(held[:i], held[i+1:]...)
	}
	s.commit(puts, deletes...)
}

// readsAll requires that a snapshot has these records.
func readsAll(t *testing.T, snapshot Snapshot, want []Put) {
	headers := make([]Header, len(want))
	for i := range want {
		headers[i] = want[i].Header
	}
	records, err := snapshot.Read(headers, nil)
	if err != nil {
		t.Errorf("G-7: %v", err)
	}
	for i, p := range puts(headers[:len(records)], records) {
		if !samePut(p, want[i]) {
			t.Errorf("G-1: position %d reads as %q", p.Position, p.Payload)
		}
	}
}

func (s *subject) all() (all []Put) {
	for _, position := range positions(s.held) {
		all = append(all, s.held[position])
	}
	return all
}

// G-4, RUN-1, LIM-2: through any mix of commits, upkeep and restarts, nothing is
// lost, nothing comes back, and the space and the files follow the live records.
func TestRandomUse(t *testing.T) {
	seeds := uint64(8)
	if need.Long() {
		seeds = 500
	}
	for seed := range seeds {
		s, dice, keep := newSubject(t), rand.New(rand.NewPCG(seed, 0)), 150
		for range 600 {
			switch n := dice.IntN(100); {
			case n < 85:
				s.churn(dice, keep)
			case n < 87:
				keep = dice.IntN(300)
			case n < 94:
				// A snapshot outlasts the files that it reads.
				snapshot, then := s.Snapshot(), s.all()
				s.churn(dice, 0)
				s.reclaim()
				readsAll(t, snapshot, then)
				snapshot.Release()
				s.reclaim()
				s.withinBounds()
			case n < 96:
				fatal.If(t, s.Close())
				s.start()
			default:
				s.kill()
				s.disk = s.disk.PowerCut(dice)
				s.start()
			}
		}
	}
}

func (s *subject) withinBounds() {
	s.t.Helper()
	live, size, segments := 0, 0, 0
	for _, p := range s.held {
		live += recordOverhead + p.Size + 32 // with badger's share
	}
	for name, data := range s.disk.Files() {
		if _, ok := segmentID(name); ok {
			size, segments = size+len(data), segments+1
		}
	}
	if size > live*3/2+3*small.SegmentBytes || segments > 4*live/small.SegmentBytes+2 || s.disk.OpenFiles() != segments {
		s.t.Fatalf("LIM-2: %d live bytes take %d, in %d files, with %d open", live, size, segments, s.disk.OpenFiles())
	}
}

// G-4: what is deleted or scrubbed while its checkpoint is being written must not
// live on in it.
func TestChangesDuringACheckpoint(t *testing.T) {
	s := newSubject(t)
	s.commit([]Put{s.next(1, 2000), s.next(2, 2000), s.next(3, 0)})
	s.commit(nil) // This seals the journal.
	writing, changed := make(chan struct{}), make(chan struct{})
	s.Store.(*files).folder = pausing{s.Store.(*files).folder, sync.OnceFunc(func() {
		close(writing)
		<-changed
	})}
	go func() {
		defer close(changed)
		<-writing
		gone := s.held[2]
		delete(s.held, 2)
		if err := s.Commit(Batch{Deletes: []Header{gone.Header}, Scrub: []wire.PublicKey{gone.Author}}); err != nil {
			t.Error(err)
		}
	}()
	s.reclaim()
	if name := s.onDisk("<author 2>"); name != "" {
		t.Errorf("the scrubbed record is in %s", name)
	}
	fatal.If(t, s.Close())
	s.start()
}

// pausing calls a function before it makes a checkpoint.
type pausing struct {
	disk.Folder
	pause func()
}

func (p pausing) Create(name string) (disk.File, error) {
	if strings.HasSuffix(name, ".checkpoint") {
		p.pause()
	}
	return p.Folder.Create(name)
}

// Run this one with -race, too.
func TestCommitsBesideUpkeep(t *testing.T) {
	s, dice := newSubject(t), rand.New(rand.NewPCG(1, 0))
	done := make(chan struct{})
	var others sync.WaitGroup
	others.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Microsecond):
				if _, err := s.Reclaim(); err != nil {
					t.Error(err)
				}
			}
		}
	})
	for range 1000 {
		s.churn(dice, 60)
		snapshot, then := s.Snapshot(), s.all()
		others.Go(func() {
			defer snapshot.Release()
			readsAll(t, snapshot, then)
		})
	}
	close(done)
	others.Wait()
	s.kill()
	s.start()
}

// A scrub reaches the author's records in the open journal, in checkpoints, and
// those that were replaced long before, even in an earlier run.
func TestScrub(t *testing.T) {
	s := newSubject(t)
	for i := range 40 {
		s.commit([]Put{s.next(byte(i%20), 300)})
	}
	s.reclaim()
	s.commit(nil, 8)
	fatal.If(t, s.Close())
	s.start()
	s.commit([]Put{s.next(7, 0)}, 28)
	s.commit(nil, 41)
	s.reclaim()
	for _, position := range []int{8, 28, 41} {
		if s.onDisk(fmt.Sprintf("<author 7><record %d>", position)) == "" {
			t.Fatalf("record %d left with no scrub, so the test shows nothing", position)
		}
	}
	fatal.If(t, s.Commit(Batch{Scrub: []wire.PublicKey{{7}}}))
	s.reclaim()
	if name := s.onDisk("<author 7>"); name != "" {
		t.Errorf("the author's bytes are still in %s", name)
	}
	s.kill()
	s.start()
}

// A segment that cannot be read is kept, and holds up no other.
func TestUnreadableSegment(t *testing.T) {
	s := newSubject(t)
	for range 4 {
		s.commit([]Put{s.next(1, 2000), s.next(1, 2000)})
	}
	s.commit(nil, 1, 3, 5)
	bad := s.onDisk("<record 6>")
	s.disk.Before = func(operation, name string) simdisk.Fault {
		if operation == "read" && name == bad {
			return simdisk.Refused
		}
		return simdisk.None
	}
	store := s.Store.(*files)
	store.Settle = time.Hour
	fatal.If(t, s.Commit(Batch{Scrub: []wire.PublicKey{{1}}}))
	if _, err := s.Reclaim(); !errors.Is(err, simdisk.ErrInjected) {
		t.Fatalf("the first step: %v", err)
	}
	s.reclaim()
	if s.onDisk("<record 1>") != "" || s.onDisk("<record 3>") != "" || s.onDisk("<record 6>") != bad {
		t.Error("the other segments were not rewritten, or the bad one was")
	}
	s.disk.Before, store.Settle = nil, 0
	s.reclaim()
	if s.onDisk("<record 5>") != "" {
		t.Error("it was not tried again")
	}
	s.kill()
	s.start()
}

// A volume gives a folder a size, of which others take a part.
type volume struct {
	disk.Folder
	size, others int64
}

func (v *volume) Free() (bytes, files int64, err error) {
	names, err := v.List()
	bytes = v.size - v.others
	for _, name := range names {
		f, _ := v.Open(name)
		size, _ := f.Size()
		bytes -= size
		_ = f.Close()
	}
	return bytes, 1000, err
}

func (v *volume) Create(name string) (disk.File, error) {
	f, err := v.Folder.Create(name)
	return fileOfVolume{f, v}, err
}

type fileOfVolume struct {
	disk.File
	volume *volume
}

func (f fileOfVolume) Append(data []byte) error {
	if free, _, _ := f.volume.Free(); free < int64(len(data)) {
		return errors.Join(f.File.Append(data[:max(free, 0)]), ErrNoSpace)
	}
	return f.File.Append(data)
}

// PUB-16: a burst of expiries leaves a spare value for each record. However many
// they are, they neither stop the commits nor keep the room that records need.
func TestSpareValuesYield(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		size, others int64
		values       int // of half a MiB, which the manifest has twice
		kept         bool
	}{
		"with room to spare":           {size: 64 * mib, values: 10, kept: true},
		"more than the disk holds":     {size: 44 * mib, values: 50},
		"and then the disk fills":      {size: 64 * mib, others: 27 * mib, values: 10},
		"a few, on a disk that filled": {size: 64 * mib, others: 30 * mib, values: 1, kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t)
			store := s.Store.(*files)
			v := &volume{Folder: store.folder, size: c.size}
			store.folder, store.SegmentBytes = v, Defaults(nil).SegmentBytes
			s.commit([]Put{s.next(1, 0)})
			for i := range c.values {
				fatal.If(t, s.Commit(Batch{Meta: map[string][]byte{fmt.Sprint(SparePrefix, i): make([]byte, mib/2)}}))
			}
			s.reclaim()
			v.others = c.others
			s.reclaim()
			fatal.If(t, s.Room())
			s.kill()
			_, found, contents := openAll(t, s.disk)
			if kept := contents.Meta[SparePrefix+"0"] != nil; kept != c.kept || len(found) != 1 || contents.Meta["head"] == nil {
				t.Errorf("a start finds %d records and %d named values", len(found), len(contents.Meta))
			}
		})
	}
}

// PUB-16: a manifest that did not fit leaves the room that there was.
func TestManifestThatDoesNotFit(t *testing.T) {
	s := newSubject(t)
	v := &volume{Folder: s.Store.(*files).folder, size: 10_000}
	s.Store.(*files).folder = v
	before, _, _ := v.Free()
	err := s.Commit(Batch{})
	if after, _, _ := v.Free(); !errors.Is(err, ErrNoSpace) || after != before {
		t.Errorf("%d bytes were free, and %d are after: %v", before, after, err)
	}
}

func TestEmptyValueDeletesItsName(t *testing.T) {
	for _, stop := range []func(*subject){(*subject).kill, func(s *subject) { fatal.If(t, s.Close()) }} {
		s := newSubject(t)
		fatal.If(t, s.Commit(Batch{Meta: map[string][]byte{"a": {1}, "b": {2}}}))
		fatal.If(t, s.Commit(Batch{Meta: map[string][]byte{"a": nil}}))
		stop(s)
		if _, _, contents := openAll(t, s.disk); fmt.Sprint(contents.Meta) != "map[b:[2]]" {
			t.Errorf("the named values are %v", contents.Meta)
		}
	}
}
