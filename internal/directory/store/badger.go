package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/gofrs/flock"

	"github.com/signeddir/signeddir/internal/text/printable"
)

const (
	mib = 1 << 20

	// A transaction may fill 15% of a memtable, and a full Batch of values just
	// under valueThreshold takes 9%.
	memtableBytes  = 2 * mib
	valueThreshold = 512 // longer values go to the value log
	valueLogBytes  = 16 * mib

	// A new table has deletions of the oldest keys and additions of the newest,
	// so compacting it rewrites the whole level below. Many share that cost.
	tablesPerCompaction = 16
)

type badgerStore struct {
	db   *badger.DB
	dir  string // badger's own folder
	lock *flock.Flock
	log  *badgerLog

	lostJournals int // found by open
	// cramped means that the start found less than roomForCompactors, so badger
	// does not compact by itself. Reclaim does, whenever there is room.
	cramped      bool
	tightBatches int // how many found too little room; the writer's own
	tables       tableGauge

	reclaiming  sync.Mutex // held for each step of reclaiming; taken before mu
	nextSqueeze time.Time  // guarded by reclaiming

	mu     sync.Mutex // held for each write; guards the fields below
	usage  usage
	merger *merger
	strays [][]byte // damaged keys, which the next commit deletes
	logs   openLogs
	broken error // why nothing more may be written, or nil
}

// Open opens the store in dir, and creates it if there is none.
func Open(dir string, log *slog.Logger) (Store, error) {
	lock, err := claimFolder(dir)
	if err != nil {
		return nil, err
	}
	s := &badgerStore{dir: filepath.Join(dir, badgerFolder), lock: lock, log: &badgerLog{log: log}}
	if err := s.open(); err != nil {
		_ = lock.Close()
		return nil, err
	}
	return s, nil
}

func (s *badgerStore) open() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := s.needFree(roomForAny); err != nil {
		return err
	}
	if err := prepareLogs(s.dir); err != nil {
		return err
	}
	journals, _ := fs.Glob(os.DirFS(s.dir), "*.mem")
	for _, name := range journals {
		if lost, err := mendJournal(filepath.Join(s.dir, name)); err != nil {
			return err
		} else if lost {
			s.lostJournals++
			s.log.log.Error("a journal is damaged, and the writes after the damage are lost", "copy", filepath.Join(s.dir, name+".damaged"))
		}
	}
	// Badger's defaults take gigabytes.
	opt := badger.DefaultOptions(s.dir).
		WithLogger(s.log).
		WithSyncWrites(true).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithNumLevelZeroTables(tablesPerCompaction).
		WithNumLevelZeroTablesStall(2 * tablesPerCompaction).
		WithNumCompactors(2).
		WithValueThreshold(valueThreshold).
		WithValueLogFileSize(valueLogBytes)
	tables, err := checkTables(s.dir, opt)
	if err != nil {
		return err
	}
	if err := s.needBeside(tables, roomForCompactors); err != nil {
		s.log.log.Warn("there is no room to compact the store; reads go on, and a restart with more room restores its full speed", "error", err)
		s.cramped = true
		opt = opt.WithNumCompactors(0).WithNumLevelZeroTablesStall(math.MaxInt32)
	}
	s.usage = inherited(hasValues(s.dir))
	s.db, err = badger.Open(opt)
	return err
}

func (s *badgerStore) Load(each func(Header)) (contents Contents, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			err = beyondRepair("a table in "+badgerFolder+"/", printable.Cut(fmt.Sprint(cause), 80))
		}
	}()
	contents.Meta = map[string][]byte{}
	err = s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			item := it.Item()
			if h, ok := parseKey(item.Key()); ok {
				s.usage.live += footprint(h)
				each(h)
				continue
			}
			name, isMeta := strings.CutPrefix(string(item.Key()), string(metaPrefix))
			sealed, _ := item.ValueCopy(nil)
			if value, ok := unseal(sealed); ok && isMeta {
				contents.Meta[name] = value
			} else {
				s.strays = append(s.strays, item.KeyCopy(nil))
			}
		}
		return nil
	})
	contents.Damaged = len(s.strays) + s.lostJournals
	return contents, err
}

func (s *badgerStore) Commit(b Batch) error {
	if err := s.makeRoom(b); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.merger.admit(b)
	for ; len(s.strays) > 0; s.strays = s.strays[1:] {
		if err := s.write(func(txn *badger.Txn) error { return txn.Delete(s.strays[0]) }); err != nil {
			return err
		}
	}
	err := s.write(func(txn *badger.Txn) (err error) {
		for i := 0; i < len(b.Puts) && err == nil; i++ {
			err = txn.Set(b.Puts[i].key(), b.Puts[i].value())
		}
		for i := 0; i < len(b.Deletes) && err == nil; i++ {
			err = txn.Delete(b.Deletes[i].key())
		}
		for name, value := range b.Meta {
			err = errors.Join(err, txn.Set(append([]byte{metaPrefix}, name...), seal(value[:len(value):len(value)])))
		}
		return err
	})
	if err == nil {
		s.usage.count(b)
	}
	return err
}

// write runs one transaction, and makes up for two holes in badger's own
// syncing. The caller holds s.mu.
func (s *badgerStore) write(fill func(*badger.Txn) error) error {
	if s.broken != nil {
		return s.broken
	}
	if err := s.db.Update(fill); err != nil {
		return err
	}
	if failure := s.log.syncFailure.Swap(nil); failure != nil {
		return errors.New(*failure)
	}
	return s.logs.adoptNew(s.dir)
}

func (s *badgerStore) Snapshot() Snapshot { return snapshot{s.db, s.db.NewTransaction(false)} }

func (s *badgerStore) Close() error {
	// Closing writes a table. Without room for it, the synced logs are left for
	// the next start to replay, as after a crash.
	if err := s.needFree(roomForAny); errors.Is(err, ErrNoSpace) {
		return fmt.Errorf("every record is safe, but the store stays locked until the process ends: %w", err)
	}
	return errors.Join(s.db.Close(), s.lock.Close())
}

// badgerLog passes on badger's warnings and errors.
type badgerLog struct {
	log *slog.Logger
	// syncFailure is set when the value log could not be synced, which badger
	// logs but does not return.
	syncFailure atomic.Pointer[string]
}

func (l *badgerLog) Errorf(format string, args ...any) {
	detail := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.HasPrefix(format, "Error while curlf sync") {
		l.syncFailure.Store(&detail)
	}
	l.log.Error("storage engine error", "detail", detail)
}

func (l *badgerLog) Warningf(format string, args ...any) {
	l.log.Warn("storage engine warning", "detail", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l *badgerLog) Infof(string, ...any)  {}
func (l *badgerLog) Debugf(string, ...any) {}
