package index_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

type (
	request = dacsrig.Request
	reply   = dacsrig.Reply
	sound   = func(request) reply
)

func health(r *dacsrig.Rig) index.Health { return fatal.Must(r.Indexer.Health(context.Background())) }

// failingPass runs a pass that must fail, and leave this code of health.
func failingPass(t *testing.T, r *dacsrig.Rig, code string) {
	t.Helper()
	_, err := r.Indexer.Pass(t.Context())
	equal(t, "whether the pass failed, and the health", []any{err != nil, health(r).OK, health(r).Code}, []any{true, false, code})
}

// requests runs a pass, and returns how many requests it made.
func requests(r *dacsrig.Rig) int64 {
	w := r.Pass().Work
	return w.Reads + w.NodeCalls
}

// DX-NODE-2, DX-NODE-3
func TestOutageOfReadsTeachesNothing(t *testing.T) {
	for name, outage := range dacsrig.Outages {
		r := newRig(t)
		r.Node.AnchorListing(seller, listing)
		r.Node.AnchorDeal(job)
		r.Pass()
		want := r.Catalog()
		markerAt := r.Node.Anchor(seller.Owner, "marker", marker)
		r.Node.AnchorListing(seller, seller.Listing("new"))

		r.Fault = dacsrig.Reads(outage)
		for range 6 {
			failingPass(t, r, "READS_FAILED")
			equal(t, name+": the catalog", r.Catalog().Sellers, want.Sellers)
			equal(t, name+": failures that count", r.Inspect().Retries, []dacsrig.Retry{})
		}
		r.Advance(time.Minute)
		failingPass(t, r, "READS_FAILED")
		s := fatal.Must(r.Indexer.Status(t.Context(), markerAt, 10))
		equal(t, name+": the catalog's age", *s.Health.CatalogAgeSeconds, int64(60))
		named := s.Indexer.RetryDetails.Items[0]
		equal(t, name+": the status", []any{named.Locator, named.Code, named.NextTryAt}, []any{markerAt, "STORAGE_RPC_UNAVAILABLE", r.Now()})

		r.Fault = nil
		r.Pass()
		equal(t, name+": afterwards", []string{statuses(r)["x"], statuses(r)["new"], health(r).Code}, []string{"revoked", "active", "OK"})
	}
}

// DX-NODE-2
func TestOutageCostsFewRequests(t *testing.T) {
	r := newRig(t)
	anchorMany(r, stranger, nil, 500)
	r.Fault = dacsrig.Reads(dacsrig.Outages["503"])
	result, _ := r.Indexer.Pass(t.Context())
	if result.Work.Reads > 150 || len(r.Inspect().Owed) != 500 {
		t.Errorf("the pass made %d reads, and owes %d", result.Work.Reads, len(r.Inspect().Owed))
	}
}

// DX-NODE-2. Even on a first pass, when no program is known to be readable.
func TestProgramsThatAlwaysFailHoldNothingUp(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	for _, at := range anchorMany(r, stranger, nil, 20) {
		r.Node.Fail(at, 500)
	}
	failingPass(t, r, "READS_FAILED")
	equal(t, "unanswered", r.Pass().Unanswered, 20)
	equal(t, "listings and health", []any{statuses(r), health(r).OK, health(r).Code}, []any{active, true, "SOME_READS_FAIL"})
}

// DX-SCAN-7
func TestPageWithAGapIsNotPassed(t *testing.T) {
	for name, spoil := range map[string]func(request, sound) reply{
		"empty":         func(request, sound) reply { return dacsrig.EmptyPage },
		"an empty list": func(request, sound) reply { return reply{Status: 200, Body: `{"result":200,"response":[]}`} },
		"null":          func(request, sound) reply { return dacsrig.NullPage },
		"starting low":  func(q request, ask sound) reply { q.Start -= 50; return ask(q) },
		"short":         func(q request, ask sound) reply { q.Limit = 1; return ask(q) },
	} {
		for _, times := range []int{1, 1000} {
			r := newRig(t)
			r.Node.AnchorListing(seller, listing)
			r.Node.Pad(5)
			r.Pass()
			r.Node.Pad(153)
			r.Node.Anchor(seller.Owner, "marker", marker) // at 160
			r.Node.Pad(140)
			left := times
			r.Fault = func(q request, ask sound) reply {
				if q.Locator == "" && 160 <= q.Start && q.Start <= 210 && left > 0 {
					left--
					return spoil(q, ask)
				}
				return ask(q)
			}
			_, err := r.Indexer.Pass(t.Context())
			if left == times || err != nil && (times == 1 || r.Inspect().Cursor != 6) || err == nil && statuses(r)["x"] != "revoked" {
				t.Errorf("%s, %d times: the pass ended in %v at %d, with %v", name, times-left, err, r.Inspect().Cursor, statuses(r))
			}
			r.Fault = nil
			r.Pass()
			equal(t, name, statuses(r), revoked)
		}
	}
}

