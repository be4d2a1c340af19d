package index_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercept calls fn before each request, and fails the request on an error.
func intercept(r *dacsrig.Rig, fn func(*http.Request) error) {
	r.Config.Transport = transportFunc(func(req *http.Request) (*http.Response, error) {
		if err := fn(req); err != nil {
			return nil, err
		}
		return r.Node.RoundTrip(req)
	})
	r.Restart()
}

func demoRig(t *testing.T, changes ...func(*config)) *dacsrig.Rig {
	t.Helper()
	node, registrations := fake.Demo()
	r := newRig(t, append(changes, func(c *config) { c.Transport = node })...)
	r.Node = node
	for _, g := range registrations {
		r.Merge(g)
	}
	return r
}

func TestLongScanGoesOnInTheNextPass(t *testing.T) {
	for _, gap := range []int64{1, 3, 1_000_000} {
		for _, limit := range []int64{1, 4} {
			r := newRig(t, func(c *config) { c.MaxTxs, c.ReplayDepth, c.PageSize = limit, 2, 3 })
			for i := range int64(10) {
				locator := fake.Locator(fmt.Sprint(i))
				r.Node.Put(locator, stranger.Owner, locator, nil)
				r.Node.AppendRaw((i+1)*gap, fmt.Sprintf(`{"id":%d,"to":%q}`, (i+1)*gap, locator))
			}
			for done := limit; ; done += limit {
				result := r.Pass()
				_, status := r.Get("/api/dacs/status")
				equal(t, "programs", int64(len(r.Dump()["artifacts"])), min(done, 10))
				equal(t, "behind", result.Behind, done < 10)
				if !result.Behind {
					equal(t, "progress", status["scanProgress"], nil)
					break
				}
				equal(t, "progress", status["scanProgress"], object{"replay": false, "scannedToTx": float64(done * gap), "targetTx": float64(10 * gap)})
			}
		}
	}
}

func TestTransactionsWithoutIDs(t *testing.T) {
	r := newRig(t)
	locator := fake.Locator("a")
	r.Node.Put(locator, seller.Owner, "x", seller.Listing("x"))
	r.Node.AppendRaw(1, `{"id":"one","to":"`+locator+`"}`)
	if _, err := r.Indexer.Pass(t.Context()); err == nil {
		t.Fatal("a page without ids was accepted")
	}
	r.Node.Pad(1)
	r.Config.FinalityDepth = 2
	r.Restart()
	r.Pass()
	equal(t, "listings", statuses(r), map[string]string{"x": "active"})
}

func TestIncompleteWalkChangesNothing(t *testing.T) {
	r := demoRig(t, func(c *config) { c.PageSize = 2 })
	r.Pass()
	before := r.Dump()
	r.Node.AnchorListing(seller, seller.Listing("new"))
	r.Node.Pad(6)
	for _, answered := range []int{0, 2} {
		left := answered
		intercept(r, func(*http.Request) error {
			if left--; left < 0 {
				return errors.New("secret cause")
			}
			return nil
		})
		if _, err := r.Indexer.Pass(t.Context()); err == nil {
			t.Fatal("the pass completed")
		}
		equal(t, "index", r.Dump(), before)
		status := r.Do("GET", "/api/dacs/status", "").Body.String()
		if !strings.Contains(status, `"status":"failed"`) || !strings.Contains(status, `"chainLatestTx":null`) || strings.Contains(status, "secret") {
			t.Fatalf("status: %s", status)
		}
	}
}

// DX-SCAN-1
func TestResultDoesNotDependOnTiming(t *testing.T) {
	serial := demoRig(t, func(c *config) { c.Parallel = 1 })
	want := serial.Pass()

	// Earlier reads are slower, so that replies come back out of order.
	r := demoRig(t, func(c *config) { c.Parallel = 4 })
	var active, most, started atomic.Int64
	intercept(r, func(*http.Request) error {
		now := active.Add(1)
		defer active.Add(-1)
		for old := most.Load(); now > old && !most.CompareAndSwap(old, now); old = most.Load() {
		}
		time.Sleep(time.Duration(3-started.Add(1)%4) * 300 * time.Microsecond)
		return nil
	})
	equal(t, "result", r.Pass(), want)
	equal(t, "index", r.Dump(), serial.Dump())
	if most.Load() > 4 {
		t.Errorf("%d reads at once", most.Load())
	}
}

