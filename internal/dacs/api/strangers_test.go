package api_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

func TestAFloodOfBindingsIsServedWhole(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	r.Node.AnchorDeal(fake.Job{ID: "job", Buyer: other, Seller: seller})
	r.Pass()
	const flood = 1100 // over two pages
	r.Query(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO bindings SELECT 'job', 'buyer', 'stranger ' || (i / 7), '', i, '', json_object('signer', i), 'chain' FROM n`, flood)
	signers := func(target string) (all []string) {
		_, body := r.Get(target)
		for _, b := range body["bindings"].([]any) {
			all = append(all, fmt.Sprint(b.(object)["signer"]))
		}
		return all
	}
	all := signers("/api/dacs/bundles/job")
	equal(t, "bindings", len(all), flood+2)
	equal(t, "distinct bindings", len(slices.Compact(slices.Sorted(slices.Values(all)))), flood+2)
	equal(t, "one signer's", signers("/api/dacs/bundles/job?signer="+seller.Claim), []string{seller.Claim})
	equal(t, "another job's", signers("/api/dacs/bundles/none"), []string(nil))
	status, _ := r.Get("/api/dacs/bundles/job?signer=me")
	equal(t, "a bad signer", status, 400)
}

func TestAStrangersProgramAtADerivedAddressIsNotTheOwners(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	at := fake.LegacyAddress(seller.Owner, "name")
	for _, c := range []struct {
		owner, name string
		want        any
	}{{other.Owner, "name", nil}, {seller.Owner, "other", nil}, {seller.Owner, "name", object{}}} {
		r.Advance(time.Minute)
		r.Node.Put(at, c.owner, c.name, object{})
		_, body := r.Get("/api/dacs/artifact?name=name&owner=" + seller.Owner)
		equal(t, "the answer", body, object{"ref": at, "value": c.want})
	}
}
