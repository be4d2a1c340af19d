package store

import (
	"errors"
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/directory/disk"
)

// Reclaim implements [Store]. A step removes the segments that have no live
// record, unread; or else replaces a few neighbours by one checkpoint; or else
// verifies one that the start did not read.
func (s *files) Reclaim() (worked bool, err error) {
	worked, err = s.step()
	s.mu.Lock()
	defer s.mu.Unlock()
	if lost := s.lost; lost != nil { // The next step meets any other error again.
		s.lost, s.damage, s.stale = nil, nil, true
		return true, &DamageError{lost}
	}
	return worked, err
}

func (s *files) step() (worked bool, err error) {
	s.closeRetired()
	if s.unsure.Load() != nil { // The first commit comes first.
		return false, nil
	}
	short := errors.Is(s.Room(), ErrNoSpace)

	s.mu.Lock()
	var run []*segment
	s.stale = s.stale || short && s.saved.bulky // The next leaves out the spare values.
	err = s.tendJournal()
	if err == nil {
		worked, err = s.dropDead()
	}
	if err == nil && !worked {
		run = s.choose(short)
		err = s.removeLitter()
	}
	s.mu.Unlock()
	if run == nil && err == nil && !worked {
		return s.verifyOne()
	} else if run == nil {
		return worked, err
	}

	err = s.rewrite(run)
	return err == nil, err
}

// tendJournal seals the journal if it has to be rewritten, and has the manifest
// take in its commits. Until then the journal is their only account: if its end
// were lost after a crash, that would pass for an unfinished write, and what they
// deleted would be back. A manifest waits the longer, the larger it is, and while
// commits keep coming.
func (s *files) tendJournal() error {
	g := s.journal
	if g == nil {
		return s.save()
	}
	ahead, pause := !s.lastUsed.IsZero(), s.Settle/10
	quiet := time.Since(s.lastUsed) >= pause
	wait := pause * time.Duration(1+s.saved.size/(32<<10))
	if !quiet {
		wait = max(wait, s.Settle)
	}
	switch {
	case g.urgent > 0, quiet && g.garbage() > max(g.liveBytes, s.SegmentBytes/4):
		s.finishJournal()
	case ahead && !s.stale && time.Since(s.saved.at) >= wait:
		s.stale = true
		err := s.save()
		s.stale = false // Either manifest will do for the next commit.
		return err
	}
	return s.save()
}

func (s *files) dropDead() (dropped bool, err error) {
	var dead []*segment
	s.sealed = slices.DeleteFunc(s.sealed, func(g *segment) bool {
		if g.liveBytes == 0 {
			dead = append(dead, g)
		}
		return g.liveBytes == 0
	})
	if dead == nil {
		return false, nil
	}
	return true, s.retire(dead)
}

// retire removes the files of segments that have left s.sealed.
func (s *files) retire(old []*segment) error {
	var closing []disk.File
	for _, g := range old {
		s.unlisted, closing = append(s.unlisted, g.name()), append(closing, g.file)
	}
	var journal part
	if s.journal != nil {
		journal = s.journal.part
	}
	s.show(s.sealed, journal, closing...)
	s.stale = true
	return s.save()
}

// choose returns the neighbours that most need to be rewritten, or nil.
func (s *files) choose(short bool) []*segment {
	i := s.neediest(short)
	if i < 0 {
		return nil
	}
	from, to, size := i, i+1, s.sealed[i].liveBytes
	joins := func(j int) bool {
		if j < 0 || j >= len(s.sealed) || !s.sealed[i].failedAt.IsZero() || !s.sealed[j].failedAt.IsZero() {
			return false
		}
		return size+s.sealed[j].liveBytes <= s.SegmentBytes
	}
	for ; joins(to); to++ {
		size += s.sealed[to].liveBytes
	}
	for ; joins(from - 1); from-- {
		size += s.sealed[from-1].liveBytes
	}
	return slices.Clone(s.sealed[from:to])
}

