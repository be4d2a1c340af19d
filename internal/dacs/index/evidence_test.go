package index_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// DX-EV-10, DX-REP-5. Every answer must be upstream's, but for three things: we
// name a seller by its signed listing, link only to routes that we serve, and
// add the payments that upstream misses.
func TestRecordedEvidence(t *testing.T) {
	const file = "generated/evidence-cases.json"
	recorded := reference[struct {
		Cases []struct {
			JobID, Seller, Shows string
			Verified             bool
		}
		Responses map[string]struct {
			Status int
			Body   object
		}
	}](t, file)
	r, _ := chainOf(t, file)
	r.Advance(time.Duration(1798219084617-r.Now()) * time.Millisecond)
	r.Pass()

	equal(t, "cases", len(recorded.Cases), 34)
	for _, c := range recorded.Cases {
		s, _ := r.Catalog().Seller(c.Seller)
		d := s.Deals[slices.IndexFunc(s.Deals, func(d index.Deal) bool { return d.JobID == c.JobID })]
		equal(t, c.Shows+": verified, and blamed on a check", []bool{d.RefsVerified, d.FirstFailure() != nil}, []bool{c.Verified, !c.Verified})
	}
	var tidy func(v any) any
	tidy = func(v any) any {
		for _, item := range as[[]any](v) {
			tidy(item)
		}
		o := as[object](v)
		for _, ours := range []string{"displayName", "sellerDisplayName", "manifest", "openapi", "listingSchema", "derivedTxIds"} {
			delete(o, ours)
		}
		if o["links"] != nil {
			delete(o, "description")
		}
		slices.SortFunc(as[[]any](o["listings"]), func(a, b any) int {
			return cmp.Compare(fmt.Sprint(a.(object)["anchor"]), fmt.Sprint(b.(object)["anchor"]))
		})
		for _, member := range o {
			tidy(member)
		}
		return v
	}
	for path, want := range recorded.Responses {
		status, body := r.Get("http://localhost:3400" + path)
		equal(t, path, []any{status, blur(tidy(body))}, []any{want.Status, blur(tidy(want.Body))})
	}
}

func as[T any](v any) T { t, _ := v.(T); return t }

// anchorPaid anchors a deal with a payment that cites a receipt. No scan keeps
// the receipt, since nobody signs it.
func anchorPaid(r *dacsrig.Rig, j fake.Job) (payment, receipt string) {
	locator := func(ref object) string { return ref["anchor"].(object)["locator"].(string) }
	cited := r.Node.Cite(stranger, object{"receipt": j.ID})
	paid := r.Node.Cite(j.Buyer, j.Evidence(j.Buyer, set("attestationRef", cited)))
	r.Node.AnchorService(j)
	r.Node.AnchorDealUnder(j, j.Listing(), nil, set("settlementEvidence", []any{paid}))
	return locator(paid), locator(cited)
}

func TestAnOutageOfEvidenceChangesNoVerdict(t *testing.T) {
	r := newRig(t)
	payment, receipt := anchorPaid(r, job)
	r.Node.Fail(payment, 503)
	r.Pass()
	d := onlyDeal(t, r)
	equal(t, "before the payment is served: verified, undecided, refusal", []any{d.RefsVerified, d.Undecided(), d.Evidence.Copies[0].Refusal}, []any{false, true, ""})

	r.Node.Heal(payment)
	r.Advance(time.Minute)
	r.Pass()
	want := onlyDeal(t, r)
	equal(t, "once it is served", want.ReputationEligible, true)

	for _, locator := range []string{payment, receipt} {
		r.Node.Reply(locator, 404, "<html>Not Found</html>")
		r.Node.Mention(locator)
	}
	r.Pass()
	equal(t, "through an outage", onlyDeal(t, r), want)

	r.Node.Heal(receipt)
	r.Node.Delete(receipt)
	r.Pass()
	equal(t, "once the node says that the receipt is gone", failedCheck(onlyDeal(t, r)), "buyer's evidence resolves")
}

// DX-EV-2, DX-EV-7
func TestStrangersCannotRaiseACopysWork(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorService(job)
	agreement := job.Agreement()
	r.Node.Anchor(seller.Owner, "any name at all", agreement)
	var many []any
	for i := range 80 {
		o := job.Evidence(buyer, set("serial", i))
		many = append(many, fake.Ref(fake.Locator(fmt.Sprint(i)), o))
		r.Node.Put(fake.Locator(fmt.Sprint(i)), buyer.Owner, fmt.Sprint(i), o)
	}
	huge := job.Copy("seller", set("settlementEvidence", many))
	hugeAt := r.Node.Anchor(stranger.Owner, "huge", huge)
	for role, party := range map[string]fake.Agent{"buyer": buyer, "seller": seller} {
		r.Node.Anchor(party.Owner, "binding", party.Binding(job.Copy(role), r.Node.Anchor(party.Owner, "opaque", job.Copy(role))))
	}
	r.Pass()
	want := onlyDeal(t, r)
	equal(t, "verified, and reads", []any{want.RefsVerified, want.Evidence.Reads}, []any{true, int64(4)})

	forged := fake.Cosign(job.Agreement(), stranger)
	r.Node.AnchorAt("stor-"+strings.Repeat("0", 40), stranger.Owner, job.AgreementName(), forged)
	r.Node.Anchor(stranger.Owner, "binding", stranger.Binding(huge, hugeAt))
	r.Pass()
	equal(t, "after the stranger's writes", onlyDeal(t, r), want)

	r.Node.Anchor(seller.Owner, "second binding", seller.Binding(huge, hugeAt))
	r.Pass()
	equal(t, "reads with the seller's huge copy", onlyDeal(t, r).Evidence.Reads, int64(4+1+63))
	equal(t, "verified by its other copy", onlyDeal(t, r).RefsVerified, true)
}

