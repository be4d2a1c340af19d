package harness

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
)

// DX-G-9. Two indexers follow one chain. The node of one fails in drawn ways, and
// the other is held to the model. No fault may take anything from the first, and
// once its node is sound it must come to the catalog of the second.
func TestDACSFaultsHeal(t *testing.T) {
	rig.SetChecks(t, 12)
	met := world.Met{}
	rapid.Check(t, func(t *rapid.T) {
		b := world.DrawBounds(t)
		b.MaxTxs, b.Markers, b.Retries = rig.Pick(t, "maxTxs", 12, 1000), 16, b.Retries+8
		b.RejectedReads, b.Audits = 4, rig.Pick(t, "audits", 20, 400)
		sound := world.New(t, b, world.Met{})
		faulty, g := world.NewFaulty(t, sound, met), world.HistoryWriter(t, sound)
		sound.Node.Skip(rig.Pick[int64](t, "first id", 0, 0, 500))
		g.AnchorSoundDeal(fake.Job{ID: "job 9", Buyer: world.OtherBuyer, Seller: world.Seller})
		g.Listing()
		if g.OneIn(2, "starts sound") {
			faulty.Recover()
		}
		world.Repeat(t, 1, append(g.Additions(),
			world.Do(3, func() { faulty.Spoil(g) }), world.Do(1, g.Register), world.Do(2, g.Advance),
			world.Do(2, func() { sound.Node.Skip(rig.Pick[int64](t, "gap", 1, 7, 1000)) }),
			world.Do(1, faulty.Restart), world.Do(20, faulty.Pass),
			world.Do(3, func() { faulty.Recover(); faulty.Pass(); faulty.Pass() }),
		)...)
		faulty.Recover()
	})
	met.Require(t, append(slices.Clone(world.Faults), "verified deal kept")...)
}
