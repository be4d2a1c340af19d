package gate

import (
	"container/list"
	"slices"
	"sync"
)

// A Limiter allows each source so many attempts in a sliding window (SPEC.md,
// section 5). Its table is bounded. What that gives up: while a flood of
// addresses keeps it full, newcomers share one quota.
type Limiter struct {
	// The caller holds the lock, from before it reads the clock until Attempt
	// returns. Readings out of order would look like a clock that stepped back.
	sync.Mutex

	MaxSources    int64 // may be changed under the lock
	quota, window int64

	last    int64                    // the time of the last check
	sources map[Source]*list.Element // of *tracked
	byLast  list.List                // the same, the longest quiet first
	shared  attempts
}

type tracked struct {
	source Source
	attempts
}

// attempts counts by the second, so its size does not grow with the quota.
type attempts struct {
	seconds []second
	total   int64
}

type second struct{ time, count int64 }

// NewLimiter allows quota attempts in windowSeconds, and tracks maxSources sources.
func NewLimiter(quota, windowSeconds, maxSources int64) *Limiter {
	return &Limiter{quota: quota, window: windowSeconds, MaxSources: maxSources, sources: map[Source]*list.Element{}}
}

// Attempt uses the quota of client's source and returns 0, or returns the seconds
// to wait. now is in seconds.
func (l *Limiter) Attempt(now int64, client string) (wait int64) {
	source, lapsed := SourceOf(client), now-l.window
	if now < l.last { // RATE-5
		clear(l.sources)
		l.byLast.Init()
		l.shared = attempts{}
	}
	l.last = now
	for quiet := l.byLast.Front(); quiet != nil && quiet.Value.(*tracked).forget(lapsed) == 0; quiet = l.byLast.Front() {
		delete(l.sources, l.byLast.Remove(quiet).(*tracked).source)
	}

	element, a := l.sources[source], &l.shared
	if element != nil {
		a = &element.Value.(*tracked).attempts
	}
	if a.forget(lapsed) >= l.quota {
		return a.seconds[0].time - lapsed
	}
	if element != nil {
		l.byLast.MoveToBack(element)
	} else if int64(len(l.sources)) < l.MaxSources { // RATE-4
		t := &tracked{source, attempts{slices.Clone(a.seconds), a.total}}
		l.sources[source], a = l.byLast.PushBack(t), &t.attempts
	}
	a.add(now)
	return 0
}

// forget drops the attempts made at or before lapsed, and returns how many are left.
func (a *attempts) forget(lapsed int64) int64 {
	for len(a.seconds) > 0 && a.seconds[0].time <= lapsed {
		a.total -= a.seconds[0].count
		a.seconds = a.seconds[1:]
	}
	return a.total
}

func (a *attempts) add(now int64) {
	if n := len(a.seconds); n == 0 || a.seconds[n-1].time != now {
		a.seconds = append(a.seconds, second{time: now})
	}
	a.seconds[len(a.seconds)-1].count++
	a.total++
}
