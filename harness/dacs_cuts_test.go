package harness

import (
	"testing"

	"pgregory.net/rapid"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// DX-G-5. One history is scanned in a single window, and also in many, with
// outages, crashes and restarts on the way.
func TestDACSWindowsDoNotMatter(t *testing.T) {
	rig.SetChecks(t, 10)
	met := world.Met{}
	rapid.Check(t, func(t *rapid.T) {
		b := world.DrawBounds(t)
		b.MaxTxs, b.Retries, b.Audits = 1000, b.Retries+5, 400
		whole := world.New(t, b, world.Met{})
		b.MaxTxs = rig.Pick(t, "cut at", 5, 12, 1000)
		cut := world.New(t, b, met)
		g := world.HistoryWriter(t, whole, cut)
		faults := &world.Writer{T: t, Worlds: []*world.World{cut}}

		g.AnchorSoundDeal(fake.Job{ID: "job 2", Buyer: world.OtherBuyer, Seller: world.Seller})
		world.Repeat(t, 1, append(g.Additions(),
			world.Do(2, g.Register),
			world.Do(2, g.Advance),
			world.Do(8, cut.Pass),
			world.Do(1, func() { cut.PassUntil(world.DrawCrash(t, 60, 2)); cut.Restart() }),
			world.Do(4, func() { faults.Fail(world.Any, dmodel.Unavailable, dmodel.NotFound) }),
			world.Do(1, faults.Heal),
		)...)
		g.Each((*world.World).Settle)
		world.Equal(t, "DX-G-5: the catalog from many windows", world.Settled(cut.Catalog(), cut), world.Settled(whole.Catalog(), whole))
	})
	met.Require(t, "window cut at maxTxs", "transient to none", "marker verified", "verified")
}
