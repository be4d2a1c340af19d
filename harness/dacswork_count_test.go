package harness

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

var dacsworkSeller, dacsworkStranger = fake.NewAgent("seller"), fake.NewAgent("stranger")

// TestDACSWorkIsBounded counts what passes do with queues of three lengths
// (DX-QUEUE-5). Counted rows do not show those that SQLite steps over, so it
// also reads the plan of each statement.
func TestDACSWorkIsBounded(t *testing.T) {
	t.Parallel()
	for _, by := range []fake.Agent{dacsworkStranger, dacsworkSeller} {
		t.Run("queued by the "+by.Name, func(t *testing.T) {
			var first []index.Work
			for _, n := range []int{40, 400, 40_000} {
				work := dacsworkOfQueue(t, by, n)
				t.Logf("%d candidates: %+v", n, work)
				if first == nil {
					first = work
				} else if !slices.Equal(work, first) {
					t.Errorf("DX-QUEUE-5: %d candidates cost %+v, but 40 cost %+v", n, work, first)
				}
			}
		})
	}
}

// dacsworkOfQueue returns the work of three passes over a queue of n forged markers.
func dacsworkOfQueue(t *testing.T, by fake.Agent, n int) (work []index.Work) {
	r := dacsrig.New(t, t.TempDir())
	listing := dacsworkSeller.Listing("service")
	marker := dacsworkSeller.Marker(listing)
	text, err := json.Marshal(fake.Forge(marker))
	fatal.If(t, err)
	forged := json.RawMessage(text)
	scanned := min(n, 400)
	if need.Long() {
		scanned = n
	}
	locators := make([]string, scanned)
	for i := range locators {
		locators[i] = fake.Locator(fmt.Sprint(i))
		r.Node.Put(locators[i], by.Owner, "marker", forged)
	}
	for batch := range slices.Chunk(locators, 1000) {
		r.Node.Mention(batch...)
	}
	// The window of each measured pass is one page, whatever came before.
	r.Node.Pad(r.Config.PageSize)
	r.Pass()
	dacsworkRepeatRows(r, locators[0], scanned, n)
	queue := r.Query(`SELECT locator, (SELECT count(*) FROM revocation_candidates) AS n FROM revocation_candidates WHERE state = 'pending' ORDER BY seq LIMIT 4`)
	if len(queue) != 4 || queue[0]["n"] != int64(n) {
		t.Fatalf("the queue starts %v, want %d pending", queue, n)
	}

	statements := map[string][]any{}
	r.Hook = func(e index.Event) error {
		if e.Kind == "sql" {
			statements[e.SQL] = e.Args
		}
		return nil
	}
	pass := func(markers int64, status string) {
		t.Helper()
		r.Node.Pad(2)
		r.Node.TakeCounts()
		w := r.Pass().Work
		reads, calls := r.Node.TakeCounts()
		var served int64
		for _, n := range reads {
			served += int64(n)
		}
		if served != w.Reads || int64(calls) != w.NodeCalls {
			t.Errorf("the node served %d reads and %d calls, but the pass counted %+v", served, calls, w)
		}
		if got := r.Seller(dacsworkSeller).Listings[0].Status; w.Markers != markers || got != status {
			t.Errorf("DX-QUEUE-2: with %d queued, %d markers were verified and the listing is %s; want %d and %s", n, w.Markers, got, markers, status)
		}
		work = append(work, w)
	}

	// The listing appears, with a deal. Four candidates at the head are unreadable.
	r.Node.AnchorListing(dacsworkSeller, listing)
	r.Node.AnchorDeal(fake.Job{ID: "job", Buyer: fake.NewAgent("buyer"), Seller: dacsworkSeller})
	for _, row := range queue {
		r.Node.Overwrite(row["locator"].(string), nil)
	}
	pass(12, "active")

	// The queue grows at its back, and some reads fail for good or for now.
	for i := range 8 {
		r.Node.Anchor(by.Owner, fmt.Sprint("late ", i), forged)
	}
	r.Node.Mention(fake.Locator("missing"))
	r.Node.Anchor(by.Owner, "dacs1:listing:rejected", json.RawMessage(`[]`))
	pass(16, "active")

	// The seller's own marker passes every stranger's (DX-G-2).
	r.Node.Anchor(dacsworkSeller.Owner, "revoked", marker)
	if by.Claim != dacsworkSeller.Claim {
		pass(1, "revoked")
	}
	dacsworkCheckPlans(t, r, statements)
	return work
}

// dacsworkRepeatRows lengthens the queue from one size to another with copies of
// a scanned marker's rows. Scanning them all takes too long outside the long mode.
func dacsworkRepeatRows(r *dacsrig.Rig, locator string, from, to int) {
	const numbers = `WITH RECURSIVE n(i) AS (SELECT ?2 + 1 WHERE ?2 < ?3 UNION ALL SELECT i + 1 FROM n WHERE i < ?3) `
	for _, insert := range []string{
		`INSERT INTO revocation_candidates SELECT listing_hash, printf('stor-%040x', i), owner, value_hash, i, state
			FROM revocation_candidates CROSS JOIN n WHERE locator = ?1`,
		`INSERT INTO artifacts (locator, kind, owner, name, observed_at, status) SELECT printf('stor-%040x', i), kind, owner, name, observed_at, status
			FROM artifacts CROSS JOIN n WHERE locator = ?1`,
		`INSERT INTO held SELECT printf('stor-%040x', i), code, doubted, owner, name, content_hash, data FROM held CROSS JOIN n WHERE locator = ?1`,
	} {
		r.Query(numbers+insert, locator, from, to)
	}
}

var (
	// dacsworkGrowing matches a step of a plan that walks a table which
	// strangers' markers fill. "a" and "p" are aliases of two of them.
	dacsworkGrowing = regexp.MustCompile(`^SCAN (revocation_candidates|artifacts|programs|held|a|p)\b`)
	// dacsworkPartial matches the indexes that hold no marker that was read.
	dacsworkPartial = regexp.MustCompile(`INDEX artifacts_(listings|copies|transient|scheduled|waiting)\b|INDEX held_unanswered\b`)
	// dacsworkSeek matches the ways into the queue that end after a bounded number of rows.
	dacsworkSeek = regexp.MustCompile(`^SEARCH revocation_candidates USING (?:COVERING )?(?:` +
		`INDEX (candidates_seq)$|INDEX (candidates_pending) \(listing_hash=\?\)|` +
		`INDEX (candidates_pending_by_owner) \(listing_hash=\? AND owner=\?\)|(PRIMARY KEY) \(listing_hash=\? AND locator=\?\))`)
)

func dacsworkCheckPlans(t *testing.T, r *dacsrig.Rig, statements map[string][]any) {
	t.Helper()
	used := map[string]bool{}
	for query, args := range statements {
		for _, row := range r.Query("EXPLAIN QUERY PLAN "+query, args...) {
			step := row["detail"].(string)
			seek := dacsworkSeek.FindStringSubmatch(step)
			if seek != nil {
				used[strings.Join(seek[1:], "")] = true
			}
			if seek == nil && strings.Contains(query, "revocation_candidates") || dacsworkGrowing.MatchString(step) && !dacsworkPartial.MatchString(step) {
				t.Errorf("DX-QUEUE-5: the step %q grows with the queue, in\n%s", step, query)
			}
		}
	}
	if len(used) != 4 {
		t.Errorf("DX-QUEUE-5: the plans use only %v of the queue's key and three indexes", used)
	}
}
