package main

import "strings"

type reputationCase struct {
	Name   string   `json:"name"`
	Rules  []string `json:"rules"`
	Now    int64    `json:"now"`
	Deals  list     `json:"deals"`
	Expect object   `json:"expect"`
}

// done returns a completed deal for 1 DEM, with changes.
func done(job string, changes ...any) object {
	return with(object{
		"jobId": job, "owners": object{"buyer": buyer.claim(), "seller": seller.claim()}, "sellerOutcome": "completed", "finalisedAt": t0,
		"agreementPrice": price("1"), "ratings": list{}, "settlementTxIds": list{}, "cancellationNeutral": false,
	}, changes...)
}

func stars(by party, value, at int, hash string) object {
	return object{"rater": by.claim(), "target": seller.claim(), "targetRole": "seller", "value": value, "ratedAt": at, "contentHash": hash}
}

func paidBy(id string, at int) object { return object{"id": id, "observedAt": at, "phaseIndex": 0} }

func reputationCases() (all []reputationCase) {
	add := func(name, rule string, expect object, deals ...any) {
		all = append(all, reputationCase{name, []string{rule}, t0, append(list{}, deals...), expect})
	}
	ended := func(outcome string) object { return done(outcome, "sellerOutcome", outcome) }
	volume := func(currency, amount string, count int) object {
		return object{"currency": currency, "amount": amount, "count": count}
	}

	add("the window has both of its ends", "DX-REP-1", object{"counted": list{0, 1}},
		done("a"), done("b", "finalisedAt", 0), done("c", "finalisedAt", t0+1), done("d", "finalisedAt", -1))
	paid := func(job string, payments ...any) object { return done(job, "settlementTxIds", payments) }
	add("a payment belongs to the deal that observed it first", "DX-REP-1", object{"counted": list{1}}, paid("a", paidBy("x", 2)), paid("b", paidBy("x", 1)))
	add("a derived id counts like any other", "DX-REP-1", object{"counted": list{1}}, done("a", "derivedTxIds", list{paidBy("x", 2)}), paid("b", paidBy("x", 1)))
	add("then to the lower job", "DX-REP-1", object{"counted": list{1}}, paid("b", paidBy("x", 1)), paid("a", paidBy("x", 1)))
	add("then to the earlier deal", "DX-REP-1", object{"counted": list{0}}, paid("a", paidBy("x", 1)), paid("a", paidBy("x", 1)))
	add("a deal that is dropped keeps its other payment", "DX-REP-1", object{"counted": list{0}},
		paid("a", paidBy("x", 1)), paid("b", paidBy("x", 2), paidBy("y", 1)), paid("c", paidBy("y", 2)))
	add("a deal's earliest observation counts", "DX-REP-1", object{"counted": list{0}}, paid("a", paidBy("x", 3), paidBy("x", 1)), paid("b", paidBy("x", 2)))
	add("a deal outside the window holds no payment", "DX-REP-1", object{"counted": list{1}}, with(paid("a", paidBy("x", 1)), "finalisedAt", t0+1), paid("b", paidBy("x", 2)))

	rates := func(completion, adjusted, fault any) object {
		return object{"completionRate": completion, "counterpartyAdjustedCompletionRate": adjusted, "counterpartyFaultRate": fault}
	}
	add("no deals", "DX-REP-2", with(rates(nil, nil, nil), "averageSellerRating", nil, "volumes", list{}))
	add("every outcome", "DX-REP-2", rates(1.0/5, 1.0/3, 2.0/5),
		ended("completed"), ended("failed-substrate"), ended("failed-perm"), ended("failed-counterparty"), ended("aborted-by-self"), ended("aborted-by-other"))
	add("a cancellation is nobody's fault", "DX-REP-2", rates(1, 1, 0), done("a"), with(ended("aborted-by-other"), "cancellationNeutral", true))
	add("only the buyer's faults", "DX-REP-2", rates(0, nil, 1), ended("failed-counterparty"))

	rated := func(job string, ratings ...any) object { return done(job, "ratings", ratings) }
	mean := func(v any) object { return object{"averageSellerRating": v} }
	add("each job and rater counts", "DX-REP-3", mean(8.0/3), rated("a", stars(buyer, 5, 1, "1"), stars(third, 2, 1, "2")), rated("b", stars(buyer, 1, 1, "3")))
	add("the later rating counts", "DX-REP-3", mean(2), rated("a", stars(buyer, 2, 2, "1"), stars(buyer, 5, 1, "2")))
	add("then the higher hash", "DX-REP-3", mean(5), rated("a", stars(buyer, 2, 1, "1"), stars(buyer, 5, 1, "3"), stars(buyer, 1, 1, "2")))
	add("the seller's own ratings do not count", "DX-REP-3", mean(nil),
		rated("a", stars(seller, 5, 1, "1"), with(stars(seller, 1, 1, "2"), "target", buyer.claim(), "targetRole", "buyer")))

	priced := func(amount, currency string) object {
		return done(amount+currency, "agreementPrice", object{"amount": amount, "currency": currency})
	}
	volumes := func(v ...any) object { return object{"volumes": v} }
	add("tenths add exactly", "DX-REP-4", volumes(volume("DEM", "0.3", 2)), priced("0.1", "DEM"), priced("0.2", "DEM"))
	add("a carry leaves no zeros after the point, and keeps those before it", "DX-REP-4", volumes(volume("DEM", "100", 2)), priced("99.95", "DEM"), priced("0.05", "DEM"))
	add("more digits than binary64 holds", "DX-REP-4", volumes(volume("DEM", "1"+strings.Repeat("0", 30)+"."+strings.Repeat("0", 29)+"1", 3)),
		priced(strings.Repeat("9", 30), "DEM"), priced("0."+strings.Repeat("0", 29)+"1", "DEM"), priced("1", "DEM"))
	add("currencies go by their bytes", "DX-REP-4", volumes(volume("USDC", "2", 1), volume("dem", "1", 1), volume("\uff5e", "4", 1), volume("\U0001f600", "3", 1)),
		priced("1", "dem"), priced("2", "USDC"), priced("3", "\U0001f600"), priced("4", "\uff5e"))
	add("only completed deals have volume", "DX-REP-4", volumes(volume("DEM", "1", 1)), done("a"), ended("failed-counterparty"))
	return all
}
