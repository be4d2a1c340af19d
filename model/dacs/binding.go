package dacs

import (
	"cmp"
	"slices"
)

// A side is one party's half of a deal (section 21).
type side struct{ job, role, party string }

// store is DX-BIND-1.
func (p *pass) store(b Binding) {
	s := side{b.Job, b.Role, b.Signer}
	if !b.Valid || slices.ContainsFunc(p.bindings[s], func(held Binding) bool { return held.Hash == b.Hash }) {
		return
	}
	rank := map[bool]int{true: 1}
	all := append(p.bindings[s], b)
	slices.SortFunc(all, func(a, b Binding) int {
		return cmp.Or(rank[a.registered]-rank[b.registered], cmp.Compare(a.BundleHash, b.BundleHash), cmp.Compare(a.Locator, b.Locator), cmp.Compare(a.Hash, b.Hash))
	})
	p.bindings[s] = first(p.bounds.Bindings, all)
	if len(all) > p.bounds.Bindings && !p.overflowed[s] {
		p.overflowed[s] = true
		if b.registered {
			p.crowded = append(p.crowded, s)
		}
	}
}

// dropRegisteredBindings and storeRegisteredBindings are DX-REG-3.
func (p *pass) dropRegisteredBindings() {
	for s, all := range p.bindings {
		p.bindings[s] = keep(all, func(b Binding) bool { return !b.registered })
	}
	for _, s := range p.crowded {
		delete(p.overflowed, s)
	}
	p.crowded = nil
}

func (p *pass) storeRegisteredBindings() {
	for _, g := range p.registrations {
		for _, b := range g.Bindings {
			b.registered = true
			p.store(b)
		}
	}
}

// accepts is DX-BIND-3.
func (b Binding) accepts(c Copy) bool {
	holder := map[string]string{"buyer": c.Buyer, "seller": c.Seller}[b.Role]
	return c.Valid && c.Job == b.Job && c.Role == b.Role && c.Hash == b.BundleHash && holder == b.Signer && !b.WrongAddress
}

// A boundCopy is a copy that a binding accepts, with its graph.
type boundCopy struct {
	locator string
	Copy
	graph
}

type resolution struct {
	accepted        []boundCopy // by locator
	unavailable     bool
	reads, bindings int
}

// resolve is the part of DX-BIND-4 that reads.
func (p *pass) resolve(s side) (r resolution) {
	if p.overflowed[s] {
		return r
	}
	var addresses []string
	for _, b := range p.bindings[s] {
		r.bindings++
		addresses = append(addresses, b.Locator)
	}
	slices.Sort(addresses)
	if addresses = slices.Compact(addresses); len(addresses) > p.bounds.Copies {
		return r
	}

	for _, locator := range addresses {
		program := p.read(locator)
		r.reads++
		r.unavailable = r.unavailable || program.Failure == Unavailable
		c, _ := program.Data.(Copy)
		if slices.ContainsFunc(p.bindings[s], func(b Binding) bool { return b.Locator == locator && b.accepts(c) }) {
			g := p.walk(c)
			r.accepted, r.reads, r.unavailable = append(r.accepted, boundCopy{locator, c, g}), r.reads+g.reads, r.unavailable || g.unavailable
		}
	}
	return r
}

// choose is the rest of DX-BIND-4. The locator is empty if the side does not
// resolve in the record.
func (r resolution) choose(record string, listings []Entry) boundCopy {
	left := keep(r.accepted, func(c boundCopy) bool {
		_, listed := listingOf(c.Copy, c.graph, record, listings)
		return c.whole && listed
	})
	// Whether there is one group or several, copies that all parties signed go
	// before the others, and what is left must be of one group.
	if full := keep(left, func(c boundCopy) bool { return c.SignedByAll }); len(full) > 0 {
		left = full
	}
	if len(left) == 0 || slices.ContainsFunc(left, func(c boundCopy) bool { return c.Hash != left[0].Hash }) {
		return boundCopy{}
	}
	return left[0]
}
