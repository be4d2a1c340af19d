package index_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

var buyerCopy, sellerCopy = job.Copy("buyer"), job.Copy("seller")

func TestStrangersCannotDisturbADeal(t *testing.T) {
	r := newRig(t)
	refs := r.Node.AnchorDeal(job)
	r.Pass()
	want := onlyDeal(t, r)
	equal(t, "verified", want.RefsVerified, true)

	accomplice := fake.NewAgent("accomplice")
	theirs := fake.Job{ID: job.ID, Buyer: stranger, Seller: accomplice}
	theirRefs := r.Node.AnchorDeal(theirs)
	copied := r.Node.Anchor(accomplice.Owner, "copy", buyerCopy)
	r.Node.AnchorAt("stor-"+strings.Repeat("0", 40), fake.NewAgent("third").Owner, job.CopyName("seller"), sellerCopy)
	for i := range 40 {
		r.Node.Anchor(accomplice.Owner, fmt.Sprint(i), accomplice.Binding(buyerCopy, fake.Locator(fmt.Sprint(i))))
	}
	r.Node.Anchor(accomplice.Owner, "names the real copy", accomplice.Binding(sellerCopy, refs.SellerCopy, set("role", "orchestrator")))
	r.Node.Anchor(stranger.Owner, "padded", fake.Clone(buyer.Binding(buyerCopy, refs.BuyerCopy), set("signatures", "padding")))
	declared := []any{
		job.Declared(copied, ""), job.Declared(refs.BuyerCopy, refs.SellerCopy),
		fake.Job{ID: job.ID, Buyer: buyer, Seller: accomplice}.Declared(refs.BuyerCopy, theirRefs.SellerCopy),
	}
	r.Merge(stranger.SignRegistration(stranger.Registration(set("deals", declared)), 0))
	r.Merge(accomplice.SignRegistration(accomplice.Registration(set("deals", declared)), 0))
	r.Merge(seller.Registration(set("deals", declared))) // unsigned, so by anyone
	r.Pass()

	equal(t, "deal", onlyDeal(t, r), want)
	reads := readsOfPass(r)
	equal(t, "reads of the deal", []int{reads[refs.Agreement], reads[refs.BuyerCopy], reads[refs.SellerCopy]}, []int{1, 1, 1})
	for _, ref := range []string{refs.BuyerCopy, " " + refs.SellerCopy} {
		equal(t, "owners by ref", dealOwners(r, job.ID, ref), owners(job, refs.BuyerCopy, refs.SellerCopy))
	}
	equal(t, "the strangers' own deal", dealOwners(r, job.ID, theirRefs.BuyerCopy), owners(theirs, theirRefs.BuyerCopy, theirRefs.SellerCopy))
	equal(t, "owners without a ref", dealOwners(r, job.ID, ""), nobody)
	equal(t, "owners of a copy without an agreement", dealOwners(r, job.ID, copied), nobody)
	want.Counted = false // which only a Catalog says
	equal(t, "deals by ref", fatal.Must(r.Indexer.DealsByRef(t.Context(), refs.BuyerCopy)), []index.Deal{want})
	if strings.Contains(r.Do("GET", "/api/dacs/bundles/job", "").Body.String(), "padding") {
		t.Error("a padded copy replaced the buyer's binding")
	}
}

// DX-DEAL-3
func TestLateArrivalsAreAttached(t *testing.T) {
	r := newRig(t)
	escaped := func(name string) string { return strings.ReplaceAll(name, ":", "%3A") }
	ref := r.Node.Anchor(buyer.Owner, escaped(job.CopyName("buyer")), buyerCopy)
	r.Pass()
	equal(t, "alone", dealOwners(r, job.ID, ""), nobody)
	unattributed := fatal.Must(r.Indexer.Recheck(t.Context(), fatal.Must(r.Indexer.DealsByRef(t.Context(), ref))[0], true))
	equal(t, "failed check", failedCheck(unattributed), "agreement names the seller")
	r.Node.Anchor(buyer.Owner, escaped(job.AgreementName()), job.Agreement())
	r.Pass()
	equal(t, "with an agreement", dealOwners(r, job.ID, ""), owners(job, ref, nil))
	sellerRef := r.Node.Anchor(seller.Owner, escaped(job.CopyName("seller")), object{"no": "version"})
	r.Pass()
	equal(t, "with a seller's copy", dealOwners(r, job.ID, ""), owners(job, ref, sellerRef))
}

