package dacs

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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
	// Once both sides resolve, the kinds and locators in the chosen copy's graph, and its result.
	Graph  string
	Result *Result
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
		if !p.duplicate(buyer, "dacs3:agreement:"+job) && !p.duplicate(buyer, "dacs5:bundle:"+job) {
			a, unavailable := p.attribute(d)
			if a.Valid {
				d.Seller, d.Rail = a.Seller, a.Rail
			}
			for _, last := range p.deals {
				if last.Job == job && last.Buyer == buyer && unavailable {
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

// attribute looks for a deal's agreement by its name, and then through the
// buyer's copy. What it returns is valid only if it gives the deal a seller.
func (p *pass) attribute(d Deal) (_ Agreement, unavailable bool) {
	suits := func(a Agreement) bool { return a.Valid && a.Job == d.Job && a.Buyer == d.Buyer }
	if at, _ := p.Locate(d.Buyer, "dacs3:agreement:"+d.Job); at != "" {
		program := p.read(at)
		if a, _ := program.Data.(Agreement); suits(a) || program.Failure == Unavailable {
			return a, program.Failure == Unavailable
		}
	}
	program := p.read(d.BuyerRef)
	c, _ := program.Data.(Copy)
	if !c.Valid || c.Job != d.Job || c.Buyer != d.Buyer {
		return Agreement{}, program.Failure == Unavailable
	}
	ref, agreed := c.agreementRef()
	if !agreed {
		return Agreement{Seller: c.Seller, Rail: "unknown", Valid: c.SignedByAll && strings.HasPrefix(c.Outcome, "aborted")}, false
	}
	_, program = p.fetch(c, ref)
	a, _ := program.Data.(Agreement)
	a.Valid = suits(a) && a.Hash == ref.Hash
	return a, program.Failure == Unavailable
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

func (p *pass) verifyDeals(listings []Entry) (all []Verdict) {
	resolved := map[side]resolution{}
	once := func(s side) resolution { // DX-BIND-2
		if _, done := resolved[s]; !done {
			resolved[s] = p.resolve(s)
		}
		return resolved[s]
	}
	for _, v := range p.recordedDeals() {
		b, s := once(side{v.Job, "buyer", v.Buyer}), once(side{v.Job, "seller", v.Seller})
		buyer, seller := b.choose(v.Record, listings), s.choose(v.Record, listings)
		v.BuyerCopy, v.SellerCopy = buyer.locator, seller.locator
		v.Reads, v.Bindings = b.reads+s.reads, b.bindings+s.bindings

		// DX-DEAL-5
		if buyer.locator != "" && seller.locator != "" {
			v.SignatureVerified, v.BuyerRef, v.SellerRef = true, buyer.locator, seller.locator
			v.Verified = v.namedBy(buyer.Copy) && v.namedBy(seller.Copy) && agree(buyer.Copy, seller.Copy)
			v.settle(buyer, seller, listings)
		}

		// DX-DEAL-6
		i := slices.IndexFunc(p.catalog.Deals, func(last Verdict) bool {
			return last.SignatureVerified && last.Record == v.Record && last.Job == v.Job && last.Buyer == v.Buyer && last.Seller == v.Seller
		})
		if i >= 0 && (b.unavailable || s.unavailable) && (b.unavailable || buyer.locator != "") && (s.unavailable || seller.locator != "") {
			last := p.catalog.Deals[i]
			last.Declared = v.Declared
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

func (v Verdict) namedBy(c Copy) bool { return c.Buyer == v.Buyer && c.Seller == v.Record }

// settle is DX-EV-10.
func (v *Verdict) settle(buyer, seller boundCopy, listings []Entry) {
	c, outcome := seller, seller.Outcome
	if !v.namedBy(seller.Copy) {
		c, outcome = buyer, opposite(buyer.Outcome)
	}
	l, _ := listingOf(c.Copy, c.graph, v.Record, listings)
	a, agreed := c.agreement()
	v.Rail = map[bool]string{true: a.Rail, false: "unknown"}[agreed]
	v.Result = &Result{
		SellerOutcome: outcome, FinalisedAt: c.FinalisedAt, Category: l.Category, Price: a.Price,
		Neutral: strings.HasPrefix(outcome, "aborted") && c.Cancelled && l.Cancellable,
	}
	var parts []string
	for _, n := range c.nodes {
		parts = append(parts, n.Kind+" "+n.locator)
		switch cited, _ := n.data.(*Cited); n.Kind {
		case "evidence":
			v.Result.Payments = append(v.Result.Payments, cited.Payments...)
		case "rating":
			v.Result.Ratings = append(v.Result.Ratings, cited.Rating)
		}
	}
	v.Graph = strings.Join(parts, ", ")
}

// agree is DX-ART-6, for plain copies.
func agree(a, b Copy) bool { return a.Story == b.Story && a.Outcome == opposite(b.Outcome) }

func opposite(outcome string) string {
	return cmp.Or(map[string]string{
		"failed-perm": "failed-counterparty", "failed-counterparty": "failed-perm",
		"aborted-by-self": "aborted-by-other", "aborted-by-other": "aborted-by-self",
	}[outcome], outcome)
}
