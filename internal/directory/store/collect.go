package store

import (
	"errors"
	"os"

	"github.com/dgraph-io/badger/v4"
)

// discardRatio is the share of garbage at which a value-log file is rewritten.
const discardRatio = 0.5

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
