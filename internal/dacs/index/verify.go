package index

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Deal is a deal as the catalog serves it.
type Deal struct {
	dacs.Deal
	SellerFromAgreement string `json:"sellerFromAgreement,omitempty"` // empty for a declared deal

	SignatureVerified  bool `json:"signatureVerified"`  // both sides resolved
	RefsVerified       bool `json:"refsVerified"`       // and the copies name these parties, and agree
	ReputationEligible bool `json:"reputationEligible"` // always false: that needs the evidence graph

	// From the seller's copy, once both sides resolve.
	Outcome           string   `json:"outcome,omitempty"`
	SellerOutcome     string   `json:"sellerOutcome,omitempty"`
	AnchoredByRole    string   `json:"anchoredByRole,omitempty"`
	BundleContentHash string   `json:"bundleContentHash,omitempty"`
	FinalisedAt       *float64 `json:"finalisedAt,omitempty"`

	VerifiedAt int64 `json:"verifiedAt"`

	Record   string   `json:"-"` // the claim of the catalog record that holds the deal
	Evidence Evidence `json:"-"`
}

// Evidence says how a deal came by its verdict. It is stored as JSON.
type Evidence struct {
	Checks []Check `json:"checks"` // empty for an imported deal
	// The copy that each party's bindings lead to, even if the other's do not.
	BuyerCopy  string `json:"buyerCopy,omitempty"`
	SellerCopy string `json:"sellerCopy,omitempty"`
	// What resolving the two sides took.
	Reads    int64 `json:"reads"`
	Bindings int64 `json:"bindings"`
}

// Check is one step in verifying a deal. A deal always has the same steps, in
// the same order. Detail never holds free text from the chain.
type Check struct {
	Name   string `json:"name"`
	Result string `json:"result"` // Pass, Fail or Skipped
	Detail string `json:"detail,omitempty"`
}

// The results of a check. One is skipped if a check that it needs has failed.
const (
	Pass    = "pass"
	Fail    = "fail"
	Skipped = "skipped"
)

// sideSteps names the checks of one side, in order.
var sideSteps = [...]string{"signed a binding", "bindings within limits", "copy is valid and as bound", "copy is unambiguous"}

// resolution is the outcome of rules BB-5 and BB-6 for one side.
type resolution struct {
	locator string // empty if the side is indeterminate
	bundle  dacs.Bundle

	passed      int    // how many of sideSteps
	why         string // the next one failed
	unavailable bool   // the node could not be asked for some copy
	work        Work
}

func (r resolution) checks(role string) (all []Check) {
	for i, step := range sideSteps {
		c := Check{Name: role + " " + step, Result: Skipped}
		if i < r.passed {
			c.Result = Pass
		} else if i == r.passed {
			c.Result, c.Detail = Fail, r.why
		}
		all = append(all, c)
	}
	return all
}

func (r *reader) resolve(b bound, maxCopies int) (res resolution) {
	stop := func(passed int, why string) resolution {
		res.passed, res.why = passed, why
		return res
	}
	if b.overflow {
		return stop(1, "the party signed more bindings for this job and role than are kept")
	}
	var bindings []dacs.Binding
	copies := map[string]*bundleCopy{}
	for _, stored := range b.bindings {
		res.work.Bindings++
		r.count(Work{Bindings: 1})
		v, _ := dacs.Parse([]byte(stored))
		if binding, err := dacs.VerifyBinding(object(v)); err == nil && (side{binding.JobID, binding.Role, binding.Signer}) == b.side {
			bindings, copies[binding.Locator] = append(bindings, binding), nil
		}
	}
	if len(bindings) == 0 {
		return stop(0, "no binding by the party is known for this job and role")
	}
	if len(copies) > maxCopies {
		return stop(1, fmt.Sprintf("the party bound %d addresses, and at most %d are read", len(copies), maxCopies))
	}

	// Each bundle hash is represented by its first fully signed copy, or else by its first.
	groups := map[string]*bundleCopy{}
	var refusal error
	for _, binding := range bindings {
		c := copies[binding.Locator]
		if c == nil {
			c = r.readCopy(binding.Locator)
			copies[binding.Locator] = c
			res.work.Reads++
			res.unavailable = res.unavailable || c.unavailable
		}
		if err := cmp.Or(c.err, binding.Accept(c.Bundle)); err != nil {
			refusal = cmp.Or(refusal, fmt.Errorf("%s: %w", c.locator, err))
		} else if first := groups[c.Hash]; first == nil || c.SignedByAll && !first.SignedByAll {
			groups[c.Hash] = c
		}
	}
	if len(groups) == 0 {
		return stop(2, refusal.Error())
	}
	var winners []*bundleCopy
	for _, c := range groups {
		if len(groups) == 1 || c.SignedByAll {
			winners = append(winners, c)
		}
	}
	if len(winners) != 1 {
		return stop(3, fmt.Sprintf("the party bound %d different bundles, of which %d are signed by all parties", len(groups), len(winners)))
	}
	res.locator, res.bundle = winners[0].locator, winners[0].Bundle
	return stop(len(sideSteps), "")
}

