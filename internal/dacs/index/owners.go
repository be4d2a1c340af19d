package index

import (
	"context"
	"slices"

	"github.com/signeddir/signeddir/wire/dacs"
)

// DealOwners returns the one deal of a job whose copies are bound to its
// parties, or false if there are several, or none with a known seller. A
// bundleRef, if not empty, picks among the deals that share the jobId. It does
// not read the node.
func (ix *Indexer) DealOwners(ctx context.Context, jobID, bundleRef string) (deal Deal, ok bool, err error) {
	var entries []Deal
	err = view(ctx, ix.index, func(t *txn) {
		if bundleRef == "" {
			entries = t.boundDeals(`job_id = ?`, jobID)
		} else {
			entries = t.holders(bundleRef)
		}
	})
	if err != nil {
		return Deal{}, false, err
	}
	for _, d := range entries {
		switch {
		case d.JobID != jobID:
		case !ok:
			deal, ok = d, true
		case d.Owners != deal.Owners || d.BuyerBundleRef != deal.BuyerBundleRef || d.SellerBundleRef != deal.SellerBundleRef:
			return Deal{}, false, nil
		}
	}
	if deal.Owners.Seller == "" {
		return Deal{}, false, nil
	}
	return deal, true, nil
}

// trusted reports whether a catalog deal can be taken to name its parties
// (DX-LOOK-2). The scanned deals must be stored first.
func (t *txn) trusted(d Deal) bool {
	if d.Record != d.Owners.Seller {
		return false
	}
	same := func(ref, scanned, resolved string) bool { return ref == scanned || ref != "" && ref == resolved }
	return d.RefsVerified || slices.ContainsFunc(t.scannedDeals(`job_id = ? AND buyer = ?`, d.JobID, d.Owners.Buyer), func(s dacs.Deal) bool {
		return s.Owners == d.Owners && same(d.BuyerBundleRef, s.BuyerBundleRef, d.Evidence.BuyerCopy) && same(d.SellerBundleRef, s.SellerBundleRef, d.Evidence.SellerCopy)
	})
}

// holders returns the bound deals that hold a ref. Only a deal of the same job
// and buyer can displace one, so no other is read, however many strangers add.
func (t *txn) holders(ref string) (entries []Deal) {
	var keys [][2]string
	var key [2]string
	t.each(into{&key[0], &key[1]}, func() { keys = append(keys, key) },
		`SELECT job_id, buyer FROM deals WHERE buyer_ref = ?1 UNION ALL SELECT job_id, buyer FROM deals WHERE seller_ref = ?1
		UNION ALL SELECT job_id, buyer FROM catalog_deals WHERE trusted = 1 AND buyer_ref = ?1
		UNION SELECT job_id, buyer FROM catalog_deals WHERE trusted = 1 AND seller_ref = ?1`, nullable(ref))
	for _, key := range keys {
		entries = append(entries, t.boundDeals(`job_id = ? AND buyer = ?`, key[0], key[1])...)
	}
	// The filter comes last, so that asking for a ref cannot revive an entry
	// that a better one has displaced.
	return slices.DeleteFunc(entries, func(d Deal) bool { return d.BuyerBundleRef != ref && d.SellerBundleRef != ref })
}

// boundDeals returns, of the deals of one job that meet a condition, those in the
// catalog that can be trusted, and the scanned ones between other parties.
func (t *txn) boundDeals(where string, args ...any) (entries []Deal) {
	covered := map[dacs.Owners]bool{}
	for _, d := range t.catalogDeals(where+` AND trusted = 1`, args...) {
		if t.refsBound(d.Deal) {
			entries, covered[d.Owners] = append(entries, d), true
		}
	}
	for _, d := range t.scannedDeals(where, args...) {
		if !covered[d.Owners] && t.refsBound(d) {
			entries = append(entries, Deal{Deal: d, SellerFromAgreement: d.Owners.Seller, Record: d.Owners.Seller})
		}
	}
	return entries
}

// refsBound reports whether each ref is stored by its party, or named in a
// binding that the party signed for that role.
func (t *txn) refsBound(d dacs.Deal) bool {
	bound := func(ref, role, party string) bool {
		return t.get(into{new(int)}, `SELECT 1 WHERE EXISTS (SELECT 1 FROM artifacts WHERE locator = ?1 AND owner = ?2)
			OR EXISTS (SELECT 1 FROM bindings WHERE job_id = ?3 AND role = ?4 AND signer = ?5 AND locator = ?1)`,
			ref, dacs.CanonOwner(party), d.JobID, role, party)
	}
	return bound(d.BuyerBundleRef, "buyer", d.Owners.Buyer) && (d.SellerBundleRef == "" || bound(d.SellerBundleRef, "seller", d.Owners.Seller))
}

// DealsByRef returns the deals that hold a bundle ref which is bound to its
// party, with their checks as of the last pass. There is normally one. A deal
// that is not in the catalog has no checks until it is given to Recheck.
func (ix *Indexer) DealsByRef(ctx context.Context, bundleRef string) (deals []Deal, err error) {
	err = view(ctx, ix.index, func(t *txn) { deals = t.holders(bundleRef) })
	return deals, err
}

// DealsByJob returns the deals of a job whose refs are bound to their parties,
// the verified ones first. Anyone can reuse a job id, so there may be many.
func (ix *Indexer) DealsByJob(ctx context.Context, jobID string) (deals []Deal, err error) {
	err = view(ctx, ix.index, func(t *txn) { deals = t.boundDeals(`job_id = ?`, jobID) })
	slices.SortStableFunc(deals, func(a, b Deal) int { return byStanding(&a, &b) })
	return deals, err
}
