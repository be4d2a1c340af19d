package index_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// Other tests make these bounds small, to reach them quickly.
func TestEveryBoundHasItsDocumentedDefault(t *testing.T) {
	text := string(fatal.Must(os.ReadFile("../../../spec/indexer.md"))) + string(fatal.Must(os.ReadFile("../../../docs/dacs-node.md")))
	where := map[string]string{ // # stands for the value
		"MarkersPerListing": "`markers` . #", "BindingsPerSigner": "`bindings` . #", "CopiesPerSide": "`copies` . #",
		"RetryReads": "`rejectedReads` . #", "RejectedReads": "`rejectedReads` . \\d+, #", "RejectedSlots": "`slots` . #",
		"DeadLetterAfter": "`deadLetterAfter` . #", "Patience": "`patience` . #", "Audits": "`fetches` . #", "Fetches": "`fetches` . \\d+, #",
		"Registrations": "once there are #", "Unsigned": "# unsigned ones", "UnlistedDeals": "may declare # deals", "PageSize": "for each # transactions",
	}
	bounds := index.Defaults().Bounds
	bounds.PageSize-- // Pages overlap by one.
	for field, value := range reflect.ValueOf(bounds).Fields() {
		m := regexp.MustCompile(strings.Replace(where[field.Name], "#", `(\d+(?:,\d{3})*)`, 1)).FindStringSubmatch(text)
		if len(m) != 2 || strings.ReplaceAll(m[1], ",", "") != fmt.Sprint(value) {
			t.Errorf("%s is %v, and the documents say %q", field.Name, value, m)
		}
	}
}

// DX-CAT-2, DX-CAT-4, DX-SCAN-2, DX-NODE-7, DX-REG-4. Each holds until a time, and not a millisecond longer.
func TestTimeLimitsToTheMillisecond(t *testing.T) {
	const ms = time.Millisecond
	type probe = func() bool
	healthy := func(r *dacsrig.Rig) probe { r.Pass(); return func() bool { return health(r).OK } }
	notFinal := func(r *dacsrig.Rig) probe {
		r.Node.Pad(5)
		r.Pass()
		return func() bool { return r.Pass().Cursor == 3 }
	}
	registers := func(ahead time.Duration, accepted bool) func(r *dacsrig.Rig) probe {
		return func(r *dacsrig.Rig) probe {
			o := seller.SignRegistration(seller.Registration(), r.Now()+ahead.Milliseconds())
			return func() bool { _, err := r.Indexer.Register(t.Context(), o); return (err == nil) == accepted }
		}
	}
	for name, c := range map[string]struct {
		interval, last time.Duration
		begin          func(*dacsrig.Rig) probe
	}{
		"healthy for two intervals":      {time.Hour, 2 * time.Hour, healthy},
		"healthy for 5 minutes":          {time.Minute, 5 * time.Minute, healthy},
		"not final for 5 minutes":        {time.Hour, 5*time.Minute - ms, notFinal},
		"not final for a short interval": {time.Minute, time.Minute - ms, notFinal},
		"a signature is fresh":           {time.Hour, 10 * time.Minute, registers(0, true)},
		"a signature is premature":       {time.Hour, time.Minute - ms, registers(11*time.Minute, false)},
		"a listing stands": {time.Hour, time.Second, func(r *dacsrig.Rig) probe {
			at := r.Node.AnchorListing(seller, seller.Listing("x", set("validity", object{"notBefore": 0, "notAfter": r.Now() + 1000})))
			r.Node.Pad(2)
			return func() bool { r.Pass(); return fatal.Must(r.Indexer.Explain(t.Context(), at)).Code != "LISTING_EXPIRED" }
		}},
		"a deal does not count": {time.Hour, time.Second - ms, func(r *dacsrig.Rig) probe {
			r.Node.AnchorService(job)
			r.Node.AnchorDealUnder(job, job.Listing(), nil, set("finalisedAt", r.Now()+1000))
			r.Node.Pad(2)
			return func() bool { r.Pass(); return !onlyDeal(t, r).Counted }
		}},
		"the cursor is not stalled": {time.Hour, 2*time.Hour - ms, func(r *dacsrig.Rig) probe {
			r.Node.Pad(3)
			r.Pass()
			r.Node.Pad(1)
			return func() bool { return !*fatal.Must(r.Indexer.Status(t.Context(), "", 1)).CursorStalled }
		}},
		"a visitor's answer is kept": {time.Hour, 30*time.Second - ms, func(r *dacsrig.Rig) probe {
			at := fake.Locator("late")
			r.Indexer.Read(t.Context(), at)
			r.Node.Put(at, seller.Owner, "late", object{})
			return func() bool { _, code := r.Indexer.Read(t.Context(), at); return code != "" }
		}},
		"the visitors' share is spent": {time.Hour, 5*time.Minute - ms, func(r *dacsrig.Rig) probe {
			for i := range 60 {
				r.Indexer.Read(t.Context(), fake.Locator(fmt.Sprint(i)))
			}
			return func() bool { _, code := r.Indexer.Read(t.Context(), fake.Locator("more")); return code.Outage() }
		}},
	} {
		r := newRig(t, func(cfg *config) { cfg.Interval, cfg.FinalityDepth = c.interval, 2 })
		holds := c.begin(r)
		r.Advance(c.last)
		equal(t, name+", at the last moment", holds(), true)
		r.Advance(ms)
		equal(t, name+", after it", holds(), false)
	}
}

