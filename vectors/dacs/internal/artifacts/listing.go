package main

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const listingDomain, markerDomain = "dacs-listing:v1:", "dacs-revocation:v1:"

func price(amount string) object { return object{"amount": amount, "currency": "DEM"} }

// identity is presented by the seller, with a signature by the prover.
func identity(prover party, claims ...party) object {
	refs := list{}
	for _, p := range claims {
		refs = append(refs, object{"ref": p.claim()})
	}
	o := object{"presentedBy": seller.claim(), "claims": refs}
	proof := object{"ref": seller.claim(), "signature": prover.signature("dacs-bundle-presentation:v1:" + hash(o))}
	return with(o, "presentation", object{"kind": "per-claim", "signatures": list{proof}})
}

var (
	listing = object{
		"dacsVersion": "1", "listingId": "forecast", "listingVersion": 2,
		"seller":   object{"displayName": "Seller", "identity": identity(seller, seller)},
		"offering": object{"title": "Pr\u00e9vision", "description": "", "category": "data.weather", "deliverable": object{}},
		"pipeline": list{object{"kind": "negotiate-fixed-price"}, object{"kind": "commit-agreement"}, object{"kind": "pay-dem", "parameters": object{"rail": "dem"}}},
		"pricing":  object{"kind": "fixed", "price": price("0.5")}, "acceptedRails": list{object{"railId": "dem"}},
		"buyerRequirement": object{}, "terms": object{}, "validity": object{"notBefore": t0},
	}
	legacyListing = object{
		"agentId": seller.claim(), "serviceId": "geocode", "name": "Geocode", "description": "", "claimRequirements": list{object{"claimRef": "x", "required": true}},
		"supportedNegotiation": list{}, "supportedPaymentRails": list{"dem"}, "supportedDelivery": list{},
	}
	// delegated is presented by the seller and signed by a third key.
	delegated = third.sign(listingDomain, with(listing, "seller.identity", identity(seller, seller, third)))
)

func signListing(o object) object { return seller.sign(listingDomain, o) }

func listingFacts(o object) object {
	return object{"id": o["listingId"], "version": o["listingVersion"], "hash": hash(o), "profile": "dacs-v0.1", "seller": seller.claim(), "signer": seller.claim()}
}

