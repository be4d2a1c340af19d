package main

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const (
	agreementDomain, payeeDomain = "dacs-agreement:v1:", "dacs-payee-bound-agreement:v1:"
	bundleDomain, faultDomain    = "dacs-bundle:v1:", "dacs-fault-bundle:v1:"
	bindingDomain                = "dacs-bundle-binding:v1:"
)

func holder(role string, p party) object {
	return object{"role": role, "primaryClaim": p.claim(), "bundleHash": sha([]byte(p))}
}

func (s *suite) agreements() {
	s.about("agreement", nil, "DX-ART-4")
	plain := object{
		"agreementVersion": "1", "jobId": "job-1", "listingRef": object{}, "parties": list{holder("buyer", buyer), holder("seller", seller)},
		"terms": object{"price": price("2"), "rail": object{"railId": "dem"}},
	}
	payee := with(plain, "agreementVersion", absent, "payeeBoundAgreementVersion", "1",
		"terms.payoutBindings", list{object{"railId": "dem", "phaseIndex": 0, "payeeAddress": "0x1"}})
	legacy := object{
		"jobId": "job-1", "pattern": "fixed-price", "buyer": buyer.claim(), "seller": seller.claim(), "listingRef": "x", "expiresAt": "2027-01-01",
		"price": object{"amount": "2", "asset": "DEM", "decimals": 9, "rail": "old"}, "delivery": object{"phase": "deliver", "format": "json"},
	}
	sign := func(o object) object { return cosign(agreementDomain, o, buyer, seller) }
	signPayee := func(o object) object { return cosign(payeeDomain, o, buyer, seller) }
	facts := func(rail string) object {
		return object{"jobId": "job-1", "buyer": buyer.claim(), "seller": seller.claim(), "rail": rail}
	}
	s.valid("plain", sign(plain), facts("dem"))
	s.valid("payee-bound", signPayee(payee), facts("dem"))
	s.valid("legacy", sign(legacy), facts("old"))
	s.valid("the rail in the price", sign(with(plain, "terms.rail", absent, "terms.price.rail", "x402")), facts("x402"))
	s.valid("no rail", sign(with(plain, "terms.rail", absent)), facts("unknown"))
	s.valid("a third signature", cosign(agreementDomain, plain, third, seller, buyer), facts("dem"))
	s.valid("signer in place of party", with(sign(plain), "signatures.0.party", absent, "signatures.0.signer", buyer.claim()), facts("dem"))
	s.invalid("the buyer signed twice, and the seller not", signature, cosign(agreementDomain, plain, buyer, buyer))
	s.invalid("only the seller signed", signature, cosign(agreementDomain, plain, seller))
	s.invalid("a third signature that is wrong", signature, with(cosign(agreementDomain, plain, buyer, seller, third), "signatures.2.value", third.signature("")))
	s.invalid("payee-bound, under the plain domain", signature, sign(payee))
	s.invalid("legacy, with one bare signature", signature, with(legacy, "signature", buyer.signature(agreementDomain+hash(legacy))))
	s.misshapen(sign, plain,
		list{"both versions", "payeeBoundAgreementVersion", "1"}, list{"version 2", "agreementVersion", "2"}, list{"a signature member", "signature", "x"},
		list{"payouts in a plain agreement", "terms.payoutBindings", list{}}, list{"no price", "terms.price", absent},
		list{"two sellers", "parties", list{holder("buyer", buyer), holder("seller", third), holder("seller", seller)}})
	s.misshapen(signPayee, payee, list{"payee-bound, without payouts", "terms.payoutBindings", absent}, list{"a negative phaseIndex", "terms.payoutBindings.0.phaseIndex", -1})
}

var (
	bundle = object{
		"bundleVersion": "1", "jobId": "job-1", "anchoredByRole": "buyer", "outcome": "completed", "finalisedAt": t0,
		"listingRef": object{"listingId": "forecast", "version": 2, "contentHash": hash(listing)},
		"parties":    list{holder("buyer", buyer), holder("seller", seller)}, "phaseSummary": list{object{"index": 0, "kind": "pay-dem", "outcome": "ok"}},
		"vetRecords": list{}, "settlementEvidence": list{}, "recipeRegistryVersion": 1, "railRegistryVersion": 1,
	}
	faultBundle = with(bundle, "bundleVersion", absent, "faultBundleVersion", "1", "faultedParty", "none")
)

func signCopy(o object) object {
	if o["faultedParty"] != nil && o["bundleVersion"] == nil {
		return cosign(faultDomain, o, buyer, seller)
	}
	return cosign(bundleDomain, o, buyer, seller)
}

