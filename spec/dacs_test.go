package spec

import (
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

// Each search checks its claim and all of its model's assertions.
var (
	// DX-G-2, DX-G-3, DX-QUEUE-4
	dacsQueue = spin.Model{File: "dacs_queue.pml", Defines: "OWN=3 OTHERS=3 MARKERS=2", Claim: "fair"}
	// DX-G-4
	dacsRetry = spin.Model{File: "dacs_retry.pml", Defines: "LOCATORS=4 SLOTS=2 RETRIES=2 REJECTED_READS=1 DELAY=1", Claim: "DXG4_none_starves"}
	// DX-G-9
	dacsNode = spin.Model{File: "dacs_node.pml", Defines: "IDS=4 PAGE=2", Claim: "DXG9_heals"}
)

func TestDACSSearch(t *testing.T) {
	search(t, dacsQueue, dacsRetry, dacsNode)
	if need.Long() {
		search(t,
			within(dacsNode, "IDS=6 PAGE=3"),
			within(dacsQueue, "OWN=5 OTHERS=2 MARKERS=2"),
			within(dacsQueue, "OWN=4 OTHERS=4 MARKERS=3"),
			within(dacsRetry, "LOCATORS=4 SLOTS=2 RETRIES=2 REJECTED_READS=1 DELAY=2"),
			within(dacsRetry, "LOCATORS=5 SLOTS=3 RETRIES=3 REJECTED_READS=2 DELAY=1"))
	}
}

var dacsTwins = []twin{
	{dacsQueue, "DXG2_owners_first", "UNREADABLE_STAYS_AHEAD", true},
	{dacsQueue, "DXG2_in_time", "NO_PRIORITY", false},
	{dacsQueue, "DXG3_none_starves", "ONLY_OWNERS_IF_ANY", true},
	{dacsQueue, "DXG3_in_time", "ONLY_OWNERS_IF_ANY", false},
	{dacsQueue, "DXQUEUE4_none_dropped", "UNREADABLE_DROPPED", false},

	{dacsRetry, "DXG4_none_starves", "YIELD_ONLY_ON_REJECTION", true},
	{dacsRetry, "DXG4_none_dropped", "REJECTED_DEAD_LETTER", false},

	{dacsNode, "DXSCAN7_none_skipped", "PAGES_DO_NOT_OVERLAP", false},
	{dacsNode, "DXG9_nothing_lost", "OUTAGE_IS_A_VERDICT", false},
	{dacsNode, "DXG9_heals", "DEAD_LETTER_GIVEN_UP", true},
}

var dacsLongTwins = []twin{
	{dacsQueue, "DXG2_owners_first", "MENTION_MOVES_BACK", true},
	{dacsQueue, "DXG3_without_its_condition", "", true},
	{dacsRetry, "DXG4_none_starves", "TRANSIENT_TAKE_ALL", true},
	{dacsRetry, "DXG4_none_starves", "REJECTED_TAKE_ALL", true},
	{dacsRetry, "DXG4_none_starves", "FREE_SLOTS_NOT_FILLED", true},
	{dacsRetry, "DXG4_without_its_condition", "", true},
	{dacsNode, "DXSCAN7_none_skipped", "EMPTY_PAGE_ENDS_WALK", false},
	{dacsNode, "DXG9_nothing_lost", "DENIAL_BELIEVED", false},
	{dacsNode, "DXG9_heals", "NOTHING_OWED", true},
}

func TestDACSTwin(t *testing.T) {
	refute(t, dacsTwins...)
	if need.Long() {
		refute(t, dacsLongTwins...)
	}
}

func TestEveryDACSPropertyAndFaultHasATwin(t *testing.T) {
	for _, pattern := range []string{`\b(DX[A-Z]+\d_\w+)`, `TWIN [!=]= (\w+)`} {
		requireTwins(t, append(dacsTwins, dacsLongTwins...), pattern, dacsQueue.File, dacsRetry.File, dacsNode.File)
	}
}