// DX-CAT-4
func TestARegistrationIsReplacedOnlyByOneAsRecent(t *testing.T) {
	r := newRig(t)
	var accepted []bool
	for _, ahead := range []int64{0, -1, 0, 1, 0, 1<<53 - 1 - fake.Epoch, 1 - 1<<53 - fake.Epoch} {
		_, err := r.Indexer.Register(t.Context(), seller.SignRegistration(seller.Registration(), fake.Epoch+ahead))
		accepted = append(accepted, !errors.As(err, new(index.InvalidError)))
	}
	equal(t, "accepted", accepted, []bool{true, false, true, true, false, false, false})
}

// DX-NODE-6
func TestWaitsBetweenPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const s, interval = time.Second, 100 * time.Second
		r := newRig(t, func(c *config) { c.Now, c.MaxTxs, c.Interval = time.Now, 2, interval })
		down, up, same := func() { r.Node.SetDown(true) }, func() { r.Node.SetDown(false); r.Fault = nil }, func() {}
		steps := []struct {
			before      func()
			least, most time.Duration
		}{
			{func() { anchorMany(r, stranger, nil, 3) }, 0, 0}, {same, interval, interval},
			{down, s, 2 * s}, {same, 2 * s, 4 * s}, {same, 4 * s, 8 * s}, {up, interval, interval},
			{down, s, 2 * s}, {func() { up(); r.Node.Pad(3) }, 0, 0}, {down, s, 2 * s}, {up, interval, interval},
			{func() { r.Fault = func(request, sound) reply { return dacsrig.TooMany("500") } }, 499 * s, 500 * s}, {up, interval, interval},
			{func() { r.Node.Fail(anchorMany(r, stranger, nil, 1)[0], 503) }, 10 * s, 20 * s},
			{same, 20 * s, 40 * s}, {same, 40 * s, 80 * s}, {same, 50 * s, interval}, {same, interval, interval},
			{func() { r.Node.Reset(); r.Node.Pad(1) }, time.Minute, time.Minute}, {same, interval, interval},
		}
		ctx, stop := context.WithCancel(t.Context())
		i, announced := 0, time.Now().UnixMilli()
		steps[0].before()
		r.Indexer.Run(ctx, func(index.Result, error) {
			now := time.Now().UnixMilli()
			equal(t, "the time of the pass", now, announced)
			announced = health(r).NextPassAt
			if wait := time.Duration(announced-now) * time.Millisecond; wait < steps[i].least || wait > steps[i].most {
				t.Errorf("step %d: it waits %v, want %v to %v", i, wait, steps[i].least, steps[i].most)
			}
			if i++; i == len(steps) {
				stop()
				return
			}
			steps[i].before()
		})
	})
}

func TestANodeThatHangsIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hangs := newRig(t), ""
		intercept(r, func(req *http.Request) error {
			if req.Method == hangs {
				<-req.Context().Done()
			}
			return req.Context().Err()
		})
		at := r.Node.Anchor(seller.Owner, "x", nil)
		took := func(method string, fn func()) float64 {
			start := time.Now()
			hangs = method
			fn()
			return time.Since(start).Seconds()
		}
		equal(t, "seconds for three tries of a page in two sizes, for three of a read, and for a visitor's", []float64{
			took("POST", func() { failingPass(t, r, "NODE_FAILED") }),
			took("GET", func() { failingPass(t, r, "READS_FAILED") }),
			took("GET", func() { r.Indexer.Read(t.Context(), at) }),
		}, []float64{3 * 2 * 30, 3 * 15, 5})
	})
}

// DX-SCAN-2, DX-SCAN-7
func TestIDsOfAnySize(t *testing.T) {
	for _, first := range []int64{1<<31 - 100, 1<<32 - 100, 1<<53 - 254} {
		r := newRig(t, func(c *config) { c.ReplayDepth, c.MaxTxs = 2, 200 })
		r.Node.Skip(first - 1)
		r.Node.AnchorListing(seller, listing)
		r.Node.Pad(252)
		r.Node.Anchor(seller.Owner, "marker", marker)
		a := r.Pass()
		r.Restart()
		b := r.Pass()
		equal(t, "two passes", []any{a.Cursor, a.Behind, b.Cursor, b.Txs, statuses(r)}, []any{first + 199, true, first + 253, 56, revoked})
	}
}

