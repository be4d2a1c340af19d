package harness

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// A faultMode is what becomes of one call of the store.
type faultMode string

const (
	faultNone      faultMode = ""
	faultLost      faultMode = "lost"      // It fails, and does nothing.
	faultUnsynced  faultMode = "unsynced"  // It fails, but works until the power is cut.
	faultPersisted faultMode = "persisted" // It works, but is reported as failed.
)

var errFaultInjected = errors.New("injected fault")

// A faultStore makes calls of a real store fail or wait, and keeps a second
// copy of just what has been synced. Set the hooks before the first call.
type faultStore struct {
	store.Store
	// mode is asked at the start of each call, by the method's name.
	mode func(call string) faultMode
	// syncing runs in each commit, when the batch is written but not yet synced.
	syncing func(store.Batch)

	synced *memstore.Store

	snapshots atomic.Int64 // not yet released
	closed    atomic.Bool
	mu        sync.Mutex
	misuse    error
}

// newFaultStore wraps inner, which is empty.
func newFaultStore(inner store.Store) *faultStore {
	return &faultStore{
		Store: inner, synced: memstore.New(),
		mode: func(string) faultMode { return faultNone }, syncing: func(store.Batch) {},
	}
}

// powerCut returns what a restart would find if the power failed now.
func (s *faultStore) powerCut() *memstore.Store { return s.synced.Clone() }

// misused returns how the contract of store.Store was first broken, or nil.
func (s *faultStore) misused() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.misuse
}

func (s *faultStore) require(ok bool, otherwise string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ok && s.misuse == nil {
		s.misuse = errors.New(otherwise)
	}
}

func (s *faultStore) call(name string, do func(faultMode) error) error {
	s.require(!s.closed.Load(), name+" was called after Close")
	mode := s.mode(name)
	if mode == faultLost {
		return errFaultInjected
	}
	if err := do(mode); err != nil || mode == faultNone {
		return err
	}
	return errFaultInjected
}

func (s *faultStore) Load(each func(store.Header)) (c store.Contents, err error) {
	err = s.call("Load", func(faultMode) error {
		c, err = s.Store.Load(each)
		return err
	})
	return c, err
}

func (s *faultStore) Room() error {
	return s.call("Room", func(faultMode) error { return s.Store.Room() })
}

func (s *faultStore) Reclaim() (more bool, err error) {
	err = s.call("Reclaim", func(faultMode) error {
		more, err = s.Store.Reclaim()
		return err
	})
	return more, err
}

func (s *faultStore) Commit(b store.Batch) error {
	return s.call("Commit", func(mode faultMode) error {
		if err := s.Store.Commit(b); err != nil {
			return err
		}
		if s.syncing(b); mode == faultUnsynced {
			return nil
		}
		return s.synced.Commit(b)
	})
}

// Close closes the real store in every mode, so that a test can open it again.
func (s *faultStore) Close() error {
	s.require(s.snapshots.Load() == 0, "Close was called before every snapshot was released")
	err := errors.Join(s.call("Close", func(faultMode) error { return nil }), s.Store.Close())
	s.closed.Store(true)
	return err
}

func (s *faultStore) Snapshot() store.Snapshot {
	s.require(!s.closed.Load(), "Snapshot was called after Close")
	s.snapshots.Add(1)
	return &faultSnapshot{Snapshot: s.Store.Snapshot(), s: s}
}

type faultSnapshot struct {
	store.Snapshot
	s        *faultStore
	released atomic.Bool
}

func (v *faultSnapshot) Read(h store.Header) (r wire.Record, err error) {
	v.s.require(!v.released.Load(), "a snapshot was read after its release")
	err = v.s.call("Read", func(faultMode) error {
		r, err = v.Snapshot.Read(h)
		return err
	})
	return r, err
}

func (v *faultSnapshot) Release() {
	v.s.require(!v.released.Swap(true), "a snapshot was released twice")
	v.Snapshot.Release()
	v.s.snapshots.Add(-1)
}

func faultSame(a, b wire.Record) bool {
	return a.Author == b.Author && a.Timestamp == b.Timestamp && a.Signature == b.Signature && bytes.Equal(a.Payload, b.Payload)
}

func faultOpenBadger(t tester, dir string) store.Store {
	t.Helper()
	st, err := store.Open(dir, quiet)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	return st
}
