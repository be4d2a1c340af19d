package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"runtime"
	"slices"
	"time"
)

// Load implements [Reader]. It changes no file. Damage that a catalog lets it
// pass over is found by a read, or else by Reclaim.
func (s *files) Load(each func(Header)) (Contents, error) {
	contents, err := s.load(each)
	return contents, advise(err)
}

func (s *files) load(each func(Header)) (Contents, error) {
	m, err := readManifest(s.folder)
	if err != nil {
		return Contents{}, err
	}
	s.mark, s.nextID, s.stale = m.Mark, m.NextID, true
	s.setMeta(m.Meta)

	var since replay
	if n := len(m.Segments); n > 0 && m.Segments[n-1].Open {
		if since, err = s.replayOpen(&m.Segments[n-1]); err != nil {
			return Contents{}, err
		}
	}
	damage := slices.Concat(s.damage, m.Damage)
	s.damage = nil
	for l := range s.loadAll(m.Segments, since.deleted) {
		if l.err != nil || err != nil || len(l.slots) == 0 {
			if l.file != nil {
				_ = l.file.Close()
			}
		} else {
			s.sealed = append(s.sealed, l.segment)
			for _, h := range l.headers {
				each(h)
			}
		}
		if err == nil {
			err = l.err
		}
		if l.damage != (Damage{}) {
			damage = append(damage, l.damage)
		}
	}
	if err != nil {
		return Contents{}, err
	}
	if n := len(s.sealed); since.unsure && n > 0 && s.sealed[n-1].ID == m.Segments[len(m.Segments)-1].ID {
		s.unsure.Store(s.sealed[n-1])
	}
	s.show(s.sealed, part{})
	return Contents{Meta: maps.Clone(s.meta), Damage: damage}, s.findUnlisted()
}

// replayOpen applies the commits that followed the manifest to its open journal.
func (s *files) replayOpen(l *listing) (replay, error) {
	f, err := s.folder.Open(l.name())
	if errors.Is(err, fs.ErrNotExist) { // loadSegment reports it.
		l.Open = false
		return replay{}, nil
	} else if err != nil {
		return replay{}, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return replay{}, err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil && size > 0 {
		return replay{}, err
	}
	r := s.mark.replay(l, data)
	s.setMeta(r.meta)
	if r.torn > 0 {
		s.Log.Warn("the journal ends in an unfinished write, as after a crash, which is left out", "file", l.name(), "bytes", r.torn)
	}
	return r, nil
}

// findUnlisted notes the files that a crash left behind, and empty segments.
func (s *files) findUnlisted() error {
	names, err := s.folder.List()
	listed := map[string]bool{}
	for _, g := range s.sealed {
		listed[g.name()] = true
	}
	for _, name := range names {
		if id, ok := segmentID(name); ok && !listed[name] {
			s.unlisted, s.nextID = append(s.unlisted, name), max(s.nextID, id+1)
		}
	}
	return err
}

// A loaded is the outcome of reading one segment.
type loaded struct {
	*segment
	headers []Header // of its live records
	damage  Damage
	err     error
}

// loadAll reads segments on all cores, and gives them in order. The caller must
// take them all.
func (s *files) loadAll(listings []listing, deleted map[uint64]bool) iter.Seq[loaded] {
	return func(yield func(loaded) bool) {
		lanes := make([]chan loaded, min(runtime.GOMAXPROCS(0), 4, len(listings)))
		for lane := range lanes {
			lanes[lane] = make(chan loaded, 1)
			go func() {
				var space []byte
				for i := lane; i < len(listings); i += len(lanes) {
					lanes[lane] <- s.loadSegment(listings[i], deleted, &space)
				}
			}()
		}
		for i := range listings {
			yield(<-lanes[i%len(lanes)])
		}
	}
}

func (s *files) loadSegment(listed listing, deleted map[uint64]bool, space *[]byte) loaded {
	g := &segment{listing: listed, sealedAt: time.Now()}
	stubs, damage, err := s.openSegment(g, space)
	if err != nil {
		return loaded{segment: g, err: err}
	}
	missing := g.Live.count()
	l := loaded{segment: g, headers: make([]Header, 0, missing)}
	g.slots = make([]slot, 0, g.Count)
	live := g.Live
	g.Live = make(bitmap, len(live))
	for r := range stubs {
		if live.has(r.ordinal()) {
			missing--
			if h := r.header(); !deleted[h.Position] {
				g.Live.set(r.ordinal())
				l.headers = append(l.headers, h)
			}
		}
		g.index(r)
	}
	if damage != "" || missing > 0 {
		g.urgent, l.damage = 1, Damage{File: g.name(), What: damage, Records: missing}
	}
	return l
}

// openSegment opens g's file. It returns its sound records, and what is wrong
// with it, if anything.
func (s *files) openSegment(g *segment, space *[]byte) (stubs iter.Seq[stub], damage string, err error) {
	file, err := s.folder.Open(g.name())
	if errors.Is(err, fs.ErrNotExist) {
		return slices.Values([]stub{}), "it is missing", nil
	} else if err != nil {
		return nil, "", err
	}
	g.file = file
	if !s.Thorough {
		stubs, err = readCatalog(g, space)
	}
	if stubs != nil || err != nil {
		g.unverified = true
		return stubs, "", err
	}
	return s.readWhole(g, space)
}

// readWhole is openSegment for a file that is open, and checks every byte.
func (s *files) readWhole(g *segment, space *[]byte) (stubs iter.Seq[stub], damage string, err error) {
	*space = slices.Grow((*space)[:0], g.Size)
	n, err := g.file.ReadAt((*space)[:g.Size], 0)
	data := (*space)[:n]
	frames := s.mark.frames(data, 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, "", err
	case n < g.Size:
		damage = fmt.Sprintf("it has only %d of its %d bytes", n, g.Size)
	case g.Table && checksum(data) != g.Sum:
		damage = "it fails its checksum"
	case g.Table:
		if frames, err = tableFrames(data[:cmp.Or(g.Catalog, g.Size)]); err != nil {
			return nil, "", err
		}
	}
	var records []stub
	covered := 0
	for offset, f := range frames {
		covered += len(f)
		if f.is(recordFrame) {
			records = append(records, f.stub(offset))
		}
	}
	if damage == "" && !g.Table && covered < g.Size {
		damage = fmt.Sprintf("%d bytes fail their checksums", g.Size-covered)
	}
	return slices.Values(records), damage, nil
}
