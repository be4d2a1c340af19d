package index_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

// DX-NODE-5. BenchmarkDACSQuietPass does the same with 10,000 listings.
func TestQuietPassAuditsInRotation(t *testing.T) {
	r := newRig(t, func(c *config) { c.Audits = 10 })
	var all []string
	for i := range 35 {
		all = append(all, r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint("l", i))))
	}
	equal(t, "reads of the first scan", r.Pass().Work.Reads, int64(35))
	for i, at := range all { // These change with no transaction, so only an audit can tell.
		r.Node.Put(at, seller.Owner, fmt.Sprint("name ", i), seller.Listing(fmt.Sprint("changed", i)))
	}
	for _, want := range []int{10, 20, 30, 35} {
		equal(t, "requests", requests(r), int64(11))
		ids := slices.DeleteFunc(slices.Collect(maps.Keys(statuses(r))), func(id string) bool { return id[0] != 'c' })
		equal(t, "changes noticed", len(ids), want)
	}
}

func TestAuditsFollowTheInterval(t *testing.T) {
	r := newRig(t, func(c *config) { c.Audits = 30 })
	for i := range 35 {
		r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint(i)))
	}
	r.Pass()
	for interval, want := range map[time.Duration]int64{
		time.Second: 8, 4 * time.Minute: 8, 5 * time.Minute: 10, 15*time.Minute - 1: 29, 15 * time.Minute: 30, time.Hour: 30, math.MaxInt64: 30,
	} {
		r.Config.Interval = interval
		r.Restart()
		equal(t, fmt.Sprint("reads at an interval of ", interval), r.Pass().Work.Reads, want)
	}
}

// DX-NODE-5
func TestRegistrationsCannotSpendTheQuota(t *testing.T) {
	for interval, want := range map[time.Duration]int64{time.Hour: 200, 3 * time.Minute: 40, time.Second: 4} {
		r := newRig(t, func(c *config) { c.Interval = interval })
		r.Node.AnchorListing(seller, listing)
		for i := range 20 {
			var anchors []any
			for k := range 32 {
				anchors = append(anchors, fake.Locator(fmt.Sprint(i, k)))
			}
			r.Merge(fake.NewAgent(fmt.Sprint(i)).Registration(set("listingAnchors", anchors)))
		}
		equal(t, "reads", r.Pass().Work.Reads, want+1)
		equal(t, "listings", statuses(r), active)
	}
}

// DX-NODE-1
func TestNoRequestDuringAPause(t *testing.T) {
	const start = fake.Epoch / 1000
	for _, c := range []struct {
		header http.Header
		pause  time.Duration
	}{
		{http.Header{"Retry-After": {"30"}}, 30 * time.Second},
		{http.Header{"Retry-After": {time.Unix(start+90, 0).UTC().Format(http.TimeFormat)}}, 90 * time.Second},
		{http.Header{"Retry-After": {"NaN"}, "X-Ratelimit-Reset": {fmt.Sprint(start + 3600)}}, time.Hour},
		{http.Header{"Retry-After": {"NaN"}}, 10 * time.Second},
		{http.Header{"Retry-After": {"999999999"}}, 24 * time.Hour},
	} {
		r := newRig(t)
		at := r.Node.AnchorListing(seller, listing)
		r.Fault = dacsrig.Reads(reply{Status: 429, Header: c.header})
		failingPass(t, r, "RATE_LIMITED")
		equal(t, "the pause", health(r).PausedUntil, r.Now()+c.pause.Milliseconds())

		r.Fault = nil
		r.Node.TakeCounts()
		r.Advance(c.pause - time.Millisecond)
		for _, visit := range []string{"/api/dacs/status", "/api/dacs/artifact?ref=" + at} {
			r.Restart() // as another process
			r.Do("GET", visit, "")
		}
		r.Restart()
		failingPass(t, r, "RATE_LIMITED")
		reads, calls := r.Node.TakeCounts()
		equal(t, "requests during the pause", len(reads)+calls, 0)
		r.Advance(time.Millisecond)
		r.Pass()
		equal(t, "listings after it", statuses(r), active)
	}
}

// DX-NODE-1, DX-NODE-3
func TestScanFarLongerThanTheQuotaFinishes(t *testing.T) {
	const quota, programs = 12, 150
	r := newRig(t, func(c *config) { c.PageSize = 5 })
	r.Node.AnchorListing(seller, listing)
	anchorMany(r, stranger, nil, programs-2)
	r.Node.Anchor(seller.Owner, "marker", marker)
	var left int
	r.Fault = func(q request, ask sound) reply {
		if left--; left < 0 {
			return dacsrig.TooMany("60")
		}
		return ask(q)
	}
	for window := 0; !health(r).OK; window++ {
		if window > 40 {
			t.Fatalf("no end in sight: %+v", r.Inspect())
		}
		left = quota
		r.Advance(time.Minute)
		_, _ = r.Indexer.Pass(t.Context())
	}
	equal(t, "programs and listings", []any{len(r.Dump()["artifacts"]), statuses(r)}, []any{programs, revoked})
}

