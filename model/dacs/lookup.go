package dacs

import "slices"

// Owners looks up the parties of a job (section 24). The bundleRef may be empty.
// The answer has no rail, and ok is false if the answer is nobody.
func (ix *Indexer) Owners(job, bundleRef string) (d Deal, ok bool) {
	// DX-LOOK-1
	bound := func(ref, role, party string) bool {
		return ref == "" || ix.scanned[ref].Owner == party ||
			slices.ContainsFunc(ix.bindings[side{job, role, party}], func(b Binding) bool { return b.Locator == ref })
	}
	eligible := func(d Deal) bool {
		return d.Job == job && bound(d.BuyerRef, "buyer", d.Buyer) && bound(d.SellerRef, "seller", d.Seller)
	}

	// DX-LOOK-2
	var fromCatalog []Deal
	scanned := keep(ix.deals, eligible)
	for _, v := range ix.catalog.Deals {
		sameParties := func(d Deal) bool { return d.Job == v.Job && d.Buyer == v.Buyer && d.Seller == v.Seller }
		asScanned := slices.ContainsFunc(ix.deals, func(d Deal) bool {
			return sameParties(d) && (v.BuyerRef == d.BuyerRef || v.BuyerRef == v.BuyerCopy) &&
				(v.SellerRef == d.SellerRef || v.SellerRef == v.SellerCopy && v.SellerCopy != "")
		})
		if eligible(v.Deal) && v.Record == v.Seller && (v.Verified || asScanned) {
			fromCatalog, scanned = append(fromCatalog, v.Deal), slices.DeleteFunc(scanned, sameParties)
		}
	}

	// DX-LOOK-3
	left := map[Deal]bool{}
	for _, candidate := range append(fromCatalog, scanned...) {
		if bundleRef == "" || bundleRef == candidate.BuyerRef || bundleRef == candidate.SellerRef {
			candidate.Rail = ""
			d, left[candidate] = candidate, true
		}
	}
	if len(left) != 1 || d.Seller == "" {
		return Deal{}, false
	}
	return d, true
}