func (s *suite) listings() {
	s.about("listing", nil, "DX-ART-1")
	negotiable := with(listing, "pipeline.0.kind", "negotiate-rfq", "pricing", object{"kind": "negotiable", "bandCenter": price("10"), "minPct": 0, "maxPct": 0})
	auction := with(listing, "pipeline.0.kind", "negotiate-sealed-envelope", "pricing", object{"kind": "auction", "selectionRule": "lowest"})
	metered := with(listing, "pricing", object{"kind": "metered", "unitPrice": price("1"), "unit": "call", "minTotal": price("5")})
	good := func(name string, o object) { s.valid(name, signListing(o), listingFacts(o)) }
	good("a fixed price", listing)
	good("a negotiable price", negotiable)
	good("a negotiable price, taken as it stands", with(negotiable, "pipeline.0.kind", "negotiate-fixed-price"))
	good("an auction", auction)
	good("a procurement", with(auction, "pipeline.0.kind", "negotiate-sealed-envelope-procurement"))
	good("a category with capitals", with(listing, "offering.category", "Data.M\u00e9t\u00e9o"))
	good("a metered price", metered)
	good("every length at its limit", with(listing, "listingId", letters(128), "seller.displayName", letters(200), "offering.title", strings.Repeat("\U0001f600", 100),
		"offering.description", letters(2000), "offering.category", letters(64), "offering.tags", repeat(16, letters(32)),
		"seller.publicEndpoint", "https://example.org/"+letters(2028), "validity.notAfter", t0))
	good("16,384 bytes", sized(16384, signListing, listing))
	s.invalid("16,385 bytes", shape, sized(16385, signListing, listing))
	s.misshapen(signListing, listing,
		list{"dacsVersion is a number", "dacsVersion", 1}, list{"version 0", "listingVersion", 0}, list{"a fractional version", "listingVersion", 1.5},
		list{"an id of 129", "listingId", letters(129)}, list{"a colon in the id", "listingId", "a:b"}, list{"a line feed after the id", "listingId", "a\n"},
		list{"a name of 201", "seller.displayName", letters(201)},
		list{"a title of 101 characters and 201 code units", "offering.title", "a" + strings.Repeat("\U0001f600", 100)},
		list{"a description of 2,001", "offering.description", letters(2001)}, list{"an empty part in a category", "offering.category", "Data..Weather"},
		list{"17 tags", "offering.tags", repeat(17, "a")}, list{"a tag of 33", "offering.tags", list{letters(33)}},
		list{"no deliverable", "offering.deliverable", absent}, list{"terms is an array", "terms", list{}},
		list{"an http endpoint", "seller.publicEndpoint", "http://example.org"}, list{"a javascript endpoint", "seller.publicEndpoint", "javascript:alert(1)"},
		list{"an endpoint with credentials", "seller.publicEndpoint", "https://a:b@example.org"},
		list{"notAfter is below notBefore", "validity.notAfter", t0 - 1}, list{"a signatures member", "signatures", list{}},
		list{"an unknown step", "pipeline.2.kind", "pay-cash"}, list{"a rail that is not accepted", "pipeline.2.parameters.rail", "other"},
		list{"two commit steps", "pipeline.2.kind", "commit-agreement"},
		list{"a step between negotiate and commit", "pipeline.1.kind", "rate", "pipeline.2.kind", "commit-agreement"},
		list{"a fixed price with rfq", "pipeline.0.kind", "negotiate-rfq"},
		list{"an amount of 0", "pricing.price.amount", "0"}, list{"a trailing zero", "pricing.price.amount", "1.50"},
		list{"a leading zero", "pricing.price.amount", "01"}, list{"the amount is a number", "pricing.price.amount", 1})
	s.misshapen(signListing, negotiable, list{"minPct is 100", "pricing.minPct", 100})
	s.misshapen(signListing, auction, list{"an auction without a rule", "pricing.selectionRule", absent})
	s.misshapen(signListing, metered, list{"minTotal in another currency", "pricing.minTotal.currency", "USD"})

	s.about("listing", nil, "DX-JSON-3", "DX-JSON-4")
	signed := signListing(listing)
	good("an unknown member, signed", with(listing, "later", object{"signature": nil}))
	s.valid("a title that left NFC after signing", with(signed, "offering.title", "Pre\u0301vision"), listingFacts(listing))
	s.invalid("an unknown member, added after signing", signature, with(signed, "later", nil))
	s.invalid("a price changed after signing", signature, with(signed, "pricing.price.amount", "0.4"))
	s.invalid("signed under the marker's domain", signature, seller.sign(markerDomain, listing))
	s.invalid("another algorithm", signature, with(signed, "signature.algorithm", "ecdsa-secp256k1"))

	s.about("listing", nil, "DX-JSON-5")
	raw, _ := base64.RawURLEncoding.DecodeString(seller.signature(listingDomain + hash(listing)))
	digits := hex.EncodeToString(raw)
	for _, c := range [][2]string{
		{"hex", digits}, {"uppercase hex after 0x0X", "0x0X" + strings.ToUpper(digits)},
		{"padded base64", base64.StdEncoding.EncodeToString(raw)}, {"padded base64url", base64.URLEncoding.EncodeToString(raw)},
	} {
		s.valid("a signature in "+c[0], with(signed, "signature.value", c[1]), listingFacts(listing))
	}
	s.invalid("a signature of 63 bytes", signature, with(signed, "signature.value", digits[:126]))

	s.about("listing", nil, "DX-JSON-6")
	s.valid("DID in uppercase", with(signed, "signature.signer", "DID"+seller.claim()[3:]), listingFacts(listing))
	s.invalid("a signer in uppercase hex", signature, with(signed, "signature.signer", "did:demos:agent:"+strings.ToUpper(seller.digits())))
	s.invalid("an owner as the signer", signature, with(signed, "signature.signer", "0x"+seller.digits()))
}

