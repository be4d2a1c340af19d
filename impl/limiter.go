package impl

import (
	"container/list"
	"slices"
	"sync"
)

const rateWindow = 60 // seconds

// A limiter is SPEC.md, section 5. Its table is bounded. What that gives up:
// while a flood of addresses keeps it full, newcomers share one quota.
type limiter struct {
	quota, maxSources int64

	mu      sync.Mutex
	last    int64                    // the time of the last check
	sources map[string]*list.Element // of *tracked
	byLast  list.List                // the same, the longest quiet first
	shared  attempts
}

type tracked struct {
	source string
	attempts
}

// attempts counts by the second, so its size does not grow with the quota.
type attempts struct {
	seconds []second
	total   int64
}

type second struct{ time, count int64 }

func (l *limiter) init(quota, maxSources int64) {
	l.quota, l.maxSources, l.sources = quota, maxSources, map[string]*list.Element{}
}

// attempt uses quota and returns 0, or returns the seconds to wait. The caller
// holds l.mu, and read now while holding it.
func (l *limiter) attempt(now int64, source string) (wait int64) {
	if now < l.last { // RATE-5
		clear(l.sources)
		l.byLast.Init()
		l.shared = attempts{}
	}
	l.last = now
	for quiet := l.byLast.Front(); quiet != nil && quiet.Value.(*tracked).forget(now) == 0; quiet = l.byLast.Front() {
		delete(l.sources, l.byLast.Remove(quiet).(*tracked).source)
	}

	element, a := l.sources[source], &l.shared
	if element != nil {
		a = &element.Value.(*tracked).attempts
	}
	if a.forget(now) >= l.quota {
		return a.seconds[0].time + rateWindow - now
	}
	if element != nil {
		l.byLast.MoveToBack(element)
	} else if int64(len(l.sources)) < l.maxSources { // RATE-4
		t := &tracked{source, attempts{slices.Clone(a.seconds), a.total}}
		l.sources[source], a = l.byLast.PushBack(t), &t.attempts
	}
	a.add(now)
	return 0
}

// forget drops the attempts that no longer count, and returns how many do.
func (a *attempts) forget(now int64) int64 {
	for len(a.seconds) > 0 && now >= a.seconds[0].time+rateWindow {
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
