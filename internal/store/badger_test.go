package store

import (
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
)

func openBadger(t *testing.T) *badgerStore {
	t.Helper()
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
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

func TestFloodWaitsForAMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openBadger(t)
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
	s := openBadger(t)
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
