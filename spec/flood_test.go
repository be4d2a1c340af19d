package spec

import (
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

// floodSearches are the bounds within which flood.pml is searched.
var floodSearches = map[string]string{
	"lone":  "RELAYS=1 OPEN=3 NETWORKS=2 SHARE=1",
	"fleet": "RELAYS=2 OPEN=1 SHARE=1 TRAVELLING=1",
}

// TestFloodBound searches POL-12, and refutes it with each part of the reserve
// rule left out in turn.
func TestFloodBound(t *testing.T) {
	need.Programs(t, "spin", "gcc")
	search := func(name, bounds string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spin.Model{File: "flood.pml", Defines: bounds}.Holds(t)
		})
	}
	for name, bounds := range floodSearches {
		search(name, bounds)
	}
	if need.Long() {
		search("long/both-ways", "RELAYS=2 OPEN=2 SHARE=1 TRAVELLING=2")
		search("long/share", "RELAYS=2 OPEN=2 SHARE=2 TRAVELLING=1")
		search("long/networks", "RELAYS=2 OPEN=1 NETWORKS=2 SHARE=1 TRAVELLING=1")
	}
	for fault, name := range map[string]string{
		"NO_INHERITANCE": "fleet", "NO_GRACE": "fleet", "GRACE_LOST_AT_RESTART": "fleet",
		"GRACE_NOT_COUNTED": "lone",
	} {
		t.Run("twin/"+fault, func(t *testing.T) {
			t.Parallel()
			m := spin.Model{File: "flood.pml", Defines: floodSearches[name] + " TWIN=" + fault}
			t.Log(m.Refutes(t, "POL12_flood_bound"))
		})
	}
}