func (s *suite) identities() {
	s.about("listing", nil, "DX-ART-1")
	as := func(identity object) object { return signListing(with(listing, "seller.identity", identity)) }
	own, forged := identity(seller, seller), identity(third, seller)
	proof := func(identity object) any { return identity["presentation"].(object)["signatures"].(list)[0] }
	s.valid("signed by another claim of the identity", delegated, with(listingFacts(delegated), "signer", third.claim()))
	s.invalid("signed by a key outside the identity", signature, third.sign(listingDomain, listing))
	s.invalid("presentedBy is not among the claims", signature, third.sign(listingDomain, with(listing, "seller.identity", identity(seller, third))))
	s.invalid("a forged presentation", signature, as(forged))
	s.invalid("only the second presentation verifies", signature, as(with(own, "presentation.signatures", list{proof(forged), proof(own)})))
	s.invalid("a claim added to a presented identity", signature, third.sign(listingDomain,
		with(listing, "seller.identity", with(identity(seller, seller, third), "presentation", own["presentation"]))))
	s.invalid("another kind of presentation", shape, as(with(own, "presentation.kind", "session-key")))
}

func (s *suite) legacyListings() {
	s.about("listing", nil, "DX-ART-2")
	facts := func(o object, id string, version int) object {
		return with(listingFacts(o), "id", id, "version", version, "profile", "legacy-sdk-v0.1")
	}
	s.valid("legacy", signListing(legacyListing), facts(legacyListing, "geocode", 1))
	s.valid("legacy, with a bare signature", with(legacyListing, "signature", seller.signature(listingDomain+hash(legacyListing))), facts(legacyListing, "geocode", 1))
	numbered := with(legacyListing, "listingId", "other", "version", 3)
	s.valid("legacy, with an id and a version", signListing(numbered), facts(numbered, "other", 3))
	s.invalid("legacy, signed by another", signature, third.sign(listingDomain, legacyListing))
	s.invalid("legacy, unsigned", signature, legacyListing)
	s.misshapen(signListing, legacyListing,
		list{"legacy, with an id that no marker can name", "serviceId", "my service"}, list{"legacy, without a name", "name", absent}, list{"legacy, with a number for a rail", "supportedPaymentRails", list{1}},
		list{"legacy, with an ill-typed requirement", "claimRequirements.0.required", "yes"}, list{"legacy, with a signatures member", "signatures", list{}})
}

func (s *suite) markers() {
	s.about("marker", signListing(listing), "DX-ART-3", "RB-4")
	marker := object{"listingId": "forecast", "listingVersion": 2, "listingContentHash": hash(listing), "revokedAt": 0}
	sign := func(o object) object { return seller.sign(markerDomain, o) }
	good := func(name string, by party, o object) {
		s.valid(name, by.sign(markerDomain, o), object{"hash": hash(o)})
	}
	good("by the listing's signer", seller, marker)
	good("a reason, and the hash in uppercase", seller, with(marker, "reason", "sold out", "listingContentHash", strings.ToUpper(hash(listing))))
	s.invalid("by a stranger", signature, third.sign(markerDomain, marker))
	s.invalid("by a stranger in the seller's name", signature, with(third.sign(markerDomain, marker), "signature.signer", seller.claim()))
	s.invalid("signed under the listing's domain", signature, signListing(marker))
	s.invalid("an algorithm that is allowed but never verifies", signature, with(sign(marker), "signature.algorithm", "sr1-aggregate"))
	s.invalid("for another id", mismatch, sign(with(marker, "listingId", "other")))
	s.invalid("for another version", mismatch, sign(with(marker, "listingVersion", 1)))
	s.invalid("for another hash", mismatch, sign(with(marker, "listingContentHash", hash(legacyListing))))
	s.misshapen(sign, marker, list{"no revokedAt", "revokedAt", absent}, list{"a negative revokedAt", "revokedAt", -1}, list{"the reason is a number", "reason", 1})

	s.Against, marker = delegated, with(marker, "listingContentHash", hash(delegated))
	good("by a signer who is not the seller", third, marker)
	s.invalid("by a seller who is not the signer", signature, sign(marker))
}
