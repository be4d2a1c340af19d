package index_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/wire/dacs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	object = dacs.Object
	config = index.Config
)

var (
	buyer, seller, stranger = fake.NewAgent("buyer"), fake.NewAgent("seller"), fake.NewAgent("stranger")
	job                     = fake.Job{ID: "job", Buyer: buyer, Seller: seller}
	set                     = fake.Set
	// junk is rejected when read.
	junk = json.RawMessage(`{"a":1,"a":2}`)
)

// newRig has no replay depth, so that a pass reads only what a test arranged.
func newRig(t *testing.T, changes ...func(*config)) *dacsrig.Rig {
	t.Helper()
	return dacsrig.New(t, t.TempDir(), append([]func(*config){func(c *config) { c.ReplayDepth = 0 }}, changes...)...)
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(index.Listing{})); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// statuses returns the status of each of the seller's listings, by id.
func statuses(r *dacsrig.Rig) map[string]string {
	all := map[string]string{}
	for _, l := range r.Seller(seller).Listings {
		all[l.ListingID] = l.Status
	}
	return all
}

func onlyDeal(t *testing.T, r *dacsrig.Rig) index.Deal {
	t.Helper()
	equal(t, "number of deals", len(r.Seller(seller).Deals), 1)
	return r.Seller(seller).Deals[0]
}

// failedCheck returns the name of a deal's first failed check, if any.
func failedCheck(d index.Deal) string {
	if c := d.FirstFailure(); c != nil {
		return c.Name
	}
	return ""
}

func dealOwners(r *dacsrig.Rig, jobID, ref string) object {
	_, body := r.Get("/api/dacs/deal-owners?" + url.Values{"jobId": {jobID}, "bundleRef": {ref}}.Encode())
	return body
}

var nobody = object{"owners": nil, "buyerBundleRef": nil}

func owners(j fake.Job, buyerRef string, sellerRef any) object {
	return object{"owners": object{"buyer": j.Buyer.Claim, "seller": j.Seller.Claim}, "buyerBundleRef": buyerRef, "sellerBundleRef": sellerRef}
}

var (
	listing = seller.Listing("x")
	marker  = seller.Marker(listing)
	forged  = fake.Forge(marker)

	active, revoked = map[string]string{"x": "active"}, map[string]string{"x": "revoked"}
)

func anchorMany(r *dacsrig.Rig, a fake.Agent, data any, n int) (locators []string) {
	for range n {
		locators = append(locators, r.Node.Anchor(a.Owner, fmt.Sprint("n", r.Node.Tip()), data))
	}
	return locators
}
