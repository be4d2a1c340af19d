package index

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// Deal is a deal as the catalog serves it.
type Deal struct {
	dacs.Deal
	SellerFromAgreement string `json:"sellerFromAgreement,omitempty"` // empty for a declared deal

	SignatureVerified bool `json:"signatureVerified"` // both sides resolved, with all that their copies cite
	RefsVerified      bool `json:"refsVerified"`      // and the copies name these parties, and agree
	// ReputationEligible is RefsVerified, except that it is false for a verdict of
	// format 1, which knew no evidence, until a pass has judged the deal again.
	ReputationEligible bool `json:"reputationEligible"`

	dacs.Result

	VerifiedAt int64 `json:"verifiedAt"`

	Record   string   `json:"-"` // the claim of the catalog record that holds the deal
	Evidence Evidence `json:"-"`
	Counted  bool     `json:"-"` // in its seller's reputation; set only in a Catalog
}

// FirstFailure returns the first check that the deal failed, or nil.
func (d Deal) FirstFailure() *Check {
	if i := slices.IndexFunc(d.Evidence.Checks, func(c Check) bool { return c.Result == Fail }); i >= 0 {
		return &d.Evidence.Checks[i]
	}
	return nil
}

// Undecided reports whether the deal is not verified, and yet has failed nothing.
func (d Deal) Undecided() bool { return !d.ReputationEligible && d.FirstFailure() == nil }

// Ending tells in words how a verified deal ended.
func (d Deal) Ending() string {
	switch c := d.Evidence.Copy(d.AnchoredByRole); {
	case d.Cancelled():
		return "Cancelled before the agreement was committed, as the listing allows"
	case c != nil:
		return c.Ending
	}
	return ending(dacs.Bundle{Role: "seller", Outcome: d.SellerOutcome}) // for an imported deal
}

// Check is one step in verifying a deal. A deal always has the same steps, in
// the same order. Detail never holds free text from the chain.
type Check struct {
	Name   string `json:"name"`
	Result string `json:"result"` // Pass, Fail, Skipped or Unknown
	Detail string `json:"detail,omitempty"`
}

// The results of a check. One is skipped if a check that it needs has not passed,
// and unknown if the node has not served what it needs.
const (
	Pass    = "pass"
	Fail    = "fail"
	Skipped = "skipped"
	Unknown = "unknown"
)

func (d Deal) sides() (buyer, seller side) {
	return side{d.JobID, "buyer", d.Owners.Buyer}, side{d.JobID, "seller", d.Owners.Seller}
}

// judge returns the deal with the verdict that its two sides lead to, once each
// has chosen for the deal's record.
func judge(in Deal, buyer, seller resolution, incomplete bool, now int64) Deal {
	d := Deal{Deal: in.Deal, SellerFromAgreement: in.SellerFromAgreement, Record: in.Record, VerifiedAt: now}
	attributed := Check{Name: "agreement names the seller", Result: Pass}
	switch {
	case d.Owners.Seller == "" && incomplete:
		attributed.Result, attributed.Detail = Unknown, notKnown
	case d.Owners.Seller == "":
		attributed.Result, attributed.Detail = Fail, "the buyer has no valid agreement for this job, or a name is a duplicate"
	case d.SellerFromAgreement == "":
		attributed.Result, attributed.Detail = Skipped, "the deal is declared in a registration"
	}
	parties, agree := Check{Name: "copies name these parties", Result: Skipped}, Check{Name: "copies agree", Result: Skipped}

	if b, s := buyer.chosen, seller.chosen; b != nil && s != nil {
		d.BuyerBundleRef, d.SellerBundleRef, d.SignatureVerified = b.locator, s.locator, true
		d.settle(buyer, seller)
		parties.Result, agree.Result = Pass, Pass
		for _, c := range []*bundleCopy{b, s} {
			if !d.namedBy(c) {
				parties.Result, parties.Detail = Fail, "the "+c.Role+"'s copy names another buyer or seller"
			}
		}
		if err := b.Reconcile(s.Bundle); err != nil {
			agree.Result, agree.Detail = Fail, err.Error()
		}
		d.RefsVerified = parties.Result == Pass && agree.Result == Pass
		d.ReputationEligible = d.RefsVerified
	}
	e := &d.Evidence
	sellers := seller.checks("seller", incomplete)
	if d.Owners.Seller == "" {
		sellers[0].Result, sellers[0].Detail = Skipped, ""
	}
	e.Checks = slices.Concat([]Check{attributed}, buyer.checks("buyer", incomplete), sellers, []Check{parties, agree})
	e.Copies = describeCopies(incomplete, buyer, seller)
	e.Reads, e.Bindings = buyer.work.Reads+seller.work.Reads, buyer.work.Bindings+seller.work.Bindings
	if buyer.chosen != nil {
		e.BuyerCopy, e.Listing = buyer.chosen.locator, buyer.listing.Anchor.Locator
	}
	if seller.chosen != nil {
		e.SellerCopy, e.Listing = seller.chosen.locator, seller.listing.Anchor.Locator
	}
	return d
}

