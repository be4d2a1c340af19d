package index

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// The codes of refusals, besides those of the node's client and the two for a
// listing in another's record.
const (
	listingInvalid = "LISTING_INVALID"
	listingExpired = "LISTING_EXPIRED"
	bundleInvalid  = "BUNDLE_INVALID"
	dealUnverified = "DEAL_NOT_VERIFIED"
)

var errExpired = errors.New("the listing has expired: its validity.notAfter is past")

// refuse notes why a listing does not stand in a record (DX-SHOW-5). Without a
// cause, the code says it all.
func (p *pass) refuse(locator, record, code string, cause error) {
	var detail string
	if cause != nil {
		detail = strings.ToUpper(cause.Error()[:1]) + cause.Error()[1:] + "."
	}
	p.t.exec(`INSERT INTO listing_rejections VALUES (?1, ?2, ?3, 1, ?4, ?4, ?5)
		ON CONFLICT DO UPDATE SET reason_code = ?3, occurrences = occurrences + 1, last_seen_at = ?4, detail = ?5`, locator, record, code, p.now, detail)
}

// dropUnclaimedRefusals forgets a refusal once its record no longer claims the
// listing. Otherwise registrations, which are free, would grow the table for good.
func (t *txn) dropUnclaimedRefusals(pl *plan) {
	var unclaimed [][2]string
	var locator, record string
	t.each(into{&locator, &record}, func() {
		if !slices.ContainsFunc(pl.claims[locator], func(c listingClaim) bool { return c.record == record }) {
			unclaimed = append(unclaimed, [2]string{locator, record})
		}
	}, `SELECT locator, registration_claim FROM listing_rejections`)
	for _, u := range unclaimed {
		t.exec(`DELETE FROM listing_rejections WHERE locator = ? AND registration_claim = ?`, u[0], u[1])
	}
}

// A Verdict says what the indexer makes of one program, and why.
type Verdict struct {
	Locator string `json:"locator"`
	Kind    string `json:"kind"`           // "listing", "bundle" or "other"
	Result  string `json:"result"`         // "accepted", "refused" or "unknown"
	Code    string `json:"code,omitempty"` // of a refusal
	Reason  string `json:"reason"`
	JobID   string `json:"jobId,omitempty"` // of a bundle
}

func (v Verdict) is(result, reason string) Verdict {
	v.Result, v.Reason = result, strings.TrimSuffix(reason, ".")
	return v
}

func (v Verdict) refused(code, reason string) Verdict {
	v.Code = code
	return v.is("refused", reason)
}

// RefusedListings returns up to limit listings that a seller stores and that do
// not stand in its record.
func (ix *Indexer) RefusedListings(ctx context.Context, claim string, limit int) (all []Verdict, err error) {
	err = view(ctx, ix.index, func(t *txn) {
		var locator, code, detail string
		t.each(into{&locator, &code, &detail}, func() {
			all = append(all, Verdict{Locator: locator, Kind: "listing"}.refused(code, cmp.Or(detail, explain(code))))
		}, `SELECT locator, reason_code, detail FROM listing_rejections INDEXED BY rejections_by_claim CROSS JOIN artifacts USING (locator)
			WHERE registration_claim = ? AND owner = ? AND kind = 'listing' ORDER BY locator LIMIT ?`, claim, dacs.CanonOwner(claim), limit)
	})
	return all, err
}

// Explain tells a seller what became of a listing or a copy (DX-SHOW-5). It reads
// that one program, as a visitor.
func (ix *Indexer) Explain(ctx context.Context, locator string) (Verdict, error) {
	v := Verdict{Locator: locator, Kind: "other"}
	c, err := ix.Catalog(ctx)
	if err != nil {
		return v, err
	}
	if l := c.ListingAt(locator); l != nil {
		v.Kind = "listing"
		return v.is("accepted", "the listing is in the catalog, and its status is "+l.Status), nil
	}
	program, code := ix.Read(ctx, locator)
	o := program.Data
	switch {
	case code.Outage():
		return v.is("unknown", "the node has not served this program, so try again later"), nil
	case code != "":
		return v.refused(string(code), explain(string(code))), nil
	case o["dacsVersion"] != nil && o["offering"] != nil, o["agentId"] != nil, strings.HasPrefix(program.Name, "dacs1:listing:"):
		v.Kind = "listing"
		return explainListing(v, program, ix.cfg.Now().UnixMilli()), nil
	case o["anchoredByRole"] != nil, o["phaseSummary"] != nil, strings.HasPrefix(program.Name, buyerCopyName):
		v.Kind, v.JobID = "bundle", cut(text(o["jobId"]), 160)
		deals, err := ix.DealsByRef(ctx, locator)
		return explainCopy(v, o, deals), err
	}
	return v.is("unknown", "this program is neither a listing nor a copy of a bundle"), nil
}

func explainListing(v Verdict, program node.Program, now int64) Verdict {
	l, err := dacs.VerifyListing(program.Data)
	switch notAfter := number(object(program.Data["validity"])["notAfter"]); {
	case err != nil:
		return v.refused(listingInvalid, err.Error())
	case program.Owner != dacs.CanonOwner(l.Seller):
		return v.refused("OWNER_CLAIM_BINDING", "the listing is valid, but its seller does not own the program that stores it")
	case notAfter != nil && *notAfter < float64(now):
		return v.refused(listingExpired, errExpired.Error())
	case l.Profile == dacs.ProfileLegacy:
		return v.is("unknown", "the listing is valid; a legacy one is found only if its program's name starts with dacs1:listing: or dacs1-, or a registration names it")
	}
	return v.is("unknown", "the listing is valid, and no pass has catalogued it yet")
}

func explainCopy(v Verdict, o dacs.Object, holders []Deal) Verdict {
	if _, err := dacs.VerifyBundle(o); err != nil {
		return v.refused(bundleInvalid, err.Error())
	}
	if len(holders) == 0 {
		return v.is("unknown", "the copy is valid, but no indexed deal holds it: it may be too new for the last pass, "+
			"the buyer may have stored no copy and agreement, or it was not stored or bound by its party")
	}
	switch d := holders[0]; {
	case d.ReputationEligible:
		return v.is("accepted", "the copy belongs to a verified deal")
	case d.FirstFailure() != nil:
		return v.refused(dealUnverified, `the check "`+d.FirstFailure().Name+`" failed: `+d.FirstFailure().Detail)
	case d.Owners.Seller == "":
		return v.is("unknown", "the copy is valid, but no valid agreement is known for its job, so its deal has no seller")
	}
	return v.is("unknown", "the copy is valid, and its deal's checks are not finished")
}
