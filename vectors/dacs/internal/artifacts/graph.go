package main

import (
	"fmt"
	"strings"
)

type graphCase struct {
	Name     string            `json:"name"`
	Rules    []string          `json:"rules"`
	Failure  string            `json:"failure,omitempty"`
	Expect   object            `json:"expect,omitempty"`
	Copy     object            `json:"copy"`
	Listing  object            `json:"listing"`
	Programs map[string]object `json:"programs"`
	Logical  map[string]string `json:"logical,omitempty"`
}

// missing is the class of failure of a reference that leads nowhere.
const missing = "missing"

// A deal builds one case. It starts as a copy that cites a sound agreement.
type deal struct{ graphCase }

// put stores an artifact at the locator of a label, and returns a reference.
func (d *deal) put(label string, o object) object {
	d.Programs[locator(label)] = o
	return object{"anchor": object{"kind": "storage-program", "locator": locator(label)}, "contentHash": hash(o)}
}

func (d *deal) set(changes ...any) { d.Copy = with(d.Copy, changes...) }

func (d *deal) agree(changes ...any) {
	o := with(object{
		"agreementVersion": "1", "jobId": "job-1", "listingRef": d.Copy["listingRef"], "parties": bundle["parties"], "terms": object{"price": price("2")},
	}, changes...)
	domain := agreementDomain
	if o["agreementVersion"] == nil {
		domain = payeeDomain
	}
	d.set("agreementRef", d.put("agreement", cosign(domain, o, buyer, seller, third)))
}

// payeeBound makes the listing and the agreement payee-bound, with payouts at these positions.
func (d *deal) payeeBound(rail string, positions ...int) {
	d.Listing = signListing(with(listing, "pipeline.1.kind", "commit-payee-bound-agreement"))
	d.set("listingRef.contentHash", hash(d.Listing))
	payouts := list{}
	for _, i := range positions {
		payouts = append(payouts, object{"railId": rail, "phaseIndex": i, "payeeAddress": "0x1"})
	}
	d.agree("agreementVersion", absent, "payeeBoundAgreementVersion", "1", "terms.payoutBindings", payouts)
}

// holds states the graph, by pairs of a kind and a label, after the agreement.
func (d *deal) holds(pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		d.Expect["graph"] = append(d.Expect["graph"].(list), object{"kind": pairs[i], "locator": locator(pairs[i+1])})
	}
}

func evidence(by party, changes ...any) object {
	return by.sign("dacs-evidence:v1:", with(object{"evidenceVersion": "1", "jobId": "job-1", "phase": "pay-dem", "outcome": "success", "observedAt": t0}, changes...))
}

func amendment(by party, amended object, changes ...any) object {
	return by.sign("dacs-amendment:v1:", with(object{
		"amendmentVersion": "1", "jobId": "job-1", "amendsEvidenceRef": amended, "amendmentType": "refund", "refundAmount": price("2"), "reason": "late", "observedAt": t0,
	}, changes...))
}

func vetting(changes ...any) object {
	return third.sign("dacs-composite:v1:", with(object{
		"recordVersion": "1", "jobId": "job-1", "evaluatedParty": buyer.claim(), "overallDecision": "pass", "freshness": list{}, "dealSpecific": list{}, "supplementary": list{},
	}, changes...))
}

func result(attestation object, changes ...any) object {
	return third.sign("dacs-verifyresult:v1:", with(object{
		"resultVersion": "1", "scheme": "domain", "identifier": "example.org", "verifiedAt": t0, "decision": "fail", "attestation": attestation,
	}, changes...))
}

func rating(by party, changes ...any) object {
	return by.sign("dacs-rating:v1:", with(object{
		"ratingVersion": "1", "jobId": "job-1", "rater": by.claim(), "target": seller.claim(), "targetRole": "seller", "value": 5, "ratedAt": t0,
	}, changes...))
}

func signal(changes ...any) object {
	return with(object{"source": "external", "signalType": "score", "value": 7, "observedAt": t0}, changes...)
}

type graphSuite struct {
	cases []graphCase
	rule  string
}

func (s *graphSuite) add(name, failure string, build func(*deal)) {
	d := &deal{graphCase{Name: name, Rules: []string{s.rule}, Failure: failure, Copy: bundle, Listing: signListing(listing), Programs: map[string]object{}}}
	d.Expect = object{"graph": list{}, "payments": list{}}
	d.agree()
	d.holds("agreement", "agreement")
	build(d)
	d.Copy = signCopy(d.Copy)
	if failure != "" {
		d.Expect = nil
	}
	s.cases = append(s.cases, d.graphCase)
}

