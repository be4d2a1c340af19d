package dacs

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The profiles that a listing can follow.
const (
	ProfileCurrent = "dacs-v0.1"
	ProfileLegacy  = "legacy-sdk-v0.1"
)

// Listing identifies a verified listing.
type Listing struct {
	ID      string
	Version int64
	Hash    string // the content hash
	Profile string // ProfileCurrent or ProfileLegacy
	Seller  string // the claim that presents the listing
	Signer  string // the claim that signed it, and that alone can revoke it
}

var (
	listingIDPattern = regexp.MustCompile(`^[A-Za-z0-9._~-]{1,128}$`)
	// The standard takes any category whose parts are not empty. The first
	// alternative is what directories took before it said so.
	categoryPattern = regexp.MustCompile(`^([a-z0-9.-]{1,64}|[^.]+(\.[^.]+)*)$`)

	stepKinds = []string{
		"vet-credentials", "rate",
		"negotiate-fixed-price", "negotiate-rfq", "negotiate-sealed-envelope", "negotiate-sealed-envelope-procurement",
		commitPlain, commitPayeeBound,
		"pay-evm-erc20", "pay-solana-spl", "pay-cross-chain-htlc", "pay-cross-chain-liquidity-tank",
		"pay-ap2", "pay-x402", "pay-dem",
		"deliver-storage-program", "deliver-entitlement", "deliver-attested-payload",
	}
)

// VerifyListing checks the shape and signatures of a listing of either profile.
// Whether it has expired or been revoked is for the caller to find out.
func VerifyListing(o Object) (Listing, error) {
	r := &rules{kind: "listing"}
	l := Listing{ID: str(o["serviceId"]), Version: 1, Hash: r.hash(o)}
	if !r.need(!has(o, "signatures"), "it has a signatures member") {
		return Listing{}, r.err
	}
	if is[string](o["listingId"]) {
		l.ID = str(o["listingId"])
	}
	if isInteger(o["listingVersion"], 1) {
		l.Version = int64(num(o["listingVersion"]))
	} else if isInteger(o["version"], 1) {
		l.Version = int64(num(o["version"]))
	}

	signature := obj(o["signature"])
	l.Signer = claimOf(signature["signer"])
	currentShape(r, o)
	switch {
	case r.err == nil:
		l.Profile, l.Seller = ProfileCurrent, verifyIdentity(r, obj(obj(o["seller"])["identity"]), l.Signer)
	case isLegacyListing(o):
		r.err = nil
		l.Profile, l.Seller = ProfileLegacy, claimOf(o["agentId"])
		if is[string](o["signature"]) {
			l.Signer, signature = l.Seller, Object{"algorithm": "ed25519", "value": o["signature"]}
		}
		r.need(l.Signer == l.Seller, "the signer is not agentId")
		// No marker could name any other id, so the listing could never be revoked.
		r.need(listingIDPattern.MatchString(l.ID), "its id is not 1 to 128 of A-Z a-z 0-9 . _ ~ -")
	case has(o, "agentId") && !has(o, "dacsVersion"):
		r.err = nil
		r.need(false, "a member of the legacy profile is missing or malformed")
	}
	if r.err != nil || !r.need(verifyEntry(embeddedKey(l.Signer), "dacs-listing:v1:"+l.Hash, signature), "the signature does not verify") {
		return Listing{}, r.err
	}
	return l, nil
}

func currentShape(r *rules, o Object) {
	if !r.need(o["dacsVersion"] == "1", `dacsVersion is not "1"`) || !r.need(fits(o, 16384), "it is over 16384 bytes") {
		return
	}
	seller, offering, validity := obj(o["seller"]), obj(o["offering"]), obj(o["validity"])
	r.need(isInteger(o["listingVersion"], 1), "listingVersion is not a positive integer")
	r.need(listingIDPattern.MatchString(str(o["listingId"])), "listingId is not 1 to 128 of A-Z a-z 0-9 . _ ~ -")
	r.need(isText(seller["displayName"], 0, 200), "seller.displayName is not a string of at most 200 characters")
	r.need(!has(seller, "publicEndpoint") || isEndpoint(seller["publicEndpoint"]), "seller.publicEndpoint is not an https URL without credentials")
	r.need(is[Object](seller["identity"]), "seller.identity is not an object")
	r.need(isText(offering["title"], 0, 200), "offering.title is not a string of at most 200 characters")
	r.need(isText(offering["description"], 0, 2000), "offering.description is not a string of at most 2000 characters")
	r.need(categoryPattern.MatchString(str(offering["category"])), "offering.category is not a list of names with dots between them")
	r.need(!has(offering, "tags") || len(arr(offering["tags"])) <= 16 && every(offering["tags"], func(tag any) bool { return isText(tag, 0, 32) }),
		"offering.tags is not at most 16 strings of at most 32 characters")
	r.need(is[Object](offering["deliverable"]), "offering.deliverable is not an object")
	r.need(is[Object](o["buyerRequirement"]) && is[Object](o["terms"]), "buyerRequirement and terms must be objects")
	r.need(is[float64](validity["notBefore"]), "validity.notBefore is not a number")
	r.need(!has(validity, "notAfter") || is[float64](validity["notAfter"]) && num(validity["notAfter"]) >= num(validity["notBefore"]),
		"validity.notAfter is not a number at or after notBefore")
	if pricing := obj(o["pricing"]); !pricingFits(pricing, checkPipeline(r, o)) {
		for _, name := range []string{"price", "bandCenter", "reservePrice", "unitPrice", "minTotal"} {
			r.need(!has(pricing, name) || isPrice(pricing[name]), "pricing."+name+" needs a currency, and an amount that is a decimal string above 0 with no needless zeros")
		}
		r.need(false, "pricing is malformed, or does not suit the negotiate step")
	}
	r.need(is[Object](o["signature"]), "signature is not an object")
}

