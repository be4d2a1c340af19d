package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Badger writes through memory maps, where a full disk is a fatal SIGBUS and not
// an error, so nothing is written without room to finish.
//
// That includes the compactions that a write sets off. One can rewrite every
// table before it removes any, so each figure below is besides the size of the
// tables. The gaps let deleting and reclaiming go on after records stop.
const (
	roomForRecords   = 32 * mib
	roomForCollector = 16 * mib
	roomForDeletions = roomForAny + 4*memtableBytes // which may all become tables
	roomForAny       = 6 * mib

	// With less, a start is cramped. It may have to delete, after replaying its journals.
	roomForCompactors = roomForDeletions + roomForAny
)

// batchesPerMerge are half a MiB of deletions.
const batchesPerMerge = 16

// Room does not refuse for garbage that a flush would drop.
func (s *badgerStore) Room() error {
	if err := s.need(roomForRecords); !errors.Is(err, ErrNoSpace) {
		return err
	}
	s.flushForRoom()
	return s.need(roomForRecords)
}

// makeRoom returns nil if b can be written. Deletions take room until they are
// merged with their records, and at a start no Reclaim runs to do that.
func (s *badgerStore) makeRoom(b Batch) error {
	room := int64(roomForAny)
	if len(b.Deletes) > 0 {
		room = roomForDeletions
	}
	for i := range b.Puts {
		room += footprint(b.Puts[i].Header)
	}
	if err := s.need(room); !errors.Is(err, ErrNoSpace) {
		return err
	}
	// In a cramped store a deletion sets off no compaction, so it needs no room
	// for one, and several can share a merge.
	harmless := s.cramped && len(b.Puts) == 0
	if s.tightBatches++; harmless && s.tightBatches%batchesPerMerge != 0 && s.needFree(room) == nil {
		return nil
	}
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	if err := s.compact(); err != nil && !errors.Is(err, ErrNoSpace) {
		return err
	}
	if harmless {
		return s.needFree(room)
	}
	return s.need(room)
}

// need returns [ErrNoSpace] unless room is free, besides a copy of the tables.
func (s *badgerStore) need(room int64) error {
	if err := s.needFree(listedBytes(s.db) + room); !errors.Is(err, ErrNoSpace) {
		return err
	}
	return s.needBeside(s.tables.settledBytes(s.db), room)
}

func (s *badgerStore) needBeside(tables, room int64) error {
	// A compaction may have written part of the copy already.
	var files int64
	names, _ := fs.Glob(os.DirFS(s.dir), "*.sst")
	for _, name := range names {
		if info, err := fs.Stat(os.DirFS(s.dir), name); err == nil {
			files += allocatedBytes(info)
		}
	}
	written := min(max(files-tables, 0), tables)
	return s.needFree(tables - written + room)
}

// needFree also wants two files for each MiB, and a few more. A compaction that
// cannot create a table loses its records, and badger does not report it.
func (s *badgerStore) needFree(bytes int64) error {
	free, freeFiles, err := freeSpace(s.dir)
	switch files := 16 + 2*bytes/mib; {
	case err != nil:
		return err
	case free < bytes:
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are needed", ErrNoSpace, free/mib, (bytes+mib-1)/mib)
	case freeFiles < files:
		return fmt.Errorf("%w: %d inodes are free, and %d are needed", ErrNoSpace, freeFiles, files)
	}
	return nil
}

// OpenFiles estimates how many files a store may have open, given the most
// records that it holds and their longest payload. The process must be able to
// open them, for the reason given at needFree.
func OpenFiles(records, payloadBytes int64) int64 {
	records = min(records, 1<<32)
	tables := 2 * (2*tablesPerCompaction + records*(keySize+valueThreshold)/memtableBytes)
	return 16 + tables + 3*records*payloadBytes/valueLogBytes
}