// citing adds a case whose copy lists one artifact in a member.
func (s *graphSuite) citing(name, failure, member string, o object) {
	s.add(name, failure, func(d *deal) {
		d.set(member, list{d.put("cited", o)})
		d.holds(map[string]string{"settlementEvidence": "evidence", "vetRecords": "vetting record", "ratingRefs": "rating"}[member], "cited")
	})
}

func graphCases() []graphCase {
	var s graphSuite
	for _, add := range []func(){s.references, s.kinds, s.lists, s.nested, s.bounds, s.listings, s.payments} {
		add()
	}
	return s.cases
}

func (s *graphSuite) references() {
	s.rule = "DX-EV-1"
	s.add("an agreement alone", "", func(*deal) {})
	s.add("a hash with a prefix and capitals", "", func(d *deal) {
		d.set("agreementRef.contentHash", "SHA256-"+strings.ToUpper(hash(d.Programs[locator("agreement")])))
	})
	s.add("a null reference", shape, func(d *deal) { d.set("outcome", "aborted-by-self", "agreementRef", nil) })
	s.add("a reference to IPFS", shape, func(d *deal) { d.set("agreementRef.anchor.kind", "ipfs") })
	s.add("a reference to nothing", missing, func(d *deal) { clear(d.Programs) })
	s.add("another hash", mismatch, func(d *deal) { d.set("agreementRef.contentHash", sha(nil)) })
	s.add("an attestation, by its hash with its signature", "", func(d *deal) {
		signed := object{"assertion": "mine", "signature": "ab"}
		d.set("settlementEvidence", list{d.put("e", evidence(buyer, "attestationRef", with(d.put("a", signed), "contentHash", sha(encode(signed)))))})
		d.holds("evidence", "e", "attestation", "a")
	})
	s.add("evidence, by its hash with its signature", mismatch, func(d *deal) {
		d.set("settlementEvidence", list{with(d.put("e", evidence(buyer)), "contentHash", sha(encode(evidence(buyer))))})
	})
	s.rule = "DX-EV-2"
	logical := func(d *deal) {
		d.set("agreementRef.anchor.locator", "dacs3:agreement:job-1")
		d.Logical = map[string]string{"dacs3:agreement:job-1": locator("agreement")}
	}
	s.add("a logical address", "", logical)
	s.add("a logical address that leads to other content", mismatch, func(d *deal) { logical(d); d.set("agreementRef.contentHash", sha(nil)) })
}

func (s *graphSuite) kinds() {
	s.rule = "DX-EV-3"
	forged := func(o object) object { return with(o, "signature.value", third.signature("")) }
	s.citing("evidence of a failure", "", "settlementEvidence", evidence(seller, "outcome", "failure"))
	s.citing("forged evidence", signature, "settlementEvidence", forged(evidence(buyer)))
	s.citing("evidence by a stranger", mismatch, "settlementEvidence", evidence(third))
	s.citing("evidence of another job", mismatch, "settlementEvidence", evidence(buyer, "jobId", "job-2"))
	s.citing("evidence with an unknown outcome", shape, "settlementEvidence", evidence(buyer, "outcome", "pending"))
	s.citing("evidence with a signatures member", shape, "settlementEvidence", evidence(buyer, "signatures", list{}))
	s.citing("a rating cited as evidence", shape, "settlementEvidence", rating(buyer))
	s.citing("a failed vetting by a stranger", "", "vetRecords", vetting("overallDecision", "fail"))
	s.citing("a forged vetting record", signature, "vetRecords", forged(vetting()))
	s.citing("a vetting record of another job", mismatch, "vetRecords", vetting("jobId", "job-2"))
	s.citing("an external signal with no attestation", shape, "vetRecords", vetting("supplementary", list{signal()}))
	s.citing("another signal with no attestation", "", "vetRecords", vetting("supplementary", list{signal("source", "dacs-5")}))
	s.citing("a rating with 1,000 characters", "", "ratingRefs", rating(buyer, "freeText", letters(1000)))
	s.citing("a rating with 1,001 characters", shape, "ratingRefs", rating(buyer, "freeText", letters(1001)))
	s.citing("a rating of 6", shape, "ratingRefs", rating(buyer, "value", 6))
	s.citing("a rating of 4.5", shape, "ratingRefs", rating(buyer, "value", 4.5))
	s.citing("a rating by a stranger", mismatch, "ratingRefs", rating(third))
	s.citing("a rating in the buyer's name, by the seller", mismatch, "ratingRefs", rating(seller, "rater", buyer.claim()))
	s.citing("a rating that gives its target another role", mismatch, "ratingRefs", rating(buyer, "targetRole", "buyer"))
	sign := func(o object) object { return buyer.sign("dacs-evidence:v1:", o) }
	s.citing("evidence of 65,536 bytes", "", "settlementEvidence", sized(65536, sign, evidence(buyer)))
	s.citing("evidence of 65,537 bytes", shape, "settlementEvidence", sized(65537, sign, evidence(buyer)))
	s.add("an agreement for another job", mismatch, func(d *deal) { d.agree("jobId", "job-2") })
}

