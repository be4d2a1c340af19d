package index

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/text/jsonobject"
	"github.com/signeddir/signeddir/wire/dacs"
)

// upstream holds the JSON values of an upstream database.
type upstream struct {
	schema        int // 8, 9 or 10
	scan, catalog map[string]json.RawMessage
	registrations []any
}

func parseUpstream(values map[string]string) (u upstream, err error) {
	for key, to := range map[string]any{"scan-state": &u.scan, "catalog": &u.catalog, "registrations": &u.registrations} {
		if err := json.Unmarshal([]byte(cmp.Or(values[key], "null")), to); err != nil {
			return u, fmt.Errorf("its %s is damaged: %w", key, err)
		}
	}
	u.schema = min(max(decode[int](u.scan["schemaVersion"]), 8), scanVersion)
	return u, nil
}

// decode returns the zero value for JSON that is absent or of another type.
func decode[T any](raw json.RawMessage) (v T) {
	if json.Unmarshal(raw, &v) != nil {
		return *new(T)
	}
	return v
}

// entries yields the members of a JSON object in their stored order.
func entries(raw json.RawMessage) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		members, _ := jsonobject.Split(raw)
		for _, m := range members {
			if !yield(m.Name, m.Value) {
				return
			}
		}
	}
}

// locators reads a locator or an array of them.
func (im *importer) locators(raw json.RawMessage) (all []string) {
	values := decode[[]any](raw)
	if values == nil {
		values = []any{decode[any](raw)}
	}
	for _, v := range values {
		if im.keep(dacs.IsLocator(text(v))) {
			all = append(all, text(v))
		}
	}
	return all
}

// tidyDeal reports whether d is usable, and spells its parties canonically.
func (im *importer) tidyDeal(d *dacs.Deal) bool {
	d.Owners = dacs.Owners{Buyer: dacs.OwnerClaim(d.Owners.Buyer), Seller: dacs.OwnerClaim(d.Owners.Seller)}
	if d.Owners.Seller == "" {
		d.SellerBundleRef = ""
	}
	return im.keep(d.JobID != "" && d.Owners.Buyer != "" && dacs.IsLocator(d.BuyerBundleRef) && (d.SellerBundleRef == "" || dacs.IsLocator(d.SellerBundleRef)))
}

// know records what the scan state says of a locator. An owner that the node
// reported outranks the scan state's.
func (im *importer) know(locator, kind, owner, jobID, role string) {
	im.state.seen++
	im.exec(`INSERT INTO artifacts (locator, kind, owner, job_id, role, seen, observed_at, status) VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, 'observed')
		ON CONFLICT DO UPDATE SET kind = ?2, owner = ?3, job_id = ?4, role = ?5, seen = coalesce(seen, ?6) WHERE coalesce(owner, ?3) = ?3`,
		locator, kind, dacs.CanonOwner(owner), jobID, nullable(role), im.state.seen)
}

func (im *importer) scanState(u upstream) {
	im.state.cursor = max(0, decode[int64](u.scan["lastSeenTxId"]))
	im.state.chainTip = decode[*int64](u.scan["lastChainTip"])
	im.state.cursorAdvancedAt = decode[*int64](u.scan["cursorAdvancedAt"])

	for locator, raw := range entries(u.scan["listings"]) {
		if owner := decode[string](raw); im.keep(dacs.IsLocator(locator) && owner != "") {
			im.know(locator, "listing", owner, "", "")
		}
	}
	// The key of an entry differs between schemas, and is rebuilt. Below schema
	// 9 a deal is served until the replay ends, which then has to find it anew.
	for _, raw := range entries(u.scan["deals"]) {
		d := decode[dacs.Deal](raw)
		if !im.tidyDeal(&d) {
			continue
		}
		im.storeDeal(d)
		if u.schema >= 9 {
			im.know(d.BuyerBundleRef, "bundle", d.Owners.Buyer, d.JobID, "buyer")
			if d.SellerBundleRef != "" {
				im.know(d.SellerBundleRef, "bundle", d.Owners.Seller, d.JobID, "seller")
			}
		}
	}
	for key, raw := range entries(u.scan["programs"]) {
		owner, name, ok := strings.Cut(key, "\n")
		if locator := decode[string](raw); im.keep(ok && (dacs.IsLocator(locator) || string(raw) == "null")) {
			im.recordProgram(dacs.CanonOwner(owner), node.CanonName(name), locator)
			im.exec(`UPDATE artifacts SET name = ? WHERE locator = ?`, node.CanonName(name), locator)
		}
	}
	for hash, raw := range entries(u.scan["revocations"]) {
		for _, locator := range im.locators(raw) {
			im.exec(`INSERT INTO imported_candidates (listing_hash, locator) VALUES (lower(?), ?)`, hash, locator)
		}
	}
	for hash, raw := range entries(u.scan["verifiedRevocations"]) {
		for _, locator := range im.locators(raw) {
			im.exec(`INSERT OR IGNORE INTO revocations VALUES (lower(?1), ?2,
				coalesce((SELECT content_hash FROM artifacts WHERE locator = ?2 AND kind = 'listing-revocation'), ''))`, hash, locator)
		}
	}
	for _, raw := range entries(u.scan["bundleBindings"]) {
		for _, v := range decode[[]any](raw) {
			if b, err := checkBinding(object(v)); im.keep(err == nil) {
				im.storeBinding(b, fromOlderIndex, im.cfg.BindingsPerSigner)
			}
		}
	}
	// Older marks name no signer, so a stranger may have caused them.
	for _, v := range decode[[]any](u.scan["bundleBindingOverflow"]) {
		if parts := strings.Split(text(v), "\n"); u.schema == scanVersion && len(parts) >= 3 {
			n := len(parts)
			im.markOverflow(side{strings.Join(parts[:n-2], "\n"), parts[n-2], dacs.OwnerClaim(parts[n-1])}, fromOlderIndex)
		}
	}
}

