package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/dgraph-io/badger/v4"
)

// usage estimates, in bytes, what the store holds and wastes.
type usage struct {
	live      int64
	garbage   int64                          // deleted since the tables were last merged
	unflushed struct{ tables, values int64 } // deleted from each since the last flush
	busy      bool                           // a record was written since the last Reclaim
}

// inherited is the usage at a start. How much garbage the last run left is not
// known, so it is worth a merge if room is short. Garbage in value logs is also
// worth a flush at once, or short runs would pile it up.
func inherited(hasValues bool) usage {
	u := usage{garbage: 1}
	if hasValues {
		u.unflushed.values = math.MaxInt64 / 2
	}
	return u
}

func footprint(h Header) int64 { return int64(keySize + h.valueSize()) }

func (u *usage) count(b Batch) {
	for i := range b.Puts {
		u.live += footprint(b.Puts[i].Header)
		u.busy = true
	}
	for _, h := range b.Deletes {
		u.live -= footprint(h)
		u.garbage += footprint(h)
		if h.valueSize() >= valueThreshold {
			u.unflushed.values += footprint(h)
		} else {
			u.unflushed.tables += footprint(h)
		}
	}
}

func (s *badgerStore) Reclaim() (more bool, err error) {
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	if err := s.compact(); err != nil {
		return false, err
	}
	s.mu.Lock()
	err = s.broken // The collector writes without going through s.write.
	s.mu.Unlock()
	if err := cmp.Or(err, s.need(roomForCollector)); err != nil {
		return false, err
	}
	return s.collect()
}

// compact works around the way badger finds garbage: only when a compaction
// meets the deletion, which first has to leave the memtable. A memtable of
// deletions can stand for hundreds of megabytes, and an idle store never fills
// one. The caller holds s.reclaiming.
func (s *badgerStore) compact() error {
	if err := s.need(roomForAny); errors.Is(err, ErrNoSpace) {
		return s.squeeze()
	} else if err != nil {
		return err
	}
	short := s.need(roomForRecords) != nil
	overdue := s.cramped && s.db.Levels()[0].NumTables >= tablesPerCompaction

	s.mu.Lock()
	u := &s.usage
	merge := overdue || !u.busy && (u.garbage >= max(mib, u.live/10) || short && u.garbage > 0)
	flush := merge || u.unflushed.values >= max(valueLogBytes/2, u.live/2)
	u.busy = false
	s.mu.Unlock()

	var steps []func() error
	if merge { // First, since reads go on beside it, and it leaves the flush little to do.
		steps = append(steps, s.merge)
	}
	if flush {
		steps = append(steps, s.flush)
	}
	if merge && short { // The memtable's few deletions now matter too.
		steps = append(steps, s.merge)
	}
	for _, step := range steps {
		if err := s.need(roomForAny); err != nil { // Another program may have taken it.
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// merge compacts all the tables into one level.
func (s *badgerStore) merge() error {
	m := newMerger()
	defer close(m.done)
	s.mu.Lock()
	s.merger, s.usage.garbage = m, 0
	s.mu.Unlock()
	return s.db.Flatten(1)
}

// A merger is the last merge of all the tables. Badger merges until no new table
// turns up, which in a flood is never, and ever more slowly. So a trickle of
// commits goes on beside it, and a flood waits.
type merger struct {
	allowance int64 // bytes that may still be committed before it is done
	done      chan struct{}
}

func newMerger() *merger { return &merger{allowance: memtableBytes, done: make(chan struct{})} }

// admit returns once b may be committed. The caller holds s.mu.
func (m *merger) admit(b Batch) {
	if m == nil {
		return
	}
	m.allowance -= int64(keySize * (1 + len(b.Deletes)))
	for i := range b.Puts {
		m.allowance -= min(footprint(b.Puts[i].Header), keySize+valueThreshold)
	}
	if m.allowance < 0 {
		<-m.done
	}
}

// flushForRoom flushes if that is likely to shrink the tables, or waits for a
// flush that has begun.
func (s *badgerStore) flushForRoom() {
	s.mu.Lock()
	worthIt := s.usage.unflushed.tables >= mib
	s.mu.Unlock()
	if !worthIt { // A refusal then does not wait for a merge.
		return
	}
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	if s.need(roomForAny) == nil {
		_ = s.flush() // If it matters, the next write reports it.
	}
}

// flush pushes out the memtable, and compacts the new tables. Badger has no call
// for that, but does it in order to drop a prefix. The two keys sort on both
// sides of the records, so the compaction takes in the tables between. If a
// crash leaves the first behind, it is a named value that nobody reads.
//
// Reads and writes wait meanwhile. The caller holds s.reclaiming.
func (s *badgerStore) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.unflushed.tables, s.usage.unflushed.values = 0, 0
	first, last := append([]byte{metaPrefix}, "-flush"...), []byte{recordPrefix + 1}
	if err := s.write(func(txn *badger.Txn) error {
		return errors.Join(txn.Set(first, seal(nil)), txn.Delete(last))
	}); err != nil {
		return err
	}
	if err := s.db.DropPrefix(first); err != nil {
		// Badger has lost count of its memtables, and would end the process at the next.
		s.broken = fmt.Errorf("the store takes no more writes until it is opened again: %w", err)
	}
	return s.broken
}
