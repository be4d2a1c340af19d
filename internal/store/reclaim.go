package store

import (
	"errors"
	"os"

	"github.com/dgraph-io/badger/v4"
)

// discardRatio is the share of garbage at which a value-log file is rewritten.
const discardRatio = 0.5

// usage estimates, in bytes, what the store holds and wastes.
type usage struct {
	live      int64
	garbage   int64 // deleted since the tables were last merged
	unflushed int64 // deleted from the value log since the last forced flush
	busy      bool  // a record was written since the last Reclaim
}

func footprint(h Header) int64 { return int64(keySize + 64 + h.Size + sumSize) }

func (u *usage) count(b Batch) {
	for i := range b.Puts {
		u.live += footprint(b.Puts[i].Header)
		u.busy = true
	}
	for _, h := range b.Deletes {
		u.live -= footprint(h)
		u.garbage += footprint(h)
		if footprint(h)-keySize >= valueThreshold {
			u.unflushed += footprint(h)
		}
	}
}

// Reclaim works around the way badger finds garbage: only when a compaction
// meets the deletion, which first has to leave the memtable. A memtable of
// deletions can stand for hundreds of megabytes, and an idle store never fills
// one.
func (s *badgerStore) Reclaim() (more bool, err error) {
	if err := s.need(roomForReclaim); err != nil {
		return false, err
	}
	short := s.Room() != nil

	s.mu.Lock()
	u := &s.usage
	merge := !u.busy && (u.garbage >= max(mib, u.live/10) || short && u.garbage > 0)
	flush := merge || u.unflushed >= max(valueLogBytes/2, u.live/2)
	u.busy = false
	if flush {
		u.unflushed = 0
	}
	if merge {
		u.garbage = 0
	}
	s.mu.Unlock()

	if flush {
		err = s.flush()
	}
	if merge && err == nil {
		err = s.db.Flatten(1)
	}
	if err != nil {
		return false, err
	}
	return s.collect()
}

// flush pushes out the memtable, for which badger has no call, by filling it
// with deletions of keys that never existed. They sort on both sides of the
// records, so the compaction that drops them takes in the tables between.
func (s *badgerStore) flush() error {
	const keyBytes, keysPerWrite = 4096, 64
	for written := 0; written <= memtableBytes; written += keyBytes * keysPerWrite {
		s.mu.Lock()
		err := s.write(func(txn *badger.Txn) (err error) {
			for i := range byte(keysPerWrite) {
				key := make([]byte, keyBytes)
				key[0], key[1] = "az"[i%2], i
				err = errors.Join(err, txn.Delete(key))
			}
			return err
		})
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// collect has badger rewrite one value-log file, if one is mostly garbage.
func (s *badgerStore) collect() (bool, error) {
	path, err := nextToCollect(s.dir)
	if path == "" || err != nil {
		return false, err
	}
	// Badger stops at the first damaged entry and deletes the file all the same.
	if intact, err := logIntact(path); err != nil {
		return false, err
	} else if !intact {
		if err := s.salvage(path); err != nil {
			return false, err
		}
	}
	if err = s.db.RunValueLogGC(discardRatio); errors.Is(err, badger.ErrNoRewrite) {
		return false, nil
	}
	return err == nil, err
}

// salvage writes anew each held and sound record that has its key in the file.
// It finds keys by their checksums, since damage may have broken the framing.
func (s *badgerStore) salvage(path string) error {
	s.log.log.Warn("a value-log file is damaged; moving its sound records", "file", path)
	data, err := os.ReadFile(path)
	for i := 0; i+keySize <= len(data) && err == nil; i++ {
		if data[i] != recordPrefix {
			continue
		}
		if h, ok := parseKey(data[i : i+keySize]); ok {
			err = s.rewrite(h)
		}
	}
	return err
}

func (s *badgerStore) rewrite(h Header) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(func(txn *badger.Txn) error {
		r, err := readRecord(txn, h)
		if errors.Is(err, ErrDamaged) { // or deleted
			return nil
		} else if err != nil {
			return err
		}
		p := Put{h, r.Payload, r.Signature}
		return txn.Set(p.key(), p.value())
	})
}
