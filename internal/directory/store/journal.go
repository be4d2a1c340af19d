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
//	commit: start(4) end(4) count(4) deletions(4) position(8)... meta...
//	meta:   size(4) name size(4) value
//
// start and end are the offsets of the whole commit, and count is how many
// records the journal has with it.
type commit struct {
	start, end, count int
	deletes           []uint64
	meta              map[string][]byte
}

// appendCommit encodes b, for the end of the journal g.
func (m *mark) appendCommit(out []byte, g *segment, b Batch) []byte {
	at := len(out)
	out = append(be.AppendUint32(m.begin(out, commitFrame), uint32(g.Size)), 0, 0, 0, 0)
	out = be.AppendUint32(be.AppendUint32(out, uint32(g.Count+len(b.Puts))), uint32(len(b.Deletes)))
	for i := range b.Deletes {
		out = be.AppendUint64(out, b.Deletes[i].Position)
	}
	for name, value := range b.Meta {
		out = append(be.AppendUint32(out, uint32(len(name))), name...)
		out = append(be.AppendUint32(out, uint32(len(value))), value...)
	}
	size := len(out) - at + sumSize
	end := g.Size + 2*size
	for i := range b.Puts {
		end += recordOverhead + len(b.Puts[i].Payload)
	}
	be.PutUint32(out[at+bodyAt+4:], uint32(end))
	out = finish(out, at)
	for i := range b.Puts {
		out = m.appendRecord(out, g.Count+i, &b.Puts[i])
	}
	return append(out, out[at:at+size]...)
}

func (f frame) commit() commit {
	b := f.body()
	next := func(n uint32) (taken []byte) {
		taken, b = b[:n], b[n:]
		return taken
	}
	number := func() uint32 { return be.Uint32(next(4)) }
	c := commit{start: int(number()), end: int(number()), count: int(number()), meta: map[string][]byte{}}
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
	var holes []hole
	at := l.Size
	for offset, f := range m.frames(data, l.Size) {
		if offset > at {
			holes = append(holes, hole{at, offset})
		}
		at = offset + len(f)
		if f.is(commitFrame) {
			commits = append(commits, f.commit())
		}
	}
	if at < len(data) {
		holes = append(holes, hole{at, len(data)})
	}
	commits = slices.CompactFunc(commits, func(a, b commit) bool { return a.start == b.start })

	r, end := replay{deleted: map[uint64]bool{}, meta: map[string][]byte{}}, l.Size
	if n := len(commits); n > 0 {
		last := commits[n-1]
		end = last.end
		switch {
		case last.torn(data, holes):
			commits, end = commits[:n-1], last.start
		case len(data) > end: // A later write shows that it was synced.
		case last.empty():
			l.Size, l.Open = last.start, false // It may not be on disk, and is not needed.
			return r.apply(l, commits)
		default:
			r.unsure = true
		}
	}
	l.Size, l.Open, r.torn = end, false, max(len(data)-end, 0)
	return r.apply(l, commits)
}

func (r replay) apply(l *listing, commits []commit) replay {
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

func (c commit) empty() bool {
	return len(c.meta)+len(c.deletes) == 0 && c.end-c.start < recordOverhead
}

// A hole is a range of a journal with no sound frame.
type hole struct{ from, to int }

// torn tells whether the last commit was cut off, and so was never acknowledged,
// or was finished and perhaps damaged later. Nothing is written after a commit
// until it is synced. A crash leaves the file short, or sectors of it blank.
// Flipped bits do neither.
func (c commit) torn(data []byte, holes []hole) bool {
	const sector = 512
	if len(data) != c.end {
		return len(data) < c.end
	}
	holes = slices.DeleteFunc(holes, func(h hole) bool { return h.to <= c.start })
	if len(holes) != 1 {
		return len(holes) > 1
	}
	for at := max(holes[0].from, c.start) &^ (sector - 1); at < holes[0].to; at += sector {
		if len(bytes.TrimLeft(data[max(at, c.start):min(at+sector, c.end)], "\x00")) == 0 {
			return true
		}
	}
	return false
}
