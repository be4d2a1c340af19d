package store

import (
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// settleTime bounds the wait for the last step of a compaction, which only
// deletes files.
const settleTime = 2 * time.Second

// A tree is badger's account of its tables.
type tree interface {
	Levels() []badger.LevelInfo
	Tables() []badger.TableInfo
}

// listedBytes is never less than the size of the tables, but may be more. A
// compaction lists its output before it drops its input from level 0, and
// deletes the files that it replaced in between.
func listedBytes(db tree) (size int64) {
	for _, level := range db.Levels() {
		size += level.Size
	}
	return size
}

// A tableGauge measures the tables without counting level 0 twice.
type tableGauge struct {
	awaited atomic.Uint64 // the ID of the last table that it waited for in vain
}

// settledBytes waits for a compaction to drop its input, and does not subtract
// it, since too low a figure could let the next one fill the disk.
func (g *tableGauge) settledBytes(db tree) int64 {
	for deadline := time.Now().Add(settleTime); ; time.Sleep(time.Millisecond) {
		size := listedBytes(db)
		id := newestCompacted(db.Tables())
		if id <= g.awaited.Load() && size == listedBytes(db) {
			return size
		}
		if time.Now().After(deadline) {
			g.awaited.Store(id)
			return listedBytes(db)
		}
	}
}

// newestCompacted returns the ID of the newest table in level 0 that a later,
// deeper one seems to contain, or 0. A table that has nothing but entries moved
// by the value log's collector can seem so too, since they keep their versions.
func newestCompacted(tables []badger.TableInfo) (id uint64) {
	for _, top := range tables {
		if top.Level > 0 {
			continue
		}
		for _, deeper := range tables {
			if deeper.Level > 0 && deeper.ID > top.ID && deeper.MaxVersion >= top.MaxVersion {
				id = max(id, top.ID)
			}
		}
	}
	return id
}
