package dacs_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// These tables restate sections 16 and 27 of spec/indexer.md, member by member.

func onlyError[T any](verify func(object) (T, error)) func(object) error {
	return func(o object) error { _, err := verify(o); return err }
}

func signedBy(a fake.Agent, domain string) func(object) object {
	return func(o object) object { return a.Sign(domain, o) }
}

func cosigned(o object) object { return fake.Cosign(o, buyer, seller) }

func checkKinds(t *testing.T, kinds map[string]kind) {
	for name, k := range kinds {
		t.Run(name, k.check)
	}
}

// DX-ART-1, DX-ART-2, DX-ART-3
func TestMembersOfListingsAndMarkers(t *testing.T) {
	sign := func(o object) object {
		presenter, _ := o["seller"].(object)
		if identity, _ := presenter["identity"].(object); identity["presentation"] != nil {
			get(identity, "presentation.signatures.0").(object)["signature"] = seller.Signature("dacs-bundle-presentation:v1:" + fake.Hash(identity, "presentation"))
		}
		return seller.Sign("dacs-listing:v1:", o)
	}
	listing := func(members map[string]form, edits ...fake.Edit) kind {
		return kind{sample: seller.Listing("x", edits...), sign: sign, verify: onlyError(dacs.VerifyListing), members: members}
	}
	priced := func(pricing object, patterns []string, members map[string]form) kind {
		var step form
		for _, p := range []string{"fixed-price", "rfq", "sealed-envelope", "sealed-envelope-procurement", "other"} {
			if slices.Contains(patterns, p) {
				step.good = append(step.good, "negotiate-"+p)
			} else {
				step.bad = append(step.bad, "negotiate-"+p)
			}
		}
		members["pipeline.0.kind"], members["pricing.kind"] = step, kept
		return listing(members, set("pricing", pricing), set("pipeline", fake.Pipeline(patterns[0])))
	}
	one, path := fake.Price("1"), "https://a.example/"

	current := listing(map[string]form{
		"dacsVersion": oneOf("1"), "listingVersion": integer(1), "listingId": listingID,
		"seller.displayName": text(0, 200), "seller.identity": {bad: []any{object{}}},
		"seller.publicEndpoint": optional(form{
			[]any{path + strings.Repeat("x", 2048-len(path))},
			[]any{path + strings.Repeat("x", 2049-len(path)), "", "https://", "https://:1", "https://me@a.example", "https://a.example/%zz", "ftp://a.example"},
		}),
		"seller.identity.presentedBy": kept, "seller.identity.claims.0.ref": kept,
		"seller.identity.presentation.kind": kept, "seller.identity.presentation.signatures.0.ref": kept,
		"offering.title": text(0, 200), "offering.description": text(0, 2000), "offering.deliverable": anyObject,
		"offering.category": {[]any{"A b.C", strings.Repeat("x", 300), strings.Repeat(".", 64)}, []any{"", "A.", ".A", "A..B", strings.Repeat(".", 65)}},
		"offering.tags":     optional(form{[]any{[]any{}}, []any{slices.Repeat([]any{"t"}, 17)}}), "offering.tags.0": text(0, 32),
		"buyerRequirement": anyObject, "terms": anyObject, "validity.notBefore": anyNumber,
		"validity.notAfter": optional(form{[]any{float64(fake.Epoch)}, []any{fake.Epoch - 1}}),
		"pipeline.1.kind":   oneOf("commit-agreement", "commit-payee-bound-agreement"),
		"pipeline.2.kind": oneOf("pay-evm-erc20", "pay-solana-spl", "pay-cross-chain-htlc", "pay-cross-chain-liquidity-tank", "pay-ap2", "pay-x402", "pay-dem",
			"vet-credentials", "rate", "deliver-storage-program", "deliver-entitlement", "deliver-attested-payload"),
		"pipeline.2.parameters.rail": kept, "pipeline.3.parameters": optional(anyObject), "acceptedRails.0.railId": kept,
		"pipeline.3.kind": {bad: []any{"negotiate-fixed-price", "commit-agreement", "pay-dem"}},
	}, put("offering.tags", []any{"t"}))
	current.bytes, current.banned, current.long = 16384, []string{"signatures"}, map[string]int{"offering.tags": 16, "pipeline": 300}

	texts := form{[]any{[]any{}}, []any{[]any{"x", 1}}}
	verified := fatal.Must(dacs.VerifyListing(seller.Listing("x")))
	marker := seller.Marker(seller.Listing("x"))
	checkKinds(t, map[string]kind{
		"listing": current,
		"fixed":   priced(object{"kind": "fixed", "price": one}, []string{"fixed-price"}, map[string]form{"pricing.price": price()}),
		"negotiable": priced(object{"kind": "negotiable", "bandCenter": one, "minPct": 1, "maxPct": 1}, []string{"fixed-price", "rfq"}, map[string]form{
			"pricing.bandCenter": price(), "pricing.minPct": {[]any{0, 99.99}, []any{-0.01, 100}}, "pricing.maxPct": {[]any{0, 1e9}, []any{-0.01}},
		}),
		"auction": priced(object{"kind": "auction", "selectionRule": "x"}, []string{"sealed-envelope", "sealed-envelope-procurement"}, map[string]form{
			"pricing.reservePrice": optional(price()), "pricing.selectionRule": anyText,
		}),
		"metered": priced(object{"kind": "metered", "unitPrice": one, "unit": "page"}, []string{"fixed-price", "rfq"}, map[string]form{
			"pricing.unitPrice": price(), "pricing.unit": someText, "pricing.minTotal": optional(price()),
		}),
		"legacy": {
			sample: seller.LegacyListing("x", set("claimRequirements", []any{object{"claimRef": "c", "required": true}})),
			sign:   sign, verify: onlyError(dacs.VerifyListing), banned: []string{"signatures"},
			members: map[string]form{
				"agentId": kept, "serviceId": listingID, "name": anyText, "description": anyText, "claimRequirements": anyArray,
				"claimRequirements.0.claimRef": anyText, "claimRequirements.0.required": {good: []any{false}},
				"supportedNegotiation": texts, "supportedPaymentRails": texts, "supportedDelivery": texts,
			},
			long: map[string]int{"claimRequirements": 300, "supportedDelivery": 300},
		},
		"marker": {
			sample: marker, sign: signedBy(seller, "dacs-revocation:v1:"),
			verify: func(o object) error { _, err := dacs.VerifyRevocation(o, verified); return err },
			members: map[string]form{
				"listingId": kept, "listingVersion": {bad: []any{0, 2}}, "listingContentHash": {bad: []any{hexOf(64), verified.Hash[:63]}}, "revokedAt": {good: []any{0}},
			},
		},
		"candidate": {
			sample: marker,
			verify: func(o object) error {
				if _, ok := dacs.MarkerTarget(o); !ok {
					return errors.New("no candidate")
				}
				return nil
			},
			members: map[string]form{
				"listingId": listingID, "listingVersion": integer(1), "revokedAt": integer(0), "reason": optional(anyText),
				"listingContentHash": {[]any{strings.ToUpper(hexOf(64))}, []any{hexOf(63), hexOf(65), "g" + hexOf(63)}},
				"signature.signer":   anyText, "signature.value": anyText, "signature.algorithm": oneOf("ed25519", "ecdsa-secp256k1", "sr1-aggregate"),
			},
		},
	})
}

