package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/internal/directory/disk"
)

// Options are what tests change. [Defaults] has the rest of the world's.
type Options struct {
	Log *slog.Logger
	// SegmentBytes is the size at which a journal is sealed, and up to which
	// checkpoints are merged. It bounds each step of Reclaim.
	SegmentBytes int
	// Settle is how long a sealed journal is left before it becomes a
	// checkpoint. Under a flood its records are gone by then, and never copied.
	Settle time.Duration
	// Thorough has Load read every byte, and so find all damage itself.
	Thorough bool
}

// Defaults returns the options that [Open] uses.
func Defaults(log *slog.Logger) Options {
	return Options{Log: log, SegmentBytes: 4 << 20, Settle: 5 * time.Second}
}

// Records are refused with less free than this, so that deleting and reclaiming
// can go on. Those need room for a journal, a checkpoint and a manifest.
const (
	reserveBytes = 32 << 20
	reserveFiles = 16
)

// files is the Store of format 2.
type files struct {
	Options
	readers
	folder    disk.Folder
	mark      mark
	verifying []byte // Reclaim's own

	// unsure is a journal that a crash left, until it is rewritten. A sync of it
	// may have failed, and then what was read of it is only in the kernel's cache.
	unsure atomic.Pointer[segment]

	mu       sync.Mutex // held for each commit; guards the fields below, and the segments
	sealed   []*segment // in order of position, and none empty; only Reclaim removes any
	journal  *segment   // takes the next commit, or nil
	meta     map[string][]byte
	damage   []Damage // met, and yet to be reported; see manifest
	lost     []uint64 // records that a rewrite found damaged, until Reclaim names them
	nextID   uint64
	stale    bool      // the manifest must be written before the next commit
	newNames bool      // the folder must be synced before a manifest lists them
	unlisted []string  // to remove once the manifest is written
	litter   []string  // to remove now
	lastUsed time.Time // of the last commit, or zero if the manifest has it
	entries  []byte    // for the journal's catalog
	buffer   []byte

	saved struct { // the manifest that was last written
		at    time.Time
		size  int
		bulky bool // It is large, and has spare values.
	}
}

// Room implements [Store].
func (s *files) Room() error {
	if err := s.folder.Check(); err != nil {
		return err
	}
	switch bytes, files, err := s.folder.Free(); {
	case err != nil:
		return err
	case bytes < reserveBytes:
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are needed", ErrNoSpace, bytes>>20, reserveBytes>>20)
	case files < reserveFiles:
		return fmt.Errorf("%w: %d inodes are free, and %d are needed", ErrNoSpace, files, reserveFiles)
	}
	return nil
}

// OpenFiles estimates how many files a store has open, given the most records
// that it holds and their longest payload.
func OpenFiles(records, payloadBytes int64) int64 {
	return 32 + 4*min(records, 1<<32)*(payloadBytes+recordOverhead)/int64(Defaults(nil).SegmentBytes)
}

