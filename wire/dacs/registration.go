package dacs

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Registration asks a directory to list a seller. Anyone can write one for any
// claim; only [Registration.OwnerSigned] shows that the seller did.
type Registration struct {
	Claim       string
	DisplayName string
	Anchors     []string // locators of listings, without repeats
	Deals       []Deal
	Bindings    []Object // not yet verified; nil if the member is absent

	HasSignature bool
	SignedAt     int64 // Unix milliseconds

	message, signature string
}

// Deal names a job's parties and their copies of its bundle.
type Deal struct {
	JobID           string `json:"jobId"`
	Rail            string `json:"rail"`
	BuyerBundleRef  string `json:"buyerBundleRef"`
	SellerBundleRef string `json:"sellerBundleRef,omitempty"`
	Owners          Owners `json:"owners"`
}

// Owners holds the claims of a deal's parties.
type Owners struct {
	Buyer  string `json:"buyer"`
	Seller string `json:"seller"`
}

// ParseRegistration checks a registration's shape and limits, and tidies it as
// its signature requires. It verifies no signature, so its cost is that of
// reading the text.
func ParseRegistration(o Object) (Registration, error) {
	r := &rules{kind: "registration"}
	g := Registration{Claim: str(o["primaryClaim"]), DisplayName: trim(str(o["displayName"]))}
	r.need(isCanonicalClaim(o["primaryClaim"]), "primaryClaim must be did:demos:agent: and 64 lowercase hex digits")
	r.need(isLabel(o["displayName"], 100), "displayName must be 1 to 100 characters, and not blank")
	if r.need(len(arr(o["listingAnchors"])) <= 32 && every(o["listingAnchors"], isLocator),
		"listingAnchors must be an array of at most 32 locators (stor- and 40 lowercase hex digits)") {
		for _, v := range arr(o["listingAnchors"]) {
			if !slices.Contains(g.Anchors, str(v)) {
				g.Anchors = append(g.Anchors, str(v))
			}
		}
	}
	if has(o, "deals") && r.need(is[[]any](o["deals"]) && len(arr(o["deals"])) <= 200, "deals must be an array of at most 200") {
		for i, v := range arr(o["deals"]) {
			g.Deals = append(g.Deals, parseDeal(r, obj(v), fmt.Sprintf("deals[%d]", i)))
		}
	}
	if v := o["bundleBindings"]; has(o, "bundleBindings") &&
		r.need(is[[]any](v) && len(arr(v)) <= 256, "bundleBindings must be an array of at most 256") {
		g.Bindings = []Object{}
		for _, b := range arr(v) {
			r.need(is[Object](b) && fits(b, maxBindingBytes), "each of bundleBindings must be an object of at most 16384 bytes")
			g.Bindings = append(g.Bindings, obj(b))
		}
	}
	if s := obj(o["ownerSignature"]); has(o, "ownerSignature") &&
		r.need(isText(s["message"], 0, 16384) && isText(s["signature"], 0, 512) && isInteger(s["signedAt"], -maxInteger),
			"ownerSignature needs a message, a signature and an integer signedAt") {
		g.HasSignature, g.SignedAt = true, int64(num(s["signedAt"]))
		g.message, g.signature = str(s["message"]), str(s["signature"])
	}
	if r.err != nil {
		return Registration{}, r.err
	}
	return g, nil
}

func parseDeal(r *rules, d Object, where string) Deal {
	owners := obj(d["owners"])
	r.need(isLabel(d["jobId"], 160) && isLabel(d["rail"], 160), where+" needs a jobId and a rail of 1 to 160 characters")
	r.need(isLocator(d["buyerBundleRef"]) && (!has(d, "sellerBundleRef") || isLocator(d["sellerBundleRef"])), where+" has a bundle ref that is not a locator")
	r.need(isCanonicalClaim(owners["buyer"]) && isCanonicalClaim(owners["seller"]), where+" needs lowercase claims as owners.buyer and owners.seller")
	return Deal{str(d["jobId"]), str(d["rail"]), str(d["buyerBundleRef"]), str(d["sellerBundleRef"]), Owners{str(owners["buyer"]), str(owners["seller"])}}
}

func isLocator(v any) bool       { return IsLocator(str(v)) }
func isLabel(v any, hi int) bool { return isText(v, 1, hi) && trim(str(v)) != "" }

func isCanonicalClaim(v any) bool {
	claim, ok := ParseClaim(str(v))
	return ok && claim == str(v)
}

// trim removes what ECMAScript calls white space, since signers do.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return r == '\ufeff' || unicode.IsSpace(r) && r != '\u0085' })
}

// Message returns the text that the owner signs, as of g.SignedAt.
func (g Registration) Message() (string, error) {
	var anchors, deals, bindings []any
	for _, a := range slices.Sorted(slices.Values(g.Anchors)) {
		anchors = append(anchors, a)
	}
	for _, d := range g.Deals {
		o := Object{"jobId": d.JobID, "rail": d.Rail, "buyerBundleRef": d.BuyerBundleRef,
			"owners": Object{"buyer": d.Owners.Buyer, "seller": d.Owners.Seller}}
		if d.SellerBundleRef != "" {
			o["sellerBundleRef"] = d.SellerBundleRef
		}
		deals = append(deals, o)
	}
	for _, b := range g.Bindings {
		bindings = append(bindings, b)
	}
	names, lists := []string{"anchors", "deals"}, [][]any{anchors, deals, bindings}
	if g.Bindings != nil {
		names = append(names, "bundle-bindings")
	}
	message := "dacs-directory registration\nclaim:" + g.Claim + "\nname:" + g.DisplayName
	for i, name := range names {
		hash, err := hashOf(lists[i])
		if err != nil {
			return "", err
		}
		message += "\n" + name + ":" + hash
	}
	return fmt.Sprintf("%s\nat:%d", message, g.SignedAt), nil
}

// OwnerSigned reports whether g.Claim signed this registration, at any time.
func (g Registration) OwnerSigned() bool {
	if !g.HasSignature {
		return false
	}
	message, err := g.Message()
	return err == nil && message == g.message && verify(embeddedKey(g.Claim), message, lenientSignature(g.signature))
}