// DX-SCAN-7
func TestNoTipIsNoReset(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	r.Node.Pad(1500)
	r.Pass()
	for _, c := range []struct {
		code  string
		fault dacsrig.Fault
	}{
		{"NODE_FAILED", func(request, sound) reply { return dacsrig.NullPage }},
		{"NODE_BEHIND", func(request, sound) reply { return dacsrig.EmptyPage }},
		{"NODE_BEHIND", func(q request, ask sound) reply { q.Start = 10; return ask(q) }},
	} {
		r.Fault = c.fault
		for range 3 {
			failingPass(t, r, c.code)
		}
		equal(t, "cursor and listings", []any{r.Inspect().Cursor, statuses(r)}, []any{int64(1501), active})
	}
}

// DX-SCAN-6, DX-QUEUE-4
func TestChainIsRebuilt(t *testing.T) {
	for _, c := range []struct{ skip, length int }{{0, 11}, {0, 599}, {0, 600}, {0, 900}, {5000, 3}} {
		r := newRig(t)
		r.Merge(buyer.Registration())
		r.Node.AnchorListing(seller, listing)
		r.Node.AnchorListing(seller, seller.Listing("old"))
		r.Node.Anchor(seller.Owner, "marker", marker)
		r.Node.Pad(596)
		r.Pass()

		r.Node.Reset()
		r.Node.Skip(int64(c.skip))
		r.Node.AnchorListing(seller, listing)
		r.Node.AnchorListing(seller, seller.Listing("new"))
		r.Node.Pad(c.length - 2)
		failingPass(t, r, "OTHER_CHAIN")
		equal(t, "after one pass", statuses(r), map[string]string{"x": "revoked", "old": "active"})
		second := r.Pass()
		equal(t, "the second pass", []any{second.Reset, second.ScannedTo, second.Sellers}, []any{true, r.Node.Tip(), 2})
		equal(t, "after it", statuses(r), map[string]string{"x": "revoked", "new": "active"})
	}
}

// DX-SCAN-6
func TestTwoChainsAreNeverMixed(t *testing.T) {
	r, other := newRig(t), new(fake.Node)
	other.Reset()
	other.Pad(100)
	other.AnchorListing(seller, seller.Listing("elsewhere"))
	other.Pad(99)
	r.Node.AnchorListing(seller, listing)
	r.Node.Pad(19)
	r.Pass()
	for range 2 { // A sound pass in between clears the suspicion.
		r.Fault = func(q request, _ sound) reply { return dacsrig.Ask(other, q) }
		failingPass(t, r, "OTHER_CHAIN")
		r.Fault = nil
		r.Node.Pad(9)
		r.Node.Anchor(seller.Owner, "marker", marker)
		equal(t, "reset", r.Pass().Reset, false)
		equal(t, "listings", statuses(r), revoked)
	}
}

// DX-SCAN-8
func TestChainThatStartsAboveOne(t *testing.T) {
	r := newRig(t)
	equal(t, "the cursor of an empty chain", r.Pass().Cursor, int64(0))
	r.Node.Skip(1_000_000)
	r.Node.Anchor(seller.Owner, "marker", marker)
	r.Node.AnchorListing(seller, listing)
	r.Fault = func(q request, ask sound) reply { // It hides the marker's transaction.
		q.Limit = 1
		if q.Locator == "" && q.Start != node.Latest && q.Start < r.Node.Tip() {
			return dacsrig.EmptyPage
		}
		return ask(q)
	}
	r.Pass()
	equal(t, "while the start is hidden", statuses(r), active)
	r.Fault = nil
	r.Pass()
	equal(t, "once it shows", statuses(r), revoked)
	equal(t, "transactions of a quiet pass", r.Pass().Txs, 0)
}

