package store

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/wire"
)

// A generation is the sealed segments between two changes of their list.
type generation struct {
	parts   []part
	users   atomic.Int64 // snapshots
	retired []disk.File  // which no later generation has
}

// readers is what snapshots are made from. It has a mutex of its own, since the
// store's is held during syncs.
type readers struct {
	mu          sync.Mutex
	generations []*generation // that may have users; the last is the current one
	journal     part
}

// show has later snapshots use these segments.
func (r *readers) show(sealed []*segment, journal part, retired ...disk.File) {
	next := &generation{parts: make([]part, len(sealed))}
	for i, g := range sealed {
		next.parts[i] = g.part
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.generations); n > 0 {
		r.generations[n-1].retired = retired
	}
	r.generations, r.journal = append(r.generations, next), journal
}

// extend has later snapshots use the journal's newest records.
func (r *readers) extend(journal part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal = journal
}

// closeRetired closes the files that no snapshot can still read.
func (r *readers) closeRetired() {
	var files []disk.File
	r.mu.Lock()
	for len(r.generations) > 1 && r.generations[0].users.Load() == 0 {
		files = append(files, r.generations[0].retired...)
		r.generations = slices.Delete(r.generations, 0, 1)
	}
	r.mu.Unlock()
	for _, f := range files {
		_ = f.Close() // Nothing is wanted of it.
	}
}

// Snapshot implements [Reader].
func (r *readers) Snapshot() Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &snapshot{r.generations[len(r.generations)-1], r.journal}
	s.users.Add(1)
	return s
}

type snapshot struct {
	*generation
	journal part
}

func (s *snapshot) Release() { s.users.Add(-1) }

func (s *snapshot) part(i int) *part {
	if i == len(s.parts) {
		return &s.journal
	}
	return &s.parts[i]
}

func (s *snapshot) Read(headers []Header, space *[]byte) ([]wire.Record, error) {
	places, parts := make([]place, 0, len(headers)), len(s.parts)+min(len(s.journal.slots), 1)
	var damaged []uint64
	for i := range headers {
		if n, at, found := find(parts, s.part, headers[i].Position); found {
			places = append(places, place{s.part(n).file, at})
		} else { // A checkpoint left it out.
			damaged = append(damaged, headers[i].Position)
		}
	}
	if space == nil {
		space = new([]byte)
	}
	frames, err := gather(places, space)
	if err != nil {
		return nil, err
	}
	records := make([]wire.Record, len(frames))
	for i, f := range frames {
		if places[i].holds(f) {
			records[i] = f.record()
		} else {
			damaged = append(damaged, places[i].position)
		}
	}
	if damaged != nil {
		return nil, &DamageError{damaged}
	}
	return records, nil
}

// A place is where a record is on disk.
type place struct {
	file disk.File
	slot
}

func (p place) end() int { return int(p.offset + p.size) }

// holds reports whether f, which was read from p, is the record that it should be.
func (p place) holds(f frame) bool {
	return f.sound() && f.is(recordFrame) && be.Uint64(f.body()[4:]) == p.position
}

// adjoins reports whether p and the next are best read with one call.
func (p place) adjoins(next place) bool {
	const widestGap = 512
	gap := int(next.offset) - p.end()
	return next.file == p.file && gap >= 0 && gap <= widestGap
}

// gather reads the places into *space, and returns their frames unchecked.
func gather(places []place, space *[]byte) ([]frame, error) {
	size := 0
	for i, p := range places {
		if i > 0 && places[i-1].adjoins(p) {
			size += p.end() - places[i-1].end()
		} else {
			size += int(p.size)
		}
	}
	*space = slices.Grow((*space)[:0], size)
	frames, free := make([]frame, 0, len(places)), (*space)[:size]
	for len(places) > 0 {
		n := 1
		for n < len(places) && places[n-1].adjoins(places[n]) {
			n++
		}
		from := int(places[0].offset)
		run := free[:places[n-1].end()-from]
		read, err := places[0].file.ReadAt(run, int64(from))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		clear(run[read:]) // The file was cut short, which the sums will show.
		for _, p := range places[:n] {
			frames = append(frames, run[int(p.offset)-from:p.end()-from])
		}
		places, free = places[n:], free[len(run):]
	}
	return frames, nil
}