func (d Deal) namedBy(c *bundleCopy) bool {
	return c.Parties["buyer"] == d.Owners.Buyer && c.Parties["seller"] == d.Record
}

// settle fills in the deal's result from its two resolved sides (DX-EV-10).
func (d *Deal) settle(buyer, seller resolution) {
	from := seller
	if !d.namedBy(seller.chosen) {
		from = buyer
	}
	c := from.chosen
	d.Rail, d.Result = "unknown", dacs.Result{
		Outcome: c.Outcome, SellerOutcome: c.OutcomeFor("seller"), AnchoredByRole: c.Role, BundleContentHash: c.Hash, FinalisedAt: new(c.FinalisedAt),
		Category: from.listing.Offering.Category,
		Ratings:  append([]dacs.Rating{}, c.graph.Ratings...), Payments: append([]dacs.Payment{}, c.graph.Payments...), Derived: c.graph.Derived,
	}
	if a := c.graph.Agreement; a != nil {
		d.AgreementPrice = new(a.Price)
	}
	if c.rail != "" && node.Length(c.rail) <= 256 {
		d.Rail = c.rail
	}
	var claimed *string
	for _, each := range []*bundleCopy{seller.chosen, buyer.chosen} {
		if d.namedBy(each) {
			claimed = cmp.Or(claimed, each.Cancellation)
		}
	}
	d.CancellationNeutral = new(strings.HasPrefix(c.Outcome, "aborted") && !c.Committed &&
		claimed != nil && *claimed == "pre-commit" && from.listing.Facts.Cancellation == "pre-commit")
}

// finder returns a listingFinder over some listings, of which the first that fits wins.
func finder(listings []Listing) listingFinder {
	type key struct {
		record string
		dacs.ListingRef
	}
	found := map[key]*Listing{}
	for i, l := range slices.Backward(listings) {
		found[key{l.Seller.Claim, dacs.ListingRef{ID: l.ListingID, Version: float64(l.Version), Hash: l.ContentHash}}] = &listings[i]
	}
	return func(record string, ref dacs.ListingRef) *Listing { return found[key{record, ref}] }
}

// citedListings returns the listings of the catalog being built that some copy names.
func (p *pass) citedListings(resolved map[side]resolution) []Listing {
	hashes := map[string]bool{}
	for _, r := range resolved {
		for _, c := range r.copies {
			hashes[c.Listing.Hash] = true
		}
	}
	if len(hashes) == 0 {
		return nil
	}
	return p.t.catalogListings(`generation = ? AND json ->> 'contentHash' IN (SELECT value FROM json_each(?))`,
		p.state.generation+1, p.t.marshal(slices.Sorted(maps.Keys(hashes))))
}

