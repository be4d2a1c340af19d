package dacs

import (
	"maps"
	"slices"
)

// A Catalog is what a pass leaves to be served (section 18). The model does not
// say in which order a real indexer serves its parts.
type Catalog struct {
	Records  []string // their claims
	Listings []Entry
	Deals    []Verdict
}

// An Entry is a listing in its seller's record.
type Entry struct {
	Listing
	Locator   string
	RevokedBy string // the locator of the verified marker, if any
}

func (p *pass) buildCatalog() {
	// DX-CAT-1, and which records lay claim to a locator.
	records, claims := map[string]bool{}, map[string][]string{}
	for _, g := range p.registrations {
		records[g.Claim] = true
		for _, locator := range g.Anchors {
			claims[locator] = append(claims[locator], g.Claim)
		}
	}
	for locator, program := range p.scanned {
		if kind, _ := classify(program); kind == "listing" {
			records[program.Owner], claims[locator] = true, append(claims[locator], program.Owner)
		}
	}
	p.deals = p.scanDeals()
	for _, d := range p.deals {
		if d.Seller != "" {
			records[d.Seller] = true
		}
	}

	listings := p.readListings(claims)
	for i, l := range listings {
		if _, hadTurn := p.out.Examined[l.Hash]; !hadTurn && p.revoked[l.Hash] == "" {
			p.turn(keep(listings, func(other Entry) bool { return other.Hash == l.Hash }))
		}
		listings[i].RevokedBy = p.revoked[l.Hash]
	}
	p.catalog = Catalog{slices.Sorted(maps.Keys(records)), listings, p.verifyDeals(listings)}
}

// readListings is DX-CAT-2 and DX-CAT-3.
func (p *pass) readListings(claims map[string][]string) (entries []Entry) {
	for _, locator := range slices.Sorted(maps.Keys(claims)) {
		program := p.read(locator)
		l, _ := program.Data.(Listing)
		fits := l.Valid && l.Seller == program.Owner
		for _, last := range p.catalog.Listings {
			if last.Locator == locator && program.Failure == Unavailable {
				l, fits = last.Listing, true
			}
		}
		if fits && slices.Contains(claims[locator], l.Seller) && (l.NotAfter == 0 || l.NotAfter >= p.now) {
			entries = append(entries, Entry{Listing: l, Locator: locator})
		}
	}
	return entries
}
