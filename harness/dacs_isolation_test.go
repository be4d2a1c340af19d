package harness

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// DX-G-1. The parties write the same to two chains, and strangers write to one
// of them. The test keeps to the conditions of DX-G-7: each write is scanned by
// the next pass, strangers repeat only bindings that the indexer holds, and a job
// is left out once they have declared a deal that its parties bound.
func TestDACSIsolation(t *testing.T) {
	rig.SetChecks(t, 26)
	met := dacsMet{}
	rapid.Check(t, func(t *rapid.T) {
		b := dacsDrawBounds(t)
		b.MaxTxs, b.Finality = 1000, 0
		quiet, noisy := newDACSWorld(t, b, dacsMet{}), newDACSWorld(t, b, dacsMet{})
		held, excepted := map[any]bool{}, map[string]bool{}
		parties := &dacsWriter{t: t, worlds: []*dacsWorld{quiet, noisy}, label: "party", keys: dacsParties, cast: dacsParties}
		// An unsigned registration is anyone's word, so the parties sign theirs.
		register := func() {
			r := parties.drawRegistration()
			r.signed = true
			parties.submit(r)
		}
		strangers := &dacsWriter{t: t, worlds: []*dacsWorld{noisy}, label: "stranger", keys: dacsStrangers, cast: dacsEveryone}
		strangers.mayRelay = func(a dacsArtifact) bool {
			_, binding := a.truth.(dmodel.Binding)
			return !binding || held[a.truth]
		}
		scanned := func(p dacsProgram) bool {
			return !slices.Contains(slices.Concat(quiet.txs[quiet.last.Cursor:]...), p.locator)
		}
		pass := func() {
			parties.each((*dacsWorld).pass)
			for _, p := range quiet.programs {
				held[p.truth] = true
			}
			dacsCheckIsolation(t, quiet, noisy, excepted, met)
		}

		parties.anchorSoundDeal(dacsJob)
		parties.listing()
		if strangers.oneIn(2, "rival deal") {
			strangers.anchorSoundDeal(fake.Job{ID: dacsJob.ID, Buyer: dacsStranger, Seller: dacsAlly})
		}
		dacsRepeat(t, 1,
			dacsAction{1, parties.deal}, dacsAction{1, parties.part}, dacsAction{1, register},
			dacsAction{1, func() {
				locator := parties.overwrite()
				parties.each(func(w *dacsWorld) { w.fail(locator, "") })
			}},
			dacsAction{2, func() { parties.fail(scanned, dacsFailures...) }}, dacsAction{1, parties.heal}, dacsAction{1, parties.advance},

			dacsAction{3, strangers.deal}, dacsAction{2, strangers.part}, dacsAction{2, strangers.bindings}, dacsAction{4, strangers.squat},
			dacsAction{3, strangers.relay}, dacsAction{4, strangers.register}, dacsAction{1, strangers.junk}, dacsAction{1, strangers.mention},
			dacsAction{2, strangers.markers}, dacsAction{1, strangers.misnamed}, dacsAction{1, func() { strangers.overwrite() }},

			dacsAction{8, pass},
		)
		pass()
	})
	met.require(t, "verified deal", "strangers' deal for the job", "strangers' entry in the seller's record", "strangers' entry with a party's ref", "answer by ref")
}

// anchorSoundDeal writes a deal that verifies.
func (g *dacsWriter) anchorSoundDeal(j fake.Job) {
	g.each(func(w *dacsWorld) {
		w.anchor(j.Buyer, j.AgreementName(), g.keys.agreement(j, "pay-dem", false))
		w.anchorSide(j, "buyer")
		w.anchorSide(j, "seller")
	})
}

// anchor stores a program at a locator that depends on its owner and name.
func (w *dacsWorld) anchor(owner fake.Agent, name string, a dacsArtifact) string {
	p := dacsProgram{fake.Locator(owner.Name + name), owner, name, a}
	w.write(p)
	return p.locator
}

func (w *dacsWorld) anchorSide(j fake.Job, role string) (ref string) {
	party, bundle := dacsHolder(j, role), dacsEveryone.copy(j, role, "completed", "ok", false)
	ref = w.anchor(party, j.CopyName(role), bundle)
	w.anchor(party, "binding of "+ref, dacsEveryone.binding(party, bundle, ref, ""))
	return ref
}

func dacsCheckIsolation(t *rapid.T, quiet, noisy *dacsWorld, excepted map[string]bool, met dacsMet) {
	added := dacsSet(noisy.last.Catalog.Deals)
	for _, v := range quiet.last.Catalog.Deals {
		// A verdict holds the reads and bindings that it took, too.
		if added[v]--; added[v] < 0 && !excepted[v.Job] {
			t.Fatalf("DX-G-1: strangers changed the deal\n%+v\nThe catalog now has\n%+v", v, noisy.last.Catalog.Deals)
		}
		met.note(v.Verified && !excepted[v.Job], "verified deal")
	}
	for v, n := range added {
		if n <= 0 {
			continue
		}
		theirs := dacsParties.holds(v.Buyer, v.Seller) && v.Record == v.Seller
		attributed := slices.ContainsFunc(quiet.last.Deals, func(d dmodel.Deal) bool { return d.Job == v.Job && d.Buyer == v.Buyer && d.Seller == v.Seller })
		switch {
		case theirs && v.SignatureVerified && v.Declared && !attributed:
			excepted[v.Job] = true
		case excepted[v.Job]:
		case theirs && attributed, v.Verified && !dacsStrangers.holds(v.Buyer, v.Seller):
			t.Fatalf("DX-G-1: strangers added the deal %+v", v)
		}
		met.note(v.Verified && v.Job == "job 1", "strangers' deal for the job")
		met.note(dacsParties.holds(v.Record), "strangers' entry in the seller's record")
		met.note(quiet.programs[v.BuyerRef].locator != "" && dacsStrangers.holds(v.Buyer), "strangers' entry with a party's ref")
	}
	for _, q := range dacsQuestions(quiet.last) {
		if q[1] != "" && !excepted[q[0]] {
			want := quiet.owners(q[0], q[1])
			dacsEqual(t, fmt.Sprintf("DX-G-1: the owners of %q among strangers", q), noisy.owners(q[0], q[1]), want)
			met.note(want.Seller != "", "answer by ref")
		}
	}
}