// DX-SCAN-2
func TestQuietChainBecomesFinal(t *testing.T) {
	r := newRig(t, func(c *config) { c.FinalityDepth = 2 })
	r.Node.AnchorListing(seller, listing)
	r.Node.Pad(1)
	r.Node.Anchor(seller.Owner, "marker", marker)
	r.Pass()
	r.Advance(5*time.Minute - time.Millisecond)
	r.Pass()
	equal(t, "too early", statuses(r), active)
	r.Advance(time.Millisecond)
	r.Pass()
	equal(t, "after five minutes", statuses(r), revoked)
}

// DX-RETRY-6
func TestLaggingMarkerPassesOldDeadLetters(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	for i := range 400 {
		r.Node.Mention(fake.Locator(fmt.Sprint(i)))
	}
	r.Pass()
	r.Advance(time.Second)
	at := r.Node.Anchor(seller.Owner, "marker", marker)
	r.Node.Fail(at, 404)
	r.Pass()
	r.Node.Heal(at)
	read := map[string]int{}
	for range 8 {
		r.Advance(time.Second)
		maps.Copy(read, readsOfPass(r))
		equal(t, "listings", statuses(r), revoked)
	}
	equal(t, "locators read in turn", len(read), 402)
}

// DX-DUP-1
func TestProgramIsDeletedAndMadeAgain(t *testing.T) {
	r := newRig(t)
	refs := r.Node.AnchorDeal(job)
	r.Pass()
	agreement := fatal.Must(json.Marshal(must2(r.Indexer.Read(t.Context(), refs.Agreement)).Data))
	again := r.Node.Anchor(buyer.Owner, job.AgreementName(), json.RawMessage(agreement))
	r.Pass()
	equal(t, "deals while the name is a duplicate", len(r.Seller(seller).Deals), 0)
	r.Node.Delete(refs.Agreement)
	r.Pass()
	equal(t, "the name's locator", fatal.Must(r.Indexer.Locate(t.Context(), buyer.Claim, job.AgreementName())), again)
	equal(t, "the deal's seller", onlyDeal(t, r).SellerFromAgreement, seller.Claim)
}

func must2(p node.Program, code node.Code) node.Program {
	if code != "" {
		panic(code)
	}
	return p
}

// DX-NODE-2. The program on which the node last gave a verdict may be one of them.
func TestFailingWitnessIsReplaced(t *testing.T) {
	r := newRig(t)
	served := r.Node.AnchorListing(seller, listing)
	witness := r.Node.Anchor(stranger.Owner, "witness", object{})
	r.Pass()
	r.Node.Mention(served, witness)
	r.Pass()
	r.Node.Fail(witness, 500)
	for _, at := range anchorMany(r, stranger, nil, 20) {
		r.Node.Fail(at, 500)
	}
	failingPass(t, r, "READS_FAILED")
	equal(t, "unanswered", r.Pass().Unanswered, 20)
}

// DX-G-8, DX-QUEUE-4
func TestBelievedDenialUndoesNoRevocation(t *testing.T) {
	for _, denied := range []string{"the marker", "both"} {
		r := newRig(t)
		locators := []string{r.Node.Anchor(seller.Owner, "marker", marker), r.Node.AnchorListing(seller, listing)}
		r.Pass()
		want := map[string]string{}
		if denied == "the marker" {
			locators, want = locators[:1], revoked
		}
		for _, at := range locators {
			r.Node.Fail(at, 404)
		}
		r.Pass()
		equal(t, denied+", denied once", statuses(r), revoked)
		r.Pass()
		equal(t, denied+", denied twice", statuses(r), want)
		for _, at := range locators[1:] { // The marker stays denied.
			r.Node.Heal(at)
		}
		r.Pass()
		equal(t, denied+", with the listing served", statuses(r), revoked)
	}
}

// DX-NODE-7
func TestPassThatCannotStartIsFailing(t *testing.T) {
	var dir string
	r := newRig(t, func(c *config) { dir = c.Dir })
	r.Pass()
	lock := filepath.Join(dir, "pass.lock")
	equal(t, "spoiling the lock", errors.Join(os.Remove(lock), os.Symlink(lock, lock)), nil)
	failingPass(t, r, "PASS_FAILED")
	equal(t, "mending it", os.Remove(lock), nil)
	r.Pass()
	equal(t, "the health", health(r).Code, "OK")
}