// DX-SCAN-1
func TestPassIsAtomic(t *testing.T) {
	smooth, r := newRig(t), newRig(t)
	for _, r := range []*dacsrig.Rig{smooth, r} {
		l := seller.Listing("x")
		r.Node.AnchorListing(seller, l)
		r.Pass()
		r.Node.Anchor(seller.Owner, "marker", seller.Marker(l))
		r.Node.AnchorDeal(job)
		r.Node.Anchor(stranger.Owner, "junk", junk)
	}
	events := 0
	smooth.Hook = func(index.Event) error { events++; return nil }
	smooth.Pass()

	before := r.Dump()
	for n := 1; n < events; n++ {
		crash := dacsrig.CrashAt(n)
		r.Hook = func(e index.Event) error {
			err := crash(e)
			if err != nil {
				equal(t, "what a reader sees during the pass", r.Dump(), before)
			}
			return err
		}
		if _, err := r.Indexer.Pass(t.Context()); !errors.Is(err, index.ErrCrash) {
			t.Fatalf("crash at event %d: %v", n, err)
		}
	}
	r.Hook = nil
	r.Pass()
	equal(t, "index", r.Dump(), smooth.Dump())
	equal(t, "runs left running", r.Query(`SELECT id FROM scan_runs WHERE status = 'running'`), []dacsrig.Row{})
}

func TestCancelledPassRecordsNoFailures(t *testing.T) {
	r := demoRig(t)
	before := r.Dump()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	intercept(r, func(req *http.Request) error {
		if req.Method == http.MethodGet {
			cancel()
		}
		return req.Context().Err()
	})
	if _, err := r.Indexer.Pass(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	equal(t, "index", r.Dump(), before)
}

// DX-SCAN-1
func TestOnePassAtATimeAcrossIndexers(t *testing.T) {
	first := demoRig(t)
	var second *dacsrig.Rig
	var once sync.Once
	first.Hook = func(e index.Event) error {
		if e.Kind == "marker" {
			once.Do(func() {
				// Opening, reading and registering do not wait for the pass.
				second = dacsrig.New(t, first.Config.Dir, func(c *config) { c.Transport = first.Node })
				equal(t, "sellers", len(second.Catalog().Sellers), 0)
				fatal.Must(second.Indexer.Register(t.Context(), buyer.Registration()))
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				defer cancel()
				if _, err := second.Indexer.Pass(ctx); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a second pass did not wait: %v", err)
				}
			})
		}
		return nil
	}
	first.Pass()
	equal(t, "sellers that the other indexer sees", len(second.Catalog().Sellers), 4)
	equal(t, "sellers after its own pass", second.Pass().Sellers, 5)
}

func TestListingBelongsToItsSellerAndOwner(t *testing.T) {
	r := newRig(t)
	l := seller.Listing("x")
	own, copied := r.Node.AnchorListing(seller, l), fake.Locator("copied")
	r.Node.Put(copied, stranger.Owner, "copy", l)
	forgery := r.Node.AnchorListing(seller, fake.Forge(seller.Listing("forged")))
	r.Merge(seller.Registration(set("listingAnchors", []any{copied})))
	r.Merge(stranger.Registration(set("listingAnchors", []any{own})))
	equal(t, "verifications", r.Pass().Work.Listings, int64(3))
	reasons := func() object {
		all := object{}
		for _, row := range r.Dump()["listing_rejections"] {
			all[row["locator"].(string)] = row["reason_code"]
		}
		return all
	}
	equal(t, "rejections", reasons(), object{own: "SELLER_CLAIM_BINDING", copied: "OWNER_CLAIM_BINDING", forgery: "LISTING_INVALID"})
	equal(t, "listings", []int{len(r.Seller(seller).Listings), len(r.Seller(stranger).Listings)}, []int{1, 0})

	r.Node.Put(copied, seller.Owner, "copy", l)
	r.Pass()
	equal(t, "rejections", reasons(), object{own: "SELLER_CLAIM_BINDING", forgery: "LISTING_INVALID"})

	fatal.Must(r.Indexer.Unregister(t.Context(), stranger.Claim))
	r.Pass()
	equal(t, "rejections once a claim has gone", reasons(), object{forgery: "LISTING_INVALID"})
}