// Commit implements [Store].
func (s *files) Commit(b Batch) error {
	if g := s.unsure.Load(); g != nil {
		if err := s.rewrite([]*segment{g}); err != nil {
			_ = g.file.Sync() // Its records may be served meanwhile, so do what needs no room.
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal != nil && s.journal.Size >= s.SegmentBytes {
		s.finishJournal()
	}
	if err := s.append(b); err != nil {
		return err
	}
	s.lastUsed = time.Now()
	for i := range b.Deletes {
		if g, at := s.find(b.Deletes[i].Position); g != nil {
			g.kill(at)
		}
	}
	s.setMeta(b.Meta)
	s.scrub(b)
	return nil
}

func (s *files) setMeta(changes map[string][]byte) {
	for name, value := range changes {
		if len(value) == 0 {
			delete(s.meta, name)
		} else {
			s.meta[name] = value
		}
	}
}

// append writes b to the journal, and indexes its records.
func (s *files) append(b Batch) error {
	if s.journal == nil {
		g := &segment{listing: listing{ID: s.newID(), Open: true}}
		var err error
		if g.file, err = s.folder.Create(g.name()); err != nil {
			return err
		}
		s.journal, s.stale, s.newNames = g, true, true
	}
	if err := s.save(); err != nil {
		return err
	}
	g := s.journal
	s.buffer = s.mark.appendCommit(s.buffer[:0], g, b)
	if err := disk.Write(g.file, s.buffer); err != nil {
		// The kernel may have dropped the pages, and would not say so again. The
		// next manifest gives the journal's size without this commit, which voids it.
		s.seal()
		return err
	}
	at := int(be.Uint32(s.buffer[8:]))
	for i := range b.Puts {
		f := frame(s.buffer[at : at+recordOverhead+len(b.Puts[i].Payload)])
		s.entries = g.add(f.stub(g.Size+at), s.entries)
		at += len(f)
	}
	g.Size += len(s.buffer)
	s.extend(g.part)
	return nil
}

func (s *files) newID() uint64 {
	s.nextID++
	return s.nextID - 1
}

// finishJournal seals a journal on which nothing has failed.
func (s *files) finishJournal() {
	g := s.journal
	// If the catalog cannot be written, the manifest leaves it out.
	if catalog := s.catalog(s.entries, g.Size); catalog != nil && disk.Write(g.file, catalog) == nil {
		g.Catalog, g.Size = g.Size, g.Size+len(catalog)
	}
	s.seal()
}

// seal ends the journal.
func (s *files) seal() {
	g := s.journal
	s.journal, s.stale, s.entries = nil, true, s.entries[:0]
	g.Open, g.sealedAt = false, time.Now()
	if len(g.slots) == 0 {
		s.unlisted = append(s.unlisted, g.name())
		_ = g.file.Close() // No snapshot reads it.
		return
	}
	s.sealed = append(s.sealed, g)
	s.show(s.sealed, part{})
}

// find returns the segment that has the record, live or not, or nil.
func (s *files) find(position uint64) (*segment, slot) {
	segmentAt := func(i int) *segment {
		if i == len(s.sealed) {
			return s.journal
		}
		return s.sealed[i]
	}
	n := len(s.sealed)
	if s.journal != nil && len(s.journal.slots) > 0 {
		n++
	}
	i, at, found := find(n, func(i int) *part { return &segmentAt(i).part }, position)
	if !found {
		return nil, slot{}
	}
	return segmentAt(i), at
}

// segments returns the sealed ones, and the journal if there is one.
func (s *files) segments() []*segment {
	if s.journal == nil {
		return s.sealed
	}
	return append(slices.Clip(s.sealed), s.journal)
}

// scrub marks the segments that have deleted records of b.Scrub's authors.
func (s *files) scrub(b Batch) {
	if len(b.Scrub) == 0 {
		return
	}
	authors := map[uint32]bool{}
	for _, author := range b.Scrub {
		authors[tag(author)] = true
	}
	for _, g := range s.segments() {
		if slices.ContainsFunc(g.slots, func(at slot) bool { return !g.Live.has(at.ordinal) && authors[at.author] }) {
			g.urgent++
		}
	}
}

// save writes the manifest, if it is stale. After an error the folder has the old
// one or the new, and every file that either lists.
func (s *files) save() error {
	if !s.stale {
		return nil
	}
	if s.newNames {
		if err := s.folder.Sync(); err != nil {
			return err
		}
		s.newNames = false
	}
	m := manifest{Mark: s.mark, NextID: s.nextID, Meta: s.meta, Damage: s.damage}
	for _, g := range s.segments() {
		m.Segments = append(m.Segments, g.listing)
	}
	data, err := m.encode()
	bulky := len(data) > s.SegmentBytes && hasSpare(s.meta)
	if bulky && !s.fits(len(data)) {
		s.Log.Warn("the disk is nearly full, so a restart would now forget the places that are kept for expired records; no record is lost")
		maps.DeleteFunc(s.meta, func(name string, _ []byte) bool { return isSpare(name) })
		data, err = m.encode()
		bulky = false
	}
	if err == nil {
		err = disk.Replace(s.folder, manifestFile, data)
	}
	if err != nil {
		return err
	}
	s.saved.at, s.saved.size, s.saved.bulky, s.lastUsed = time.Now(), len(data), bulky, time.Time{}
	s.stale, s.litter, s.unlisted = false, append(s.litter, s.unlisted...), nil
	_ = s.removeLitter() // Reclaim tries again, and reports it.
	return nil
}

// fits reports whether so many bytes can be written and leave the reserve free.
func (s *files) fits(size int) bool {
	free, _, err := s.folder.Free()
	return err != nil || free-int64(size) >= reserveBytes
}

func isSpare(name string) bool { return strings.HasPrefix(name, SparePrefix) }

func hasSpare(meta map[string][]byte) bool {
	for name := range meta {
		if isSpare(name) {
			return true
		}
	}
	return false
}

func (s *files) removeLitter() (failure error) {
	s.litter = slices.DeleteFunc(s.litter, func(name string) bool {
		err := s.folder.Remove(name)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return true
		}
		failure = err
		return false
	})
	return failure
}

// Close implements [Reader]. It records the journal's end if it can, so that the
// next start can tell any damage from a torn commit.
func (s *files) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal != nil {
		s.finishJournal()
		if err := s.save(); err != nil {
			s.Log.Warn("the data folder could not be marked as stopped, so the next start will take this for a crash", "error", err)
		}
	}
	s.closeFiles()
	return s.folder.Close()
}

func (s *files) closeFiles() {
	s.closeRetired()
	for _, g := range s.segments() {
		_ = g.file.Close() // All that matters was synced.
	}
}