// DX-EV-1, DX-EV-2. No content hash leads to such an attestation, so its name must.
func TestASignedAttestationAtALogicalAddress(t *testing.T) {
	const address, assertion = "dacs2:evidence:job:key", `{"assertion":"mine","signature":"ab"}`
	r := newRig(t)
	ref := fake.Ref(address, object{})
	ref["contentHash"] = fmt.Sprintf("%x", sha256.Sum256([]byte(assertion)))
	r.Node.AnchorService(job)
	r.Node.AnchorDealUnder(job, job.Listing(), nil, set("settlementEvidence", []any{r.Node.Cite(buyer, job.Evidence(buyer, set("attestationRef", ref)))}))
	for _, owner := range []fake.Agent{stranger, seller} {
		r.Node.Anchor(owner.Owner, strings.ReplaceAll(address, ":", "%3A"), json.RawMessage(assertion))
		r.Pass()
		equal(t, "verified, once stored by the "+owner.Name, onlyDeal(t, r).RefsVerified, owner.Name == "seller")
	}
}

// DX-ART-6, DX-EV-10
func TestAPlainCopyAgreesWithAFaultCopy(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorService(job)
	r.Node.AnchorDealUnder(job, job.Listing(), nil, fake.Ends("failed-counterparty", "failed-perm"), func(o object) {
		if o["anchoredByRole"] == "buyer" {
			delete(o, "bundleVersion")
			o["faultBundleVersion"], o["faultedParty"] = "1", "seller"
		}
	})
	r.Pass()
	d := onlyDeal(t, r)
	equal(t, "deal", []any{d.RefsVerified, d.SellerOutcome, *r.Seller(seller).Reputation.CompletionRate()}, []any{true, "failed-perm", 0.0})
}

// DX-SHOW-5
func TestRefusalsHaveReasons(t *testing.T) {
	r := newRig(t)
	anchor := func(a fake.Agent, o any) string { return r.Node.Anchor(a.Owner, fmt.Sprint(r.Node.Tip()), o) }
	unpaid := fake.Job{ID: "unpaid", Buyer: buyer, Seller: seller}
	cases := map[string][3]string{ // the result, the code and part of the reason
		r.Node.AnchorService(job):         {"accepted", "", "active"},
		r.Node.AnchorDeal(job).SellerCopy: {"accepted", "", "verified deal"},

		anchor(seller, seller.Listing("a", fake.Endpoint("http://example.org"))):                    {"refused", "LISTING_INVALID", "publicEndpoint"},
		anchor(seller, fake.Forge(seller.Listing("b"))):                                             {"refused", "LISTING_INVALID", "signature"},
		anchor(seller, seller.Listing("c", set("validity", object{"notBefore": 0, "notAfter": 1}))): {"refused", "LISTING_EXPIRED", "expired"},
		r.Node.AnchorListing(seller, seller.LegacyListing("my service")):                            {"refused", "LISTING_INVALID", "its id"},

		anchor(stranger, seller.Listing("d")):                     {"refused", "OWNER_CLAIM_BINDING", "does not own"},
		anchor(seller, seller.LegacyListing("e")):                 {"unknown", "", "dacs1:listing:"},
		anchor(seller, junk):                                      {"refused", "ARTIFACT_REJECTED", ""},
		fake.Locator("nowhere"):                                   {"refused", "STORAGE_NOT_FOUND", ""},
		anchor(seller, job.Copy("seller", set("jobId", "alone"))): {"unknown", "", "no indexed deal"},

		anchor(seller, fake.Cosign(job.Copy("seller", set("jobId", "x")), seller)):                         {"refused", "BUNDLE_INVALID", "a party has not signed"},
		anchor(seller, job.Copy("seller", set("jobId", "y"), set("evidenceBoundFaultBundleVersion", "1"))): {"refused", "BUNDLE_INVALID", "not supported"},
		r.Node.AnchorDeal(unpaid, set("settlementEvidence", []any{fake.Ref(fake.Locator("gone"), object{})})).SellerCopy: {
			"refused", "DEAL_NOT_VERIFIED", "settlementEvidence[0]: " + fake.Locator("gone"),
		},
	}
	r.Pass()
	for locator, want := range cases {
		_, v := r.Get("/api/dacs/verdict?" + url.Values{"locator": {locator}}.Encode())
		if v["result"] != want[0] || as[string](v["code"]) != want[1] || !strings.Contains(as[string](v["reason"]), want[2]) {
			t.Errorf("got %v, want %q", v, want)
		}
		if strings.HasPrefix(want[1], "LISTING_") {
			item := fatal.Must(r.Indexer.Status(t.Context(), locator, 1)).Indexer.RejectionDetails.Items[0]
			equal(t, "in the status: "+item.Message, []any{item.Code, strings.Contains(item.Message, want[2])}, []any{want[1], true})
		}
	}
	equal(t, "on the seller's page", len(fatal.Must(r.Indexer.RefusedListings(t.Context(), seller.Claim, 10))), 4)
}
