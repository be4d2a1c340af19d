// Package faults makes the calls of a store fail, and takes a directory and the
// model through a workload meanwhile.
package faults

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// A Mode is what becomes of one call of the store.
type Mode string

const (
	None      Mode = ""
	Lost      Mode = "lost"      // It fails, and does nothing.
	Persisted Mode = "persisted" // It is reported as failed, but a restart finds what it did.
)

var errInjected = errors.New("injected fault")

// A Store makes calls of a real store fail or wait, and keeps a second
// copy of just what has been synced. Set the hooks before the first call.
type Store struct {
	store.Store
	// Mode is asked at the start of each call, by the method's name.
	Mode func(call string) Mode
	// Syncing runs in each commit that is to succeed, when the batch is written but not yet synced.
	Syncing func(store.Batch)

	Synced *memstore.Store

	snapshots atomic.Int64 // not yet released
	Closed    atomic.Bool
	mu        sync.Mutex
	misuse    error
}

// NewStore wraps inner, which is empty.
func NewStore(inner store.Store) *Store {
	return &Store{
		Store: inner, Synced: memstore.New(),
		Mode: func(string) Mode { return None }, Syncing: func(store.Batch) {},
	}
}

// PowerCut returns what a restart would find if the power failed now.
func (s *Store) PowerCut() *memstore.Store { return s.Synced.Clone() }

// Misused returns how the contract of store.Store was first broken, or nil.
func (s *Store) Misused() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.misuse
}

func (s *Store) require(ok bool, otherwise string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ok && s.misuse == nil {
		s.misuse = errors.New(otherwise)
	}
}

func (s *Store) call(name string, do func(Mode) error) error {
	s.require(!s.Closed.Load(), name+" was called after Close")
	mode := s.Mode(name)
	if mode == Lost {
		return errInjected
	}
	if err := do(mode); err != nil || mode == None {
		return err
	}
	return errInjected
}

func (s *Store) Load(each func(store.Header)) (c store.Contents, err error) {
	err = s.call("Load", func(Mode) error {
		c, err = s.Store.Load(each)
		return err
	})
	return c, err
}

func (s *Store) Room() error {
	return s.call("Room", func(Mode) error { return s.Store.Room() })
}

func (s *Store) Reclaim() (more bool, err error) {
	err = s.call("Reclaim", func(Mode) error {
		more, err = s.Store.Reclaim()
		return err
	})
	return more, err
}

func (s *Store) Commit(b store.Batch) error {
	return s.call("Commit", func(mode Mode) error {
		if mode == Persisted {
			s.Synced.Doubt(b)
			return nil
		}
		if err := s.Store.Commit(b); err != nil {
			return err
		}
		s.Syncing(b)
		return s.Synced.Commit(b)
	})
}

// Close closes the real store in every mode, so that a test can open it again.
func (s *Store) Close() error {
	s.require(s.snapshots.Load() == 0, "Close was called before every snapshot was released")
	err := errors.Join(s.call("Close", func(Mode) error { return nil }), s.Store.Close())
	s.Closed.Store(true)
	return err
}

func (s *Store) Snapshot() store.Snapshot {
	s.require(!s.Closed.Load(), "Snapshot was called after Close")
	s.snapshots.Add(1)
	return &snapshot{Snapshot: s.Store.Snapshot(), s: s}
}

type snapshot struct {
	store.Snapshot
	s        *Store
	released atomic.Bool
}

func (v *snapshot) Read(headers []store.Header, space *[]byte) (r []wire.Record, err error) {
	v.s.require(!v.released.Load(), "a snapshot was read after its release")
	err = v.s.call("Read", func(Mode) error {
		r, err = v.Snapshot.Read(headers, space)
		return err
	})
	return r, err
}

func (v *snapshot) Release() {
	v.s.require(!v.released.Swap(true), "a snapshot was released twice")
	v.Snapshot.Release()
	v.s.snapshots.Add(-1)
}

func OpenOnDisk(t fatal.T, dir string) store.Store {
	t.Helper()
	st, err := store.Open(dir, rig.Quiet)
	fatal.If(t, err)
	return st
}
