package fake

import "github.com/signeddir/signeddir/wire/dacs"

// Ref cites an artifact at a locator, or at a logical address.
func Ref(address string, artifact dacs.Object) dacs.Object {
	return dacs.Object{"anchor": dacs.Object{"kind": "storage-program", "locator": address}, "contentHash": Hash(artifact)}
}

// Cite anchors an artifact as the agent's, and returns a reference to it.
func (n *Node) Cite(a Agent, artifact dacs.Object) dacs.Object {
	return Ref(n.Anchor(a.Owner, "cited "+Hash(artifact), artifact), artifact)
}

// Payment returns the buyer's evidence of having paid in these transactions.
func (j Job) Payment(txRefs ...any) dacs.Object {
	return j.Evidence(j.Buyer, Set("phase", "pay-dem"), Set("paymentTxRefs", txRefs), Set("paymentAmount", Price("2")))
}

// Evidence returns evidence of a delivery that went well.
func (j Job) Evidence(signer Agent, edits ...Edit) dacs.Object {
	return signer.Sign("dacs-evidence:v1:", dacs.Object{
		"evidenceVersion": "1", "jobId": j.ID, "phase": "deliver-storage-program", "outcome": "success", "observedAt": Epoch,
	}, edits...)
}

// Refund returns an amendment that pays back part of the cited payment.
func (j Job) Refund(signer Agent, payment dacs.Object, edits ...Edit) dacs.Object {
	return signer.Sign("dacs-amendment:v1:", dacs.Object{
		"amendmentVersion": "1", "jobId": j.ID, "amendsEvidenceRef": payment, "amendmentType": "partial-refund",
		"refundAmount": Price("0.5"), "reason": "Two pages were blank.", "observedAt": Epoch,
	}, edits...)
}

// Vetting returns a record that the buyer passed, on the cited verify results.
func (j Job) Vetting(signer Agent, results []any, edits ...Edit) dacs.Object {
	return signer.Sign("dacs-composite:v1:", dacs.Object{
		"recordVersion": "1", "jobId": j.ID, "evaluatedParty": j.Buyer.Claim, "overallDecision": "pass",
		"freshness": append([]any{}, results...), "dealSpecific": []any{}, "supplementary": []any{},
	}, edits...)
}

// VerifyResult returns the agent's word that it checked a domain, on the cited attestation.
func (a Agent) VerifyResult(attestation dacs.Object, edits ...Edit) dacs.Object {
	return a.Sign("dacs-verifyresult:v1:", dacs.Object{
		"resultVersion": "1", "scheme": "domain", "identifier": "buyer.example", "verifiedAt": Epoch, "decision": "pass", "attestation": attestation,
	}, edits...)
}

// Rating returns a rating of the seller.
func (j Job) Rating(rater Agent, value int, edits ...Edit) dacs.Object {
	return rater.Sign("dacs-rating:v1:", dacs.Object{
		"ratingVersion": "1", "jobId": j.ID, "rater": rater.Claim, "target": j.Seller.Claim, "targetRole": "seller", "value": value, "ratedAt": Epoch,
	}, edits...)
}

// Under returns an Edit that makes an agreement or a copy name a listing.
func Under(listing dacs.Object) Edit {
	return Set("listingRef", dacs.Object{"listingId": listing["listingId"], "version": listing["listingVersion"], "contentHash": Hash(listing)})
}

// Ends returns an Edit that gives each party's copy its outcome.
func Ends(buyer, seller string) Edit {
	return func(o dacs.Object) {
		o["outcome"] = map[any]string{"buyer": buyer, "seller": seller}[o["anchoredByRole"]]
	}
}

// AnchorDealUnder anchors a deal that is made under a listing, which it does not
// anchor. The terms, if not nil, edit the agreement, and the rest edit both copies.
func (n *Node) AnchorDealUnder(j Job, listing dacs.Object, terms Edit, edits ...Edit) (r Refs) {
	agreed := []Edit{Under(listing)}
	if terms != nil {
		agreed = append(agreed, terms)
	}
	agreement := j.Agreement(agreed...)
	at := n.Anchor(j.Buyer.Owner, j.AgreementName(), agreement)
	edits = append([]Edit{Under(listing), Set("agreementRef", Ref(at, agreement))}, edits...)
	r = n.AnchorCopies(j, j.Copy("buyer", edits...), j.Copy("seller", edits...))
	r.Agreement = at
	return r
}