// DX-DEAL-2
func TestAttributionNeedsTheBuyersOwnAgreement(t *testing.T) {
	for what, spoil := range map[string]func(*fake.Node, fake.Refs){
		"another job":   func(n *fake.Node, refs fake.Refs) { n.Overwrite(refs.Agreement, job.Agreement(set("jobId", "other"))) },
		"one signature": func(n *fake.Node, refs fake.Refs) { n.Overwrite(refs.Agreement, fake.Cosign(job.Agreement(), buyer)) },
		"another buyer": func(n *fake.Node, refs fake.Refs) {
			n.Overwrite(refs.Agreement, fake.Job{ID: job.ID, Buyer: stranger, Seller: seller}.Agreement())
		},
		"another owner": func(n *fake.Node, refs fake.Refs) {
			n.Put(refs.Agreement, stranger.Owner, job.AgreementName(), job.Agreement())
		},
		"duplicate agreement": func(n *fake.Node, _ fake.Refs) { n.Anchor(buyer.Owner, "dacs3%3Aagreement:job", job.Agreement()) },
		"duplicate copy": func(n *fake.Node, _ fake.Refs) {
			n.Anchor(buyer.Owner, job.CopyName("buyer"), buyerCopy)
			n.Anchor(buyer.Owner, "another name", buyerCopy)
		},
	} {
		r := newRig(t)
		refs := r.Node.AnchorDeal(job)
		r.Pass()
		spoil(r.Node, refs)
		r.Pass()
		d := r.Inspect().Deals[0]
		equal(t, what, []any{d.Owners.Seller, d.SellerBundleRef, d.Rail, len(r.Seller(seller).Deals)}, []any{"", "", "unknown", 0})
	}
}

// DX-DEAL-4
func TestDeclaredDealWinsOnlyIfOwnerSigned(t *testing.T) {
	r := newRig(t)
	refs := r.Node.AnchorDeal(job)
	declared := job.Declared(fake.Locator("anywhere"), "")
	registration := seller.Registration(set("deals", []any{declared, declared}))
	r.Merge(registration)
	r.Pass()
	equal(t, "attribution when unsigned", onlyDeal(t, r).SellerFromAgreement, seller.Claim)
	r.Merge(seller.SignRegistration(registration, 0))
	equal(t, "repeats dropped", r.Pass().OmittedDeals, 1)
	d := onlyDeal(t, r)
	equal(t, "deal when signed", []string{d.SellerFromAgreement, d.Rail, d.BuyerBundleRef, d.SellerBundleRef}, []string{"", "pay-dem", refs.BuyerCopy, refs.SellerCopy})
}

// DX-LOOK-2
func TestDealOwnersTrustsOnlyResolvedRefs(t *testing.T) {
	r := newRig(t)
	r.Node.Anchor(buyer.Owner, job.AgreementName(), job.Agreement())
	r.Node.AnchorService(job)
	scanned, hosted := r.Node.Anchor(buyer.Owner, job.CopyName("buyer"), buyerCopy), fake.Locator("hosted")
	r.Merge(seller.SignRegistration(seller.Registration(set("deals", []any{job.Declared(hosted, "")}),
		set("bundleBindings", []any{buyer.Binding(buyerCopy, hosted)})), 0))
	r.Pass()
	equal(t, "while the binding merely names the ref", dealOwners(r, job.ID, ""), owners(job, scanned, nil))
	r.Node.Put(hosted, stranger.Owner, "hosted", buyerCopy)
	r.Pass()
	equal(t, "once it resolves", dealOwners(r, job.ID, ""), owners(job, hosted, nil))
	equal(t, "by the displaced ref", dealOwners(r, job.ID, scanned), nobody)
}

