package fake

import (
	"strings"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Job generates the artifacts of one deal.
type Job struct {
	ID            string
	Buyer, Seller Agent
}

// AgreementName returns the name under which the buyer stores the agreement.
func (j Job) AgreementName() string { return "dacs3:agreement:" + j.ID }

// CopyName returns the usual name of the copy of the "buyer" or the "seller".
func (j Job) CopyName(role string) string {
	if role == "seller" {
		return "dacs5:bundle:seller:" + j.ID
	}
	return "dacs5:bundle:" + j.ID
}

func (j Job) base(members dacs.Object, edits []Edit) dacs.Object {
	hash := strings.Repeat("0", 64)
	members["jobId"] = j.ID
	members["listingRef"] = dacs.Object{"listingId": "service", "version": 1, "contentHash": hash}
	members["parties"] = []any{
		dacs.Object{"role": "buyer", "primaryClaim": j.Buyer.Claim, "bundleHash": hash},
		dacs.Object{"role": "seller", "primaryClaim": j.Seller.Claim, "bundleHash": hash},
	}
	return Cosign(Clone(members, edits...), j.Buyer, j.Seller)
}

// Agreement returns an agreement that both parties have signed.
func (j Job) Agreement(edits ...Edit) dacs.Object {
	return j.base(dacs.Object{"agreementVersion": "1", "terms": dacs.Object{"price": Price("2"), "rail": dacs.Object{"railId": "pay-dem"}}}, edits)
}

// Copy returns one role's copy of a completed bundle that both have signed.
func (j Job) Copy(role string, edits ...Edit) dacs.Object {
	return j.base(dacs.Object{
		"bundleVersion": "1", "anchoredByRole": role, "outcome": "completed", "finalisedAt": Epoch,
		"phaseSummary": []any{dacs.Object{"index": 0, "kind": "commit-agreement", "outcome": "ok"}},
		"vetRecords":   []any{}, "settlementEvidence": []any{}, "recipeRegistryVersion": 1, "railRegistryVersion": 1,
	}, edits)
}

// Declared returns the deal as a registration declares it.
func (j Job) Declared(buyerRef, sellerRef string) dacs.Deal {
	return dacs.Deal{JobID: j.ID, Rail: "declared", BuyerBundleRef: buyerRef, SellerBundleRef: sellerRef,
		Owners: dacs.Owners{Buyer: j.Buyer.Claim, Seller: j.Seller.Claim}}
}

// Refs holds the locators of a deal's artifacts.
type Refs struct{ Agreement, BuyerCopy, SellerCopy, BuyerBinding, SellerBinding string }

// AnchorDeal anchors all five artifacts of a deal. Without edits, which apply
// to the seller's copy, the deal verifies.
func (n *Node) AnchorDeal(j Job, sellerEdits ...Edit) (r Refs) {
	buyerCopy, sellerCopy := j.Copy("buyer"), j.Copy("seller", sellerEdits...)
	r.Agreement = n.Anchor(j.Buyer.Owner, j.AgreementName(), j.Agreement())
	r.BuyerCopy = n.Anchor(j.Buyer.Owner, j.CopyName("buyer"), buyerCopy)
	r.SellerCopy = n.Anchor(j.Seller.Owner, j.CopyName("seller"), sellerCopy)
	r.BuyerBinding = n.Anchor(j.Buyer.Owner, "binding "+r.BuyerCopy, j.Buyer.Binding(buyerCopy, r.BuyerCopy))
	r.SellerBinding = n.Anchor(j.Seller.Owner, "binding "+r.SellerCopy, j.Seller.Binding(sellerCopy, r.SellerCopy))
	return r
}

// AnchorListing anchors a listing of either profile as the agent's.
func (n *Node) AnchorListing(a Agent, listing dacs.Object) string {
	return n.Anchor(a.Owner, "dacs1:listing:"+Hash(listing), listing)
}
