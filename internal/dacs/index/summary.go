package index

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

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
	Status           string          `json:"status"` // Active, Revoked or Scheduled
	Revocation       *Revocation     `json:"revocationBinding,omitempty"`
	ObservedAt       int64           `json:"catalogObservedAt"`

	Hint *Hint `json:"reputationHint,omitempty"` // set in a Catalog

	Facts Facts    `json:"-"`
	Newer *Listing `json:"-"` // in a Catalog, the highest later version that is on sale
	twin  *Listing // in a Catalog, the next with this seller, id and version

	signer   string
	notAfter *float64
	identity json.RawMessage
}

// The statuses of a listing. Only an active one is on sale.
const (
	Active    = "active"
	Revoked   = "revoked"
	Scheduled = "scheduled" // its notBefore is still to come
)

// Facts are what the indexer and its pages need of a listing beyond its summary.
// An entry from an import or from format 1 has none until a pass reads it.
type Facts struct {
	SellerName     string            `json:"sellerName,omitempty"`
	NotBefore      *float64          `json:"notBefore,omitempty"`
	NotAfter       *float64          `json:"notAfter,omitempty"`
	Pipeline       dacs.Pipeline     `json:"pipeline,omitzero"`
	PaySteps       map[string]string `json:"paySteps,omitempty"` // the kind of step, by rail
	Cancellation   string            `json:"cancellation,omitempty"`
	RequiredClaims []string          `json:"requiredClaims,omitempty"` // by a legacy listing
}

// storedListing is a Listing as catalog_listings holds it.
type storedListing struct {
	*Listing
	Facts *Facts `json:"facts"`
}

// Anchor says where an artifact is stored.
type Anchor struct {
	Kind    string `json:"kind"`
	Locator string `json:"locator"`
}

// AnchorAt returns the anchor of a program.
func AnchorAt(locator string) Anchor { return Anchor{"storage-program", locator} }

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

	// From the marker, unless it was gone before they were noted.
	At     *float64 `json:"-"`
	Reason string   `json:"-"`
}

func (l Listing) identify() dacs.Listing {
	return dacs.Listing{ID: l.ListingID, Version: l.Version, Hash: l.ContentHash, Profile: l.Profile, Seller: l.Seller.Claim, Signer: l.signer}
}

var githubNote = regexp.MustCompile(`[\s\v\pZ\x{feff}]*\[github:[^\]]*\][\s\v\pZ\x{feff}]*`)

// summarize leaves the seller's name and the status to whoever loads the catalog.
func summarize(o dacs.Object, v dacs.Listing, locator string, now int64) Listing {
	l := Listing{
		ListingID: v.ID, Version: v.Version, ContentHash: v.Hash, Anchor: AnchorAt(locator), Seller: SellerName{Claim: v.Seller},
		Profile: v.Profile, ObservedAt: now, signer: v.Signer, notAfter: number(object(o["validity"])["notAfter"]),
	}
	l.Facts = Facts{
		NotBefore: number(object(o["validity"])["notBefore"]), NotAfter: l.notAfter,
		Pipeline: dacs.PipelineOf(o, v), Cancellation: cut(text(object(o["terms"])["cancellationPolicy"]), 32),
	}
	describe := func(v any) string { return cut(strings.TrimSpace(githubNote.ReplaceAllString(text(v), " ")), 2000) }
	if v.Profile == dacs.ProfileLegacy {
		l.Offering = Offering{
			Title: cut(text(o["name"]), 200), Description: describe(o["description"]), Category: cmp.Or(cut(text(o["category"]), 64), "services.other"),
			Tags: labels(array(o["tags"])), Rails: labels(array(o["supportedPaymentRails"])),
			Delivery: labels(array(o["supportedDelivery"])), Negotiation: labels(array(o["supportedNegotiation"])),
		}
		l.Facts.RequiredClaims = labels(column(slices.DeleteFunc(slices.Clone(array(o["claimRequirements"])), func(c any) bool { return object(c)["required"] != true }), "claimRef"))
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
		Tags: labels(array(offering["tags"])), Rails: labels(column(o["acceptedRails"], "railId")),
		Delivery: steps("deliver-"), Negotiation: steps("negotiate-"), Deliverable: raw(offering["deliverable"]),
	}
	l.Facts.SellerName, l.Facts.PaySteps = label(text(seller["displayName"]), 200), map[string]string{}
	for i, rail := range l.Facts.Pipeline.Rails {
		l.Facts.PaySteps[rail] = max(l.Facts.PaySteps[rail], text(object(array(o["pipeline"])[i])["kind"]))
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

// labels returns up to 16 distinct strings, each made a label of at most 128.
func labels(values []any) []string {
	kept := []string{}
	for _, v := range values {
		if s := label(text(v), 128); s != "" && len(kept) < 16 && !slices.Contains(kept, s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (t *txn) storeListing(generation int64, position int, l Listing) {
	l.Seller.DisplayName, l.Status, l.Revocation, l.Hint = "", "", nil, nil
	t.exec(`INSERT OR IGNORE INTO catalog_listings VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		generation, position, l.Seller.Claim, l.Anchor.Locator, l.signer, l.notAfter, t.marshal(storedListing{&l, &l.Facts}), string(l.identity))
}

// catalogListings returns the catalog's listings that meet a condition, in
// order, each tidy, and either active or revoked.
func (t *txn) catalogListings(where string, args ...any) (all []Listing) {
	var signer, summary, identity, reason string
	var notAfter, revokedAt *float64
	var marker, markerHash *string
	t.each(into{&signer, &notAfter, &summary, &identity, &marker, &markerHash, &revokedAt, &reason}, func() {
		l := Listing{signer: signer, notAfter: notAfter, identity: json.RawMessage(identity)}
		t.unmarshal(summary, &storedListing{&l, &l.Facts})
		l.tidy()
		l.Status = Active
		if marker != nil {
			l.Status = Revoked
			l.Revocation = &Revocation{
				l.Seller.Claim, l.ListingID, l.Version, l.ContentHash, l.identify().RevocationAddress(), AnchorAt(*marker), *markerHash, revokedAt, reason,
			}
		}
		all = append(all, l)
	}, `SELECT signer, not_after, json, identity, r.locator, r.marker_hash, revoked_at, coalesce(reason, '')
		FROM (SELECT * FROM catalog_listings WHERE `+where+`) LEFT JOIN revocations r ON r.listing_hash = json ->> 'contentHash'
		LEFT JOIN marker_notes n ON n.marker_hash = r.marker_hash ORDER BY position`, args...)
	return all
}

// noteMarkers keeps the date and reason of each verified marker that is held, so
// that they outlive it.
func (t *txn) noteMarkers() {
	t.exec(`INSERT OR IGNORE INTO marker_notes
		SELECT marker_hash, CAST(data AS TEXT) ->> 'revokedAt', substr(coalesce(CAST(data AS TEXT) ->> 'reason', ''), 1, 1000)
		FROM revocations r CROSS JOIN held USING (locator)
		WHERE content_hash = marker_hash AND NOT EXISTS (SELECT 1 FROM marker_notes n WHERE n.marker_hash = r.marker_hash)`)
}