type bundleCopy struct {
	dacs.Bundle
	locator     string
	err         error
	unavailable bool
}

func (r *reader) readCopy(locator string) *bundleCopy {
	program, code := r.read(locator)
	c := &bundleCopy{locator: locator, unavailable: code.Outage()}
	if program.Data == nil {
		c.err = fmt.Errorf("unreadable (%s)", cmp.Or(code, "not an object"))
		return c
	}
	r.count(Work{Bundles: 1})
	c.Bundle, c.err = dacs.VerifyBundle(program.Data)
	return c
}

func (d Deal) sides() (buyer, seller side) {
	return side{d.JobID, "buyer", d.Owners.Buyer}, side{d.JobID, "seller", d.Owners.Seller}
}

// judge returns the deal with the verdict that its two sides lead to.
func judge(in Deal, buyer, seller resolution, now int64) Deal {
	d := Deal{Deal: in.Deal, SellerFromAgreement: in.SellerFromAgreement, Record: in.Record, VerifiedAt: now}
	attributed := Check{Name: "agreement names the seller", Result: Pass}
	if d.Owners.Seller == "" {
		attributed.Result, attributed.Detail = Fail, "the buyer has no valid agreement for this job, or a name is a duplicate"
	} else if d.SellerFromAgreement == "" {
		attributed.Result, attributed.Detail = Skipped, "the deal is declared in a registration"
	}
	parties, agree := Check{Name: "copies name these parties", Result: Skipped}, Check{Name: "copies agree", Result: Skipped}

	if buyer.locator != "" && seller.locator != "" {
		s := seller.bundle
		d.BuyerBundleRef, d.SellerBundleRef, d.SignatureVerified = buyer.locator, seller.locator, true
		d.Outcome, d.SellerOutcome, d.AnchoredByRole, d.BundleContentHash, d.FinalisedAt = s.Outcome, s.Outcome, s.Role, s.Hash, &s.FinalisedAt
		parties.Result, agree.Result = Pass, Pass
		for _, c := range []dacs.Bundle{buyer.bundle, s} {
			if c.Parties["buyer"] != d.Owners.Buyer || c.Parties["seller"] != d.Record {
				parties.Result, parties.Detail = Fail, "the "+c.Role+"'s copy names another buyer or seller"
			}
		}
		if err := buyer.bundle.Reconcile(s); err != nil {
			agree.Result, agree.Detail = Fail, err.Error()
		}
		d.RefsVerified = parties.Result == Pass && agree.Result == Pass
	}
	d.Evidence = Evidence{
		Checks:    slices.Concat([]Check{attributed}, buyer.checks("buyer"), seller.checks("seller"), []Check{parties, agree}),
		BuyerCopy: buyer.locator, SellerCopy: seller.locator,
		Reads: buyer.work.Reads + seller.work.Reads, Bindings: buyer.work.Bindings + seller.work.Bindings,
	}
	return d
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

	type key struct{ record, buyer, jobID, buyerRef string }
	verified := map[key]bool{}
	for position, d := range deals {
		b, s := d.sides()
		buyer, seller := resolved[b], resolved[s]
		d = judge(d, buyer, seller, p.now)
		// An outage excuses only the side that it hit.
		if (buyer.unavailable || seller.unavailable) && (buyer.unavailable || buyer.locator != "") && (seller.unavailable || seller.locator != "") {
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

// lastVerified returns d's entry in the last catalog if that was verified.
func (p *pass) lastVerified(d Deal) Deal {
	for _, last := range p.t.catalogDeals(`job_id = ? AND buyer = ? AND record = ? AND +generation = ?`, d.JobID, d.Owners.Buyer, d.Record, p.state.generation) {
		if last.SignatureVerified && last.Owners == d.Owners {
			last.Rail, last.SellerFromAgreement = d.Rail, d.SellerFromAgreement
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
