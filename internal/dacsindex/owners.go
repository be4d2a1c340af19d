package dacsindex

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
	if err := view(ctx, ix.index, func(t *txn) { entries = t.boundDeals(jobID) }); err != nil {
		return Deal{}, false, err
	}
	// The filter comes last, so that asking for a ref cannot revive an entry
	// that a better one has displaced.
	for _, d := range entries {
		switch {
		case bundleRef != "" && bundleRef != d.BuyerBundleRef && bundleRef != d.SellerBundleRef:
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

// boundDeals returns a job's catalog deals that can be trusted to name their
// parties, and its scanned deals between other parties.
func (t *txn) boundDeals(jobID string) (entries []Deal) {
	scanned := t.scannedDeals(`job_id = ?`, jobID)
	byParties := map[dacs.Owners]dacs.Deal{}
	for _, d := range scanned {
		byParties[d.Owners] = d
	}
	covered := map[dacs.Owners]bool{}
	for _, d := range t.catalogDeals(`job_id = ?`, jobID) {
		indexed, isScanned := byParties[d.Owners]
		same := func(ref, scanned, resolved string) bool { return ref == scanned || ref != "" && ref == resolved }
		asIndexed := isScanned && same(d.BuyerBundleRef, indexed.BuyerBundleRef, d.Evidence.BuyerCopy) &&
			same(d.SellerBundleRef, indexed.SellerBundleRef, d.Evidence.SellerCopy)
		if d.Record == d.Owners.Seller && (d.RefsVerified || asIndexed) && t.refsBound(d.Deal) {
			entries, covered[d.Owners] = append(entries, d), true
		}
	}
	for _, d := range scanned {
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
	err = view(ctx, ix.index, func(t *txn) {
		for _, jobID := range t.texts(`SELECT job_id FROM deals WHERE ?1 IN (buyer_ref, seller_ref)
			UNION SELECT job_id FROM catalog_deals WHERE ?1 IN (json ->> 'buyerBundleRef', json ->> 'sellerBundleRef')`, nullable(bundleRef)) {
			deals = append(deals, slices.DeleteFunc(t.boundDeals(jobID), func(d Deal) bool {
				return d.BuyerBundleRef != bundleRef && d.SellerBundleRef != bundleRef
			})...)
		}
	})
	return deals, err
}
