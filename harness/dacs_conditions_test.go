package harness

// Why the indexer's guarantees have their conditions: each test here breaks one
// condition, and shows that the guarantee then fails. Model and indexer agree on
// all of them, as in any dacsWorld.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

var dacsJob = fake.Job{ID: "job 1", Buyer: dacsBuyer, Seller: dacsSeller}

func (w *dacsWorld) verified() int {
	return len(slices.DeleteFunc(slices.Clone(w.last.Catalog.Deals), func(v dmodel.Verdict) bool { return !v.Verified }))
}

// DX-G-7
func TestDACSIsolationHasExceptions(t *testing.T) {
	agreement := dacsEveryone.agreement(dacsJob, "pay-dem", false)

	t.Run("a stranger declares a deal that has no agreement", func(t *testing.T) {
		w := newDACSWorld(t, dacsRoomy, dacsMet{})
		buyerRef, sellerRef := w.anchorSide(dacsJob, "buyer"), w.anchorSide(dacsJob, "seller")
		w.pass()
		dacsEqual(t, "verified deals and seller before", []any{w.verified(), w.owners(dacsJob.ID, sellerRef).Seller}, []any{0, ""})
		w.register(dacsRegistration{seller: dacsSeller, deals: []dacs.Deal{dacsJob.Declared(buyerRef, sellerRef)}})
		w.pass()
		dacsEqual(t, "after", []any{w.verified(), w.owners(dacsJob.ID, sellerRef).Seller}, []any{1, dacsSeller.Claim})

		w.register(dacsRegistration{seller: dacsSeller, signed: true})
		w.pass()
		dacsEqual(t, "once the seller has registered", w.verified(), 0)
	})

	t.Run("a stranger delivers a binding that its signer kept back", func(t *testing.T) {
		w := newDACSWorld(t, dacsRoomy, dacsMet{})
		w.anchor(dacsBuyer, dacsJob.AgreementName(), agreement)
		w.anchorSide(dacsJob, "buyer")
		w.anchorSide(dacsJob, "seller")
		w.pass()
		dacsEqual(t, "verified deals before", w.verified(), 1)
		draft := dacsEveryone.copy(dacsJob, "buyer", "failed-perm", "fail", false)
		w.anchor(dacsStranger, "leak", dacsEveryone.binding(dacsBuyer, draft, w.anchor(dacsStranger, "draft", draft), ""))
		w.pass()
		dacsEqual(t, "after", w.verified(), 0)
	})

	t.Run("a stranger's mentions turn a short outage into a dead letter", func(t *testing.T) {
		for mentioned, want := range map[bool]int{false: 1, true: 0} {
			w := newDACSWorld(t, dacsRoomy, dacsMet{})
			w.anchorSide(dacsJob, "buyer")
			w.anchorSide(dacsJob, "seller")
			at := w.anchor(dacsBuyer, dacsJob.AgreementName(), agreement)
			w.fail(at, dmodel.Unavailable)
			for range dacsRoomy.DeadLetterAfter {
				if mentioned {
					w.mention(at)
				}
				w.pass()
				w.Advance(time.Second)
			}
			w.settle()
			dacsEqual(t, fmt.Sprint("verified deals, mentioned: ", mentioned), w.verified(), want)
		}
	})
}

// DX-CAT-4. Without its last clause, whoever saw a seller's earlier registration
// could submit it again, and so take away the deals that a later one declares.
func TestDACSRegistrationCannotBeRolledBack(t *testing.T) {
	w := newDACSWorld(t, dacsRoomy, dacsMet{})
	declared := dacsJob.Declared(w.anchorSide(dacsJob, "buyer"), w.anchorSide(dacsJob, "seller"))
	earlier, _ := dacsRegistration{seller: dacsSeller, signed: true}.forms(w.Now())
	w.Advance(time.Millisecond)
	w.register(dacsRegistration{seller: dacsSeller, signed: true, deals: []dacs.Deal{declared}})
	_, err := w.Indexer.Register(context.Background(), earlier)
	w.pass()
	dacsEqual(t, "refused, and verified deals", []any{errors.As(err, new(index.InvalidError)), w.verified()}, []any{true, 1})
}

// DX-G-8
func TestDACSMarkerThatIsNeverQueued(t *testing.T) {
	t.Run("dead letter", func(t *testing.T) {
		w := newDACSWorld(t, dacsRoomy, dacsMet{})
		listing := dacsEveryone.listing(dacsSeller, dacsSeller, "x")
		w.anchor(dacsSeller, "listing", listing)
		at := w.anchor(dacsSeller, "marker", dacsEveryone.marker(dacsSeller, listing, 1, ""))
		w.fail(at, dmodel.Unavailable)
		for range dacsRoomy.DeadLetterAfter {
			w.pass()
			w.Advance(time.Hour)
		}
		w.settle()
		dacsEqual(t, "the marker after the outage", w.last.Catalog.Listings[0].RevokedBy, "")
		w.mention(at)
		w.pass()
		dacsEqual(t, "after a mention", w.last.Catalog.Listings[0].RevokedBy, at)
	})
	t.Run("legacy id", func(t *testing.T) {
		for id, want := range map[string]string{"my-service": "revoked", "my service": "active"} {
			r, listing := dacsRig(t), dacsSeller.LegacyListing(id)
			r.Node.AnchorListing(dacsSeller, listing)
			r.Node.Anchor(dacsSeller.Owner, "marker", dacsSeller.Marker(listing))
			r.Pass()
			dacsEqual(t, id, r.Seller(dacsSeller).Listings[0].Status, want)
		}
	})
}