// neediest returns the number of a sealed segment to rewrite, or -1. Its rules
// keep the garbage under half the live bytes and a segment, and the segments at
// least a quarter full on average.
func (s *files) neediest(short bool) int {
	urgent, settled, small, dirtiest := -1, -1, -1, -1
	var live, garbage int64
	var dirt float64
	for i, g := range s.sealed {
		live, garbage = live+int64(g.liveBytes), garbage+int64(g.garbage())
		if time.Since(g.failedAt) < s.Settle { // A bad sector must not hold up the rest.
			continue
		}
		if share := float64(g.garbage()) / float64(g.Size); share > dirt {
			dirtiest, dirt = i, share
		}
		switch {
		case g.urgent > 0:
			urgent = i
		case !g.Table && time.Since(g.sealedAt) >= s.Settle:
			settled = i
		case i > 0 && g.Table && s.sealed[i-1].Table && g.failedAt.IsZero() && s.sealed[i-1].failedAt.IsZero() &&
			g.liveBytes+s.sealed[i-1].liveBytes <= s.SegmentBytes/2:
			small = i
		}
	}
	switch {
	case urgent >= 0:
		return urgent
	case garbage > live/2+int64(s.SegmentBytes) && dirt > 0.25, short && dirt > 0.125:
		return dirtiest
	case settled >= 0:
		return settled
	}
	return small
}

// verifyOne reads a segment that the start did not, so that damage comes to light
// though nobody asks for its records. The rewrite that follows names them.
func (s *files) verifyOne() (worked bool, err error) {
	s.mu.Lock()
	i := slices.IndexFunc(s.sealed, func(g *segment) bool { return g.unverified && time.Since(g.failedAt) >= s.Settle })
	if i < 0 {
		s.mu.Unlock()
		s.verifying = nil
		return false, nil
	}
	g := s.sealed[i]
	s.mu.Unlock()

	_, damage, err := s.readWhole(g, &s.verifying) // What it reads of g never changes.
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		g.failedAt = time.Now()
		return false, err
	}
	g.unverified = false
	if damage != "" {
		s.Log.Error("a file of the data folder is damaged", "file", g.name(), "how", damage)
		g.urgent++
	}
	return true, nil
}

// rewrite replaces sealed neighbours by a checkpoint of their live records, and
// notes those that were damaged. Commits go on meanwhile.
func (s *files) rewrite(run []*segment) error {
	s.mu.Lock()
	made := &segment{listing: listing{ID: s.newID(), Table: true}}
	sources, size := make([]source, len(run)), 0
	for i, g := range run {
		sources[i], size = source{segment: g, urgentThen: g.urgent}, size+g.liveBytes
		for _, at := range g.slots {
			if g.Live.has(at.ordinal) {
				sources[i].wanted = append(sources[i].wanted, place{g.file, at})
			}
		}
	}
	s.mu.Unlock()

	data, damaged, err := buildTable(sources, size)
	if data != nil {
		err = s.writeTable(made, data)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if unreadable, ok := errors.AsType[errUnreadable](err); ok {
		unreadable.segment.failedAt = time.Now()
		return unreadable.error
	} else if err != nil {
		s.litter = append(s.litter, made.name())
		_ = s.removeLitter()
		return err
	}
	for _, at := range made.slots {
		if g, was := s.find(at.position); !g.Live.has(was.ordinal) { // It was deleted meanwhile.
			made.kill(at)
		}
	}
	for _, from := range sources {
		made.urgent += from.urgent - from.urgentThen
	}
	i := slices.Index(s.sealed, run[0])
	s.sealed = slices.Delete(s.sealed, i, i+len(run))
	if data != nil {
		s.sealed, s.newNames = slices.Insert(s.sealed, i, made), true
	}
	s.unsure.CompareAndSwap(run[0], nil)
	if damaged != nil {
		s.lost = append(s.lost, damaged...)
		s.damage = append(s.damage, Damage{File: run[0].name(), What: "records in it or its neighbours failed their checksums", Records: len(damaged)})
	}
	return s.retire(run)
}