func (s *graphSuite) lists() {
	s.rule = "DX-EV-4"
	s.add("completed, with no agreement", shape, func(d *deal) { d.set("agreementRef", absent) })
	s.add("an abort with no agreement", "", func(d *deal) {
		d.set("agreementRef", absent, "outcome", "aborted-by-other")
		d.Expect["graph"] = list{}
	})
	s.add("a rating listed twice", "", func(d *deal) {
		d.set("ratingRefs", repeat(2, d.put("r", rating(buyer))))
		d.holds("rating", "r")
	})
	s.add("a rating at two locators", "", func(d *deal) {
		d.set("ratingRefs", list{d.put("a", rating(buyer)), d.put("b", rating(buyer))})
		d.holds("rating", "a", "rating", "b")
	})
	s.add("evidence listed twice", mismatch, func(d *deal) { d.set("settlementEvidence", repeat(2, d.put("e", evidence(buyer)))) })
	s.add("evidence at two locators", mismatch, func(d *deal) {
		d.set("settlementEvidence", list{d.put("a", evidence(buyer)), d.put("b", evidence(buyer))})
	})
	refunded := func(by party, changes ...any) func(*deal) {
		return func(d *deal) {
			paid := d.put("paid", evidence(buyer))
			d.set("settlementEvidence", list{paid}, "amendments", list{d.put("refund", amendment(by, paid, changes...))})
			d.holds("evidence", "paid", "amendment", "refund")
		}
	}
	s.add("a refund", "", refunded(seller))
	s.add("a correction", "", refunded(seller, "amendmentType", "correction", "refundAmount", absent))
	s.add("a refund of no amount", shape, refunded(seller, "refundAmount", absent))
	s.add("a refund by a stranger", mismatch, refunded(third))
}

func (s *graphSuite) nested() {
	s.rule = "DX-EV-5"
	whole := func(d *deal) {
		proof, note := d.put("proof", object{"proof": 1}), d.put("note", object{"note": 2})
		checked, earlier := d.put("result", result(proof)), d.put("earlier", evidence(buyer, "outcome", "failure"))
		d.set("ratingRefs", list{d.put("rating", rating(buyer))},
			"vetRecords", list{d.put("vetting", vetting("freshness", list{checked}, "dealSpecific", list{checked}, "supplementary", list{signal("attestation", note)}))},
			"settlementEvidence", list{d.put("paid", evidence(buyer, "attestationRef", note, "supersedesEvidenceRef", earlier,
				"amendmentRefs", list{d.put("refund", amendment(seller, earlier)), d.put("older form", evidence(seller))}))})
		d.holds("evidence", "paid", "vetting record", "vetting", "rating", "rating", "attestation", "note", "amendment", "refund",
			"evidence", "older form", "evidence", "earlier", "verify result", "result", "attestation", "proof")
	}
	s.add("every kind, breadth first", "", whole)
	for _, label := range []string{"proof", "note", "result", "earlier", "refund"} {
		s.add("without the nested "+label, missing, func(d *deal) { whole(d); delete(d.Programs, locator(label)) })
	}
	s.citing("a nested reference that is null", shape, "settlementEvidence", evidence(buyer, "supersedesEvidenceRef", nil))
	s.add("nested evidence by a stranger", mismatch, func(d *deal) {
		d.set("settlementEvidence", list{d.put("a", evidence(buyer, "amendsEvidenceRef", d.put("b", evidence(third))))})
	})
	s.add("one locator under two hashes", mismatch, func(d *deal) {
		first := d.put("a", evidence(buyer))
		d.set("settlementEvidence", list{first, d.put("b", evidence(buyer, "supersedesEvidenceRef", with(first, "contentHash", sha(nil))))})
	})
	s.rule = "DX-EV-6"
	for _, c := range [][2]string{{"paid", ""}, {"result", ""}, {"rating", mismatch}, {"note", mismatch}} {
		s.add("a phase cites the "+c[0], c[1], func(d *deal) {
			whole(d)
			d.set("phaseSummary.0.attestationRef", d.put(c[0], d.Programs[locator(c[0])]))
		})
	}
	s.add("a phase cites what is not listed", mismatch, func(d *deal) { d.set("phaseSummary.0.attestationRef", d.put("e", evidence(buyer))) })
}

