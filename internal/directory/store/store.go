// Package store keeps a directory's records on disk. It decides nothing.
//
// A data folder has three kinds of file, besides FORMAT and LOCK:
//
//   - A journal takes commits, each with one write and one sync (journal.go).
//     It is sealed when it is full, or when anything fails on it.
//   - A checkpoint is a badger table with the live records of a few sealed
//     files, which it replaces (checkpoint.go). It is written once.
//   - MANIFEST lists those files, and which of their records are live
//     (manifest.go). It is replaced whole.
//
// Journals and checkpoints are both called segments. Each has a range of feed
// positions of its own, and a bounded size. A segment is removed only once a
// synced manifest no longer lists it, so no failure of upkeep can lose a record.
//
// [Store] is an interface so that tests can run a directory in memory.
package store

import (
	"errors"
	"fmt"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/wire"
)

// A Header is all that the directory keeps in memory of a record, and the key
// to the rest.
type Header struct {
	Position  uint64
	Author    wire.PublicKey
	Timestamp int64
	Digest    wire.Digest
	Size      int    // of the payload
	Charge    uint64 // names the network that the record is charged to; 0 is none
}

// A Put is a record to write under its header.
type Put struct {
	Header
	Payload   []byte
	Signature [64]byte
}

// A Batch is written as a whole or not at all. Its Puts have rising positions,
// above any that was committed before. Deletes apply after Puts, and may name
// records that are already gone.
type Batch struct {
	Puts    []Put
	Deletes []Header
	Meta    map[string][]byte // small named values to set; an empty one deletes its name

	// Scrub names authors whose deleted records, those of this batch and all
	// earlier ones, the next calls of Reclaim must remove from the disk. The
	// request does not outlast a restart.
	Scrub []wire.PublicKey
}

// SparePrefix starts the names of values of which there may be one for each
// record. If they are many and the disk is nearly full, a store may forget them
// all, so that they never keep it from deleting or from taking records.
const SparePrefix = "grace/"

// The bounds of a Batch. Its last Put may take the payloads past MaxBatchBytes.
const (
	MaxPuts       = 256
	MaxDeletes    = 4096
	MaxBatchBytes = 2 << 20
)

// Contents is what Load finds besides records.
type Contents struct {
	Meta   map[string][]byte
	Damage []Damage
}

// Damage is something in a file that is not as it was written.
type Damage struct {
	File, What string
	Records    int // how many are known to be lost to it
}

// A Reader is a store that is only read.
type Reader interface {
	// Load gives each header to the function, in order of position. It is called
	// once, and first.
	Load(each func(Header)) (Contents, error)
	// Snapshot returns the records as they are now; later commits do not
	// change it. It is never called during a Commit.
	Snapshot() Snapshot
	// Close is called last, once every snapshot is released.
	Close() error
}

// A Store has one writer. Room, Reclaim and snapshots may be used beside it.
type Store interface {
	Reader
	// Room returns why records should not be added now, such as [ErrNoSpace].
	Room() error
	// Commit returns nil only once the batch is synced. After an error, go on as
	// though the batch had not been given. A restart may still find it, whole,
	// unless a later Commit has succeeded.
	Commit(Batch) error
	// Reclaim does a bounded step of upkeep, and reports whether it did any. It
	// has one caller. Earlier snapshots keep the space that it frees in use. If
	// it meets damage, it finishes the step and returns a [*DamageError].
	Reclaim() (worked bool, err error)
}

// A Snapshot is safe for concurrent use until it is released.
type Snapshot interface {
	// Read returns the records of the headers, or a [*DamageError] if any is
	// damaged. The payloads are in *space, which Read grows as needed, or if
	// space is nil in memory that the caller then owns.
	Read(headers []Header, space *[]byte) ([]wire.Record, error)
	Release()
}

// A DamageError names records that are lost, since they failed their checksums.
type DamageError struct{ Positions []uint64 }

func (e *DamageError) Error() string {
	return fmt.Sprintf("%d stored records are damaged", len(e.Positions))
}

// Errors that package impl passes on to its callers.
var (
	ErrNoSpace = disk.ErrNoSpace
	ErrLocked  = disk.ErrLocked
	ErrFormat  = errors.New("its format is not one that this release can read")
)