// DX-ART-4, DX-ART-5, DX-ART-7, DX-ART-8
func TestMembersOfDealsAndRegistrations(t *testing.T) {
	agreement := func(sample object, members map[string]form, banned ...string) kind {
		return kind{sample: sample, sign: cosigned, verify: onlyError(dacs.VerifyAgreement), members: members, banned: append(banned, "signature")}
	}
	parties := map[string]form{"jobId": anyText, "parties.0.role": kept, "parties.1.role": kept, "parties.0.primaryClaim": kept, "parties.1.primaryClaim": kept}
	andParties := func(members map[string]form) map[string]form { maps.Copy(members, parties); return members }
	payee := agreement(
		job.Agreement(drop("agreementVersion"), set("payeeBoundAgreementVersion", "1"), put("terms.payoutBindings", []any{object{"railId": "r", "phaseIndex": 0, "payeeAddress": "a"}})),
		map[string]form{
			"payeeBoundAgreementVersion": oneOf("1"), "terms.payoutBindings": anyArray,
			"terms.payoutBindings.0.railId": someText, "terms.payoutBindings.0.payeeAddress": someText, "terms.payoutBindings.0.phaseIndex": integer(0),
		}, "agreementVersion")
	payee.long = map[string]int{"terms.payoutBindings": 300}
	legacy := map[string]form{"buyer": kept, "seller": kept, "price.decimals": anyNumber}
	for path := range strings.FieldsSeq("jobId pattern listingRef expiresAt price.amount price.asset price.rail delivery.phase delivery.format") {
		legacy[path] = anyText
	}
	at, claim := fake.Locator("a"), form{[]any{stranger.Claim}, []any{"DID" + buyer.Claim[3:], buyer.Claim + "0", buyer.Claim[:79], buyer.Owner}}
	atMost := func(n int, entry any) form { return form{[]any{[]any{}}, []any{slices.Repeat([]any{entry}, n+1)}} }
	padded := func(size int) object { return object{"p": strings.Repeat("x", size-len(`{"p":""}`))} }

	checkKinds(t, map[string]kind{
		"agreement": agreement(job.Agreement(), andParties(map[string]form{"agreementVersion": oneOf("1"), "listingRef": anyObject, "terms.price": price()}),
			"terms.payoutBindings", "payeeBoundAgreementVersion"),
		"payee-bound": payee,
		"legacy": agreement(object{
			"jobId": "job", "pattern": "fixed", "buyer": buyer.Claim, "seller": seller.Claim, "listingRef": "x", "expiresAt": "soon",
			"price": object{"amount": "1", "asset": "DEM", "decimals": 0, "rail": "r"}, "delivery": object{"phase": "p", "format": "f"},
		}, legacy),
		"copy": {
			sample: job.Copy("buyer"), sign: cosigned, verify: onlyError(dacs.VerifyBundle), bytes: 65536,
			banned: []string{"signature", "evidenceBoundFaultBundleVersion", "faultedParty", "faultBundleVersion"},
			members: andParties(map[string]form{
				"bundleVersion": oneOf("1"), "listingRef.listingId": anyText, "listingRef.version": anyNumber, "listingRef.contentHash": anyText, "finalisedAt": anyNumber,
				"vetRecords": anyArray, "settlementEvidence": anyArray, "ratingRefs": optional(anyArray), "amendments": optional(anyArray),
				"recipeRegistryVersion": integer(0), "railRegistryVersion": integer(0), "anchoredByRole": oneOf("buyer", "seller"),
				"parties.1.bundleHash": {[]any{"sha256:" + hexOf(64), "sha256-" + strings.ToUpper(hexOf(64))}, []any{hexOf(63), hexOf(65), "sha1:" + hexOf(64)}},
				"outcome":              oneOf("completed", "failed-substrate", "failed-perm", "failed-counterparty", "aborted-by-self", "aborted-by-other"),
				"phaseSummary":         anyArray, "phaseSummary.0.index": integer(0), "phaseSummary.0.kind": anyText, "phaseSummary.0.outcome": oneOf("ok", "fail"),
				"phaseSummary.0.errorClass": optional(oneOf("permanent", "transient", "counterparty", "substrate", "settlement-atomicity")),
			}),
		},
		"fault copy": {
			sample: job.Copy("buyer", faulty("failed-counterparty", "seller")), sign: cosigned, verify: onlyError(dacs.VerifyBundle), banned: []string{"bundleVersion"},
			members: map[string]form{
				"faultBundleVersion": oneOf("1"), "faultedParty": {bad: []any{"buyer", "none", "orchestrator", ""}},
				"outcome": {[]any{"aborted-by-other"}, []any{"completed", "failed-substrate", "failed-perm", "aborted-by-self"}},
			},
		},
		"binding": {
			sample: buyer.Binding(job.Copy("buyer"), at), sign: signedBy(buyer, "dacs-bundle-binding:v1:"), verify: onlyError(dacs.VerifyBinding), bytes: 16384,
			members: map[string]form{
				"bindingVersion": oneOf("1"), "jobId": text(1, 160), "role": oneOf("buyer", "seller", "orchestrator"), "signer": kept,
				"logicalAddress": {[]any{"stor-" + hexOf(64)}, []any{"", "stor-" + hexOf(63), "stor-" + hexOf(65), "xxxx-" + hexOf(64)}}, "nativeAddress": locator,
				"bundleContentHash": {[]any{hexOf(64)}, []any{hexOf(63), hexOf(65), strings.ToUpper(hexOf(64))}}, "anchorTx": optional(text(0, 256)),
			},
		},
		"registration": {
			sample: seller.SignRegistration(seller.Registration(set("listingAnchors", []any{at}), set("deals", []any{job.Declared(at, at)}), set("bundleBindings", []any{object{}})), 1),
			verify: onlyError(dacs.ParseRegistration), long: map[string]int{"listingAnchors": 32, "deals": 200, "bundleBindings": 256},
			members: map[string]form{
				"primaryClaim": claim, "displayName": label(100), "listingAnchors": atMost(32, at), "listingAnchors.0": locator,
				"deals": optional(atMost(200, job.Declared(at, at))), "deals.0.jobId": label(160), "deals.0.rail": label(160),
				"deals.0.buyerBundleRef": locator, "deals.0.sellerBundleRef": optional(locator), "deals.0.owners.buyer": claim, "deals.0.owners.seller": claim,
				"bundleBindings": optional(atMost(256, object{})), "bundleBindings.0": {[]any{padded(16384)}, []any{padded(16385)}},
				"ownerSignature": optional(form{}), "ownerSignature.message": text(0, 16384), "ownerSignature.signature": text(0, 512),
				"ownerSignature.signedAt": integer(1 - 1<<53),
			},
		},
	})
}