// DX-BIND-4
func TestResolvingASide(t *testing.T) {
	bind := func(r *dacsrig.Rig, bundle object) string {
		at := fake.Locator(fmt.Sprint(r.Node.Tip()))
		r.Node.Put(at, buyer.Owner, at, bundle)
		anchorMany(r, buyer, buyer.Binding(bundle, at), 1)
		return at
	}
	repeat := func(n int, fn func(*dacsrig.Rig, fake.Refs)) func(*dacsrig.Rig, fake.Refs) {
		return func(r *dacsrig.Rig, refs fake.Refs) {
			for range n {
				fn(r, refs)
			}
		}
	}
	again := func(r *dacsrig.Rig, refs fake.Refs) {
		anchorMany(r, buyer, buyer.Binding(buyerCopy, refs.BuyerCopy, set("anchorTx", fmt.Sprint(r.Node.Tip()))), 1)
	}
	elsewhere := func(r *dacsrig.Rig, _ fake.Refs) { bind(r, buyerCopy) }
	for _, c := range []struct {
		what   string
		more   func(*dacsrig.Rig, fake.Refs)
		failed string
	}{
		{"32 bindings", repeat(31, again), ""},
		{"33 bindings", repeat(32, again), "buyer's bindings within limits"},
		{"8 addresses", repeat(7, elsewhere), ""},
		{"9 addresses", repeat(8, elsewhere), "buyer's bindings within limits"},
		{"a one-sided abort too", func(r *dacsrig.Rig, _ fake.Refs) {
			bind(r, fake.Cosign(job.Copy("buyer", set("outcome", "aborted-by-other")), buyer))
		}, ""},
		{"two fully signed bundles", func(r *dacsrig.Rig, _ fake.Refs) { bind(r, job.Copy("buyer", set("finalisedAt", 1))) }, "buyer's copy is unambiguous"},
		{"an overwritten copy", func(r *dacsrig.Rig, refs fake.Refs) {
			r.Node.Overwrite(refs.SellerCopy, job.Copy("seller", set("finalisedAt", 1)))
		}, "seller's copy is valid and as bound"},
		{"a copy with another seller", func(r *dacsrig.Rig, refs fake.Refs) {
			r.Node.Delete(refs.BuyerCopy)
			bind(r, fake.Job{ID: job.ID, Buyer: buyer, Seller: stranger}.Copy("buyer", fake.Under(job.Listing()),
				set("outcome", "aborted-by-self"), func(o object) { delete(o, "agreementRef") }))
		}, "copies name these parties"},
	} {
		r := newRig(t)
		refs := r.Node.AnchorDeal(job)
		r.Pass()
		stored := onlyDeal(t, r)
		c.more(r, refs)
		r.Pass()
		d := onlyDeal(t, r)
		equal(t, c.what, []any{failedCheck(d), d.RefsVerified}, []any{c.failed, c.failed == ""})
		equal(t, c.what+", checked live", fatal.Must(r.Indexer.Recheck(t.Context(), stored, true)).Evidence, d.Evidence)
		if n := len(r.Query(`SELECT 1 FROM bindings WHERE job_id = ?`, job.ID)); n > 33 {
			t.Errorf("%s: %d bindings are stored", c.what, n)
		}
	}
}

// DX-CAT-5
func TestStoredRegistrationIsCountedBeforeItIsVerified(t *testing.T) {
	r := newRig(t)
	good := buyer.Binding(buyerCopy, fake.Locator("a"))
	tooMany := fatal.Must(json.Marshal(seller.Registration(set("bundleBindings", slices.Repeat([]any{good}, 257)))))
	r.Query(`INSERT INTO registrations (claim, signed, json) VALUES (?, 0, ?)`, seller.Claim, string(tooMany)) // as the last release could
	r.Merge(buyer.Registration(set("bundleBindings", []any{good, fake.Forge(good)})))
	got := r.Pass()
	equal(t, "pass", []any{got.Sellers, got.OmittedSellers, got.OmittedBindings, got.Work.Bindings}, []any{1, 1, 1, int64(2)})
}

func TestOddJobIDsStayText(t *testing.T) {
	r := newRig(t)
	ids := []string{"a\x00b", "a\x00c", "a\nb", "'; DROP TABLE deals; --", "a/b%3Ac", "seller:x", "123", "e\u0301😀"}
	for _, id := range ids {
		r.Node.AnchorDeal(fake.Job{ID: id, Buyer: buyer, Seller: seller})
	}
	r.Pass()
	equal(t, "deals", len(r.Seller(seller).Deals), len(ids))
	for _, d := range r.Seller(seller).Deals {
		_, body := r.Get("/api/dacs/bundles/" + url.PathEscape(d.JobID))
		equal(t, d.JobID, []any{d.RefsVerified, len(body["bindings"].([]any)), dealOwners(r, d.JobID, "")["buyerBundleRef"]}, []any{true, 2, d.BuyerBundleRef})
	}
}

// DX-DEAL-5. Both copies resolve in the record of the listing that they cite, but
// its owner is no party.
func TestAListingsOwnerCannotClaimOthersDeals(t *testing.T) {
	r, theirs := newRig(t), stranger.Listing("theirs")
	r.Node.AnchorListing(stranger, theirs)
	refs := r.Node.AnchorDealUnder(job, theirs, nil)
	r.Merge(signed(r, stranger, set("deals", []any{job.Declared(refs.BuyerCopy, refs.SellerCopy)})))
	r.Pass()
	d := r.Seller(stranger).Deals[0]
	equal(t, "signed, verified and counted", []bool{d.SignatureVerified, d.RefsVerified, d.ReputationEligible}, []bool{true, false, false})
}
