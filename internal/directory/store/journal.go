package store

import (
	"bytes"
	"maps"
	"slices"
)

// A commit is written to the journal as a commit frame, a frame for each record,
// and the same commit frame again. Damage to one frame therefore costs at most
// one record, and never a deletion.
//
//	commit: start(4) end(4) blanks(4) count(4) deletions(4) position(8)... meta...
//	meta:   size(4) name size(4) value
//
// start and end are the offsets of the whole commit, blanks is how many sectors
// of its records are all zeros, and count is how many records the journal has
// with it.
type commit struct {
	start, end, blanks, count int
	deletes                   []uint64
	meta                      map[string][]byte
}

// appendCommit encodes b, for the end of the journal g.
func (m *mark) appendCommit(out []byte, g *segment, b Batch) []byte {
	at := len(out)
	out = append(be.AppendUint32(m.begin(out, commitFrame), uint32(g.Size)), 0, 0, 0, 0, 0, 0, 0, 0)
	out = be.AppendUint32(be.AppendUint32(out, uint32(g.Count+len(b.Puts))), uint32(len(b.Deletes)))
	for i := range b.Deletes {
		out = be.AppendUint64(out, b.Deletes[i].Position)
	}
	for name, value := range b.Meta {
		out = append(be.AppendUint32(out, uint32(len(name))), name...)
		out = append(be.AppendUint32(out, uint32(len(value))), value...)
	}
	size := len(out) - at + sumSize
	out = append(out, make([]byte, sumSize)...)
	for i := range b.Puts {
		out = m.appendRecord(out, g.Count+i, &b.Puts[i])
	}
	records := out[at+size:]
	aligned := records[min(-(g.Size+size)&(sector-1), len(records)):]
	be.PutUint32(out[at+bodyAt+4:], uint32(g.Size+2*size+len(records)))
	be.PutUint32(out[at+bodyAt+8:], uint32(countBlanks(aligned[:len(aligned)&^(sector-1)], 0)))
	finish(out[:at+size-sumSize], at)
	return append(out, out[at:at+size]...)
}

const sector = 512

// countBlanks returns how many sectors are all zeros, as far as they lie within
// data, which stands at the offset in its file.
func countBlanks(data []byte, offset int) (n int) {
	var blank [sector]byte
	for size := sector - offset%sector; len(data) > 0; size = sector {
		size = min(size, len(data))
		if bytes.Equal(data[:size], blank[:size]) {
			n++
		}
		data = data[size:]
	}
	return n
}

func (f frame) commit() commit {
	b := f.body()
	next := func(n uint32) (taken []byte) {
		taken, b = b[:n], b[n:]
		return taken
	}
	number := func() uint32 { return be.Uint32(next(4)) }
	c := commit{start: int(number()), end: int(number()), blanks: int(number()), count: int(number()), meta: map[string][]byte{}}
	for range number() {
		c.deletes = append(c.deletes, be.Uint64(next(8)))
	}
	for len(b) > 0 {
		name := string(next(number()))
		c.meta[name] = bytes.Clone(next(number()))
	}
	return c
}

// A replay is what the open journal has beyond its listing.
type replay struct {
	deleted map[uint64]bool
	meta    map[string][]byte
	torn    int  // bytes of an unfinished commit, which were left out
	unsure  bool // nothing shows that the last commit's sync succeeded
}

// replay extends the listing of the open journal, whose file has the data, by
// the commits that were finished.
func (m *mark) replay(l *listing, data []byte) replay {
	var commits []commit
	sound := map[int]int{} // the sizes of frames, by offset
	for offset, f := range m.frames(data, l.Size) {
		sound[offset] = len(f)
		if f.is(commitFrame) {
			commits = append(commits, f.commit())
		}
	}
	commits = slices.CompactFunc(commits, func(a, b commit) bool { return a.start == b.start })

	r, end := replay{deleted: map[uint64]bool{}, meta: map[string][]byte{}}, l.Size
	if n := len(commits); n > 0 {
		last := commits[n-1]
		end = last.end
		if last.torn(data, sound) {
			commits, end = commits[:n-1], last.start
		} else {
			r.unsure = len(data) == end // A later write would show that it was synced.
		}
	}
	l.Size, l.Open, r.torn = end, false, max(len(data)-end, 0)
	for _, c := range commits {
		for ; l.Count < c.count; l.Count++ {
			l.Live.set(uint32(l.Count))
		}
		for _, position := range c.deletes {
			r.deleted[position] = true
		}
		maps.Copy(r.meta, c.meta)
	}
	return r
}

// torn tells whether the last commit was cut off, and so was never acknowledged,
// or was finished and perhaps damaged later. Nothing is written after a commit
// until it is synced. A crash leaves the file short, or more of its sectors blank
// than were written so. Flipped bits do neither.
func (c commit) torn(data []byte, sound map[int]int) bool {
	if len(data) != c.end {
		return len(data) < c.end
	}
	at := c.start
	for sound[at] > 0 {
		at += sound[at]
	}
	return at < c.end && countBlanks(data[c.start:], c.start) > c.blanks
}
