package index_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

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

// examined runs a pass, and returns the candidates that it examined.
func examined(r *dacsrig.Rig) (locators []string) {
	r.Hook = func(e index.Event) error {
		if e.Kind == "marker" {
			locators = append(locators, e.Locator)
		}
		return nil
	}
	r.Pass()
	return locators
}

func TestQueueOrder(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	r.Node.AnchorListing(seller, listing) // a second anchor earns no second turn
	theirs := anchorMany(r, stranger, forged, 20)
	own := anchorMany(r, seller, forged, 3)
	equal(t, "first pass", examined(r), slices.Concat(own, theirs[:13]))

	r.Node.Overwrite(theirs[13], nil)
	r.Node.Mention(theirs[0], theirs[19], theirs[14]) // moves nothing, revives nothing
	later := anchorMany(r, stranger, forged, 12)
	equal(t, "second pass", examined(r), slices.Concat(theirs[13:], later[:9]))
	equal(t, "third pass", examined(r), slices.Concat(later[9:], theirs[13:14]))
	r.Node.Overwrite(theirs[13], forged)
	equal(t, "fourth pass", examined(r), theirs[13:14])
	equal(t, "fifth pass", examined(r), []string{})
	equal(t, "rows", len(r.Inspect().Queue), 35)
	equal(t, "status", statuses(r), active)
}

func TestOwnersMarkerIsNotDelayedByStrangers(t *testing.T) {
	for ahead, passes := range map[int]int{0: 1, 15: 1, 16: 2, 32: 3} {
		r := newRig(t)
		r.Node.AnchorListing(seller, listing)
		anchorMany(r, stranger, forged, 50)
		anchorMany(r, seller, forged, ahead)
		anchorMany(r, seller, marker, 1)
		for range passes - 1 {
			r.Pass()
			equal(t, "status too early", statuses(r), active)
		}
		r.Pass()
		equal(t, "status", statuses(r), revoked)
	}
}

// DX-QUEUE-4
func TestRevocationIsFinal(t *testing.T) {
	r := newRig(t)
	at := r.Node.AnchorListing(seller, listing)
	markers := anchorMany(r, stranger, marker, 2) // who stores it does not matter
	equal(t, "examined", examined(r), markers[:1])
	want := r.Seller(seller).Listings[0].Revocation
	equal(t, "marker", want.MarkerAnchor.Locator, markers[0])

	for _, disturb := range []func(){
		func() { r.Node.Overwrite(markers[0], forged) },
		func() { r.Node.Fail(markers[0], 404); r.Restart() },
		func() { r.Node.Fail(at, 404); r.Pass(); r.Node.AnchorListing(seller, listing) },
	} {
		disturb()
		equal(t, "examined", examined(r), []string{})
		equal(t, "pointer", r.Seller(seller).Listings[0].Revocation, want)
	}
}

func TestRepairedSignatureIsNewContent(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	at := r.Node.Anchor(seller.Owner, "marker", forged)
	r.Pass()
	r.Node.Overwrite(at, forged)
	equal(t, "examined with the same content", examined(r), []string{})
	r.Node.Overwrite(at, marker)
	r.Pass()
	equal(t, "status", statuses(r), revoked)
}

func TestMarkerSwappedOnlyWhileExaminedIsNotLost(t *testing.T) {
	r := newRig(t)
	at := r.Node.Anchor(stranger.Owner, "marker", marker)
	r.Pass()
	r.Node.Overwrite(at, object{"note": "no marker"})
	r.Node.AnchorListing(seller, listing)
	equal(t, "examined", examined(r), []string{at})
	r.Node.Overwrite(at, marker)
	r.Pass()
	equal(t, "status", statuses(r), revoked)
}

func TestListingKeptThroughAnOutageCanBeRevoked(t *testing.T) {
	r := newRig(t)
	at := r.Node.AnchorListing(seller, listing)
	r.Pass()
	r.Node.Fail(at, 503)
	anchorMany(r, seller, marker, 1)
	r.Pass()
	equal(t, "status", statuses(r), revoked)
}

// DX-QUEUE-5
func TestWorkDoesNotGrowWithTheQueue(t *testing.T) {
	var works []index.Work
	for _, n := range []int{40, 400} {
		r := newRig(t)
		anchorMany(r, stranger, forged, n)
		r.Node.AnchorListing(seller, listing)
		r.Node.Pad(r.Config.PageSize) // so that both compare a whole page with what they scanned
		r.Pass()
		statements := map[string][]any{}
		r.Hook = func(e index.Event) error {
			if strings.Contains(e.SQL, "revocation_candidates") {
				statements[e.SQL] = e.Args
			}
			return nil
		}
		works = append(works, r.Pass().Work)
		equal(t, "distinct statements on the queue", len(statements), 5)
		for query, args := range statements {
			for _, step := range r.Query("EXPLAIN QUERY PLAN "+query, args...) {
				if !strings.HasPrefix(step["detail"].(string), "SEARCH") {
					t.Errorf("%s: %s", query, step["detail"])
				}
			}
		}
	}
	equal(t, "work", works[1], works[0])
	equal(t, "markers", works[0].Markers, int64(16))
}
