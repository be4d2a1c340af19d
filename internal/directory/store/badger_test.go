package store

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBadger(t *testing.T, dir string) *badgerStore {
	t.Helper()
	s, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s.(*badgerStore)
}

// batch returns a full Batch of records of the size, the nth in the feed.
func batch(n, size int) (b Batch) {
	for i := range MaxBatch {
		b.Puts = append(b.Puts, Put{Header: Header{Position: uint64(n*MaxBatch + i + 1), Size: size}, Payload: make([]byte, size)})
	}
	return b
}

// spanning is batch with a named value, as the directory writes. Each table then
// spans the others.
func spanning(n, size int) Batch {
	b := batch(n, size)
	b.Meta = map[string][]byte{"name": nil}
	return b
}

// undo returns a Batch that deletes what b puts.
func undo(b Batch) (deletions Batch) {
	for _, p := range b.Puts {
		deletions.Deletes = append(deletions.Deletes, p.Header)
	}
	deletions.Meta = b.Meta
	return deletions
}

func TestFloodWaitsForAMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openBadger(t, t.TempDir())
		s.merger = newMerger()
		const flood = 100 // of 100 KiB each
		committed := make(chan error, flood)
		go func() {
			for n := range flood {
				committed <- s.Commit(batch(n, 256))
			}
		}()
		synctest.Wait()
		if n := len(committed); n < 10 || n > 30 {
			t.Errorf("%d batches went in beside the merge, want about a memtable's worth", n)
		}
		close(s.merger.done)
		for range flood {
			if err := <-committed; err != nil {
				t.Fatal(err)
			}
		}
	})
}

// The folder is synced for the logs that this finds, under the names that it
// expects badger to give them.
func TestOpenLogsAreFollowed(t *testing.T) {
	s := openBadger(t, t.TempDir())
	for n := range 40 {
		if err := s.Commit(batch(n, []int{400, 8192}[n%2])); err != nil {
			t.Fatal(err)
		}
		for path, size := range map[string]int64{
			journalPath(s.dir, s.logs.ids.journal): 2 * memtableBytes,
			valueLogPath(s.dir, s.logs.ids.values): 2 * valueLogBytes,
		} {
			if info, err := os.Stat(path); err != nil || info.Size() != size {
				t.Fatalf("after batch %d, %s is not being written: %v", n, path, err)
			}
		}
	}
	if ids := s.logs.ids; ids.journal < 2 || ids.values < 2 {
		t.Errorf("no new logs were seen: %+v", ids)
	}
}

// PUB-16: after a flush that fails, badger would end the process at a later write.
func TestFailedFlushStopsWrites(t *testing.T) {
	dir := t.TempDir()
	s := openBadger(t, dir)
	if err := s.Commit(batch(0, 256)); err != nil {
		t.Fatal(err)
	}
	obstacle := table.NewFilename(1, s.dir)
	if err := errors.Join(os.Mkdir(obstacle, 0o700), s.flush()); err == nil || os.Remove(obstacle) != nil {
		t.Fatalf("the flush: %v", err)
	}
	_, errReclaim := s.Reclaim()
	if err := s.Commit(batch(1, 256)); err == nil || errReclaim == nil || heldBatch(t, s) != 0 {
		t.Fatalf("a commit: %v; reclaiming: %v", err, errReclaim)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if s = openBadger(t, dir); heldBatch(t, s) != 0 || s.Commit(batch(1, 256)) != nil {
		t.Error("it is not sound after a restart")
	}
}

// A store that started with no room to compact does so by hand once it has some.
func TestCrampedStoreIsCompacted(t *testing.T) {
	s := openBadger(t, t.TempDir())
	s.cramped = true
	err := s.db.Close()
	if err == nil {
		s.db, err = badger.Open(s.db.Opts().WithNumCompactors(0))
	}
	for n := 0; err == nil && n < 400; n++ { // about 25 memtables
		err = s.Commit(batch(n, 400))
		if n%10 == 0 && err == nil {
			_, err = s.Reclaim()
		}
	}
	if n := s.db.Levels()[0].NumTables; err != nil || n > tablesPerCompaction {
		t.Errorf("%d tables wait for a compaction: %v", n, err)
	}
}