// DX-NODE-5. Here the pass has nothing to read but what a registration names.
func TestFetchesThatAllFailAreJudgedByTheWitness(t *testing.T) {
	unseen := fake.Locator("unseen")
	for code, fault := range map[string]dacsrig.Fault{
		"READS_FAILED": dacsrig.Reads(dacsrig.Outages["503"]), "RATE_LIMITED": dacsrig.Reads(dacsrig.TooMany("5")), "SOME_READS_FAIL": nil,
	} {
		r := newRig(t)
		r.Node.Anchor(stranger.Owner, "witness", nil)
		r.Pass()
		r.Merge(seller.Registration(set("listingAnchors", []any{unseen})))
		r.Node.Fail(unseen, 503)
		r.Fault = fault
		_, err := r.Indexer.Pass(t.Context())
		retry := fatal.Must(r.Indexer.Status(t.Context(), "", 5)).Indexer.RetryDetails
		equal(t, code, []any{err != nil, health(r).Code, health(r).UnansweredReads, retry.Total, retry.Items[0].Locator}, []any{fault != nil, code, 1, int64(1), unseen})
	}
}

// DX-RETRY-2
func TestDelaysDoNotOverflow(t *testing.T) {
	r := newRig(t)
	at := r.Node.Anchor(seller.Owner, "x", junk)
	r.Pass()
	for _, rejections := range []int{29, 30, 31, 62, 63, 1 << 31} {
		r.Query(`UPDATE artifacts SET rejection_count = ?`, rejections)
		r.Advance(time.Hour)
		r.Pass()
		equal(t, "the wait", *retries(r)[at].DueAt-r.Now(), time.Hour.Milliseconds())
	}
}

func TestHistoriesAreBounded(t *testing.T) {
	r := newRig(t)
	const numbers = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5010) `
	r.Query(numbers + `INSERT INTO scan_runs (id, started_at, from_tx, status) SELECT i, 0, 0, 'complete' FROM n`)
	r.Query(numbers+`INSERT INTO artifact_failure_history SELECT i, 0, ? - i, 1 FROM n`, r.Now())
	kept := func() []dacsrig.Row {
		r.Pass()
		return r.Query(`SELECT (SELECT count(*) FROM scan_runs) AS runs, count(*) AS failures, ? - min(last_seen_at) AS age FROM artifact_failure_history`, fake.Epoch)
	}
	equal(t, "the newest", kept(), []dacsrig.Row{{"runs": int64(1000), "failures": int64(5000), "age": int64(5000)}})
	r.Advance(30*24*time.Hour - 7*time.Millisecond)
	equal(t, "those of 30 days", kept(), []dacsrig.Row{{"runs": int64(1000), "failures": int64(7), "age": int64(7)}})
}

func TestSizesOfRegistrations(t *testing.T) {
	r := newRig(t)
	for over := range 2 {
		o := signed(r, seller, set("padding", ""))
		sized := func(size int) object {
			return fake.Clone(o, set("padding", strings.Repeat("x", size+over-len(jsonText(o)))))
		}
		_, err := index.ParseRegistrations(strings.NewReader("[]" + strings.Repeat(" ", 16<<20+over-2)))
		equal(t, fmt.Sprint(over, " over: a request, an entry and a file are refused"), []bool{
			r.Do("POST", "/api/dacs/register", jsonText(sized(64<<10))).Code != 200, len(fatal.Must(r.Indexer.Merge(t.Context(), sized(256<<10)))) > 0, err != nil,
		}, []bool{over > 0, over > 0, over > 0})
	}
}

// DX-SHOW-2
func TestSummariesAreCutAtTheirLimits(t *testing.T) {
	r := newRig(t)
	x := func(n int) string { return strings.Repeat("x", n) }
	var many []string
	for i := range 17 {
		many = append(many, fmt.Sprint(i%10, i/10, x(200)))
	}
	nested := func(n int) (v any) {
		for v = "x"; n > 0; n-- {
			v = object{"a": v}
		}
		return v
	}
	r.Node.AnchorListing(seller, seller.LegacyListing("legacy", set("name", x(199)+"😀"), set("description", x(2001)), set("category", x(65)),
		set("tags", many), set("supportedPaymentRails", many)))
	r.Node.AnchorListing(seller, seller.Listing("current", fake.Offer(x(200), x(2000), strings.Repeat("a.", 32)+"a"), fake.PaidOn("pay-dem", "r", "1", x(201)),
		set("terms", nested(56)), set("buyerRequirement", nested(57))))
	r.Node.AnchorListing(seller, seller.Listing("long", fake.Offer("", "", x(201))))
	r.Pass()
	c := r.Catalog()
	l, o := c.Listing("", "current", "1"), c.Listing("", "legacy", "1").Offering
	equal(t, "lengths in a legacy listing", []int{len(o.Title), len(o.Description), len(o.Category), len(o.Tags), len(o.Tags[0]), len(o.Rails), len(o.Rails[0])},
		[]int{199, 2000, 64, 16, 32, 16, 128})
	equal(t, "in current ones", []any{
		len(l.Offering.Title), len(l.Offering.Description), strings.Count(l.Offering.Category, "a"), len(l.Pricing.Currency), l.Terms != nil, l.BuyerRequirement != nil,
		len(c.Listing("", "long", "1").Offering.Category),
	}, []any{200, 2000, 32, 200, true, false, 200})
}
