package store

import (
	"bytes"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/signeddir/signeddir/internal/directory/arena"
	"github.com/signeddir/signeddir/wire"
)

// A snapshot is a read-only transaction, whose Get keeps no state.
type snapshot struct {
	db  *badger.DB
	txn *badger.Txn
}

func (s snapshot) Release() { s.txn.Discard() }

func (s snapshot) Read(h Header) (wire.Record, error) {
	r, err := readRecord(s.txn, h)
	if errors.Is(err, ErrDamaged) { // Reclaim may have moved it between the lookup and the read.
		r, err = readRecord(s.txn, h)
	}
	if errors.Is(err, ErrDamaged) { // Or salvaged it, as a later version of the same record.
		latest := s.db.NewTransaction(false)
		defer latest.Discard()
		r, err = readRecord(latest, h)
	}
	return r, err
}

func readRecord(txn *badger.Txn, h Header) (wire.Record, error) {
	item, err := txn.Get(h.key())
	if errors.Is(err, badger.ErrKeyNotFound) {
		return wire.Record{}, ErrDamaged
	} else if err != nil {
		return wire.Record{}, err
	}
	return readItem(item, h, nil)
}

func readItem(item *badger.Item, h Header, buf []byte) (wire.Record, error) {
	value, err := item.ValueCopy(buf)
	if err != nil {
		return wire.Record{}, err
	}
	if r, ok := h.parseValue(value); ok {
		return r, nil
	}
	return wire.Record{}, ErrDamaged
}

// Scan implements [Scanner].
func (s snapshot) Scan(first Header, space *arena.Arena) Snapshot {
	it := s.txn.NewIterator(badger.IteratorOptions{})
	it.Seek(first.key())
	return scan{s, it, space}
}

// A scan steps from record to record, where a snapshot searches every table for
// each. Whatever goes wrong with a step, it leaves to the snapshot.
type scan struct {
	snapshot
	it    *badger.Iterator
	space *arena.Arena
}

func (s scan) Release() { s.it.Close() }

func (s scan) Read(h Header) (wire.Record, error) {
	key := h.key()
	for s.it.Valid() && bytes.Compare(s.it.Item().Key(), key) < 0 {
		s.it.Next()
	}
	if s.it.Valid() && bytes.Equal(s.it.Item().Key(), key) {
		if r, err := readItem(s.it.Item(), h, s.space.Take(h.valueSize())); err == nil {
			return r, nil
		}
	}
	return s.snapshot.Read(h)
}
