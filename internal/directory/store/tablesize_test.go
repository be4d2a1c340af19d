package store

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// PUB-16: a table that is counted twice is a refusal with room to spare.
func TestTablesAreCountedOnce(t *testing.T) {
	s := openBadger(t, t.TempDir())
	const batches, size = 800, 400 // enough to compact level 0
	flooded := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < batches && err == nil; n++ {
			err = s.Commit(spanning(n, size))
		}
		flooded <- err
	}()
	// Nothing is deleted, so the true size only grows. A deeper level passes on
	// one table at a time, and the gauge does not wait for that.
	var most, fall int64
	for done := false; !done; time.Sleep(100 * time.Microsecond) {
		done = len(flooded) > 0
		var gauge tableGauge
		if now := gauge.settledBytes(s.db); gauge.awaited.Load() == 0 { // A slow disk can outlast its wait.
			most = max(most, now)
			fall = max(fall, most-now)
		}
	}
	if err := <-flooded; err != nil {
		t.Fatal(err)
	}
	if fall > 4*memtableBytes || most < batches*MaxBatch*size/2 {
		t.Errorf("the tables came to %d MiB, and once fell by %d", most/mib, fall/mib)
	}
}

// A scriptedTree has tables of one byte each, and drops level 0 at a given time.
type scriptedTree struct {
	tables []badger.TableInfo
	drop   time.Time
}

func (s scriptedTree) Tables() []badger.TableInfo {
	return slices.DeleteFunc(slices.Clone(s.tables), func(t badger.TableInfo) bool {
		return t.Level == 0 && !time.Now().Before(s.drop)
	})
}

func (s scriptedTree) Levels() []badger.LevelInfo {
	return []badger.LevelInfo{{Size: int64(len(s.Tables()))}}
}

func TestGaugeWaitsOnlyForACompaction(t *testing.T) {
	top := badger.TableInfo{ID: 5, MaxVersion: 50}
	for name, c := range map[string]struct {
		deeper     badger.TableInfo
		drop, wait time.Duration
		size       int64
	}{
		"an earlier table":         {badger.TableInfo{ID: 4, Level: 6, MaxVersion: 50}, time.Second, 0, 2},
		"a merge of older entries": {badger.TableInfo{ID: 6, Level: 6, MaxVersion: 49}, time.Second, 0, 2},
		"a later flush":            {badger.TableInfo{ID: 6, MaxVersion: 60}, time.Second, 0, 2},
		"a compaction's output":    {badger.TableInfo{ID: 6, Level: 6, MaxVersion: 50}, time.Second, time.Second, 1},
		"one that only seems so":   {badger.TableInfo{ID: 6, Level: 6, MaxVersion: 50}, time.Hour, settleTime, 2},
	} {
		synctest.Test(t, func(t *testing.T) { // The clock is not real.
			var gauge tableGauge
			began := time.Now()
			db := scriptedTree{[]badger.TableInfo{top, c.deeper}, began.Add(c.drop)}
			for range 2 { // The second adds no wait.
				size := gauge.settledBytes(db)
				if wait := time.Since(began).Round(time.Second); size != c.size || wait != c.wait {
					t.Errorf("%s: %d after %v, want %d after %v", name, size, wait, c.size, c.wait)
				}
			}
		})
	}
}
