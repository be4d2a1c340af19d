package store

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/wire"
)

// A listing is what the manifest says of a segment.
type listing struct {
	ID      uint64 `cbor:"id"`
	Table   bool   `cbor:"table"`   // a checkpoint, and not a journal
	Size    int    `cbor:"size"`    // what a journal has beyond this is void, unless it is Open
	Open    bool   `cbor:"open"`    // commits may follow Size
	Catalog int    `cbor:"catalog"` // the offset of one, or 0
	Sum     uint32 `cbor:"sum"`     // of the whole of a checkpoint
	Count   int    `cbor:"count"`   // of its records, live or not
	Live    bitmap `cbor:"live"`    // by ordinal
}

func (l *listing) name() string {
	if l.Table {
		return fmt.Sprintf("%08d.checkpoint", l.ID)
	}
	return fmt.Sprintf("%08d.journal", l.ID)
}

// segmentID returns the id in a segment's name, and whether it is one.
func segmentID(name string) (uint64, bool) {
	number, kind, _ := strings.Cut(name, ".")
	id, err := strconv.ParseUint(number, 10, 63)
	return id, err == nil && (kind == "checkpoint" || kind == "journal")
}

type bitmap []byte

func (b bitmap) has(i uint32) bool { return int(i/8) < len(b) && b[i/8]&(1<<(i%8)) != 0 }

func (b bitmap) clear(i uint32) { b[i/8] &^= 1 << (i % 8) }

func (b *bitmap) set(i uint32) {
	for int(i/8) >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[i/8] |= 1 << (i % 8)
}

func (b bitmap) count() (n int) {
	for _, octet := range b {
		n += bits.OnesCount8(octet)
	}
	return n
}

// A slot is where a record is in its segment. It never changes.
type slot struct {
	position     uint64
	offset, size uint32
	ordinal      uint32
	author       uint32 // see tag
}

// tag stands for an author in a slot. Two that share one cost a needless scrub.
func tag(author wire.PublicKey) uint32 { return checksum(author[:]) }

// A part is what readers need of a segment.
type part struct {
	file  disk.File
	slots []slot // by position; only ever appended to
}

// find returns the slot with the position among n parts, which are in order and
// not empty, and the number of its part.
func find(n int, at func(int) *part, position uint64) (int, slot, bool) {
	i := sort.Search(n, func(i int) bool { return at(i).slots[0].position > position }) - 1
	if i < 0 {
		return 0, slot{}, false
	}
	slots := at(i).slots
	j, found := slices.BinarySearchFunc(slots, position, func(s slot, p uint64) int { return cmp.Compare(s.position, p) })
	if !found {
		return 0, slot{}, false
	}
	return i, slots[j], true
}

// A segment is a journal or a checkpoint. The store's mutex guards it.
type segment struct {
	listing
	part
	liveBytes, deadBytes int // of its records' frames

	unverified bool      // The start read only its catalog.
	urgent     int       // reasons so far to rewrite it at once: scrubs and damage
	sealedAt   time.Time // of a journal
	failedAt   time.Time // when a rewrite last could not read it
}

// index adds the slot of a record, which Live already has or lacks.
func (g *segment) index(r stub) {
	h := r.header()
	g.slots = append(g.slots, slot{h.Position, uint32(r.offset), uint32(r.size), r.ordinal(), tag(h.Author)})
	if g.Live.has(r.ordinal()) {
		g.liveBytes += r.size
	} else {
		g.deadBytes += r.size
	}
}

// add indexes a new, live record, and appends its entry to those of a catalog.
func (g *segment) add(r stub, entries []byte) []byte {
	g.Live.set(r.ordinal())
	g.index(r)
	g.Count++
	return r.appendTo(entries)
}

// kill marks a record as deleted, if it was not.
func (g *segment) kill(s slot) {
	if g.Live.has(s.ordinal) {
		g.Live.clear(s.ordinal)
		g.liveBytes -= int(s.size)
		g.deadBytes += int(s.size)
	}
}

// garbage is about how many bytes a rewrite would free.
func (g *segment) garbage() int {
	if g.Table {
		return g.deadBytes
	}
	return g.Size - g.liveBytes
}