func (s *suite) copies() {
	s.about("copy", nil, "DX-ART-5")
	good := func(name string, o object, signedByAll bool) {
		s.valid(name, o, object{"jobId": "job-1", "hash": bundleHash(o), "role": o["anchoredByRole"], "outcome": o["outcome"], "signedByAll": signedByAll})
	}
	abort := with(bundle, "outcome", "aborted-by-other")
	three := with(bundle, "parties", list{holder("buyer", buyer), holder("seller", seller), holder("orchestrator", third)})
	good("completed", signCopy(bundle), true)
	good("anchoredByRole changed after signing", with(signCopy(bundle), "anchoredByRole", "seller"), true)
	good("with an orchestrator", cosign(bundleDomain, three, buyer, seller, third), true)
	good("optional members", signCopy(with(bundle, "amendments", list{}, "ratingRefs", list{}, "parties.0.bundleHash", "sha256:"+strings.Repeat("A", 64))), true)
	good("an amendment, and a registry version of 0", signCopy(with(bundle, "amendments", list{object{}}, "railRegistryVersion", 0)), true)
	good("an abort that the anchoring party signed alone", cosign(bundleDomain, abort, buyer), false)
	good("a fault bundle, completed", signCopy(faultBundle), true)
	good("a fault of the anchoring party", signCopy(with(faultBundle, "outcome", "failed-perm", "faultedParty", "buyer")), true)
	good("a fault of the other party", signCopy(with(faultBundle, "outcome", "failed-counterparty", "faultedParty", "seller")), true)
	good("65,536 bytes", sized(65536, signCopy, bundle), true)
	s.invalid("65,537 bytes", shape, sized(65537, signCopy, bundle))
	s.invalid("completed, with one signature twice", signature, cosign(bundleDomain, bundle, buyer, buyer))
	s.invalid("an abort that the other party signed alone", signature, cosign(bundleDomain, abort, seller))
	s.invalid("the orchestrator has not signed", signature, signCopy(three))
	s.invalid("a stranger has signed too", signature, cosign(bundleDomain, bundle, buyer, seller, third))
	s.invalid("a stranger has signed for the seller", signature, with(cosign(bundleDomain, bundle, buyer, third), "signatures.1.party", seller.claim()))
	s.invalid("the outcome changed after signing", signature, with(signCopy(bundle), "outcome", "failed-perm"))
	s.invalid("a fault bundle under the plain domain", signature, cosign(bundleDomain, faultBundle, buyer, seller))
	s.invalid("the buyer is the seller", shape, cosign(bundleDomain, with(bundle, "parties.1", holder("seller", buyer)), buyer))
	s.misshapen(signCopy, bundle,
		list{"both versions", "faultBundleVersion", "1"}, list{"faultedParty in a plain bundle", "faultedParty", "none"}, list{"a signature member", "signature", "x"},
		list{"amendments is not an array", "amendments", object{}}, list{"an unknown outcome", "outcome", "done"}, list{"a negative registry version", "railRegistryVersion", -1},
		list{"no vetRecords", "vetRecords", absent}, list{"anchored in a role that nobody holds", "anchoredByRole", "orchestrator"},
		list{"a role held twice", "parties", list{holder("buyer", buyer), holder("seller", seller), holder("seller", seller)}},
		list{"a short bundleHash", "parties.0.bundleHash", "ab"}, list{"a repeated phase", "phaseSummary", repeat(2, object{"index": 0, "kind": "rate", "outcome": "ok"})},
		list{"an unknown errorClass", "phaseSummary.0.errorClass", "other"})
	s.misshapen(signCopy, faultBundle,
		list{"completed, with a fault", "faultedParty", "seller"}, list{"failed-perm, blamed on the other", "outcome", "failed-perm", "faultedParty", "seller"},
		list{"a fault of nobody present", "outcome", "aborted-by-other", "faultedParty", "orchestrator"})
}