// catalogDeals verifies the deals and writes them to the catalog. A side is
// resolved once, however many registrations declare its deal.
func (p *pass) catalogDeals(deals []Deal) {
	resolved := map[side]resolution{}
	var sides []side
	for _, d := range deals {
		buyer, seller := d.sides()
		for _, s := range []side{buyer, seller} {
			if _, known := resolved[s]; !known {
				resolved[s], sides = resolution{}, append(sides, s)
			}
		}
	}
	for batch := range slices.Chunk(sides, 256) {
		var bounds []bound
		for _, s := range batch {
			bounds = append(bounds, p.t.bound(s))
		}
		inOrder(p, bounds, func(b bound) resolution { return p.resolve(b, p.cfg.CopiesPerSide) }, func(b bound, r resolution) { resolved[b.side] = r })
	}
	if !p.t.ok() { // and some sides have not been resolved
		return
	}

	type key struct{ record, buyer, jobID, buyerRef string }
	verified, find, incomplete := map[key]bool{}, finder(p.citedListings(resolved)), p.incomplete()
	for position, d := range deals {
		b, s := d.sides()
		buyer, seller := resolved[b].choose(d.Record, find), resolved[s].choose(d.Record, find)
		d = judge(d, buyer, seller, incomplete, p.now)
		// An outage excuses only the side that it hit.
		if (buyer.unavailable || seller.unavailable) && (buyer.unavailable || buyer.chosen != nil) && (seller.unavailable || seller.chosen != nil) {
			d = p.lastVerified(d)
		}
		if d.RefsVerified {
			byKey, byRef := key{record: d.Record, buyer: d.Owners.Buyer, jobID: d.JobID}, key{record: d.Record, buyerRef: d.BuyerBundleRef}
			if verified[byKey] || verified[byRef] {
				p.result.OmittedDeals++
				continue
			}
			verified[byKey], verified[byRef] = true, true
		}
		p.t.storeCatalogDeal(p.state.generation+1, position, d)
	}
}

// judgeAgain is Recheck's way to a verdict.
func (r *reader) judgeAgain(d Deal, c *Catalog, maxCopies int, now int64) Deal {
	var buyer, seller bound
	r.query(func(t *txn) {
		b, s := d.sides()
		buyer, seller = t.bound(b), t.bound(s)
	})
	find := func(record string, ref dacs.ListingRef) *Listing {
		l := c.Listing(record, ref.ID, strconv.FormatFloat(ref.Version, 'f', -1, 64))
		for l != nil && (l.ContentHash != ref.Hash || l.Seller.Claim != record) {
			l = l.twin
		}
		return l
	}
	return judge(d, r.resolve(buyer, maxCopies).choose(d.Record, find), r.resolve(seller, maxCopies).choose(d.Record, find), r.incomplete(), now)
}

// lastVerified returns d's entry in the last catalog if that was verified.
func (p *pass) lastVerified(d Deal) Deal {
	for _, last := range p.t.catalogDeals(`job_id = ? AND buyer = ? AND record = ? AND +generation = ?`, d.JobID, d.Owners.Buyer, d.Record, p.state.generation) {
		if last.SignatureVerified && last.Owners == d.Owners {
			last.SellerFromAgreement = d.SellerFromAgreement
			return last
		}
	}
	return d
}

func (t *txn) storeCatalogDeal(generation int64, position int, d Deal) {
	t.exec(`INSERT INTO catalog_deals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, generation, position, d.Record, d.JobID, d.Owners.Buyer,
		t.marshal(d), t.marshal(d.Evidence), d.BuyerBundleRef, d.SellerBundleRef, t.trusted(d))
}

// catalogDeals returns the catalog's deals that meet a condition, in order.
func (t *txn) catalogDeals(where string, args ...any) (all []Deal) {
	var record, deal, evidence string
	t.each(into{&record, &deal, &evidence}, func() {
		d := Deal{Record: record}
		t.unmarshal(deal, &d)
		t.unmarshal(evidence, &d.Evidence)
		all = append(all, d)
	}, `SELECT record, json, evidence FROM catalog_deals WHERE `+where+` ORDER BY position`, args...)
	return all
}
