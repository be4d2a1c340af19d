package index

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Listing is the catalog's summary of a verified listing.
type Listing struct {
	ListingID        string          `json:"listingId"`
	Version          int64           `json:"version"`
	ContentHash      string          `json:"contentHash"`
	Anchor           Anchor          `json:"anchor"`
	Seller           SellerName      `json:"seller"`
	Profile          string          `json:"artifactProfile"`
	PublicEndpoint   string          `json:"publicEndpoint,omitempty"`
	Offering         Offering        `json:"offering"`
	Pricing          Pricing         `json:"pricing"`
	BuyerRequirement json.RawMessage `json:"buyerRequirement,omitempty"`
	Terms            json.RawMessage `json:"terms,omitempty"`
	Status           string          `json:"status"` // "active" or "revoked"
	Revocation       *Revocation     `json:"revocationBinding,omitempty"`
	ObservedAt       int64           `json:"catalogObservedAt"`

	signer   string
	notAfter *float64
	identity json.RawMessage
}

// Anchor says where an artifact is stored.
type Anchor struct {
	Kind    string `json:"kind"`
	Locator string `json:"locator"`
}

func anchorAt(locator string) Anchor { return Anchor{"storage-program", locator} }

// SellerName names the catalog record that holds a listing.
type SellerName struct {
	Claim       string `json:"primaryClaim"`
	DisplayName string `json:"displayName"`
}

// Offering is what a listing sells, and how.
type Offering struct {
	Title       string          `json:"title"`
	Description string          `json:"description"`
	Category    string          `json:"category"`
	Tags        []string        `json:"tags"`
	Rails       []string        `json:"rails"`
	Delivery    []string        `json:"delivery"`
	Negotiation []string        `json:"negotiation"`
	Deliverable json.RawMessage `json:"deliverable,omitempty"`
}

// Pricing is empty for a legacy listing.
type Pricing struct {
	Kind          string   `json:"kind,omitempty"`
	PriceHint     string   `json:"priceHint,omitempty"`
	Currency      string   `json:"currency,omitempty"`
	Unit          string   `json:"unit,omitempty"`
	MinTotalHint  string   `json:"minTotalHint,omitempty"`
	MinPct        *float64 `json:"minPct,omitempty"`
	MaxPct        *float64 `json:"maxPct,omitempty"`
	SelectionRule string   `json:"selectionRule,omitempty"`
}

// Revocation points a buyer to the marker that revoked a listing (rule RB-2).
type Revocation struct {
	Seller             string `json:"sellerPrimaryClaim"`
	ListingID          string `json:"listingId"`
	ListingVersion     int64  `json:"listingVersion"`
	ListingContentHash string `json:"listingContentHash"`
	LogicalAddress     string `json:"logicalAddress"`
	MarkerAnchor       Anchor `json:"markerAnchor"`
	MarkerContentHash  string `json:"markerContentHash"`
}

func (l Listing) identify() dacs.Listing {
	return dacs.Listing{ID: l.ListingID, Version: l.Version, Hash: l.ContentHash, Profile: l.Profile, Seller: l.Seller.Claim, Signer: l.signer}
}

var (
	githubNote  = regexp.MustCompile(`[\s\v\pZ\x{feff}]*\[github:[^\]]*\][\s\v\pZ\x{feff}]*`)
	railPattern = regexp.MustCompile(`^[a-z0-9:-]{1,128}$`)
)

