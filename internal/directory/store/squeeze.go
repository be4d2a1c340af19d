package store

import (
	"bytes"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// entryOverhead is more than a table takes for an entry besides its key and a
// short value: the version, framing, a pointer to a long value, and its share
// of the index.
const entryOverhead = 48

// squeeze merges tables that there is no room to copy, if there is room for the
// part that a merge keeps. Deletions alone only add to the tables, so such a
// store would otherwise stay full with no record left. The caller holds
// s.reclaiming.
func (s *badgerStore) squeeze() error {
	began := time.Now()
	if began.Before(s.nextSqueeze) {
		return ErrNoSpace
	}
	// The margin is for deletions beside the merge, and for the last few
	// deleted records, which open snapshots keep.
	if err := s.needFree(s.keptBytes() + roomForDeletions); err != nil {
		s.nextSqueeze = time.Now().Add(20 * time.Since(began)) // Counting reads every key.
		return err
	}
	// First, since a merge copies each record whose deletion it does not meet.
	if err := s.flush(); err != nil {
		return err
	}
	return s.merge()
}

// keptBytes is the most that a step of a merge writes after a flush: the newest
// version of each key. That counts deletions, which go only at the last level.
func (s *badgerStore) keptBytes() (size int64) {
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var last []byte
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		if bytes.Equal(item.Key(), last) {
			continue
		}
		last = item.KeyCopy(last)
		size += int64(len(last)) + entryOverhead
		if n := item.ValueSize(); n < valueThreshold {
			size += n
		}
	}
	return size
}