func (s *graphSuite) bounds() {
	s.rule = "DX-EV-7"
	for _, size := range []int{63, 64} {
		s.add(fmt.Sprint(size, " artifacts"), map[int]string{64: shape}[size], func(d *deal) {
			d.holds("vetting record", "vetting")
			var signals list
			for i := range size - 2 {
				signals = append(signals, signal("attestation", d.put(fmt.Sprint(i), object{"n": i})))
				d.holds("attestation", fmt.Sprint(i))
			}
			d.set("vetRecords", list{d.put("vetting", vetting("supplementary", signals))})
		})
	}
}

func (s *graphSuite) listings() {
	s.rule = "DX-EV-8"
	s.add("the agreement names another listing", mismatch, func(d *deal) { d.agree("listingRef.version", 3) })
	s.add("the agreement is with another buyer", mismatch, func(d *deal) { d.agree("parties.0", holder("buyer", third)) })
	s.add("another version of the listing", mismatch, func(d *deal) { d.set("listingRef.version", 3); d.agree() })
	s.add("the listing's hash has a prefix", "", func(d *deal) { d.set("listingRef.contentHash", "sha256:"+hash(listing)); d.agree() })
	s.add("payee-bound", "", func(d *deal) { d.payeeBound("dem", 2) })
	s.add("a payout for another step", mismatch, func(d *deal) { d.payeeBound("dem", 1) })
	s.add("a payout on another rail", mismatch, func(d *deal) { d.payeeBound("other", 2) })
	s.add("a payout bound twice", mismatch, func(d *deal) { d.payeeBound("dem", 2, 2) })
	s.add("no payout", mismatch, func(d *deal) { d.payeeBound("dem") })
	s.add("a plain agreement under a payee-bound listing", mismatch, func(d *deal) { d.payeeBound("dem", 2); d.agree() })
	s.add("a legacy listing", mismatch, func(d *deal) {
		d.Listing = signListing(legacyListing)
		d.set("listingRef", object{"listingId": "geocode", "version": 1, "contentHash": hash(d.Listing)})
		d.agree()
	})
}

func (s *graphSuite) payments() {
	s.rule = "DX-EV-9"
	paid := func(name string, ids list, txRefs ...any) {
		s.add(name, "", func(d *deal) {
			d.set("settlementEvidence", list{d.put("e", evidence(buyer, "paymentTxRefs", txRefs))})
			d.holds("evidence", "e")
			d.Expect["payments"] = ids
		})
	}
	paid("payments by id", list{"A", "B", "C"}, "A", object{"txId": "B", "id": "x"}, object{"id": "C", "txHash": "x"}, object{}, 7)
	paid("one transfer, described three ways", repeat(3, "evm:8453:ab:0"),
		object{"kind": "evm-event", "chainId": 8453, "txHash": "ab", "logIndex": 0},
		object{"kind": "evm-event", "chainId": 8453, "txHash": "0xAB", "logIndex": 0},
		object{"kind": "x402-event", "chainId": 8453, "settlementTxHash": "ab", "paymentReceiptHash": "cd", "logIndex": 0})
	paid("payments on other networks", list{"demos:ab", "evm:1:ab", "solana:mainnet:Ab:2", "ap2:Ref", "x402:cd", "evm:10:ab"},
		object{"kind": "demos", "txHash": "0xAB", "blockNumber": 9}, object{"kind": "evm", "chainId": 1, "txHash": "0xab"},
		object{"kind": "solana-instruction", "cluster": "mainnet", "signature": "Ab", "instructionIndex": 2},
		object{"kind": "ap2", "mandateId": "m", "providerRef": "Ref"}, object{"kind": "x402", "paymentReceiptHash": "cd"},
		object{"kind": "liquidity-tank", "sourceChainId": 10, "destChainId": 1, "lockTxHash": "ab"})
}
