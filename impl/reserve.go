package impl

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/signeddir/signeddir/wire"
)

// The reserve rule, POL-5 to POL-8. A held record's place is its entry in the
// index, and the place of a deleted one is among the graces (grace.go). Each of
// the two keeps a tally, and so does each one's overlay.

// A charge is a network as store.Header has it: a byte that is 4 or 6, and the
// first 3 or 6 bytes of the address. 0 is nobody.
type charge = uint64

// chargeOf is POL-5.
func chargeOf(a netip.Addr) charge {
	var c [8]byte
	switch b := a.As16(); {
	case !a.IsValid(), a.IsLoopback():
	case a.Is4():
		c = [8]byte{4, b[12], b[13], b[14]}
	default:
		c = [8]byte{6, b[0], b[1], b[2], b[3], b[4], b[5]}
	}
	return binary.BigEndian.Uint64(c[:])
}

func networkOf(c charge) netip.Prefix {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], c<<8)
	if c>>56 == 4 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(b[:])), 24)
	}
	return netip.PrefixFrom(netip.AddrFrom16(b), 48)
}

// A tally counts places, in all and by charge. It leaves out those that are
// pinned, and those that have ended. An overlay's has only the differences.
type tally struct {
	from    int64 // the lowest timestamp that has not ended
	places  int64
	charged map[charge]int64 // has no zeros, so it is no larger than the index
}

func (t *tally) count(e *entry, n int64) {
	if e.pinned || e.Timestamp < t.from {
		return
	}
	t.places += n
	if e.Charge == 0 {
		return
	}
	if t.charged == nil {
		t.charged = map[charge]int64{}
	}
	if sum := t.charged[e.Charge] + n; sum != 0 {
		t.charged[e.Charge] = sum
	} else {
		delete(t.charged, e.Charge)
	}
}

// placesFrom is the lowest timestamp whose place lasts at the time (POL-6).
func (r *rules) placesFrom(now int64) int64 { return now - r.TTLSeconds - r.ClockSkewToleranceSeconds }

// recount moves the start of the tally, either way, since the clock may go back.
func (x *index) recount(from int64) {
	low, high, n := x.tally.from, from, int64(-1)
	if low == high {
		return
	} else if high < low {
		low, high, n = high, low, 1
	}
	x.tally.from = low
	x.byAge.Ascend(age{timestamp: low}, func(a age) bool {
		if a.timestamp < high {
			x.tally.count(a.entry, n)
		}
		return a.timestamp < high
	})
	x.tally.from = from
}

func (o *overlay) places() int64 { return o.base.tally.places + o.tally.places }

func (o *overlay) charged(c charge) int64 { return o.base.tally.charged[c] + o.tally.charged[c] }

// reached is POL-8.
func (r *rules) reached(p *policy, places int64) bool {
	return p.ReservedEntries > 0 && places >= r.MaxTotalEntries-p.ReservedEntries
}

// claim is POL-7 and POL-8 for a record that replaces none of its author's. It
// returns the record's charge, and the place in grace that it takes over, or nil.
func (r *rules) claim(b *batch, p *policy, t *task) (c charge, lapsed *entry, refusal wire.Result, ok bool) {
	lapsed = r.oldestInGrace(b, t.record.Author)
	if lapsed != nil && lapsed.Charge != 0 {
		return lapsed.Charge, lapsed, wire.Result{}, true
	}
	if !t.pinned {
		c = chargeOf(t.address)
	}
	if c == 0 || !r.reached(p, b.places()+b.graces.places()) {
		return c, lapsed, wire.Result{}, true
	}
	has := b.charged(c) + b.graces.charged(c)
	if has < p.NetworkShare {
		return c, lapsed, wire.Result{}, true
	}
	return 0, nil, wire.Result{Status: wire.OverShare, Message: fmt.Sprintf(
		"the relay is nearly full, and keeps its last places for networks with fewer than %d records; %s has %d, which can still be renewed",
		p.NetworkShare, networkOf(c), has)}, false
}
