package model

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
)

// A Policy is the operator's, of SPEC.md, section 15. The zero Policy refuses
// nothing, and is that of a new Directory.
type Policy struct {
	ReservedEntries int64
	NetworkShare    int64
	PinnedAuthors   [][]byte
	BlockedAuthors  [][]byte
	AllowedAuthors  [][]byte // nil allows everyone, and an empty list nobody
	BlockedSources  []netip.Prefix
}

// A Place is what the reserve rule counts of a record, from its storing to the
// end of its grace (POL-6).
type Place struct {
	Author    []byte
	Timestamp int64
	Position  int64
	Charge    netip.Prefix // a network; the zero Prefix stands for nobody
}

// SetPolicy changes the policy of a running directory (POL-10).
func (d *Directory) SetPolicy(now int64, p Policy) {
	d.policy = p
	d.enforce(now)
}

// RestartWith is [Directory.Restart] with a change of policy.
func (d *Directory) RestartWith(now int64, s Settings, p Policy) {
	d.policy = p
	d.Restart(now, s)
}

// address is the IP address that a source stands for, or the zero Addr.
func address(source string) netip.Addr {
	a, _ := netip.ParseAddr(source)
	return a.Unmap().WithZone("")
}

// Network is POL-5: the network to which a source's publishes are charged, or
// the zero Prefix for nobody.
func Network(source string) netip.Prefix {
	switch a := address(source); {
	case !a.IsValid(), a.IsLoopback():
		return netip.Prefix{}
	case a.Is4():
		return netip.PrefixFrom(a, 24).Masked()
	default:
		return netip.PrefixFrom(a, 48).Masked()
	}
}

func lists(authors [][]byte, author []byte) bool {
	return slices.ContainsFunc(authors, func(a []byte) bool { return bytes.Equal(a, author) })
}

// blocked is POL-2. A replicated record has no source.
func (d *Directory) blocked(source string, r Record) bool {
	p := d.policy
	return lists(p.BlockedAuthors, r.Author) ||
		p.AllowedAuthors != nil && !lists(p.AllowedAuthors, r.Author) ||
		slices.ContainsFunc(p.BlockedSources, func(b netip.Prefix) bool { return b.Contains(address(source)) })
}

// dropBlocked is POL-3.
func (d *Directory) dropBlocked() {
	d.held = filter(d.held, func(e Entry) bool { return !lists(d.policy.BlockedAuthors, e.Author) })
	d.swept = filter(d.swept, func(p Place) bool { return !lists(d.policy.BlockedAuthors, p.Author) })
}

func (d *Directory) pinned(author []byte) bool { return lists(d.policy.PinnedAuthors, author) }

// capped returns the entries that maxTotalEntries counts (POL-4), in the order
// of live.
func (d *Directory) capped(now int64) []Entry {
	return filter(d.live(now), func(e Entry) bool { return !d.pinned(e.Author) })
}

func (e Entry) place() Place { return Place{e.Author, e.Timestamp, e.Position, e.Charge} }

// lasts is POL-6.
func (d *Directory) lasts(now int64, p Place) bool {
	return now <= p.Timestamp+d.settings.TTLSeconds+d.settings.ClockSkewToleranceSeconds
}

// inGrace returns the places that have outlasted their records, oldest first.
func (d *Directory) inGrace(now int64) []Place {
	places := slices.Clone(d.swept)
	for _, e := range d.held {
		if d.expired(now, e.Record) {
			places = append(places, e.place())
		}
	}
	slices.SortFunc(places, func(a, b Place) int {
		return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Position, b.Position))
	})
	return filter(places, func(p Place) bool { return d.lasts(now, p) })
}

// Places returns the places that the reserve rule counts.
func (d *Directory) Places(now int64) []Place {
	places := filter(d.inGrace(now), func(p Place) bool { return !d.pinned(p.Author) })
	for _, e := range d.capped(now) {
		places = append(places, e.place())
	}
	return places
}

// A claim is what a record that replaces none of its author's would get: the
// place in grace that it takes over, if any, and its charge.
type claim struct {
	takesOver int64 // a position, or 0
	charge    netip.Prefix
	isNew     bool // whether the charge is made now, and not inherited
}

// claim is the second half of POL-7.
func (d *Directory) claim(now int64, source string, r Record) (c claim) {
	own := filter(d.inGrace(now), func(p Place) bool { return bytes.Equal(p.Author, r.Author) })
	if len(own) > 0 {
		c.takesOver, c.charge = own[0].Position, own[0].Charge
	}
	if !c.charge.IsValid() && !d.pinned(r.Author) {
		c.charge = Network(source)
		c.isNew = c.charge.IsValid()
	}
	return c
}

// overShare is POL-8.
func (d *Directory) overShare(now int64, c claim) bool {
	if !c.isNew || d.policy.ReservedEntries == 0 {
		return false
	}
	places := d.Places(now)
	charged := filter(places, func(p Place) bool { return p.Charge == c.charge })
	return int64(len(places)) >= d.settings.MaxTotalEntries-d.policy.ReservedEntries &&
		int64(len(charged)) >= d.policy.NetworkShare
}
