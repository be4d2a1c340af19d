package api_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

// A ledger holds what every metric and every field of the status should be. Each
// step of a test states only what it changes, so all else must stay.
type ledger struct {
	*dacsrig.Rig
	t    *testing.T
	want map[string]string
	// The work of passes, as the node and the hook saw it.
	reads, calls, statements int
}

func (l *ledger) pass() (log string) {
	l.Node.TakeCounts()
	commits := 0
	l.Hook = func(e index.Event) error {
		if e.Kind == "sql" {
			l.statements++
		} else if e.Kind == "committed" && commits == 0 {
			commits++
			l.Advance(1500 * time.Millisecond)
		}
		return nil
	}
	var b strings.Builder
	index.LogTo(slog.New(slog.NewTextHandler(&b, nil)))(l.Indexer.Pass(l.t.Context()))
	reads, calls := l.Node.TakeCounts()
	for _, n := range reads {
		l.reads += n
	}
	l.calls += calls
	return b.String()
}

// flatten leaves out prose and the items of lists, and gives times as seconds
// from the start.
func flatten(v any, path string, into map[string]string) {
	switch v := v.(type) {
	case object:
		for name, member := range v {
			if !strings.Contains(" headline detail scope storage query items ", " "+name+" ") {
				flatten(member, strings.TrimPrefix(path+"."+strings.TrimSuffix(name, "Diagnostics"), "."), into)
			}
		}
	case float64:
		if v >= fake.Epoch {
			v = (v - fake.Epoch) / 1000
		}
		into[strings.TrimPrefix(path, "indexer.")] = fmt.Sprint(v)
	case nil:
	default:
		into[strings.TrimPrefix(path, "indexer.")] = fmt.Sprint(v)
	}
}

// expect takes NAME=VALUE, or NAME= for what has gone. What is 0 or false need not be named.
func (l *ledger) expect(step, changes string) {
	l.t.Helper()
	changes += fmt.Sprintf(" storage_reads_total=%d node_calls_total=%d sql_statements_total=%d", l.reads, l.calls, l.statements)
	for change := range strings.FieldsSeq(changes) {
		name, value, _ := strings.Cut(change, "=")
		l.want[name] = value
	}
	got := map[string]string{}
	_, status := l.Get("/api/dacs/status")
	flatten(status, "", got)
	for line := range strings.Lines(l.Do("GET", "/metrics", "").Body.String()) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, "dacs_") {
			n, _ := strconv.ParseFloat(value, 64)
			if n >= fake.Epoch/1000 {
				n -= fake.Epoch / 1000
			}
			if parts := strings.FieldsFunc(name, func(r rune) bool { return r == '{' || r == '"' }); len(parts) > 1 {
				name = parts[0] + ":" + parts[2]
			}
			got[strings.TrimPrefix(name, "dacs_")] = fmt.Sprint(n)
		}
	}
	for _, m := range []map[string]string{got, l.want} {
		maps.DeleteFunc(m, func(_, value string) bool { return value == "" || value == "0" || value == "false" })
	}
	equal(l.t, step, got, l.want)
}

