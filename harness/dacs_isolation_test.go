package harness

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// DX-G-1. The parties write the same to two chains, and strangers write to one
// of them. The test keeps to the conditions of DX-G-7: each write is scanned by
// the next pass, and strangers repeat only bindings that the indexer holds.
func TestDACSIsolation(t *testing.T) {
	rig.SetChecks(t, 26)
	met := world.Met{}
	rapid.Check(t, func(t *rapid.T) {
		b := world.DrawBounds(t)
		b.MaxTxs, b.Finality, b.Patience = 1000, 0, 1000
		quiet, noisy := world.New(t, b, world.Met{}), world.New(t, b, world.Met{})
		held := map[any]bool{}
		parties := &world.Writer{T: t, Worlds: []*world.World{quiet, noisy}, Label: "party", Keys: world.Parties, Cast: world.Parties}
		// An unsigned registration is anyone's word, so the parties sign theirs.
		register := func() {
			r := parties.DrawRegistration()
			r.Signed = true
			parties.Submit(r)
		}
		strangers := &world.Writer{T: t, Worlds: []*world.World{noisy}, Label: "stranger", Keys: world.Strangers, Cast: world.Everyone}
		strangers.MayRelay = func(a world.Artifact) bool {
			_, binding := a.Truth.(dmodel.Binding)
			return !binding || held[a.Truth]
		}
		scanned := func(p world.Program) bool {
			return !quiet.Unread(quiet.Last, p.Locator)
		}
		pass := func() {
			parties.Each((*world.World).Pass)
			for _, p := range quiet.Programs {
				held[p.Truth] = true
			}
			dacsCheckIsolation(t, quiet, noisy, met)
		}

		parties.AnchorSoundDeal(world.Job)
		parties.Listing()
		if strangers.OneIn(2, "rival deal") {
			strangers.AnchorSoundDeal(fake.Job{ID: world.Job.ID, Buyer: world.Stranger, Seller: world.Ally})
		}
		world.Repeat(t, 1,
			world.Do(1, parties.Deal), world.Do(1, parties.Part), world.Do(1, register),
			world.Do(1, func() {
				locator := parties.Overwrite()
				parties.Each(func(w *world.World) { w.Fail(locator, "") })
			}),
			world.Do(2, func() { parties.Fail(scanned, dmodel.Unavailable) }), world.Do(1, parties.Heal), world.Do(1, parties.Advance),

			world.Do(3, strangers.Deal), world.Do(2, strangers.Part), world.Do(2, strangers.Bindings), world.Do(4, strangers.Squat),
			world.Do(3, strangers.Relay), world.Do(4, strangers.Register), world.Do(1, strangers.Junk), world.Do(1, strangers.Mention),
			world.Do(2, strangers.Markers), world.Do(1, strangers.Misnamed), world.Do(1, func() { strangers.Overwrite() }),

			world.Do(8, pass),
		)
		pass()
	})
	met.Require(t, "verified deal", "strangers' deal for the job", "strangers' entry with a party's ref", "answer by ref")
}

func dacsCheckIsolation(t *rapid.T, quiet, noisy *world.World, met world.Met) {
	added := world.Set(noisy.Last.Catalog.Deals)
	for _, v := range quiet.Last.Catalog.Deals {
		// A verdict holds the reads and bindings that it took, too.
		added[v]--
		if added[v] < 0 {
			t.Fatalf("DX-G-1: strangers changed the deal\n%+v\nThe catalog now has\n%+v", v, noisy.Last.Catalog.Deals)
		}
		met.Note(v.Verified, "verified deal")
	}
	for v, n := range added {
		if n <= 0 {
			continue
		}
		if world.Parties.Holds(v.Record) || v.Verified && !world.Strangers.Holds(v.Buyer, v.Seller) {
			t.Fatalf("DX-G-1: strangers added the deal %+v", v)
		}
		met.Note(v.Verified && v.Job == "job 1", "strangers' deal for the job")
		met.Note(quiet.Programs[v.BuyerRef].Locator != "" && world.Strangers.Holds(v.Buyer), "strangers' entry with a party's ref")
	}
	for _, q := range world.Questions(quiet.Last) {
		if q[1] != "" {
			want := quiet.Owners(q[0], q[1])
			world.Equal(t, fmt.Sprintf("DX-G-1: the owners of %q among strangers", q), noisy.Owners(q[0], q[1]), want)
			met.Note(want.Seller != "", "answer by ref")
		}
	}
}