func isEndpoint(v any) bool {
	u, err := url.Parse(str(v))
	return isText(v, 1, 2048) && err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil
}

// checkPipeline returns the pattern of the negotiate step, such as "rfq".
func checkPipeline(r *rules, o Object) (pattern string) {
	var negotiates, commits []int
	for i, v := range arr(o["pipeline"]) {
		step := obj(v)
		r.need(oneOf(step["kind"], stepKinds...), "a pipeline step is of an unknown kind")
		r.need(!has(step, "parameters") || is[Object](step["parameters"]), "a pipeline step's parameters are not an object")
		switch phase, rest, _ := strings.Cut(str(step["kind"]), "-"); phase {
		case "negotiate":
			negotiates, pattern = append(negotiates, i), rest
		case "commit":
			commits = append(commits, i)
		case "pay":
			r.need(listed(o["acceptedRails"], "railId", str(obj(step["parameters"])["rail"])), "a pay step's rail is not among acceptedRails")
		}
	}
	r.need(len(negotiates) == 1 && len(commits) == 1 && commits[0] == negotiates[0]+1,
		"the pipeline needs one negotiate step, directly followed by its one commit step")
	return pattern
}

func pricingFits(p Object, pattern string) bool {
	switch str(p["kind"]) {
	case "fixed":
		return pattern == "fixed-price" && isPrice(p["price"])
	case "negotiable":
		return oneOf(pattern, "fixed-price", "rfq") && isPrice(p["bandCenter"]) && is[float64](p["minPct"]) && is[float64](p["maxPct"]) &&
			0 <= num(p["minPct"]) && num(p["minPct"]) < 100 && num(p["maxPct"]) >= 0
	case "auction":
		return strings.HasPrefix(pattern, "sealed-envelope") && (!has(p, "reservePrice") || isPrice(p["reservePrice"])) && is[string](p["selectionRule"])
	case "metered":
		return oneOf(pattern, "fixed-price", "rfq") && isPrice(p["unitPrice"]) && str(p["unit"]) != "" &&
			(!has(p, "minTotal") || isPrice(p["minTotal"]) && obj(p["minTotal"])["currency"] == obj(p["unitPrice"])["currency"])
	}
	return false
}

// verifyIdentity returns the claim that presents the identity.
func verifyIdentity(r *rules, identity Object, signer string) string {
	seller, presentation := claimOf(identity["presentedBy"]), obj(identity["presentation"])
	proofs := arr(presentation["signatures"])
	first := slices.IndexFunc(proofs, func(p any) bool { return claimOf(obj(p)["ref"]) == seller })
	r.need(listed(identity["claims"], "ref", seller), "presentedBy is not among the identity's claims")
	r.need(listed(identity["claims"], "ref", signer), "the signer is not among the identity's claims")
	r.need(embeddedKey(seller) != nil && embeddedKey(signer) != nil, "presentedBy or the signer is not did:demos:agent: and a key")
	if r.need(presentation["kind"] == "per-claim" && first >= 0, "the identity has no per-claim presentation by presentedBy") {
		message := "dacs-bundle-presentation:v1:" + r.hash(identity, "presentation")
		r.need(verify(embeddedKey(seller), message, lenientSignature(obj(proofs[first])["signature"])), "the identity's presentation does not verify")
	}
	return seller
}

func isLegacyListing(o Object) bool {
	return allStrings(o, "agentId", "serviceId", "name", "description") &&
		every(o["claimRequirements"], func(v any) bool { return is[string](obj(v)["claimRef"]) && is[bool](obj(v)["required"]) }) &&
		every(o["supportedNegotiation"], is[string]) && every(o["supportedPaymentRails"], is[string]) && every(o["supportedDelivery"], is[string])
}
