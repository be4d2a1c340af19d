package index_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/wire/dacs"
)

// Allocations stand in for rows here, since a lookup has no count of its work.
func TestStrangersDoNotRaiseTheCostOfALookup(t *testing.T) {
	r := newRig(t)
	refs := r.Node.AnchorDeal(job)
	cost := func() float64 {
		r.Pass()
		return testing.AllocsPerRun(5, func() {
			if d, ok, err := r.Indexer.DealOwners(t.Context(), job.ID, refs.BuyerCopy); err != nil || !ok || d.Owners.Seller != seller.Claim {
				t.Fatalf("DX-G-1: the lookup gives %+v, %v, %v", d.Owners, ok, err)
			}
		})
	}
	alone := cost()
	for i := range 50 {
		theirs := fake.Job{ID: job.ID, Buyer: job.Buyer, Seller: fake.NewAgent(fmt.Sprint(i))}
		r.Merge(theirs.Seller.Registration(fake.Set("deals", []dacs.Deal{theirs.Declared(refs.BuyerCopy, refs.SellerCopy)})))
		r.Node.Anchor(theirs.Seller.Owner, job.CopyName("buyer"), nil)
	}
	if crowded := cost(); crowded > alone+50 {
		t.Errorf("DX-G-1: 100 strangers' deals raise a lookup from %.0f allocations to %.0f", alone, crowded)
	}
	for _, where := range []string{`job_id = '' AND buyer = ''`, `buyer_ref = ''`, `seller_ref = ''`} {
		plan := fmt.Sprint(r.Query(`EXPLAIN QUERY PLAN SELECT * FROM catalog_deals WHERE ` + where + ` AND trusted = 1 ORDER BY position`))
		if !strings.Contains(plan, "USING INDEX trusted_deals_by") {
			t.Errorf("%s: the plan is %s", where, plan)
		}
	}
}