func (s *suite) pairs() {
	pair := func(name, failure string, ours, theirs object) {
		s.about("pair", signCopy(with(theirs, "anchoredByRole", "seller")), "DX-ART-6")
		s.add(name, failure, signCopy(ours), nil)
	}
	ends := func(outcome string) object { return with(bundle, "outcome", outcome) }
	pair("the same story", "", bundle, with(bundle, "finalisedAt", t0+1))
	pair("a failure, from both sides", "", ends("failed-perm"), ends("failed-counterparty"))
	pair("an abort, from both sides", "", ends("aborted-by-other"), ends("aborted-by-self"))
	pair("each blames the other", mismatch, ends("failed-counterparty"), ends("failed-counterparty"))
	pair("completed and failed", mismatch, bundle, ends("failed-substrate"))
	blames := func(outcome, role string) object { return with(faultBundle, "outcome", outcome, "faultedParty", role) }
	pair("a plain copy and a fault copy", "", bundle, faultBundle)
	pair("both types blame the seller", "", ends("failed-counterparty"), blames("failed-perm", "seller"))
	pair("the two types blame each other", mismatch, ends("failed-counterparty"), blames("failed-counterparty", "buyer"))
	pair("a failure and an abort of the seller", mismatch, ends("failed-counterparty"), blames("aborted-by-self", "seller"))
	orchestrated := func(o object) object {
		return with(o, "parties", list{holder("buyer", buyer), holder("seller", seller), holder("orchestrator", third)})
	}
	theirs := orchestrated(blames("failed-counterparty", "orchestrator"))
	s.about("pair", cosign(faultDomain, with(theirs, "anchoredByRole", "seller"), buyer, seller, third), "DX-ART-6")
	s.valid("both blame the orchestrator", cosign(faultDomain, theirs, buyer, seller, third), nil)
	s.valid("a plain copy leaves room for the orchestrator", cosign(bundleDomain, orchestrated(ends("failed-counterparty")), buyer, seller, third), nil)
	s.invalid("one blames the orchestrator, and one the seller", mismatch, cosign(faultDomain, with(theirs, "faultedParty", "seller"), buyer, seller, third))
	pair("a phase differs", mismatch, bundle, with(bundle, "phaseSummary.0.outcome", "fail"))
	pair("an errorClass differs", mismatch, bundle, with(bundle, "phaseSummary.0.errorClass", "transient"))
	pair("a phase is missing", mismatch, with(bundle, "phaseSummary", list{}), bundle)
}

var binding = object{
	"bindingVersion": "1", "jobId": "job-1", "role": "buyer", "signer": buyer.claim(), "nativeAddress": locator("copy"),
	"logicalAddress": "stor-" + sha([]byte("job-1-bundle-buyer")), "bundleContentHash": bundleHash(bundle),
}

func (s *suite) bindings() {
	s.about("binding", nil, "DX-ART-7", "BB-4")
	sign := func(o object) object { return buyer.sign(bindingDomain, o) }
	good := func(name string, o object) {
		s.valid(name, sign(o), object{"jobId": o["jobId"], "role": "buyer", "signer": buyer.claim(), "locator": locator("copy"), "bundleHash": bundleHash(bundle), "hash": hash(o)})
	}
	good("plain", binding)
	good("every length at its limit", with(binding, "jobId", letters(160), "anchorTx", letters(256)))
	good("16,384 bytes", sized(16384, sign, binding))
	s.invalid("16,385 bytes", shape, sized(16385, sign, binding))
	s.invalid("signed by a stranger", signature, third.sign(bindingDomain, binding))
	s.invalid("signed by a stranger in the buyer's name", signature, with(third.sign(bindingDomain, binding), "signature.signer", buyer.claim()))
	s.invalid("signature.signer is another claim", signature, with(sign(binding), "signature.signer", third.claim()))
	s.invalid("the address changed after signing", signature, with(sign(binding), "nativeAddress", locator("other")))
	s.misshapen(sign, binding,
		list{"an empty jobId", "jobId", ""}, list{"a jobId of 161", "jobId", letters(161)}, list{"an unknown role", "role", "payer"},
		list{"a locator as logicalAddress", "logicalAddress", locator("copy")}, list{"a short nativeAddress", "nativeAddress", "stor-00"},
		list{"an uppercase hash", "bundleContentHash", strings.ToUpper(bundleHash(bundle))}, list{"an anchorTx of 257", "anchorTx", letters(257)})

	s.about("binding", nil, "DX-JSON-5")
	value := buyer.signature(bindingDomain + hash(binding))
	raw, _ := base64.RawURLEncoding.DecodeString(value)
	s.invalid("a signature in hex", signature, with(sign(binding), "signature.value", hex.EncodeToString(raw)))
	s.invalid("a padded signature", signature, with(sign(binding), "signature.value", value+"=="))
	s.invalid("a signature with a spare bit set", signature, with(sign(binding), "signature.value", value[:85]+string(value[85]+1)))

	s.about("bound", signCopy(bundle), "DX-BIND-3", "BB-5")
	s.valid("the copy that it promises", sign(binding), nil)
	s.invalid("by a stranger", mismatch, third.sign(bindingDomain, with(binding, "signer", third.claim())))
	s.invalid("by the other party", mismatch, seller.sign(bindingDomain, with(binding, "signer", seller.claim())))
	s.invalid("for the other role", mismatch, seller.sign(bindingDomain,
		with(binding, "signer", seller.claim(), "role", "seller", "logicalAddress", "stor-"+sha([]byte("job-1-bundle-seller")))))
	s.invalid("for another job", mismatch, sign(with(binding, "jobId", "job-2", "logicalAddress", "stor-"+sha([]byte("job-2-bundle-buyer")))))
	s.invalid("another logical address", mismatch, sign(with(binding, "logicalAddress", "stor-"+sha(nil))))
	s.invalid("the content hash in place of the bundle hash", mismatch, sign(with(binding, "bundleContentHash", hash(bundle))))
}