func (im *importer) catalog(u upstream) {
	im.state.generatedAt = decode[int64](u.catalog["generatedAt"])
	// Upstream can leave ownerRegistered false where the signature verifies.
	signedNames := map[string]string{}
	for _, v := range u.registrations {
		if g, err := dacs.ParseRegistration(object(v)); err == nil && g.OwnerSigned() {
			signedNames[g.Claim] = g.DisplayName
		}
	}
	position := 0
	for i, raw := range decode[[]json.RawMessage](u.catalog["sellers"]) {
		record := decode[map[string]json.RawMessage](raw)
		s := Seller{
			Claim: decode[string](record["primaryClaim"]), DisplayName: decode[string](record["displayName"]),
			Discovered: decode[bool](record["discovered"]), OwnerRegistered: decode[bool](record["ownerRegistered"]),
		}
		s.OwnerRegistered = s.OwnerRegistered || s.DisplayName != "" && signedNames[s.Claim] == s.DisplayName
		if !im.keep(s.Claim != "" && im.storeSeller(i, s) == 1) {
			continue
		}
		im.report.Sellers++
		if decode[dacs.Object](record["identityBundle"]) != nil {
			s.Identity = record["identityBundle"]
		}
		for _, raw := range decode[[]json.RawMessage](record["listings"]) {
			position++
			im.listing(s, position, raw)
		}
		for _, raw := range decode[[]json.RawMessage](record["deals"]) {
			d := decode[Deal](raw)
			position++
			if !im.tidyDeal(&d.Deal) || d.SellerFromAgreement == "" && !s.OwnerRegistered && !s.Discovered {
				continue
			}
			d.Record, d.ReputationEligible = s.Claim, d.ReputationEligible && d.RefsVerified
			if d.SignatureVerified {
				d.Evidence = Evidence{BuyerCopy: d.BuyerBundleRef, SellerCopy: d.SellerBundleRef}
			}
			im.storeCatalogDeal(im.state.generation, position, d)
		}
	}
}

func (im *importer) listing(s Seller, position int, raw json.RawMessage) {
	l := decode[Listing](raw)
	pointer := cmp.Or(l.Revocation, decode[struct{ Revocation *Revocation }](raw).Revocation)
	if !im.keep(l.ListingID != "" && l.ContentHash != "" && l.Anchor.Locator != "" && (l.Status != "revoked" || pointer != nil)) {
		return
	}
	if l.Status == "revoked" {
		im.exec(`INSERT OR REPLACE INTO revocations VALUES (?, ?, ?)`, l.ContentHash, pointer.MarkerAnchor.Locator, pointer.MarkerContentHash)
	}
	for _, list := range []*[]string{&l.Offering.Tags, &l.Offering.Rails, &l.Offering.Delivery, &l.Offering.Negotiation} {
		*list = append([]string{}, *list...)
	}
	l.Seller.Claim = s.Claim
	if l.Profile == dacs.ProfileCurrent {
		l.identity = s.Identity
	}
	// The summary lacks the signer, the expiry and the facts, which the stored content has.
	im.fail(eachRow(im.ctx, im.source, func(r row) {
		o := decode[dacs.Object](json.RawMessage(r.text("data_json")))
		if v, err := dacs.VerifyListing(o); err == nil && v.Hash == l.ContentHash {
			l.signer, l.notAfter = v.Signer, number(object(o["validity"])["notAfter"])
			l.Facts = summarize(o, v, l.Anchor.Locator, 0).Facts
		}
	}, `SELECT * FROM artifacts WHERE locator = ?`, l.Anchor.Locator))
	im.storeListing(im.state.generation, position, l)
}
