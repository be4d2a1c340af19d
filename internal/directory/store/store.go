// Package store keeps a directory's records on disk. It decides nothing.
//
// [Open] returns the badger store. [Store] is an interface so that tests can
// put faults and power cuts underneath the real directory.
package store

import (
	"errors"

	"github.com/signeddir/signeddir/internal/directory/arena"
	"github.com/signeddir/signeddir/wire"
)

// A Header is all that the directory keeps in memory of a record, and the key
// to the rest.
type Header struct {
	Position  uint64
	Author    wire.PublicKey
	Timestamp int64
	Digest    wire.Digest
	Size      int // of the payload
}

// A Put is a record to write under its header.
type Put struct {
	Header
	Payload   []byte
	Signature [64]byte
}

// A Batch is written as a whole or not at all, and writing it twice is the same
// as writing it once. Deletes apply after Puts.
type Batch struct {
	Puts    []Put
	Deletes []Header
	Meta    map[string][]byte // small named values to set
}

// MaxBatch is the most Puts, and the most Deletes, that a Batch may have.
const MaxBatch = 256

// Contents is what Load finds besides records.
type Contents struct {
	Meta    map[string][]byte
	Damaged int // keys, named values and journals that failed their checksum, and were left out
}

// A Store is used by one writer. Room, Reclaim and snapshots may be used beside it.
type Store interface {
	// Load gives each header to the function, in order of position.
	Load(each func(Header)) (Contents, error)
	// Room returns [ErrNoSpace] if records should not be added now.
	Room() error
	// Commit returns nil only once the batch is synced. After an error the
	// batch may or may not be there, now or after a restart.
	Commit(Batch) error
	// Snapshot returns the records as they are now; later commits do not
	// change it.
	Snapshot() Snapshot
	// Reclaim gives the space of deleted records back to the file system, in a
	// step of bounded size, and reports whether there may be more to do.
	Reclaim() (more bool, err error)
	// Close is called last, once every snapshot is released.
	Close() error
}

// A Snapshot is safe for concurrent use until it is released.
type Snapshot interface {
	// Read returns the record, which the caller owns, or [ErrDamaged].
	Read(Header) (wire.Record, error)
	Release()
}

// A Scanner is a Snapshot that has a quicker way to read neighbours in the feed.
type Scanner interface {
	// Scan returns a Snapshot for one goroutine, which reads by rising position
	// from first, and releases it before the Scanner. Its payloads are in
	// space, as far as that has room.
	Scan(first Header, space *arena.Arena) Snapshot
}

// Errors that package impl passes on to its callers.
var (
	ErrDamaged = errors.New("the stored record is damaged")
	ErrNoSpace = errors.New("the disk is nearly full")
	ErrLocked  = errors.New("another process is using it")
	ErrFormat  = errors.New("its format is not one that this release can read")
)