// summarize leaves the seller's name and the status to whoever loads the catalog.
func summarize(o dacs.Object, v dacs.Listing, locator string, now int64) Listing {
	l := Listing{
		ListingID: v.ID, Version: v.Version, ContentHash: v.Hash, Anchor: anchorAt(locator), Seller: SellerName{Claim: v.Seller},
		Profile: v.Profile, ObservedAt: now, signer: v.Signer, notAfter: number(object(o["validity"])["notAfter"]),
	}
	describe := func(v any) string { return cut(strings.TrimSpace(githubNote.ReplaceAllString(text(v), " ")), 2000) }
	if v.Profile == dacs.ProfileLegacy {
		l.Offering = Offering{
			Title: cut(text(o["name"]), 200), Description: describe(o["description"]), Category: cmp.Or(cut(text(o["category"]), 64), "services.other"),
			Tags: labels(array(o["tags"]), nil), Rails: labels(array(o["supportedPaymentRails"]), railPattern),
			Delivery: labels(array(o["supportedDelivery"]), nil), Negotiation: labels(array(o["supportedNegotiation"]), nil),
		}
		return l
	}

	seller, offering := object(o["seller"]), object(o["offering"])
	steps := func(prefix string) []string {
		kinds := []string{}
		for _, kind := range column(o["pipeline"], "kind") {
			if strings.HasPrefix(text(kind), prefix) {
				kinds = append(kinds, text(kind))
			}
		}
		return kinds
	}
	l.Offering = Offering{
		Title: text(offering["title"]), Description: describe(offering["description"]), Category: text(offering["category"]),
		Tags: labels(array(offering["tags"]), nil), Rails: labels(column(o["acceptedRails"], "railId"), railPattern),
		Delivery: steps("deliver-"), Negotiation: steps("negotiate-"), Deliverable: raw(offering["deliverable"]),
	}
	l.PublicEndpoint, l.Pricing = text(seller["publicEndpoint"]), summarizePricing(object(o["pricing"]))
	l.BuyerRequirement, l.Terms, l.identity = raw(o["buyerRequirement"]), raw(o["terms"]), raw(seller["identity"])
	return l
}

func summarizePricing(o dacs.Object) Pricing {
	p := Pricing{Kind: text(o["kind"])}
	var main dacs.Object
	switch p.Kind {
	case "fixed":
		main = object(o["price"])
	case "negotiable":
		main, p.MinPct, p.MaxPct = object(o["bandCenter"]), number(o["minPct"]), number(o["maxPct"])
	case "auction":
		main, p.SelectionRule = object(o["reservePrice"]), text(o["selectionRule"])
	case "metered":
		main, p.Unit, p.MinTotalHint = object(o["unitPrice"]), text(o["unit"]), text(object(o["minTotal"])["amount"])
	}
	p.PriceHint, p.Currency, p.Unit = text(main["amount"]), text(main["currency"]), cmp.Or(p.Unit, text(main["unit"]))
	return p
}

// raw encodes part of a verified artifact, which cannot fail.
func raw(v any) json.RawMessage {
	compact, _ := dacs.Compact(v)
	return compact
}

// labels returns up to 16 distinct, trimmed strings that match any pattern given.
func labels(values []any, pattern *regexp.Regexp) []string {
	kept := []string{}
	for _, v := range values {
		s := strings.TrimSpace(text(v))
		if s != "" && len(kept) < 16 && (pattern == nil || pattern.MatchString(s)) && !slices.Contains(kept, s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// cut shortens s to at most n UTF-16 code units.
func cut(s string, n int) string {
	for i, r := range s {
		if n -= utf16.RuneLen(r); n < 0 {
			return s[:i]
		}
	}
	return s
}

func (t *txn) storeListing(generation int64, position int, l Listing) {
	l.Seller.DisplayName, l.Status, l.Revocation = "", "", nil
	t.exec(`INSERT OR IGNORE INTO catalog_listings VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		generation, position, l.Seller.Claim, l.Anchor.Locator, l.signer, l.notAfter, t.marshal(l), string(l.identity))
}

// catalogListings returns the catalog's listings that meet a condition, in
// order, each with its status.
func (t *txn) catalogListings(where string, args ...any) (all []Listing) {
	var signer, summary, identity string
	var notAfter *float64
	var marker, markerHash *string
	t.each(into{&signer, &notAfter, &summary, &identity, &marker, &markerHash}, func() {
		l := Listing{signer: signer, notAfter: notAfter, identity: json.RawMessage(identity)}
		t.unmarshal(summary, &l)
		if l.Status = "active"; marker != nil {
			l.Status = "revoked"
			l.Revocation = &Revocation{l.Seller.Claim, l.ListingID, l.Version, l.ContentHash, l.identify().RevocationAddress(), anchorAt(*marker), *markerHash}
		}
		all = append(all, l)
	}, `SELECT signer, not_after, json, identity, r.locator, r.marker_hash
		FROM (SELECT * FROM catalog_listings WHERE `+where+`) LEFT JOIN revocations r ON r.listing_hash = json ->> 'contentHash' ORDER BY position`, args...)
	return all
}
