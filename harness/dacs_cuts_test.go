package harness

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// DX-G-5. One history is scanned in a single window, and also in many, with
// outages, crashes and restarts on the way.
func TestDACSWindowsDoNotMatter(t *testing.T) {
	rig.SetChecks(t, 10)
	met := dacsMet{}
	rapid.Check(t, func(t *rapid.T) {
		b := dacsDrawBounds(t)
		b.DeadLetterAfter, b.MaxTxs, b.Retries = 1000, 1000, b.Retries+5
		whole := newDACSWorld(t, b, dacsMet{})
		b.MaxTxs = rig.Pick(t, "cut at", 5, 12, 1000)
		cut := newDACSWorld(t, b, met)
		g := dacsHistoryWriter(t, whole, cut)
		faults := &dacsWriter{t: t, worlds: []*dacsWorld{cut}}

		g.anchorSoundDeal(fake.Job{ID: "job 2", Buyer: dacsOtherBuyer, Seller: dacsSeller})
		dacsRepeat(t, 1, append(g.additions(),
			dacsAction{2, g.register},
			dacsAction{2, g.advance},
			dacsAction{8, cut.pass},
			dacsAction{1, func() { cut.passUntil(dacsDrawCrash(t, 60, 2)); cut.Restart() }},
			dacsAction{4, func() { faults.fail(dacsAny, dmodel.Unavailable, dmodel.Invalid) }},
			dacsAction{1, faults.heal},
		)...)
		g.each((*dacsWorld).settle)
		dacsEqual(t, "DX-G-5: the catalog from many windows", dacsSettled(cut.Catalog(), cut), dacsSettled(whole.Catalog(), whole))
	})
	met.require(t, "window cut at maxTxs", "transient to none", "marker verified", "verified")
}

// dacsHistoryWriter keeps to the conditions of DX-G-5, given that it is not asked to overwrite.
func dacsHistoryWriter(t *rapid.T, worlds ...*dacsWorld) *dacsWriter {
	registered := map[string]bool{}
	return &dacsWriter{t: t, worlds: worlds, keys: dacsEveryone, cast: dacsEveryone, oneSigner: true, mayRegister: func(a fake.Agent) bool {
		first := !registered[a.Claim]
		registered[a.Claim] = true
		return first
	}}
}

// settle lets reads succeed, and makes passes until they have nothing left to do
// but retry what stays rejected.
func (w *dacsWorld) settle() {
	w.healAll()
	for range w.bounds.Finality {
		w.mention()
	}
	w.Advance(time.Hour)
	for passes := 0; ; passes++ {
		w.Advance(time.Hour)
		w.pass()
		busy := w.last.Cursor < len(w.txs)-w.bounds.Finality || len(w.last.Examined) > 0
		for _, r := range w.last.Retries {
			busy = busy || r.State == "transient"
		}
		if !busy {
			return
		}
		if passes > 2*len(w.txs) {
			w.t.Fatalf("DX-G-5: the indexer does not settle: %+v", w.last)
		}
	}
}

// dacsSettled returns all that a catalog of the world's chain says, as a set of
// texts, without times and without what order picks.
func dacsSettled(c *index.Catalog, w *dacsWorld) map[string]int {
	validMarkers := map[string]int{}
	for _, p := range w.programs {
		if m, ok := p.truth.(dmodel.Marker); ok && m.Valid {
			validMarkers[m.ListingHash]++
		}
	}
	var facts []string
	add := func(parts ...any) {
		text, err := json.Marshal(parts)
		if err != nil {
			w.t.Fatalf("%v", err)
		}
		facts = append(facts, string(text))
	}
	for _, s := range c.Sellers {
		if slices.ContainsFunc(s.Listings, func(l index.Listing) bool { return l.ListingID == "shared" }) {
			s.Identity = nil
		}
		add(s.Claim, s.DisplayName, s.Discovered, s.OwnerRegistered, s.Identity)
		for _, l := range s.Listings {
			if l.ObservedAt = 0; validMarkers[l.ContentHash] > 1 {
				l.Revocation = nil
			}
			add(s.Claim, l)
		}
		for _, d := range s.Deals {
			d.VerifiedAt = 0
			add(s.Claim, d, d.Evidence)
		}
	}
	return dacsSet(facts)
}
