package impl

import (
	"maps"
	"sync"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// Stats describes a directory. Counts are since it was opened.
type Stats struct {
	Now     int64 // the clock, in Unix seconds
	Records int64 // held, with hidden ones and expired ones not yet swept
	Bytes   int64 // of their payloads

	Published  map[wire.Status]int64 // answers to Publish and Submit
	Replicated map[wire.Status]int64 // answers to Replicate

	Superseded int64 // records removed under their own author's cap, or by a tie
	Evicted    int64 // records removed under the directory's cap
	Expired    int64 // records removed after their TTL
	Blocked    int64 // records removed because their authors were blocked
	Damaged    int64 // records lost to damage on disk, and damaged files that lost none

	Commits    int64
	CommitTime time.Duration
	// CommitsWithin is a cumulative histogram: how many took at most each time.
	CommitsWithin map[time.Duration]int64

	// Fault is why records cannot be stored now, or nil.
	Fault error
	// Closed is whether Close was called.
	Closed bool
}

// Stats takes constant time, and works on a disabled or closed directory too.
func (d *Directory) Stats() Stats {
	s := d.totals.snapshot()
	d.mu.RLock()
	defer d.mu.RUnlock()
	s.Now, s.Records, s.Bytes = d.clock.now(), int64(d.feed.entries.Len()), d.feed.bytes
	s.Fault, s.Closed = d.fault, d.closing.Err() != nil
	return s
}

var commitBounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 4 * time.Millisecond, 16 * time.Millisecond,
	64 * time.Millisecond, 256 * time.Millisecond, time.Second, 4 * time.Second,
}

// totals are the running counts behind Stats.
type totals struct {
	mu                    sync.Mutex
	published, replicated map[wire.Status]int64
	removed               [damage + 1]int64
	takenDown             int64
	commits               int64
	commitTime            time.Duration
	within                [len(commitBounds)]int64
}

func (t *totals) init() {
	t.published, t.replicated = map[wire.Status]int64{}, map[wire.Status]int64{}
}

func (t *totals) answered(status wire.Status, replicated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if replicated {
		t.replicated[status]++
	} else {
		t.published[status]++
	}
}

func (t *totals) damaged(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removed[damage] += int64(n)
}

func (t *totals) blocked(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.takenDown += int64(n)
}

func (t *totals) committed(took time.Duration, removed []removal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commits++
	t.commitTime += took
	for i, bound := range commitBounds {
		if took <= bound {
			t.within[i]++
		}
	}
	for _, r := range removed {
		t.removed[r.why]++
	}
}

func (t *totals) snapshot() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Stats{
		Published: maps.Clone(t.published), Replicated: maps.Clone(t.replicated),
		Superseded: t.removed[superseded], Evicted: t.removed[capacity],
		Expired: t.removed[expiry], Blocked: t.takenDown, Damaged: t.removed[damage],
		Commits: t.commits, CommitTime: t.commitTime, CommitsWithin: map[time.Duration]int64{},
	}
	for i, bound := range commitBounds {
		s.CommitsWithin[bound] = t.within[i]
	}
	return s
}