// DX-ART-8
func TestTheOwnersSignatureCoversEveryMember(t *testing.T) {
	a, b := fake.Locator("a"), fake.Locator("b")
	signed := seller.SignRegistration(seller.Registration(set("displayName", " Acme "), set("listingAnchors", []any{b, a}),
		set("deals", []any{job.Declared(a, b), job.Declared(b, "")}), set("bundleBindings", []any{object{"a": "1"}, object{"b": "2"}})), 1<<53-1)
	equal(t, fatal.Must(dacs.ParseRegistration(signed)).OwnerSigned(), true)
	for _, path := range leaves(signed, "") {
		var other any = 3.0
		if s, ok := get(signed, path).(string); ok {
			other = s[:len(s)-1] + map[bool]string{true: "b", false: "a"}[strings.HasSuffix(s, "a")]
		}
		if path != "ownerSignature.signature" && fatal.Must(dacs.ParseRegistration(fake.Clone(signed, put(path, other)))).OwnerSigned() {
			t.Errorf("it is still owner-signed with another %s", path)
		}
	}
}

// DX-EV-1, DX-EV-3
func TestMembersOfEvidence(t *testing.T) {
	programs := map[string]object{job.AgreementName(): job.Agreement()}
	cite := func(address string, o object) object { programs[address] = o; return fake.Ref(address, o) }
	resolve := func(member string, ref any) error {
		_, err := fatal.Must(dacs.VerifyBundle(job.Copy("buyer", set(member, []any{ref})))).Resolve(func(r dacs.Reference) (string, object, error) {
			return r.Address, programs[r.Address], nil
		})
		return err
	}
	in := func(member string) func(object) error {
		return func(o object) error { return resolve(member, cite("it", o)) }
	}
	signed := func(sample object, signer fake.Agent, domain string, verify func(object) error, members map[string]form) kind {
		return kind{sample: sample, sign: signedBy(signer, domain), verify: verify, members: members, banned: []string{"signatures"}, bytes: 65536}
	}
	proof, paid := cite("proof", object{"any": "thing"}), cite("paid", job.Payment("0x1"))
	result, refund := cite("result", seller.VerifyResult(proof)), cite("refund", job.Refund(seller, paid))
	only := func(good object, bad ...any) form { return form{[]any{good}, append(bad, object{})} }
	results := form{[]any{[]any{}, []any{result}}, []any{[]any{paid}, []any{result, nil}}}
	vetting := signed(job.Vetting(stranger, []any{result}, set("supplementary", []any{object{"source": "external", "signalType": "t", "value": 1, "observedAt": 1, "attestation": proof}})),
		stranger, "dacs-composite:v1:", in("vetRecords"), map[string]form{
			"recordVersion": oneOf("1"), "jobId": kept, "evaluatedParty": anyText, "overallDecision": decision, "freshness": results, "dealSpecific": results,
			"supplementary": anyArray, "supplementary.0.source": anyText, "supplementary.0.signalType": anyText, "supplementary.0.value": anyText,
			"supplementary.0.observedAt": anyNumber, "supplementary.0.attestation": only(proof),
		})
	vetting.long = map[string]int{"freshness": 200, "supplementary": 200}
	hash := paid["contentHash"].(string)

	checkKinds(t, map[string]kind{
		"reference": {sample: paid, verify: func(o object) error { return resolve("settlementEvidence", o) }, members: map[string]form{
			"anchor.kind": kept, "anchor.locator": kept,
			"contentHash": {[]any{"SHA256-" + hash, "sha256:" + strings.ToUpper(hash)}, []any{hash[:63], hash + "0", "0x" + hash, "sha256" + hash, hexOf(64)}},
		}},
		"evidence": signed(job.Evidence(seller), seller, "dacs-evidence:v1:", in("settlementEvidence"), map[string]form{
			"evidenceVersion": oneOf("1"), "jobId": kept, "phase": anyText, "outcome": oneOf("success", "failure"), "observedAt": anyNumber,
			"attestationRef": optional(only(proof)), "amendmentRefs": optional(form{[]any{[]any{refund, paid}}, []any{[]any{refund, result}}}),
			"supersedesEvidenceRef": optional(only(paid, refund)), "amendsEvidenceRef": optional(only(paid, refund)),
		}),
		"refund": signed(job.Refund(buyer, paid), buyer, "dacs-amendment:v1:", in("amendments"), map[string]form{
			"amendmentVersion": oneOf("1"), "jobId": kept, "amendmentType": {[]any{"refund"}, []any{"correction", ""}}, "refundAmount": price(),
			"reason": anyText, "observedAt": anyNumber, "amendsEvidenceRef": only(paid, proof),
		}),
		"vetting": vetting,
		"verify result": signed(stranger.VerifyResult(proof), stranger, "dacs-verifyresult:v1:",
			func(o object) error { return in("vetRecords")(job.Vetting(seller, []any{cite("nested", o)})) }, map[string]form{
				"resultVersion": oneOf("1"), "scheme": anyText, "identifier": anyText, "verifiedAt": anyNumber, "decision": decision, "attestation": only(proof),
			}),
		"rating": signed(job.Rating(buyer, 4), buyer, "dacs-rating:v1:", in("ratingRefs"), map[string]form{
			"ratingVersion": oneOf("1"), "jobId": kept, "rater": {bad: []any{seller.Claim}}, "target": {bad: []any{buyer.Claim, stranger.Claim}},
			"targetRole": {bad: []any{"buyer", ""}}, "value": {[]any{1, 5}, []any{0, 6, 1.5}}, "ratedAt": anyNumber,
			"freeText": {slices.Concat(jsonTypes, text(0, 1000).good), text(0, 1000).bad},
		}),
	})
}