// DX-NODE-7. The workload gives most counts a value that no other has.
func TestEveryCounter(t *testing.T) {
	r := dacsrig.New(t, t.TempDir(), func(c *index.Config) { c.FinalityDepth, c.RejectedSlots, c.UnlistedDeals = 2, 4, 1 })
	l, n, buyer := &ledger{Rig: r, t: t, want: map[string]string{}}, r.Node, fake.NewAgent("buyer")
	l.expect("before a pass", `index_readable=1 health.state=failing health.code=NO_CATALOG cursorStallThresholdSeconds=1800`)

	for i := range 4 { // with the listing that they share, 21 transactions
		n.AnchorDeal(fake.Job{ID: fmt.Sprint(i), Buyer: buyer, Seller: seller}, set("outcome", map[bool]string{true: "completed", false: "failed-perm"}[i > 0]))
	}
	for i := range 6 { // 8, for 4 active listings and 2 revoked ones
		listing := seller.Listing(fmt.Sprint(i))
		n.AnchorListing(seller, listing)
		if i < 2 {
			n.Anchor(seller.Owner, fmt.Sprint("marker ", i), seller.Marker(listing))
		}
	}
	n.AnchorListing(seller, seller.Listing("scheduled", set("validity", object{"notBefore": 2 * fake.Epoch})))
	expired := n.AnchorListing(seller, seller.Listing("expired", set("validity", object{"notBefore": 0, "notAfter": 1})))
	n.AnchorListing(other, seller.Listing("copied"))
	many := func(count int, name string, data any, status int) (last string) {
		for i := range count {
			last = n.Anchor(other.Owner, fmt.Sprint(name, i), data)
			if status != 0 {
				n.Fail(last, status)
			}
		}
		return last
	}
	many(23, "forged", other.Marker(seller.Listing("5")), 0) // 55 readable programs in all
	failing, junk := many(3, "failing", nil, 503), many(10, "junk", json.RawMessage(`{"a":1,"a":1}`), 0)
	many(11, "missing", nil, 404)
	private := many(1, "private", nil, 403)
	n.Pad(4) // 84 transactions, of which 82 are final

	declared := fake.Job{ID: "declared", Buyer: buyer, Seller: buyer}.Declared(fake.Locator("x"), "")
	r.Merge(buyer.SignRegistration(buyer.Registration(set("deals", []any{declared, declared})), 0))
	r.Merge(other.Registration(set("bundleBindings", []any{object{}, object{}, object{}, object{}, object{}})))
	r.Query(`INSERT INTO registrations (claim, signed, json) VALUES ('malformed', 0, '{}')`)

	r.Advance(time.Second)
	log := l.pass()
	for _, want := range []string{"scannedTo=82 tip=84 more=false transactions=82 read=55 unreadable=25 sellers=3\n", "programs=3\n", "registrations=1 bindings=5\n"} {
		equal(t, want+" in "+log, strings.Contains(log, want), true)
	}
	r.Advance(4 * time.Second)
	l.expect("after a pass", `
		passes_total:complete=1 last_pass_duration_seconds=1.5 healthy=1 cursor=82 chain_tip=84 catalog_timestamp_seconds=2.5 catalog_age_seconds=4
		verifications_total:listing=10 verifications_total:marker=18 verifications_total:agreement=4 verifications_total:binding=21 verifications_total:bundle=8
		unanswered_reads=3 artifacts:observed=55 artifacts:retry=13 artifacts:dead-letter=12 retries:transient=3 retries:scheduled=4 retries:waiting=6
		revocation_candidates:pending=7 revocation_candidates:rejected=16 revocation_candidates:verified=2
		sellers=3 listings:active=5 listings:revoked=2 listings:scheduled=1 deals:verified=3 deals:unverified=1

		health.ok=true health.state=degraded health.code=SOME_READS_FAIL health.catalogGeneratedAt=2.5 health.catalogAgeSeconds=4 health.unansweredReads=3
		generatedAt=2.5 syncedToTx=82 chainLatestTx=84 txsBehind=2 cursorAdvancedAt=1 secondsSinceCursorAdvanced=5
		artifacts.observed=55 artifacts.retry=13 artifacts.dead-letter=12 deadLetters=12
		deadLetter.total=12 deadLetter.returned=12 deadLetter.byKind.unknown=12 deadLetter.byCode.STORAGE_NOT_FOUND=11 deadLetter.byCode.STORAGE_NOT_PUBLIC=1
		retry.total=13 retry.returned=13 retry.byCode.STORAGE_RPC_UNAVAILABLE=3 retry.byCode.ARTIFACT_REJECTED=10
		listingRejection.total=2 listingRejection.returned=2 listingRejection.byCode.LISTING_EXPIRED=1 listingRejection.byCode.SELLER_CLAIM_BINDING=1
		lastRun.id=1 lastRun.status=complete lastRun.started_at=1 lastRun.finished_at=2.5 lastRun.to_tx=82 lastRun.chain_tip=84 lastRun.txs_scanned=82
		lastRun.artifacts_observed=55 lastRun.rejected=25 lastRun.omitted_sellers=1 lastRun.omitted_bindings=5 lastRun.omitted_deals=2`)

	// At 20 seconds, this reads the 3 failing programs, the 4 scheduled ones and the 12 dead letters
	// again. It audits 40 programs: 10 listings, 18 markers, and 3 of each deal.
	r.Advance(13500 * time.Millisecond)
	n.Pad(3)
	l.pass()
	l.expect("after a second", `
		passes_total:complete=2 cursor=85 chain_tip=87 catalog_timestamp_seconds=21.5 catalog_age_seconds=
		verifications_total:listing=20 verifications_total:marker=25 verifications_total:agreement=8 verifications_total:binding=34 verifications_total:bundle=16
		revocation_candidates:pending= revocation_candidates:rejected=23
		health.catalogGeneratedAt=21.5 health.catalogAgeSeconds= generatedAt=21.5 syncedToTx=85 chainLatestTx=87 cursorAdvancedAt=20 secondsSinceCursorAdvanced=1
		lastRun.id=2 lastRun.started_at=20 lastRun.finished_at=21.5 lastRun.from_tx=80 lastRun.to_tx=85 lastRun.chain_tip=87 lastRun.txs_scanned=5
		lastRun.artifacts_observed=40 lastRun.rejected=19`)
	for _, c := range []struct{ locator, list, want string }{
		{failing, "retry", "attempts:2 code:STORAGE_RPC_UNAVAILABLE nextTryAt:40"},
		{junk, "retry", "attempts:2 code:ARTIFACT_REJECTED nextTryAt:21.5"},
		{private, "deadLetter", "attempts:2 classification:unclassified-storage code:STORAGE_NOT_PUBLIC firstSeenAt:1 kind:unknown lastSeenAt:20 nextTryAt:21.5 retryState:exhausted"},
		{expired, "listingRejection", "code:LISTING_EXPIRED firstSeenAt:1 lastSeenAt:20 occurrences:2"},
	} {
		_, status := r.Get("/api/dacs/status?locator=" + c.locator)
		item := map[string]string{}
		flatten(status["indexer"].(object)[c.list+"Diagnostics"].(object)["items"].([]any)[0], "", item)
		equal(t, "the locator", item["locator"], c.locator)
		delete(item, "locator")
		delete(item, "message")
		equal(t, c.list, fmt.Sprint(item), "map["+c.want+"]")
	}

	r.Fault = func(dacsrig.Request, func(dacsrig.Request) dacsrig.Reply) dacsrig.Reply {
		l.calls++
		return dacsrig.TooMany("60")
	}
	l.pass()
	l.expect("after a 429", `
		passes_total:failed=1 healthy= catalog_age_seconds=1 node_paused_until_timestamp_seconds=83
		health.ok= health.state=failing health.code=RATE_LIMITED health.pausedUntil=83 health.catalogAgeSeconds=1 chainLatestTx= txsBehind= secondsSinceCursorAdvanced=3
		lastRun.id=3 lastRun.status=failed lastRun.cause=RATE_LIMITED lastRun.started_at=21.5 lastRun.finished_at=23 lastRun.from_tx=83
		lastRun.txs_scanned= lastRun.artifacts_observed= lastRun.rejected= lastRun.omitted_sellers= lastRun.omitted_bindings= lastRun.omitted_deals=`)

	r.Fault = nil
	r.Advance(time.Minute)
	n.Reset()
	n.Pad(9)
	l.pass()
	l.expect("after one sight of another chain", `
		passes_total:failed=2 catalog_age_seconds=63 node_paused_until_timestamp_seconds=
		health.code=OTHER_CHAIN health.pausedUntil= health.catalogAgeSeconds=63 chainLatestTx=9 cursorAheadBy=76 chainResetSuspected=true secondsSinceCursorAdvanced=64
		lastRun.id=4 lastRun.cause=OTHER_CHAIN lastRun.started_at=83 lastRun.finished_at=84.5 lastRun.from_tx=`)

	r.Config.MaxTxs = 4
	r.Restart()
	l.want, l.reads, l.calls, l.statements = map[string]string{}, 0, 0, 0
	equal(t, "whether the log tells of the reset", strings.Contains(l.pass(), "the index was emptied"), true)
	l.expect("after a restart, and a reset that needs two passes", `
		index_readable=1 passes_total:complete=1 last_pass_duration_seconds=1.5 healthy=1 cursor=4 chain_tip=9 catalog_timestamp_seconds=86 sellers=2 verifications_total:binding=5
		health.ok=true health.state=degraded health.code=CATCHING_UP health.catalogGeneratedAt=86 cursorStallThresholdSeconds=1800
		generatedAt=86 syncedToTx=4 chainLatestTx=9 txsBehind=5 cursorAdvancedAt=84.5 secondsSinceCursorAdvanced=1 scanProgress.scannedToTx=4 scanProgress.targetTx=7
		lastRun.id=5 lastRun.status=complete lastRun.started_at=84.5 lastRun.finished_at=86 lastRun.to_tx=4 lastRun.chain_tip=9 lastRun.txs_scanned=4
		lastRun.omitted_sellers=1 lastRun.omitted_bindings=5 lastRun.omitted_deals=2`)
}
