package spec

import (
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

// TestFloodBound searches POL-12 for a fleet, and refutes it without each part of
// the reserve rule that only a fleet needs.
func TestFloodBound(t *testing.T) {
	fleet := spin.Model{File: "flood.pml", Defines: "OPEN=1 SHARE=1 TRAVELLING=1"}
	search(t, fleet)
	if need.Long() {
		search(t,
			within(fleet, "OPEN=2 SHARE=1 TRAVELLING=2"),
			within(fleet, "OPEN=2 SHARE=2 TRAVELLING=1"),
			within(fleet, "OPEN=1 NETWORKS=2 SHARE=1 TRAVELLING=1"))
	}
	for _, fault := range []string{"NO_INHERITANCE", "NO_GRACE", "GRACE_LOST_AT_RESTART"} {
		refute(t, twin{search: fleet, property: "POL12_flood_bound", fault: fault})
	}
}
