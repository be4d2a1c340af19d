package fake

import (
	"strings"
	"sync"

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

// Listing returns the listing that the job is made under, unless an edit says otherwise.
func (j Job) Listing() dacs.Object { return j.Seller.Listing("service") }

// listingRefs saves signing a seller's listing again for each of its artifacts.
var listingRefs sync.Map

func (j Job) listingRef() any {
	seller := [2]string{j.Seller.Claim, j.Seller.Name}
	ref, known := listingRefs.Load(seller)
	if !known {
		ref = Clone(dacs.Object{}, Under(j.Listing()))["listingRef"]
		listingRefs.Store(seller, ref)
	}
	return ref
}

func (j Job) base(members dacs.Object, edits []Edit) dacs.Object {
	hash := strings.Repeat("0", 64)
	members["jobId"] = j.ID
	members["listingRef"] = j.listingRef()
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

// Copy returns one role's copy of a completed bundle that both have signed. It
// cites the unedited agreement by its logical address.
func (j Job) Copy(role string, edits ...Edit) dacs.Object {
	return j.base(dacs.Object{
		"bundleVersion": "1", "anchoredByRole": role, "outcome": "completed", "finalisedAt": Epoch, "agreementRef": Ref(j.AgreementName(), j.Agreement()),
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

// AnchorDeal anchors all five artifacts of a deal, and its listing unless that is
// there. Without edits, which apply to the seller's copy, the deal verifies.
func (n *Node) AnchorDeal(j Job, sellerEdits ...Edit) (r Refs) {
	n.AnchorService(j)
	agreement := n.Anchor(j.Buyer.Owner, j.AgreementName(), j.Agreement())
	r = n.AnchorCopies(j, j.Copy("buyer"), j.Copy("seller", sellerEdits...))
	r.Agreement = agreement
	return r
}

// AnchorCopies anchors and binds each party's copy.
func (n *Node) AnchorCopies(j Job, buyerCopy, sellerCopy dacs.Object) (r Refs) {
	r.BuyerCopy = n.Anchor(j.Buyer.Owner, j.CopyName("buyer"), buyerCopy)
	r.SellerCopy = n.Anchor(j.Seller.Owner, j.CopyName("seller"), sellerCopy)
	r.BuyerBinding = n.Anchor(j.Buyer.Owner, "binding "+r.BuyerCopy, j.Buyer.Binding(buyerCopy, r.BuyerCopy))
	r.SellerBinding = n.Anchor(j.Seller.Owner, "binding "+r.SellerCopy, j.Seller.Binding(sellerCopy, r.SellerCopy))
	return r
}

// AnchorService anchors the job's listing, unless it is there, and returns its locator.
func (n *Node) AnchorService(j Job) string {
	locator := Locator("service of " + j.Seller.Claim)
	n.mu.Lock()
	_, stored := n.programs[locator]
	n.mu.Unlock()
	if !stored {
		n.AnchorAt(locator, j.Seller.Owner, "dacs1:listing:service", j.Listing())
	}
	return locator
}

// AnchorListing anchors a listing of either profile as the agent's.
func (n *Node) AnchorListing(a Agent, listing dacs.Object) string {
	return n.Anchor(a.Owner, "dacs1:listing:"+Hash(listing), listing)
}
