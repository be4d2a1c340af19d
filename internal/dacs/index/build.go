package index

import "github.com/signeddir/signeddir/wire/dacs"

// plan lists what the next catalog may hold, in catalog order.
type plan struct {
	sellers  []Seller
	byClaim  map[string]int // the index in sellers
	locators []string       // of listings, without repeats
	claims   map[string][]listingClaim
	nClaims  int
	deals    []Deal
}

// listingClaim is a record's claim to the listing at some locator.
type listingClaim struct {
	record   string
	position int
}

func (pl *plan) addSeller(s Seller) {
	pl.byClaim[s.Claim] = len(pl.sellers)
	pl.sellers = append(pl.sellers, s)
}

// anonymous names a seller who has signed no name.
func anonymous(claim string) string { return "agent " + claim[max(0, len(claim)-8):] }

func (pl *plan) discover(claim string) {
	if _, known := pl.byClaim[claim]; !known {
		pl.addSeller(Seller{Claim: claim, DisplayName: anonymous(claim), Discovered: true})
	}
}

func (pl *plan) addListing(record, locator string) {
	if pl.claims[locator] == nil {
		pl.locators = append(pl.locators, locator)
	}
	for _, c := range pl.claims[locator] {
		if c.record == record {
			return
		}
	}
	pl.nClaims++
	pl.claims[locator] = append(pl.claims[locator], listingClaim{record, pl.nClaims})
}

func (p *pass) buildCatalog(pl *plan, declared []Deal) {
	var locator, owner string
	p.t.each(into{&locator, &owner}, func() {
		if claim := dacs.OwnerClaim(owner); claim != "" {
			pl.discover(claim)
			pl.addListing(claim, locator)
		}
	}, `SELECT locator, coalesce(owner, '') FROM artifacts INDEXED BY artifacts_listings WHERE kind = 'listing' ORDER BY seen, locator`)
	pl.addDeals(declared, p.scanDeals())

	p.examineQueues(p.catalogListings(pl))
	p.t.dropUnclaimedRefusals(pl)
	p.t.noteMarkers()
	p.catalogDeals(pl.deals)

	p.t.exec(`DELETE FROM catalog_sellers`)
	for position, s := range pl.sellers {
		p.t.storeSeller(position, s)
	}
	p.t.exec(`DELETE FROM catalog_listings WHERE generation <= ?`, p.state.generation)
	p.t.exec(`DELETE FROM catalog_deals WHERE generation <= ?`, p.state.generation)
	p.state.generation++
	p.result.Sellers = len(pl.sellers)
}

func (t *txn) storeSeller(position int, s Seller) int64 {
	return t.exec(`INSERT OR IGNORE INTO catalog_sellers VALUES (?, ?, ?, ?, ?)`, position, s.Claim, s.DisplayName, s.Discovered, s.OwnerRegistered)
}

// addDeals merges declared and scanned deals. Where a record has both for one
// key, the declared one stands.
func (pl *plan) addDeals(declared []Deal, scanned []dacs.Deal) {
	type key struct{ record, buyer, jobID string }
	overridden := map[key]bool{}
	for _, d := range declared {
		pl.deals, overridden[key{d.Record, d.Owners.Buyer, d.JobID}] = append(pl.deals, d), true
	}
	for _, d := range scanned {
		if seller := d.Owners.Seller; seller != "" && !overridden[key{seller, d.Owners.Buyer, d.JobID}] {
			pl.discover(seller)
			pl.deals = append(pl.deals, Deal{Deal: d, SellerFromAgreement: seller, Record: seller})
		}
	}
}

// listingRead is a listing as the node last served it.
type listingRead struct {
	Listing
	verified           dacs.Listing
	owner              string
	valid, unavailable bool
	refusal            error // if it was read, and is invalid
}

func (p *pass) readListing(locator string) listingRead {
	program, code := p.read(locator)
	if program.Data == nil {
		return listingRead{unavailable: code.Outage()}
	}
	p.count(Work{Listings: 1})
	l, err := dacs.VerifyListing(program.Data)
	if err != nil {
		return listingRead{refusal: err}
	}
	return listingRead{Listing: summarize(program.Data, l, locator, p.now), verified: l, owner: program.Owner, valid: true}
}

// catalogListings reads each listing once, however many records claim it, and
// writes it to the record of its seller. It returns those that it wrote.
func (p *pass) catalogListings(pl *plan) (written []dacs.Listing) {
	inOrder(p, pl.locators, p.readListing, func(locator string, r listingRead) {
		var last []Listing
		if r.unavailable {
			last = p.t.catalogListings(`generation = ? AND locator = ?`, p.state.generation, locator)
		}
		for _, c := range pl.claims[locator] {
			var l Listing
			switch {
			case r.valid && p.belongs(r, locator, c.record):
				l = r.Listing
			case len(last) == 1 && last[0].Seller.Claim == c.record:
				l = last[0]
			default:
				if r.refusal != nil {
					p.refuse(locator, c.record, listingInvalid, r.refusal)
				}
				continue
			}
			if l.notAfter != nil && *l.notAfter < float64(p.now) {
				p.refuse(locator, c.record, listingExpired, errExpired)
				continue
			}
			p.t.exec(`DELETE FROM listing_rejections WHERE locator = ? AND registration_claim = ?`, locator, c.record)
			p.t.storeListing(p.state.generation+1, c.position, l)
			// Without its signer, which an import may lack, valid markers would be rejected.
			if l.signer != "" {
				written = append(written, l.identify())
			}
		}
	})
	return written
}

// belongs reports whether a listing may stand in a record, and notes why not.
func (p *pass) belongs(r listingRead, locator, record string) bool {
	var reason string
	switch {
	case r.verified.Seller != record:
		reason = "SELLER_CLAIM_BINDING"
	case r.owner != dacs.CanonOwner(record):
		reason = "OWNER_CLAIM_BINDING"
	default:
		return true
	}
	p.refuse(locator, record, reason, nil)
	return false
}
