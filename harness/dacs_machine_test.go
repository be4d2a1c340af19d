package harness

// The state machine that drives the DACS model and the real indexer together.

import (
	"testing"

	"pgregory.net/rapid"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/harness/internal/rig"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// Anyone writes anything, reads fail, and passes are interrupted. After each
// pass the indexer must be fair, and equal to the model down to its reads. Most
// runs lean on one part of the rules, to get deep into it.
func TestDACSMachine(t *testing.T) {
	met, ran := world.Met{}, 0
	for _, focus := range dacsFocuses {
		t.Run(focus.name, func(t *testing.T) {
			ran++
			rig.SetChecks(t, focus.runs)
			rapid.Check(t, func(t *rapid.T) {
				w := world.New(t, world.DrawBounds(t), met)
				g := &world.Writer{T: t, Worlds: []*world.World{w}, Keys: world.Everyone, Cast: world.Everyone}
				world.Repeat(t, focus.burst, append(focus.begin(g),
					world.Do(5, func() { g.Fail(world.Any, world.Failures...) }),
					world.Do(3, g.Heal),
					world.Do(2, g.Delete),
					world.Do(6, g.Advance),
					world.Do(16, w.Pass),
					world.Do(2, func() { t.Logf("interrupted pass"); w.PassUntil(world.DrawCrash(t, 60, 2)) }),
					world.Do(2, g.Locate),
					world.Do(3, g.Upheaval),
				)...)
				w.Pass()
				w.CompareLookups(w.Last)
				for _, locator := range g.Written {
					if p, ok := w.Programs[locator]; ok {
						w.CompareLocate(p.Owner, p.Name)
					}
				}
			})
		})
	}
	if ran == len(dacsFocuses) {
		met.Require(t, world.MustMeet...)
	}
}

// A focus sets a run up, and returns its own actions. A deal is five programs
// and is soon spoiled, so those runs are many and short.
var dacsFocuses = []struct {
	name        string
	runs, burst int
	begin       func(*world.Writer) []world.Action
}{
	{"queue", 24, 2, func(g *world.Writer) []world.Action {
		g.Worlds[0].Anchor(world.Seller, "listing", g.Keys.Listing(world.Seller, world.Seller, rig.Pick(g.T, "listing", "x", "shared", "brief", "brief")))
		g.Markers()
		marker := world.Holds[dmodel.Marker]
		g.Aims = append(g.Aims, marker, marker, marker, marker, world.Any, world.Any, world.Holds[dmodel.Listing])
		return []world.Action{world.Do(2, func() { g.Fail(world.Holds[dmodel.Listing], dmodel.NotFound) }),
			world.Do(2, g.Listing), world.Do(6, g.Markers), world.Do(3, g.Outage), world.Do(9, func() { g.Overwrite() }), world.Do(3, g.Mention), world.Do(1, g.Relay), world.Do(1, g.Register), world.Do(6, g.Worlds[0].Pass)}
	}},
	{"retries", 16, 2, func(g *world.Writer) []world.Action {
		g.Junk()
		g.Aims = append(g.Aims, world.Holds[dmodel.Failure], world.Any)
		return []world.Action{world.Do(2, g.Junk), world.Do(4, g.Markers), world.Do(6, g.Outage), world.Do(4, func() { g.Overwrite() }), world.Do(4, g.Mention), world.Do(5, g.Advance)}
	}},
	{"deals", 40, 1, func(g *world.Writer) []world.Action {
		if g.OneIn(3, "drawn deal") {
			g.Deal()
		} else {
			g.AnchorSoundDeal(world.Job)
			g.Worlds[0].Settle()
		}
		g.Aims = append(g.Aims, world.Holds[dmodel.Agreement], world.Holds[dmodel.Copy], world.Holds[dmodel.Copy])
		return []world.Action{
			world.Do(3, g.Deal), world.Do(2, g.NearMiss), world.Do(5, g.Part), world.Do(3, g.Bindings), world.Do(2, g.Squat), world.Do(2, g.Misnamed), world.Do(1, g.Relay), world.Do(4, func() { g.Overwrite() }), world.Do(6, g.Register),
			world.Do(3, func() { g.Fail(world.Any, dmodel.Unavailable) }), world.Do(8, g.Worlds[0].Pass),
		}
	}},
	{"evidence", 12, 1, func(g *world.Writer) []world.Action {
		g.Dossier()
		g.Aims = append(g.Aims, world.Holds[*dmodel.Cited], world.Holds[*dmodel.Cited], world.Holds[dmodel.Agreement], world.Holds[dmodel.Listing])
		return []world.Action{world.Do(24, g.Dossier), world.Do(2, func() { g.Overwrite() }), world.Do(2, g.Relay), world.Do(1, g.Markers), world.Do(2, g.Outage)}
	}},
	{"everything", 6, 2, func(g *world.Writer) []world.Action {
		return append(g.Additions(), world.Do(6, func() { g.Overwrite() }), world.Do(3, g.Register), world.Do(2, g.Outage))
	}},
}
