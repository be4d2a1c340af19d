package index_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

func signed(r *dacsrig.Rig, a fake.Agent, edits ...fake.Edit) object {
	return a.SignRegistration(a.Registration(edits...), r.Now())
}

// DX-REG-1
func TestUnsignedRegistrationSpeaksForNobody(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	lie := []fake.Edit{set("displayName", "Acme has moved"), set("deals", []any{job.Declared(fake.Locator("invented"), "")})}
	shown := func() bool {
		r.Pass()
		all := r.Do("GET", "/api/dacs/listings", "").Body.String() + r.Do("GET", "/api/dacs/sellers/"+seller.Claim, "").Body.String()
		return strings.Contains(all, "has moved") || strings.Contains(all, fake.Locator("invented"))
	}
	fatal.Must(r.Indexer.Register(t.Context(), roundTrip(seller.Registration(lie...))))
	equal(t, "shown when unsigned", shown(), false)
	fatal.Must(r.Indexer.Register(t.Context(), roundTrip(signed(r, seller, lie...))))
	equal(t, "shown when signed", shown(), true)
}

func roundTrip(o object) object { return fatal.Must(dacs.Parse(fatal.Must(json.Marshal(o)))).(object) }

// DX-REG-2
func TestSellerWithAListingAlwaysGetsAPlace(t *testing.T) {
	r := newRig(t, func(c *config) { c.Registrations = 2 })
	full := func(o object) bool {
		_, err := r.Indexer.Register(t.Context(), o)
		return errors.Is(err, index.ErrFull)
	}
	at := r.Node.AnchorListing(seller, listing)
	r.Pass()
	equal(t, "throwaway keys", []bool{full(signed(r, fake.NewAgent("1"))), full(signed(r, fake.NewAgent("2"))), full(signed(r, stranger))}, []bool{false, false, true})
	equal(t, "a stranger who names the seller's listing", full(signed(r, stranger, set("listingAnchors", []any{at}))), true)
	equal(t, "the seller, unsigned", full(seller.Registration()), true)
	equal(t, "the seller", full(signed(r, seller)), false)
	unscanned := r.Node.AnchorListing(buyer, buyer.Listing("new"))
	equal(t, "a seller whose listing no pass has seen", full(signed(r, buyer, set("listingAnchors", []any{unscanned}))), false)

	r.Pass()
	unlisted := fatal.Must(r.Indexer.Unlisted(t.Context()))
	equal(t, "those without a listing", unlisted, []string{fake.NewAgent("1").Claim, fake.NewAgent("2").Claim})
}

// DX-REG-2
func TestThrowawayKeysShareAnAllowanceOfDeals(t *testing.T) {
	r := newRig(t, func(c *config) { c.UnlistedDeals = 3 })
	r.Node.AnchorListing(seller, listing)
	for _, a := range []fake.Agent{stranger, fake.NewAgent("second"), seller} {
		declare := func(id string) any { return fake.Job{ID: id, Buyer: buyer, Seller: a}.Declared(fake.Locator(id), "") }
		r.Merge(signed(r, a, set("deals", []any{declare("a"), declare("b")})))
	}
	equal(t, "omitted", r.Pass().OmittedDeals, 2)
	equal(t, "deals of the first and of the seller", []int{len(r.Seller(stranger).Deals), len(r.Seller(seller).Deals)}, []int{2, 2})
}

// DX-REG-3
func TestBindingsLeaveWithTheirRegistration(t *testing.T) {
	r := newRig(t, func(c *config) { c.BindingsPerSigner = 2 })
	r.Node.AnchorDeal(job)
	var extra []any
	for i := range 3 {
		extra = append(extra, buyer.Binding(job.Copy("buyer"), fake.Locator(fmt.Sprint(i))))
	}
	r.Merge(stranger.Registration(set("bundleBindings", extra)))
	r.Pass()
	equal(t, "verified while the buyer's side overflows", onlyDeal(t, r).SignatureVerified, false)

	path := "/api/dacs/register/" + stranger.Claim
	remove := func(token string) int { return r.Do("DELETE", path, "", "Authorization", "Bearer "+token).Code }
	equal(t, "removing", []int{remove("guess"), remove(dacsrig.AdminToken), remove(dacsrig.AdminToken)}, []int{401, 200, 404})
	r.Pass()
	equal(t, "verified, and bindings", []any{onlyDeal(t, r).SignatureVerified, len(r.Dump()["bindings"])}, []any{true, 2})
}

func TestOperatorsFileIsChecked(t *testing.T) {
	r := newRig(t)
	warnings := fatal.Must(r.Indexer.Merge(t.Context(), 7.0, object{"primaryClaim": "me"}, nil,
		buyer.Registration(set("padding", strings.Repeat("x", 256<<10))), stranger.Registration(), signed(r, seller)))
	equal(t, "warnings, and registrations stored", []int{len(warnings), len(r.Query(`SELECT 1 FROM registrations`))}, []int{5, 2})

	_, err := index.ParseRegistrations(io.MultiReader(strings.NewReader("["), rand.Reader))
	if err == nil || !strings.Contains(err.Error(), "over 16 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}

// DX-REG-5, DX-NODE-7
func TestDeletedDataDirectoryIsNoticed(t *testing.T) {
	r := newRig(t)
	r.Pass()
	if err := os.RemoveAll(r.Config.Dir); err != nil {
		t.Skipf("this system keeps open files from being deleted: %v", err)
	}
	equal(t, "status", r.Do("POST", "/api/dacs/register", string(fatal.Must(json.Marshal(seller.Registration())))).Code, 503)
	failingPass(t, r, "DIRECTORY_GONE")
}
