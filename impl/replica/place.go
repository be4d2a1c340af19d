package replica

import (
	"cmp"
	"slices"
	"time"
)

// A place is how far a peer's feed has been read. Its size does not depend on
// how many records were passed over: they stay in the peer's feed (REP-7).
type place struct {
	cursor string // all before it has been read
	anchor string // stands before the first thing passed over; empty if nothing was

	due   int64     // the local time at which a deferred record is no longer ahead; 0 if there is none
	retry time.Time // when to ask again for an unreadable message; zero if there is none
}

// durable is the cursor that may be saved (REP-6).
func (p *place) durable() string { return cmp.Or(p.anchor, p.cursor) }

// waitsBeyond reports whether a record that is due then would be the first.
func (p *place) waitsBeyond(due int64) bool { return p.due == 0 || due < p.due }

// postpone notes that the record after the cursor is deferred, and due first.
func (p *place) postpone(due int64) { p.anchor, p.due = p.durable(), due }

// skip notes that a message after the cursor could not be read. It may have
// held good records, so the durable cursor stays before it.
func (p *place) skip(retry time.Time) {
	p.anchor = p.durable()
	if p.retry.IsZero() {
		p.retry = retry
	}
}

// ripe reports whether reading again from the anchor could gain anything.
func (p *place) ripe(now int64) bool {
	return p.due != 0 && now >= p.due || !p.retry.IsZero() && !time.Now().Before(p.retry)
}

const (
	// jumpSlack is how far, in seconds, a peer's clock may seem to leap without
	// having jumped. Messages that wait in buffers make it lag, and then leap.
	jumpSlack = 60
	// maxStepsBack is how many steps back are remembered. Forgetting one can
	// lose the records that it hid.
	maxStepsBack = 8
)

// A peerClock notices the jumps of a peer's clock. While that clock is wrong,
// the peer's subscriptions pass over records that it hides or takes for expired
// (G-9), and only reading from the start finds them again.
type peerClock struct {
	last   int64 // the peer's latest reading
	seen   time.Time
	regain []int64   // the reading before each step back: past it, what that step hid is visible
	jumped bool      // since the feed was last read from the start
	heeded time.Time // when a jump last caused that
}

func (c *peerClock) observe(now int64) {
	switch {
	case c.seen.IsZero():
	case now < c.last:
		c.jumped = true
		if len(c.regain) == maxStepsBack {
			c.regain = slices.Delete(c.regain, 0, 1)
		}
		c.regain = append(c.regain, c.last)
	case now-c.last > int64(time.Since(c.seen).Seconds())+jumpSlack:
		c.jumped = true
	}
	pending := len(c.regain)
	c.regain = slices.DeleteFunc(c.regain, func(then int64) bool { return now > then+jumpSlack })
	c.jumped = c.jumped || len(c.regain) < pending
	c.last, c.seen = now, time.Now()
}

// heed reports whether to read from the start now, and takes that as done.
func (c *peerClock) heed() bool {
	if !c.jumped || time.Since(c.heeded) < retryAfter {
		return false
	}
	c.jumped, c.heeded = false, time.Now()
	return true
}
