package dacs

import (
	"maps"
	"slices"
)

// A Ref is a reference (DX-EV-1).
type Ref struct {
	Address, Hash string
	Logical       bool // the address is no locator
}

// A Citation is a reference, and the kind as which it is cited.
type Citation struct {
	Kind string
	Ref
}

// Contents is what a copy cites and claims. It never changes once made.
type Contents struct {
	Listing     string     // the hash of the one that it names
	Cites       []Citation // in the order of DX-EV-4
	Phases      []Ref      // that its phases cite
	Cancelled   bool       // it claims a cancellation, and no commit phase ended well
	FinalisedAt int64
}

// Cited is an artifact that only graphs hold (DX-EV-3). It never changes once made.
type Cited struct {
	Kind, Hash  string
	Job, Signer string
	Valid       bool       // its shape and signature are those of its kind
	Cites       []Citation // in the order of DX-EV-5
	Payments    []Payment  // of evidence
	Rating      Rating     // of a rating
}

// A Payment is one of DX-EV-9.
type Payment struct {
	ID         string
	ObservedAt int64
}

// A Rating is its rater's opinion of the holder of a role.
type Rating struct {
	Rater, Target, TargetRole string
	Value                     int
	RatedAt                   int64
	Hash                      string
}

// A node is a member of a graph.
type node struct {
	Citation
	locator string
	data    any
}

// A graph is as much of a copy's graph as was read.
type graph struct {
	nodes              []node
	whole, unavailable bool
	reads              int
}

func hashOf(data any) string {
	switch data := data.(type) {
	case Agreement:
		return data.Hash
	case *Cited:
		return data.Hash
	}
	return ""
}

// fetch is DX-EV-2.
func (p *pass) fetch(c Copy, ref Ref) (locator string, program Program) {
	if !ref.Logical {
		return ref.Address, p.read(ref.Address)
	}
	for _, party := range []string{c.Buyer, c.Seller} {
		for _, locator := range slices.Sorted(maps.Keys(p.scanned)) {
			scanned := p.scanned[locator]
			if kind, _ := classify(scanned); kind == "" && scanned.Owner == party && hashOf(scanned.Data) == ref.Hash {
				return locator, p.read(locator)
			}
		}
	}
	for _, party := range []string{c.Buyer, c.Seller} {
		if locator, _ := p.Locate(party, ref.Address); locator != "" {
			return locator, p.read(locator)
		}
	}
	return "", Program{Failure: NotFound}
}

// admits is DX-EV-3. It returns the kind as which the data counts, if any.
func (c Copy) admits(kind string, data any) string {
	if a, ok := data.(Agreement); ok && kind == "agreement" && a.Valid && a.Job == c.Job || kind == "attestation" {
		return kind
	}
	a, ok := data.(*Cited)
	if !ok || !a.Valid || a.Kind != kind && (kind != "amendment" || a.Kind != "evidence") {
		return ""
	}
	byParty := a.Signer == c.Buyer || a.Signer == c.Seller
	holder := map[string]string{"buyer": c.Buyer, "seller": c.Seller}[a.Rating.TargetRole]
	if map[string]bool{
		"evidence":       a.Job == c.Job && byParty,
		"amendment":      a.Job == c.Job && byParty,
		"vetting record": a.Job == c.Job,
		"verify result":  true,
		"rating":         a.Job == c.Job && byParty && a.Rating.Rater == a.Signer && a.Rating.Target == holder,
	}[a.Kind] {
		return a.Kind
	}
	return ""
}

// walk reads a copy's graph, up to its first fault.
func (p *pass) walk(c Copy) (g graph) {
	add := func(cite Citation) bool {
		if len(g.nodes) == 63 { // DX-EV-7
			return false
		}
		locator, program := p.fetch(c, cite.Ref)
		g.reads++
		g.unavailable = program.Failure == Unavailable
		cite.Kind = c.admits(cite.Kind, program.Data)
		g.nodes = append(g.nodes, node{cite, locator, program.Data})
		return cite.Kind != "" && hashOf(program.Data) == cite.Hash
	}
	holds := func(such func(node) bool) bool { return slices.ContainsFunc(g.nodes, such) }

	// DX-EV-4
	_, agreed := c.agreementRef()
	if !agreed && c.Outcome != "aborted-by-self" && c.Outcome != "aborted-by-other" {
		return g
	}
	for _, cite := range c.Cites {
		if cite.Kind == "rating" && holds(func(n node) bool { return n.Citation == cite }) {
			continue
		}
		repeats := func(n node) bool {
			return n.Address == cite.Address || n.Hash == cite.Hash && n.Kind != "rating" && cite.Kind != "rating"
		}
		if holds(repeats) || !add(cite) {
			return g
		}
	}

	// DX-EV-5
	for i := 0; i < len(g.nodes); i++ {
		a, ok := g.nodes[i].data.(*Cited)
		if !ok || g.nodes[i].Kind == "attestation" {
			continue
		}
		for _, cite := range a.Cites {
			j := slices.IndexFunc(g.nodes, func(n node) bool {
				return n.Address == cite.Address && (n.Kind == cite.Kind || n.Kind == "evidence" && cite.Kind == "amendment")
			})
			if j >= 0 && g.nodes[j].Hash != cite.Hash || j < 0 && !add(cite) {
				return g
			}
		}
	}

	// DX-EV-6
	for _, ref := range c.Phases {
		if !holds(func(n node) bool {
			return n.Ref == ref && slices.Contains([]string{"evidence", "vetting record", "verify result"}, n.Kind)
		}) {
			return g
		}
	}

	// DX-EV-8, as far as it needs no listing
	a, _ := g.agreement()
	g.whole = !agreed || a.Listing == c.Listing && a.Buyer == c.Buyer && a.Seller == c.Seller
	return g
}

func (c Copy) agreementRef() (Ref, bool) {
	if len(c.Cites) == 0 || c.Cites[0].Kind != "agreement" {
		return Ref{}, false
	}
	return c.Cites[0].Ref, true
}

func (g graph) agreement() (a Agreement, ok bool) {
	if len(g.nodes) > 0 && g.nodes[0].Kind == "agreement" {
		a, ok = g.nodes[0].data.(Agreement)
	}
	return a, ok
}

// listingOf is the rest of DX-EV-8.
func listingOf(c Copy, g graph, record string, listings []Entry) (l Listing, ok bool) {
	i := slices.IndexFunc(listings, func(l Entry) bool { return l.Seller == record && l.Hash == c.Listing })
	if i < 0 {
		return l, false
	}
	a, agreed := g.agreement()
	return listings[i].Listing, !agreed || a.Pipeline == listings[i].Pipeline
}
