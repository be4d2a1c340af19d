package index_test

import (
	"slices"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func retries(r *dacsrig.Rig) map[string]dacsrig.Retry {
	all := map[string]dacsrig.Retry{}
	for _, row := range r.Inspect().Retries {
		all[row.Locator] = row
	}
	return all
}

func readsOfPass(r *dacsrig.Rig) map[string]int {
	r.Node.TakeCounts()
	r.Pass()
	reads, _ := r.Node.TakeCounts()
	return reads
}

func TestTransientFailuresBecomeADeadLetter(t *testing.T) {
	var pauses []time.Duration
	r := newRig(t, func(c *config) { c.Sleep = func(d time.Duration) { pauses = append(pauses, d) } })
	r.Node.Anchor(stranger.Owner, "shows that the node answers", nil)
	at := r.Node.AnchorListing(seller, listing)
	r.Node.Fail(at, 503)
	equal(t, "tries", readsOfPass(r)[at], 3)
	equal(t, "pauses", pauses, []time.Duration{100 * time.Millisecond, 200 * time.Millisecond})
	for _, seconds := range []time.Duration{10, 20, 40, 80} {
		r.Advance(seconds*time.Second - time.Millisecond)
		equal(t, "tries before it is due", readsOfPass(r)[at], 0)
		r.Advance(time.Millisecond)
		equal(t, "tries", readsOfPass(r)[at], 3)
	}
	equal(t, "row", retries(r)[at], dacsrig.Retry{Locator: at, Status: "dead-letter", Code: "STORAGE_RPC_UNAVAILABLE", Retries: 5})

	r.Node.Heal(at)
	equal(t, "DX-RETRY-6: tries of a dead letter", readsOfPass(r)[at], 1)
	equal(t, "status", statuses(r), active)
	equal(t, "failures", len(retries(r))+len(r.Dump()["dead_letters"]), 0)
}

func TestRejectedLocatorIsNeverGivenUp(t *testing.T) {
	r := newRig(t)
	at := r.Node.Anchor(seller.Owner, "x", junk)
	for n := 1; n <= 11; n++ {
		r.Pass()
		equal(t, "wait", *retries(r)[at].DueAt-r.Now(), min(3_600_000, int64(5000)<<n))
		r.Advance(time.Hour)
	}
	r.Node.Fail(at, 404)
	for range 6 {
		r.Advance(time.Hour)
		r.Pass()
	}
	row := retries(r)[at]
	equal(t, "row", []any{row.Status, row.Retries, row.Rejections, len(r.Dump()["dead_letters"])}, []any{"retry", 6, 11, 0})

	r.Node.Heal(at)
	r.Node.Put(at, seller.Owner, "x", listing)
	r.Advance(time.Hour)
	r.Pass()
	equal(t, "status", statuses(r), active)
}

func TestRetryClassesShareAPass(t *testing.T) {
	for _, c := range []struct{ transient, rejected, wantTransient, wantRejected int }{{120, 30, 80, 20}, {120, 5, 95, 5}, {5, 30, 5, 20}} {
		r := newRig(t)
		r.Node.Anchor(stranger.Owner, "shows that the node answers", nil)
		transient, rejected := anchorMany(r, stranger, nil, c.transient), anchorMany(r, stranger, junk, c.rejected)
		for _, at := range transient {
			r.Node.Fail(at, 503)
		}
		r.Pass()
		r.Advance(time.Hour)
		reads := readsOfPass(r)
		unread := func(at string) bool { return reads[at] == 0 }
		equal(t, "read", []int{len(slices.DeleteFunc(transient, unread)), len(slices.DeleteFunc(rejected, unread))}, []int{c.wantTransient, c.wantRejected})
	}
}

func TestSlotsAreFilledAndTrimmedAtTheStart(t *testing.T) {
	r := newRig(t, func(c *config) { c.RejectedSlots = 3 })
	all := anchorMany(r, stranger, junk, 4)
	r.Pass()
	r.Node.Overwrite(all[3], nil)
	r.Pass()
	equal(t, "reads once a slot is free", readsOfPass(r), map[string]int{all[0]: 1})

	r.Config.RejectedSlots = 1
	r.Restart()
	r.Pass()
	equal(t, "classes", fatal.Must(r.Indexer.Census(t.Context())).Retries, map[string]int64{"scheduled": 1, "waiting": 2})
}
