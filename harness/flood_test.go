package harness

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/flood"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
)

var floodSubjects = map[string]flood.Opener{"model": flood.OpenModel, "impl": flood.OpenImpl}

// TestFloodBound is POL-12, against attackers drawn at random.
func TestFloodBound(t *testing.T) {
	for name, open := range floodSubjects {
		t.Run(name, func(t *testing.T) {
			rig.SetChecks(t, 25)
			rapid.Check(t, func(t *rapid.T) {
				shape, tactic := flood.Draw(t)
				flood.Run(t, shape, tactic, open)
			})
		})
	}
}

// TestKnownFloods plays the attacks that break the bound when one part of POL-6
// to POL-9 is left out. Each must get its due, and no more than the bound.
func TestKnownFloods(t *testing.T) {
	pair := flood.Shape{Relays: 2, Networks: 1, Travelling: 1, Sellers: 1, Open: 1, Share: 1, PerAuthor: 1, TTL: 16, Tolerance: 2}
	wide := pair
	wide.Open, wide.TTL = 6, 4
	lone := wide
	lone.Relays, lone.Travelling = 1, 0
	for _, c := range []struct {
		name   string
		shape  flood.Shape
		tactic flood.Tactic
	}{
		{"renew on the other relay", pair, flood.Tactic{Patient: true, Away: true, Late: -3}},
		{"renew there in the last second", pair, flood.Tactic{Patient: true, Away: true}},
		{"renew there before a restart", pair, flood.Tactic{Patient: true, Away: true, Restarts: true}},
		{"renew there at the end of the grace", pair, flood.Tactic{Patient: true, Away: true, Late: 2}},
		{"refill, then revive", lone, flood.Tactic{Late: 2}},
		{"refill on the other relay, then revive", wide, flood.Tactic{Late: 2, Turns: true}},
	} {
		for name, open := range floodSubjects {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				if most := flood.Run(t, c.shape, c.tactic, open); most < c.shape.Open {
					t.Errorf("the attacker held only %d of the %d open places", most, c.shape.Open)
				}
			})
		}
	}
}

// TestTwoRecordsAnAuthorEscapeTheFleetsBound keeps the reason why POL-12 asks a
// fleet for one record an author: two renewals that cross leave both relays'
// charges on one record, and the other record is charged nowhere.
func TestTwoRecordsAnAuthorEscapeTheFleetsBound(t *testing.T) {
	s := convert.ModelSettings(rig.Unlimited())
	s.MaxEntriesPerAuthor = 2
	relays := []*model.Directory{model.New(s), model.New(s)}
	at := func(offset int64) model.Record { return convert.ModelRecord(rig.Signed(0, rig.T0+offset, "")) }
	publish := func(relay int, offset int64) { relays[relay].Publish(rig.T0, "198.18.0.1", at(offset)) }
	arrive := func(relay int, offset int64) { relays[relay].Replicate(rig.T0, at(offset)) }
	publish(0, 0)
	arrive(1, 0)
	publish(1, 1)
	arrive(0, 1)
	publish(0, 3)
	publish(1, 2)
	arrive(0, 2)
	arrive(1, 3)

	for i, d := range relays {
		free := slices.DeleteFunc(d.Places(rig.T0), func(p model.Place) bool { return p.Charge.IsValid() })
		if len(free) != 1 || free[0].Timestamp != rig.T0+2 {
			t.Errorf("relay %d has the free places %+v; if none is free on both, POL-12 may be widened", i, free)
		}
	}
}
