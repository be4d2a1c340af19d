package harness

// Why the indexer's guarantees have their conditions: each test here breaks one
// condition, and shows that the guarantee then fails. Model and indexer agree on
// all of them, as in any World.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/internal/dacs/index"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-G-7
func TestDACSIsolationHasExceptions(t *testing.T) {
	agreement := world.Everyone.Agreement(world.Job, "pay-dem", false)

	t.Run("a stranger delivers a binding that its signer kept back", func(t *testing.T) {
		w := world.New(t, world.Roomy, world.Met{})
		w.Anchor(world.Buyer, world.Job.AgreementName(), agreement)
		w.AnchorSide(world.Job, "buyer")
		w.AnchorSide(world.Job, "seller")
		w.Pass()
		world.Equal(t, "verified deals before", w.Verified(), 1)
		draft := world.Everyone.Copy(world.Job, "buyer", "failed-perm", "fail", false)
		w.Anchor(world.Stranger, "leak", world.Everyone.Binding(world.Buyer, draft, w.Anchor(world.Stranger, "draft", draft), ""))
		w.Pass()
		world.Equal(t, "after", w.Verified(), 0)
	})
}

// DX-CAT-4. Without its last clause, whoever saw a seller's earlier registration
// could submit it again, and so take away the deals that a later one declares.
func TestDACSRegistrationCannotBeRolledBack(t *testing.T) {
	w := world.New(t, world.Roomy, world.Met{})
	declared := world.Job.Declared(w.AnchorSide(world.Job, "buyer"), w.AnchorSide(world.Job, "seller"))
	earlier, _ := world.Registration{Seller: world.Seller, Signed: true}.Forms(w.Now())
	w.Advance(time.Millisecond)
	w.Register(world.Registration{Seller: world.Seller, Signed: true, Deals: []dacs.Deal{declared}})
	_, err := w.Indexer.Register(context.Background(), earlier)
	w.Pass()
	world.Equal(t, "refused, and declared deals", []any{errors.As(err, new(index.InvalidError)), len(w.Last.Catalog.Deals)}, []any{true, 1})
}

// DX-G-8
func TestDACSMarkerThatComesAndGoesUnseen(t *testing.T) {
	for outage, wantRevoked := range map[bool]bool{false: true, true: false} {
		w := world.New(t, world.Roomy, world.Met{})
		listing := world.Everyone.Listing(world.Seller, world.Seller, "x")
		w.Anchor(world.Seller, "listing", listing)
		at := w.Anchor(world.Seller, "marker", world.Everyone.Marker(world.Seller, listing, 1, ""))
		if outage {
			w.Fail(at, dmodel.Unavailable)
		}
		w.Pass()
		w.Delete(at)
		w.Settle()
		world.Equal(t, fmt.Sprint("revoked, with an outage: ", outage), w.Last.Catalog.Listings[0].RevokedBy != "", wantRevoked)
	}
}

// DX-G-9. A node that lags cannot be told from one that is right, except by time.
func TestDACSNodeIsBelievedTheSecondTime(t *testing.T) {
	w := world.New(t, world.Roomy, world.Met{})
	at := w.Anchor(world.Seller, "listing", world.Everyone.Listing(world.Seller, world.Seller, "x"))
	w.Pass()
	w.Fail(at, dmodel.NotFound)
	for _, want := range []int{1, 0} {
		w.Pass()
		world.Equal(t, "DX-NODE-4: listings", len(w.Last.Catalog.Listings), want)
	}
	w.Settle()
	world.Equal(t, "listings once the node is sound", len(w.Last.Catalog.Listings), 1)
}

