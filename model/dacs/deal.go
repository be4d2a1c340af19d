package dacs

import (
	"maps"
	"slices"
)

// A Deal names a job's parties and their copies (section 20). Seller and
// SellerRef are empty while they are unknown.
type Deal struct {
	Job, Rail           string
	Buyer, Seller       string
	BuyerRef, SellerRef string
}

// A Verdict is a deal in the catalog.
type Verdict struct {
	Deal
	Record                      string
	Declared                    bool
	SignatureVerified, Verified bool
	BuyerCopy, SellerCopy       string // where each side resolved, if it did
	Reads, Bindings             int    // what resolving the two sides took
}

// lowestCopy returns the lowest of an owner's copies for a job and role whose
// name is not a duplicate, if any.
func (p *pass) lowestCopy(owner, job, role string) string {
	for _, locator := range slices.Sorted(maps.Keys(p.scanned)) {
		program := p.scanned[locator]
		if kind, j := classify(program); kind == role && j == job && program.Owner == owner && !p.duplicate(owner, program.Name) {
			return locator
		}
	}
	return ""
}

func (p *pass) scanDeals() (deals []Deal) {
	for _, locator := range slices.Sorted(maps.Keys(p.scanned)) {
		// DX-DEAL-1
		buyer := p.scanned[locator].Owner
		kind, job := classify(p.scanned[locator])
		if kind != "buyer" || job == "" || locator != p.lowestCopy(buyer, job, "buyer") {
			continue
		}
		d := Deal{Job: job, Rail: "unknown", Buyer: buyer, BuyerRef: locator}

		// DX-DEAL-2
		if at, _ := p.Locate(buyer, "dacs3:agreement:"+job); at != "" && !p.duplicate(buyer, "dacs5:bundle:"+job) {
			program := p.read(at)
			if a, _ := program.Data.(Agreement); a.Valid && a.Job == job && a.Buyer == buyer {
				d.Seller, d.Rail = a.Seller, a.Rail
			}
			for _, last := range p.deals {
				if last.Job == job && last.Buyer == buyer && program.Failure == Unavailable {
					d.Seller, d.Rail = last.Seller, last.Rail
				}
			}
		}

		// DX-DEAL-3
		if d.Seller != "" {
			d.SellerRef = p.lowestCopy(d.Seller, job, "seller")
		}
		deals = append(deals, d)
	}
	return deals
}

// recordedDeals is DX-DEAL-4.
func (p *pass) recordedDeals() (all []Verdict) {
	scanned := keep(p.deals, func(d Deal) bool { return d.Seller != "" })
	for _, g := range p.registrations {
		if !g.OwnerSigned { // DX-REG-1
			continue
		}
		for _, declared := range g.Deals {
			scanned = slices.DeleteFunc(scanned, func(d Deal) bool { return d.Seller == g.Claim && d.Buyer == declared.Buyer && d.Job == declared.Job })
			all = append(all, Verdict{Deal: declared, Record: g.Claim, Declared: true})
		}
	}
	for _, d := range scanned {
		all = append(all, Verdict{Deal: d, Record: d.Seller})
	}
	return all
}

func (p *pass) verifyDeals() (all []Verdict) {
	resolved := map[side]resolution{}
	once := func(s side) resolution { // DX-BIND-2
		if _, done := resolved[s]; !done {
			resolved[s] = p.resolve(s)
		}
		return resolved[s]
	}
	for _, v := range p.recordedDeals() {
		buyer, seller := once(side{v.Job, "buyer", v.Buyer}), once(side{v.Job, "seller", v.Seller})
		v.BuyerCopy, v.SellerCopy = buyer.locator, seller.locator
		v.Reads, v.Bindings = buyer.reads+seller.reads, buyer.bindings+seller.bindings

		// DX-DEAL-5
		if buyer.locator != "" && seller.locator != "" {
			names := func(c Copy) bool { return c.Buyer == v.Buyer && c.Seller == v.Record }
			v.SignatureVerified, v.BuyerRef, v.SellerRef = true, buyer.locator, seller.locator
			v.Verified = names(buyer.Copy) && names(seller.Copy) && agree(buyer.Copy, seller.Copy)
		}

		// DX-DEAL-6
		excused := func(r resolution) bool { return r.locator != "" || r.unavailable }
		i := slices.IndexFunc(p.catalog.Deals, func(last Verdict) bool {
			return last.SignatureVerified && last.Record == v.Record && last.Job == v.Job && last.Buyer == v.Buyer && last.Seller == v.Seller
		})
		if i >= 0 && (buyer.unavailable || seller.unavailable) && excused(buyer) && excused(seller) {
			last := p.catalog.Deals[i]
			last.Rail, last.Declared = v.Rail, v.Declared
			v = last
		}

		if !v.Verified || !slices.ContainsFunc(all, func(earlier Verdict) bool {
			return earlier.Verified && earlier.Record == v.Record && (earlier.Buyer == v.Buyer && earlier.Job == v.Job || earlier.BuyerRef == v.BuyerRef)
		}) {
			all = append(all, v)
		}
	}
	return all
}

// agree is DX-ART-6.
func agree(a, b Copy) bool {
	swapped, ok := map[string]string{
		"failed-perm": "failed-counterparty", "failed-counterparty": "failed-perm",
		"aborted-by-self": "aborted-by-other", "aborted-by-other": "aborted-by-self",
	}[b.Outcome]
	if !ok {
		swapped = b.Outcome
	}
	return a.Story == b.Story && a.Outcome == swapped
}