// DX-NODE-6, DX-NODE-7
func TestRunTriesAgainSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(c *config) { c.Now = time.Now })
		r.Node.AnchorListing(seller, seller.Listing("x", set("validity", object{"notBefore": 0}))) // this clock starts in 2000
		r.Node.SetDown(true)
		ctx, stop := context.WithCancel(t.Context())
		var passes atomic.Int64
		var wg sync.WaitGroup
		wg.Go(func() { r.Indexer.Run(ctx, func(index.Result, error) { passes.Add(1) }) })
		after := func(d time.Duration) (made int64) {
			time.Sleep(d)
			synctest.Wait()
			return passes.Swap(0)
		}
		if after(2*time.Second) < 2 || r.Do("GET", "/api/health", "").Code != 503 {
			t.Errorf("after two seconds without a node: %+v", health(r))
		}
		r.Node.SetDown(false)
		after(8 * time.Second)
		equal(t, "listings and health", []any{statuses(r), r.Do("GET", "/api/health", "").Code}, []any{active, 200})
		equal(t, "passes in a sound hour", after(time.Hour), int64(4))
		r.Node.SetDown(true)
		if n := after(24 * time.Hour); n < 96 || n > 210 {
			t.Errorf("%d passes in a day without a node", n)
		}
		stop()
		wg.Wait()
	})
}

// DX-NODE-7
func TestHealthStaysRedUntilAPassSucceeds(t *testing.T) {
	r := newRig(t)
	shown := func() []any {
		status, body := r.Get("/api/health")
		_, full := r.Get("/api/dacs/status")
		metrics := r.Do("GET", "/metrics", "").Body.String()
		return []any{status, body["code"], full["health"].(object)["code"], strings.Contains(metrics, "\ndacs_healthy 1\n")}
	}
	equal(t, "before a pass", shown(), []any{503, "NO_CATALOG", "NO_CATALOG", false})
	r.Pass()
	equal(t, "after one", shown(), []any{200, "OK", "OK", true})
	r.Advance(31 * time.Minute)
	equal(t, "after two intervals without one", shown(), []any{503, "STALE", "STALE", false})

	r.Node.SetDown(true)
	failingPass(t, r, "NODE_FAILED")
	r.Node.SetDown(false)
	r.Node.AnchorListing(seller, listing)
	var during index.Health
	r.Fault = func(q request, ask sound) reply {
		during = health(r)
		return ask(q)
	}
	r.Pass()
	equal(t, "during the next pass", during.Code, "NODE_FAILED")
	equal(t, "after it", shown(), []any{200, "OK", "OK", true})
}

// DX-NODE-8
func TestKeyInTheURLStaysSecret(t *testing.T) {
	for _, echo := range []bool{false, true} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			if echo {
				fmt.Fprintf(conn, "%s\r\n\r\n", r.URL.Path)
			}
		}))
		defer server.Close()
		r := newRig(t, func(c *config) {
			c.RPC, c.Transport = strings.Replace(server.URL, "//", "//user:SECRET@", 1)+"/v2/SECRET", nil
		})
		_, err := r.Indexer.Pass(t.Context())
		if said := fmt.Sprint(err, r.Query(`SELECT * FROM scan_runs`)); err == nil || strings.Contains(said, "SECRET") {
			t.Errorf("the pass said: %s", said)
		}
	}
}

// DX-NODE-5. Registrations are free, and can name new locators for every pass.
func TestRegistrationsLeaveFetchesForEvidence(t *testing.T) {
	r := newRig(t, func(c *config) { c.Fetches = 8 })
	var anchors []any
	for i := range 32 {
		anchors = append(anchors, fake.Locator(fmt.Sprint("nothing ", i)))
	}
	r.Merge(stranger.Registration(set("listingAnchors", anchors)))
	evidence := job.Evidence(seller, set("attestationRef", r.Node.Cite(seller, object{"unsigned": true})))
	r.Node.AnchorService(job)
	r.Node.AnchorDealUnder(job, job.Listing(), nil, set("settlementEvidence", []any{r.Node.Cite(seller, evidence)}))
	r.Pass()
	equal(t, "whether the deal is verified", onlyDeal(t, r).RefsVerified, true)
}

// DX-NODE-5
func TestMentionedProgramsGetAllFetchesAndNoMore(t *testing.T) {
	r := newRig(t, func(c *config) { c.Fetches = 8 })
	var anchors []any
	for i := range 32 {
		anchors = append(anchors, r.Node.Anchor(stranger.Owner, fmt.Sprint("unsigned ", i), object{}))
	}
	r.Pass()
	r.Merge(stranger.Registration(set("listingAnchors", anchors)))
	equal(t, "reads", r.Pass().Work.Reads, int64(8))
}
