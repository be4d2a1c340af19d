// Package memstore is a store in memory, for tests that restart a directory
// many times or run many directories.
package memstore

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A Store outlives Close, so giving it to a new directory is a restart.
type Store struct {
	mu      sync.Mutex
	records *btree.Map[uint64, store.Put]
	meta    map[string][]byte
	doubt   *store.Batch // failed, and yet found by the next Load
}

// New returns an empty store.
func New() *Store {
	return &Store{records: new(btree.Map[uint64, store.Put]), meta: map[string][]byte{}}
}

// Clone returns a copy, as a backup would be. It takes constant time.
func (s *Store) Clone() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &Store{records: s.records.Copy(), meta: maps.Clone(s.meta), doubt: s.doubt}
}

// Load implements [store.Store].
func (s *Store) Load(each func(store.Header)) (store.Contents, error) {
	if doubt := s.Clone().doubt; doubt != nil {
		_ = s.Commit(*doubt)
	}
	c := s.Clone()
	c.records.Scan(func(_ uint64, p store.Put) bool {
		each(p.Header)
		return true
	})
	return store.Contents{Meta: c.meta}, nil
}

// Commit implements [store.Store].
func (s *Store) Commit(b store.Batch) error {
	if len(b.Puts) > store.MaxPuts || len(b.Deletes) > store.MaxDeletes {
		panic("memstore: the batch is too big for the real store")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubt = nil
	for _, p := range b.Puts {
		p.Payload = bytes.Clone(p.Payload)
		s.records.Set(p.Position, p)
	}
	for _, h := range b.Deletes {
		s.records.Delete(h.Position)
	}
	for name, value := range b.Meta {
		if len(value) == 0 {
			delete(s.meta, name)
		} else {
			s.meta[name] = value
		}
	}
	return nil
}

// Doubt is a commit that fails after it has reached the disk. A restart finds it,
// unless another commit comes first.
func (s *Store) Doubt(b store.Batch) {
	b.Puts = slices.Clone(b.Puts)
	for i := range b.Puts {
		b.Puts[i].Payload = bytes.Clone(b.Puts[i].Payload)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubt = &b
}

// Snapshot implements [store.Store].
func (s *Store) Snapshot() store.Snapshot { return snapshot{s.Clone().records} }

// Room implements [store.Store].
func (s *Store) Room() error { return nil }

// Reclaim implements [store.Store].
func (s *Store) Reclaim() (bool, error) { return false, nil }

// Close implements [store.Store].
func (s *Store) Close() error { return nil }

type snapshot struct{ records *btree.Map[uint64, store.Put] }

func (s snapshot) Release() {}

func (s snapshot) Read(headers []store.Header, _ *[]byte) (records []wire.Record, err error) {
	for _, h := range headers {
		p, ok := s.records.Get(h.Position)
		if !ok || p.Header != h {
			return nil, &store.DamageError{Positions: []uint64{h.Position}}
		}
		records = append(records, wire.Record{Author: h.Author, Timestamp: h.Timestamp, Payload: append([]byte{}, p.Payload...), Signature: p.Signature})
	}
	return records, nil
}
