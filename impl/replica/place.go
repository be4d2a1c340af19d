package replica

import (
	"cmp"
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
	if p.anchor = p.durable(); p.retry.IsZero() {
		p.retry = retry
	}
}

// ripe reports whether reading again from the anchor could gain anything.
func (p *place) ripe(now int64) bool {
	return p.due != 0 && now >= p.due || !p.retry.IsZero() && !time.Now().Before(p.retry)
}

// jumpSlack is how far a peer's clock may seem to leap without having jumped.
// Messages that wait in buffers make it seem to lag, and then to leap.
const jumpSlack = 60

// A peerClock notices the jumps of a peer's clock. While that clock is wrong,
// the peer's subscriptions pass over records that it hides or takes for expired
// (G-9), and only reading from the start finds them again.
type peerClock struct {
	last   int64 // the peer's latest reading
	seen   time.Time
	regain int64 // the reading before the last step back: past it, nothing is hidden
	jumped bool  // since the feed was last read from the start
}

func (c *peerClock) observe(now int64) {
	switch {
	case c.seen.IsZero():
	case now < c.last:
		c.jumped, c.regain = true, c.last
	case c.regain != 0 && now > c.regain+jumpSlack:
		c.jumped, c.regain = true, 0
	case now-c.last > int64(time.Since(c.seen).Seconds())+jumpSlack:
		c.jumped = true
	}
	c.last, c.seen = now, time.Now()
}
