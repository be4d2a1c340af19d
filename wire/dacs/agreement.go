package dacs

import "cmp"

// Agreement is what a verified agreement says of a deal.
type Agreement struct {
	JobID         string
	Buyer, Seller string // claims; both have signed
	Rail          string // "unknown" if the agreement names none
	Price         Price  // zero in a legacy agreement

	commit  string // the kind of step that makes such an agreement
	payouts []any
}

// A Price has an amount in decimal digits, to be added exactly.
type Price struct {
	Amount   string `json:"amount"`
	Currency string `json:"currency"`
}

const commitPlain, commitPayeeBound = "commit-agreement", "commit-payee-bound-agreement"

// VerifyAgreement checks a plain, payee-bound or legacy agreement. Every
// signature must verify, and the buyer's and seller's must be among them.
func VerifyAgreement(o Object) (Agreement, error) {
	r := &rules{kind: "agreement"}
	terms, price := obj(o["terms"]), obj(o["price"])
	a := Agreement{
		JobID: str(o["jobId"]),
		Rail:  cmp.Or(str(obj(terms["rail"])["railId"]), str(price["rail"]), str(obj(terms["price"])["rail"]), "unknown"),
	}
	domain := "dacs-agreement:v1:"
	switch plain, payee := has(o, "agreementVersion"), has(o, "payeeBoundAgreementVersion"); {
	case !plain && !payee:
		r.need(allStrings(o, "jobId", "pattern", "buyer", "seller", "listingRef", "expiresAt") &&
			allStrings(price, "amount", "asset", "rail") && is[float64](price["decimals"]) &&
			allStrings(obj(o["delivery"]), "phase", "format"), "it has no version member, and is not a legacy agreement")
		a.Buyer, a.Seller = claimOf(o["buyer"]), claimOf(o["seller"])
	case plain && payee:
		r.need(false, "it has both version members")
	default:
		r.need(o["agreementVersion"] == "1" || o["payeeBoundAgreementVersion"] == "1", `its version is not "1"`)
		r.need(is[string](o["jobId"]) && is[Object](o["listingRef"]), "it needs a jobId and a listingRef")
		r.need(isPrice(terms["price"]), "terms.price is not a price")
		a.Price, a.commit = Price{str(obj(terms["price"])["amount"]), str(obj(terms["price"])["currency"])}, commitPlain
		if payee {
			domain, a.commit, a.payouts = "dacs-payee-bound-agreement:v1:", commitPayeeBound, arr(terms["payoutBindings"])
			r.need(every(terms["payoutBindings"], isPayout), "terms.payoutBindings is malformed")
		} else {
			r.need(!has(terms, "payoutBindings"), "only a payee-bound agreement has terms.payoutBindings")
		}
		a.Buyer, a.Seller = soleParty(r, o, "buyer"), soleParty(r, o, "seller")
	}
	r.need(!has(o, "signature"), "it has a signature member")

	message := domain + r.hash(o)
	signed := map[string]bool{}
	for _, v := range arr(o["signatures"]) {
		signer := cmp.Or(claimOf(obj(v)["party"]), claimOf(obj(v)["signer"]))
		signed[signer] = r.err == nil && r.need(verifyEntry(embeddedKey(signer), message, obj(v)), "a signature does not verify")
	}
	if !r.need(signed[a.Buyer] && signed[a.Seller], "buyer and seller have not both signed") {
		return Agreement{}, r.err
	}
	return a, nil
}

func isPayout(v any) bool {
	return str(obj(v)["railId"]) != "" && str(obj(v)["payeeAddress"]) != "" && isInteger(obj(v)["phaseIndex"], 0)
}

func soleParty(r *rules, o Object, role string) (claim string) {
	n := 0
	for _, v := range arr(o["parties"]) {
		if obj(v)["role"] == role {
			n, claim = n+1, claimOf(obj(v)["primaryClaim"])
		}
	}
	r.need(n == 1, "parties must have exactly one "+role)
	return claim
}
