package impl

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
)

// A Reserve says how near a directory is to its reserve, and who fills it.
type Reserve struct {
	// Places counts the records of authors who are not pinned, each until the
	// tolerance has passed since it expired.
	Places int64
	// Open is MaxTotalEntries less ReservedEntries.
	Open int64
	// Reached is whether publishes can be refused as over_share now.
	Reached bool
	// Heaviest are the 10 networks with the most places, the heaviest first. One
	// that has less than its share is never named.
	Heaviest []NetworkPlaces
}

// NetworkPlaces is how many places are charged to an IPv4 /24 or an IPv6 /48.
type NetworkPlaces struct {
	Network netip.Prefix
	Places  int64
}

// Reserve describes the reserve as of the last write or sweep. It takes time in
// proportion to the number of networks.
func (d *Directory) Reserve() Reserve {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.reserve()
}

func (d *Directory) reserve() Reserve {
	const named = 10
	p, held, graces := d.policy.Load(), &d.index.tally, &d.graces.tally
	r := Reserve{Places: held.places + graces.places, Open: d.rules.MaxTotalEntries - p.ReservedEntries}
	r.Reached = d.rules.reached(p, r.Places)
	consider := func(c charge, places int64) {
		if places < p.NetworkShare {
			return
		}
		n := NetworkPlaces{networkOf(c), places}
		i, _ := slices.BinarySearchFunc(r.Heaviest, n, func(a, b NetworkPlaces) int {
			return cmp.Or(cmp.Compare(b.Places, a.Places), a.Network.Addr().Compare(b.Network.Addr()))
		})
		r.Heaviest = slices.Insert(r.Heaviest, i, n)[:min(len(r.Heaviest)+1, named)]
	}
	for c, n := range held.charged {
		consider(c, n+graces.charged[c])
	}
	for c, n := range graces.charged {
		if held.charged[c] == 0 {
			consider(c, n)
		}
	}
	return r
}

// A reserveLog is what the writer has told the operator. Each of its two kinds
// of line is written at most once a minute.
type reserveLog struct {
	reached               bool
	refused               int // publishes, since the last line about them
	changedAt, refusalsAt int64
}

// logReserve runs after each batch. The caller is the writer, and holds d.mu.
func (d *Directory) logReserve(b *batch) {
	l := &d.reserveLog
	due := func(last *int64) bool {
		if *last != 0 && b.now >= *last && b.now < *last+60 {
			return false
		}
		*last = b.now
		return true
	}
	reached := d.rules.reached(d.policy.Load(), d.index.tally.places+d.graces.tally.places)
	if reached != l.reached && due(&l.changedAt) {
		l.reached = reached
		if reached {
			d.describeReserve().Warn("the reserve is reached: a network that has its share can renew its records, but add none")
		} else {
			d.describeReserve().Info("the reserve is no longer reached")
		}
	}
	l.refused += b.overShare
	if l.refused > 0 && due(&l.refusalsAt) {
		d.describeReserve().Warn("publishes were refused as over_share", "count", l.refused)
		l.refused = 0
	}
}

func (d *Directory) describeReserve() *slog.Logger {
	r := d.reserve()
	var heaviest []string
	for _, n := range r.Heaviest {
		heaviest = append(heaviest, fmt.Sprintf("%s (%d)", n.Network, n.Places))
	}
	return d.options.Logger.With("places", r.Places, "open", r.Open, "heaviest", strings.Join(heaviest, ", "))
}