// DX-G-3. It is not enough that none of the owner's candidates stays pending.
func TestDACSOwnersFreshCandidatesStarveOthers(t *testing.T) {
	w := newDACSWorld(t, dacsRoomy, dacsMet{})
	listing := dacsEveryone.listing(dacsSeller, dacsSeller, "x")
	w.anchor(dacsSeller, "listing", listing)
	valid := w.anchor(dacsStranger, "relayed", dacsEveryone.marker(dacsSeller, listing, 1, ""))
	forged := dacsStrangers.marker(dacsSeller, listing, 1, "")
	for pass := range 4 {
		for i := range dacsRoomy.Markers {
			w.anchor(dacsSeller, fmt.Sprint(pass, i), forged)
		}
		w.pass()
		pending := slices.DeleteFunc(slices.Clone(w.last.Queues[listing.truth.(dmodel.Listing).Hash]), func(c dmodel.Candidate) bool { return c.State != "pending" })
		dacsEqual(t, "pending", pending, []dmodel.Candidate{{Locator: valid, Owner: dacsStranger.Claim, State: "pending"}})
	}
	w.pass()
	dacsEqual(t, "the marker, once the owner stops", w.last.Catalog.Listings[0].RevokedBy, valid)
}

// DX-G-4. Locators that get their slots at one instant are read lowest first.
func TestDACSStoppedClockStarvesARetry(t *testing.T) {
	b := dacsRoomy
	b.Slots, b.RejectedReads = 2, 1
	w := newDACSWorld(t, b, dacsMet{})
	locators := []string{w.anchor(dacsStranger, "a", dacsJunk), w.anchor(dacsStranger, "b", dacsJunk), w.anchor(dacsStranger, "c", dacsJunk)}
	slices.Sort(locators)
	w.mention(locators...)
	w.pass()
	w.Advance(10 * time.Second)
	for range 10 {
		w.pass()
	}
	rejections := func(i int) int { return w.last.Retries[locators[i]].Rejections }
	dacsEqual(t, "scans", []int{rejections(0), rejections(1), rejections(2)}, []int{6, 6, 1})
	w.drain()
}

// DX-G-5
func TestDACSWindowsMatterWithoutTheConditions(t *testing.T) {
	x, shared := dacsEveryone.listing(dacsSeller, dacsSeller, "x"), dacsEveryone.listing(dacsSeller, dacsSeller, "shared")
	for name, c := range map[string]struct {
		before, after func(*dacsWorld)
		see           func(*dacsWorld) any
	}{
		"several valid markers": {
			func(w *dacsWorld) {
				w.anchor(dacsSeller, "listing", x)
				w.anchor(dacsStranger, "marker", dacsEveryone.marker(dacsSeller, x, 1, ""))
			},
			func(w *dacsWorld) { w.anchor(dacsSeller, "marker", dacsEveryone.marker(dacsSeller, x, 1, "")) },
			func(w *dacsWorld) any { return w.last.Catalog.Listings[0].RevokedBy },
		},
		"several identities": {
			func(w *dacsWorld) { w.anchor(dacsSeller, "first", x) },
			func(w *dacsWorld) { w.anchor(dacsSeller, "second", shared) },
			func(w *dacsWorld) any { return string(w.Seller(dacsSeller).Identity) },
		},
		"a second signer of one listing hash": {
			func(w *dacsWorld) {
				w.anchor(dacsSeller, "first", shared)
				w.anchor(dacsSeller, "marker", dacsEveryone.marker(dacsOtherSeller, shared, 1, ""))
			},
			func(w *dacsWorld) {
				w.anchor(dacsSeller, "second", dacsEveryone.listing(dacsSeller, dacsOtherSeller, "shared"))
			},
			func(w *dacsWorld) any { return w.last.Catalog.Listings[0].RevokedBy != "" },
		},
		"a replaced registration": {
			func(w *dacsWorld) {
				w.anchor(dacsBuyer, dacsJob.AgreementName(), dacsEveryone.agreement(dacsJob, "pay-dem", false))
				w.anchorSide(dacsJob, "buyer")
				bundle := dacsEveryone.copy(dacsJob, "seller", "completed", "ok", false)
				binding := dacsEveryone.binding(dacsSeller, bundle, w.anchor(dacsSeller, "copy", bundle), "")
				w.register(dacsRegistration{seller: dacsSeller, signed: true, bindings: []dacsArtifact{binding}})
			},
			func(w *dacsWorld) { w.register(dacsRegistration{seller: dacsSeller, signed: true}) },
			func(w *dacsWorld) any { return w.verified() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole, cut := newDACSWorld(t, dacsRoomy, dacsMet{}), newDACSWorld(t, dacsRoomy, dacsMet{})
			for _, w := range []*dacsWorld{whole, cut} {
				if c.before(w); w == cut {
					w.pass()
				}
				c.after(w)
				w.settle()
			}
			if c.see(whole) == c.see(cut) {
				t.Fatalf("both cuts give %v, so DX-G-5 does not need this condition", c.see(cut))
			}
		})
	}
}
