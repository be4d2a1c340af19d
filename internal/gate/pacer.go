package gate

import (
	"context"
	"maps"
	"sync"
	"time"
)

// A Pacer bounds the share of a core that one source's reading takes (LIM-6). Work
// is paid for by resting afterwards. One walk through the pages may run on at full
// speed, however long it is; what waits is the next.
//
// Its table has only the sources that are still resting, which the cores can put
// there only so fast.
type Pacer struct {
	percent time.Duration

	mu    sync.Mutex // guards the fields below, and every debt
	debts map[Source]*debt
	swept time.Time
}

// credit is how much rest a source may owe without waiting. At 25 percent it pays
// for 0.75 s of work.
const credit = 6 * time.Second

// shortestWait has cheap steps done in runs, since waking up costs as much as one.
const shortestWait = 100 * time.Millisecond

type debt struct {
	queue chan struct{} // holds a token while one of its waiters watches the clock
	paid  time.Time     // when the source will have rested enough
	last  time.Duration // the rest that its last step cost
	walk  int64         // counts the walks that it has begun
	next  string        // the cursor with which the last of those goes on
}

// NewPacer allows each source so many percent of one core.
func NewPacer(percent int64) *Pacer {
	return &Pacer{percent: time.Duration(percent), debts: map[Source]*debt{}}
}

// rest is twice what the percentage asks, since the collector and the kernel do
// work that no caller can time.
func (p *Pacer) rest(work time.Duration) time.Duration { return 200 * work / p.percent }

func (p *Pacer) debtOf(source Source, now time.Time) *debt {
	if now.Sub(p.swept) >= time.Second {
		p.swept = now
		maps.DeleteFunc(p.debts, func(_ Source, d *debt) bool { return d.paid.Before(now) })
	}
	d := p.debts[source]
	if d == nil {
		d = &debt{queue: make(chan struct{}, 1)}
		p.debts[source] = d
	}
	if d.paid.Before(now) {
		d.paid = now
	}
	return d
}

// A Step is the reading of one page.
type Step struct {
	pacer   *Pacer
	source  Source
	walk    int64
	advance time.Duration // paid before the cost is known, so that waiters do not all start at once
}

// Begin returns once source may read the page after cursor, or with ctx's error.
func (p *Pacer) Begin(ctx context.Context, source Source, cursor string) (Step, error) {
	step, wait, queue := p.try(source, cursor)
	if wait <= 0 {
		return step, nil
	}
	select {
	case queue <- struct{}{}:
		defer func() { <-queue }()
	case <-ctx.Done():
		return Step{}, ctx.Err()
	}
	for {
		if step, wait, _ = p.try(source, cursor); wait <= 0 {
			return step, nil
		}
		select {
		case <-time.After(max(wait, shortestWait)):
		case <-ctx.Done():
			return Step{}, ctx.Err()
		}
	}
}

func (p *Pacer) try(source Source, cursor string) (_ Step, wait time.Duration, queue chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	d := p.debtOf(source, now)
	if cursor == "" || cursor != d.next {
		if wait := d.paid.Sub(now) - credit; wait > 0 {
			return Step{}, wait, d.queue
		}
		d.walk++
	}
	d.next, d.paid = "", d.paid.Add(d.last)
	return Step{p, source, d.walk, d.last}, 0, nil
}

// End charges the step's work. If next is not empty, a step from that cursor
// continues the walk.
func (s Step) End(work time.Duration, next string) {
	p := s.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.debtOf(s.source, time.Now())
	d.last = p.rest(work)
	d.paid = d.paid.Add(d.last - s.advance)
	if d.walk == s.walk {
		d.next = next
	}
}
