package dacsworld

// What the DACS state machine's runs have to meet, or they prove little.

import (
	"slices"
	"strings"
	"testing"

	dmodel "github.com/signeddir/signeddir/model/dacs"
)

type Met map[string]int

func (m Met) Note(happened bool, what string) {
	if happened {
		m[what]++
	}
}

func (m Met) Require(t *testing.T, cases ...string) {
	t.Helper()
	if missed := slices.DeleteFunc(cases, func(what string) bool { return m[what] > 0 }); len(missed) > 0 && !t.Failed() {
		t.Errorf("the runs never met: %s", strings.Join(missed, "; "))
	}
	t.Logf("met: %v", m)
}

var MustMeet = []string{
	"pass interrupted", "interrupted just after its commit", "node down", "reset", "window cut at maxTxs",
	"chain not joined", "mentions owed", "owed mentions read", "quiet tip final", "not found is doubted",
	"unsigned replacement refused", "invalid binding refused", "duplicate name",

	"listing kept through an outage", "listing expired", "revoked with its marker gone",
	"marker unreadable", "marker rejected", "marker verified", "rejected candidate returns", "rejected candidate stays out",
	"returned candidate verified", "verified past others' candidates",
	"owner's candidate waits", "other's candidate waits", "owner's candidates fill a turn",

	"transient to dead letter", "dead letter to none", "transient to none", "scheduled to none", "waiting to none",
	"none to waiting", "waiting to scheduled", "scheduled to waiting", "slot yielded on a transient failure", "waiting one mentioned",
	"rejected one not found", "both classes exceed their share", "a long line is drained",

	"deal without a seller", "seller attached later", "seller's copy attached later", "seller lost", "seller kept through an outage",
	"lower copy takes over", "one job, two buyers", "verified", "resolved but not verified", "verified through an outage",
	"declared and verified", "declared displaces scanned", "side over a ceiling",
	"bundleRef picks among deals", "owners by jobId alone", "nobody for a deal's ref",

	"verified with a cited amendment", "verified with a cited attestation", "verified with a cited verify result", "verified with a cited rating",
	"refused for its evidence", "verified deal does not count", "several ratings", "neutral cancellation",
}

// notePass compares a pass with w.last, the one before it.
func (w *World) notePass(o dmodel.Outcome, chain dmodel.Chain) {
	note := w.met.Note
	note(true, "pass")
	note(o.Reset, "reset")
	note(len(o.Owed) > 0, "mentions owed")
	note(!o.Failed && len(w.Last.Owed) > 0, "owed mentions read")
	note(w.bounds.Finality > 0 && o.Cursor > w.Last.Cursor && o.Cursor == int(w.Node.Tip()), "quiet tip final")
	for _, l := range o.Catalog.Listings {
		note(chain.Programs[l.Locator].Failure == dmodel.NotFound && o.Reads[l.Locator] > 0, "not found is doubted")
	}
	note(o.Cursor < int(w.Node.Tip())-w.bounds.Finality && len(o.Scanned) > 0, "window cut at maxTxs")

	for _, l := range o.Catalog.Listings {
		note(chain.Programs[l.Locator].Failure != "", "listing kept through an outage")
		marker := chain.Programs[l.RevokedBy]
		note(l.RevokedBy != "" && (marker.Failure != "" || marker.Data == nil), "revoked with its marker gone")
	}
	for _, last := range w.Last.Catalog.Listings {
		l, _ := chain.Programs[last.Locator].Data.(dmodel.Listing)
		note(l.NotAfter != 0 && l.NotAfter < w.Now(), "listing expired")
	}
	for hash, queue := range o.Queues {
		for _, c := range w.Last.Queues[hash] {
			state := queue[slices.IndexFunc(queue, func(d dmodel.Candidate) bool { return d.Locator == c.Locator })].State
			returned := state != "rejected" || wasExamined(o, hash, c.Locator)
			note(c.State == "rejected" && returned, "rejected candidate returns")
			note(c.State == "rejected" && !returned && slices.Contains(o.Scanned, c.Locator), "rejected candidate stays out")
			note(c.State == "rejected" && state == "verified", "returned candidate verified")
		}
		for _, e := range o.Examined[hash] {
			note(true, "marker "+e.Verdict)
			before := queue[:slices.IndexFunc(queue, func(c dmodel.Candidate) bool { return c.Locator == e.Locator })]
			note(e.Verdict == "verified" && slices.ContainsFunc(before, func(c dmodel.Candidate) bool {
				return c.State == "pending" && !wasExamined(o, hash, c.Locator)
			}), "verified past others' candidates")
		}
	}
	w.noteRetries(o, chain)
	w.noteDeals(o, chain)
}

func (w *World) noteRetries(o dmodel.Outcome, chain dmodel.Chain) {
	state := func(o dmodel.Outcome, locator string) string {
		if r, ok := o.Retries[locator]; ok {
			return r.State
		}
		return "none"
	}
	for _, locator := range slices.Concat(o.Scanned, w.Last.Line) {
		from, to, failure := state(w.Last, locator), state(o, locator), chain.Programs[locator].Failure
		w.met.Note(from != to, from+" to "+to)
		w.met.Note(from == "scheduled" && to == "waiting" && failure != dmodel.Rejected, "slot yielded on a transient failure")
		w.met.Note(from == "waiting" && to == "waiting" && slices.Contains(o.Scanned, locator) && slices.Index(o.Line, locator) < len(o.Line)-1, "waiting one mentioned")
		w.met.Note(from == "scheduled" && failure == dmodel.NotFound, "rejected one not found")
	}
}

func (w *World) noteDeals(o dmodel.Outcome, chain dmodel.Chain) {
	note := w.met.Note
	for _, d := range o.Deals {
		note(d.Seller == "", "deal without a seller")
		agreement, _ := w.model.Locate(d.Buyer, "dacs3:agreement:"+d.Job)
		note(d.Seller != "" && chain.Programs[agreement].Failure != "", "seller kept through an outage")
		for _, last := range w.Last.Deals {
			same := last.Job == d.Job && last.Buyer == d.Buyer
			note(last.Job == d.Job && !same, "one job, two buyers")
			note(same && last.Seller == "" && d.Seller != "", "seller attached later")
			note(same && last.Seller != "" && d.Seller == "", "seller lost")
			note(same && last.Seller != "" && last.SellerRef == "" && d.SellerRef != "", "seller's copy attached later")
			note(same && d.BuyerRef < last.BuyerRef, "lower copy takes over")
		}
	}
	for _, v := range o.Catalog.Deals {
		note(v.Verified, "verified")
		note(v.SignatureVerified && !v.Verified, "resolved but not verified")
		note(v.Verified && chain.Programs[v.BuyerRef].Failure+chain.Programs[v.SellerRef].Failure != "", "verified through an outage")
		note(v.Verified && v.Declared, "declared and verified")
		note(v.Declared && slices.ContainsFunc(o.Deals, func(d dmodel.Deal) bool {
			return d.Job == v.Job && d.Buyer == v.Buyer && d.Seller == v.Record
		}), "declared displaces scanned")
		note(slices.ContainsFunc(w.Last.Catalog.Deals, func(last dmodel.Verdict) bool {
			return last.Job == v.Job && last.Buyer == v.Buyer && last.Seller == v.Seller && last.Reads > v.Reads
		}), "side over a ceiling")
	}
}