// DX-G-3. It is not enough that none of the owner's candidates stays pending.
func TestDACSOwnersFreshCandidatesStarveOthers(t *testing.T) {
	w := world.New(t, world.Roomy, world.Met{})
	listing := world.Everyone.Listing(world.Seller, world.Seller, "x")
	w.Anchor(world.Seller, "listing", listing)
	valid := w.Anchor(world.Stranger, "relayed", world.Everyone.Marker(world.Seller, listing, 1, ""))
	forged := world.Strangers.Marker(world.Seller, listing, 1, "")
	for pass := range 4 {
		for i := range world.Roomy.Markers {
			w.Anchor(world.Seller, fmt.Sprint(pass, i), forged)
		}
		w.Pass()
		pending := slices.DeleteFunc(slices.Clone(w.Last.Queues[listing.Truth.(dmodel.Listing).Hash]), func(c dmodel.Candidate) bool { return c.State != "pending" })
		world.Equal(t, "pending", pending, []dmodel.Candidate{{Locator: valid, Owner: world.Stranger.Claim, State: "pending"}})
	}
	w.Pass()
	world.Equal(t, "the marker, once the owner stops", w.Last.Catalog.Listings[0].RevokedBy, valid)
}

// DX-G-4. Locators that get their slots at one instant are read lowest first.
func TestDACSStoppedClockStarvesARetry(t *testing.T) {
	b := world.Roomy
	b.Slots, b.RejectedReads = 2, 1
	w := world.New(t, b, world.Met{})
	locators := []string{w.Anchor(world.Stranger, "a", world.Junk), w.Anchor(world.Stranger, "b", world.Junk), w.Anchor(world.Stranger, "c", world.Junk)}
	slices.Sort(locators)
	w.Mention(locators...)
	w.Pass()
	w.Advance(10 * time.Second)
	for range 10 {
		w.Pass()
	}
	rejections := func(i int) int { return w.Last.Retries[locators[i]].Rejections }
	world.Equal(t, "scans", []int{rejections(0), rejections(1), rejections(2)}, []int{6, 6, 1})
	w.Drain()
}

// DX-G-5
func TestDACSWindowsMatterWithoutTheConditions(t *testing.T) {
	x, shared := world.Everyone.Listing(world.Seller, world.Seller, "x"), world.Everyone.Listing(world.Seller, world.Seller, "shared")
	for name, c := range map[string]struct {
		before, after func(*world.World)
		see           func(*world.World) any
	}{
		"several valid markers": {
			func(w *world.World) {
				w.Anchor(world.Seller, "listing", x)
				w.Anchor(world.Stranger, "marker", world.Everyone.Marker(world.Seller, x, 1, ""))
			},
			func(w *world.World) { w.Anchor(world.Seller, "marker", world.Everyone.Marker(world.Seller, x, 1, "")) },
			func(w *world.World) any { return w.Last.Catalog.Listings[0].RevokedBy },
		},
		"several identities": {
			func(w *world.World) { w.Anchor(world.Seller, "first", x) },
			func(w *world.World) { w.Anchor(world.Seller, "second", shared) },
			func(w *world.World) any { return string(w.Seller(world.Seller).Identity) },
		},
		"a second signer of one listing hash": {
			func(w *world.World) {
				w.Anchor(world.Seller, "first", shared)
				w.Anchor(world.Seller, "marker", world.Everyone.Marker(world.OtherSeller, shared, 1, ""))
			},
			func(w *world.World) {
				w.Anchor(world.Seller, "second", world.Everyone.Listing(world.Seller, world.OtherSeller, "shared"))
			},
			func(w *world.World) any { return w.Last.Catalog.Listings[0].RevokedBy != "" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole, cut := world.New(t, world.Roomy, world.Met{}), world.New(t, world.Roomy, world.Met{})
			for _, w := range []*world.World{whole, cut} {
				c.before(w)
				if w == cut {
					w.Pass()
				}
				c.after(w)
				w.Settle()
			}
			if c.see(whole) == c.see(cut) {
				t.Fatalf("both cuts give %v, so DX-G-5 does not need this condition", c.see(cut))
			}
		})
	}
}
