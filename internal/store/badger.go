package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/gofrs/flock"

	"github.com/signeddir/signeddir/internal/printable"
)

const (
	mib = 1 << 20

	// A transaction may fill 15% of a memtable, and a full Batch of values just
	// under valueThreshold takes 9%.
	memtableBytes  = 2 * mib
	valueThreshold = 512 // longer values go to the value log
	valueLogBytes  = 16 * mib

	// Badger writes through memory maps, where a full disk is a fatal SIGBUS
	// and not an error, so nothing is written without room to finish. The gap
	// between these lets deletions and compaction go on after records stop.
	roomForRecords = 32 * mib
	roomForReclaim = 16 * mib
	roomForAny     = 6 * mib
)

type badgerStore struct {
	db   *badger.DB
	dir  string // badger's own folder
	lock *flock.Flock
	log  *badgerLog

	lostJournals int // found by open

	mu       sync.Mutex // held for each write; guards the fields below
	usage    usage
	strays   [][]byte  // damaged keys, which the next commit deletes
	syncedAt time.Time // the folder's modification time when it was last synced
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
	if err := s.need(roomForAny); err != nil {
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
	// Badger's defaults take gigabytes. Small tables that are compacted at once
	// also tell it early which values are garbage.
	opt := badger.DefaultOptions(s.dir).
		WithLogger(s.log).
		WithSyncWrites(true).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithNumLevelZeroTables(1).
		WithNumLevelZeroTablesStall(12).
		WithNumCompactors(2).
		WithValueThreshold(valueThreshold).
		WithValueLogFileSize(valueLogBytes)
	if err := checkTables(s.dir, opt); err != nil {
		return err
	}
	s.db, err = badger.Open(opt)
	return err
}

func (s *badgerStore) need(room int64) error {
	free, err := freeBytes(s.dir)
	if err == nil && free < room {
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are needed", ErrNoSpace, free/mib, room/mib)
	}
	return err
}

func (s *badgerStore) Room() error { return s.need(roomForRecords) }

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
	room := int64(roomForAny)
	for i := range b.Puts {
		room += footprint(b.Puts[i].Header)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.need(room); err != nil {
		return err
	}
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
	if err := s.db.Update(fill); err != nil {
		return err
	}
	if failure := s.log.syncFailure.Swap(nil); failure != nil {
		return errors.New(*failure)
	}
	return s.syncNewFiles()
}

// syncNewFiles syncs the folder if it changed: badger does not, after it starts
// a new log file.
func (s *badgerStore) syncNewFiles() error {
	info, err := os.Stat(s.dir)
	if err != nil || info.ModTime().Equal(s.syncedAt) {
		return err
	}
	// File times are coarse, so one this fresh could yet cover another change.
	settled := time.Since(info.ModTime()).Abs() > 20*time.Millisecond
	if err := syncFolder(s.dir); err != nil {
		return err
	}
	if settled {
		s.syncedAt = info.ModTime()
	}
	return nil
}

func (s *badgerStore) Snapshot() Snapshot { return snapshot{s.db, s.db.NewTransaction(false)} }

func (s *badgerStore) Close() error {
	// Closing writes a table. Without room for it, the synced logs are left for
	// the next start to replay, as after a crash.
	if err := s.need(roomForAny); errors.Is(err, ErrNoSpace) {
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
