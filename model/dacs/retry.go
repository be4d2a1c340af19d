package dacs

import (
	"cmp"
	"maps"
	"slices"
)

// A Retry is the state of a locator whose last scan failed (section 22).
type Retry struct {
	State      string // "transient", "dead letter", "scheduled" or "waiting"
	Failures   int
	Rejections int   // above zero in the rejected class
	Due        int64 // 0 unless it is transient or scheduled
	// When a dead letter became one, and when it was last tried.
	Died, Tried int64
}

func delay(n int) int64 {
	ms := int64(5000)
	for range n {
		ms = min(2*ms, 3_600_000)
	}
	return ms
}

// inState returns the locators in a state, by due time and then locator.
func (p *pass) inState(state string) []string {
	locators := keep(slices.Sorted(maps.Keys(p.retries)), func(l string) bool { return p.retries[l].State == state })
	slices.SortStableFunc(locators, func(a, b string) int { return cmp.Compare(p.retries[a].Due, p.retries[b].Due) })
	return locators
}

func (p *pass) slotIsFree() bool { return len(p.inState("scheduled")) < p.bounds.Slots }

func (p *pass) scheduleFront() {
	front := p.retries[p.line[0]]
	front.State, front.Due = "scheduled", p.now
	p.retries[p.line[0]], p.line = front, p.line[1:]
}

// dueRetries is DX-RETRY-4.
func (p *pass) dueRetries() []string {
	for len(p.line) > 0 && p.slotIsFree() {
		p.scheduleFront()
	}
	due := func(locator string) bool { return p.retries[locator].Due <= p.now }
	rejected := first(min(p.bounds.RejectedReads, p.bounds.Retries), keep(p.inState("scheduled"), due))
	transient := first(p.bounds.Retries-len(rejected), keep(p.inState("transient"), due))

	// DX-RETRY-6
	left, dead := p.bounds.Retries-len(transient)-len(rejected), p.inState("dead letter")
	newest := slices.Clone(dead)
	slices.SortStableFunc(newest, func(a, b string) int { return cmp.Compare(p.retries[b].Died, p.retries[a].Died) })
	newest = first(left/2, newest)
	slices.SortStableFunc(dead, func(a, b string) int { return cmp.Compare(p.retries[a].Tried, p.retries[b].Tried) })
	inTurn := first(left-len(newest), keep(dead, func(locator string) bool { return !slices.Contains(newest, locator) }))
	return slices.Concat(transient, rejected, newest, inTurn)
}

// succeeded is DX-RETRY-1.
func (p *pass) succeeded(locator string) {
	delete(p.retries, locator)
	p.line = keep(p.line, func(other string) bool { return other != locator })
}

func (p *pass) failed(e errand, how Failure) {
	if e.onlyCited {
		return
	}
	locator, r := e.locator, p.retries[e.locator]
	p.out.Scanned = append(p.out.Scanned, locator)

	// DX-RETRY-6
	died := p.now
	if r.State == "dead letter" && !e.mentioned {
		died = r.Died
		if how == Unavailable {
			r.Tried = p.now
			p.retries[locator] = r
			return
		}
	}
	r.Died, r.Tried = 0, 0

	// DX-RETRY-2
	if how == Rejected {
		r.Rejections, r.Failures = r.Rejections+1, 0
		r.Due = p.now + delay(r.Rejections)
	} else {
		r.Failures++
		r.Due = p.now + delay(r.Failures)
	}

	switch {
	// DX-RETRY-3
	case r.Rejections == 0 && (r.Failures >= p.bounds.DeadLetterAfter || how == NotFound || how == NotPublic):
		r.State, r.Due, r.Died, r.Tried = "dead letter", 0, died, p.now
	case r.Rejections == 0:
		r.State = "transient"

	// DX-RETRY-5
	case r.State == "waiting":
		r.Due = 0
	case len(p.line) == 0 && (r.State == "scheduled" || p.slotIsFree()):
		r.State = "scheduled"
	default:
		if r.State == "scheduled" {
			p.scheduleFront()
		}
		r.State, r.Due, p.line = "waiting", 0, append(p.line, locator)
	}
	p.retries[locator] = r
}
