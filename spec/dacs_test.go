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

	dacsLongSearches = []spin.Model{
		{File: dacsNode.File, Defines: "IDS=6 PAGE=3", Claim: dacsNode.Claim},
		{File: dacsQueue.File, Defines: "OWN=5 OTHERS=2 MARKERS=2", Claim: dacsQueue.Claim},
		{File: dacsQueue.File, Defines: "OWN=4 OTHERS=4 MARKERS=3", Claim: dacsQueue.Claim},
		{File: dacsRetry.File, Defines: "LOCATORS=4 SLOTS=2 RETRIES=2 REJECTED_READS=1 DELAY=2", Claim: dacsRetry.Claim},
		{File: dacsRetry.File, Defines: "LOCATORS=5 SLOTS=3 RETRIES=3 REJECTED_READS=2 DELAY=1", Claim: dacsRetry.Claim},
	}
)

func TestDACSSearch(t *testing.T) {
	need.Programs(t, "spin", "gcc")
	all := []spin.Model{dacsQueue, dacsRetry, dacsNode}
	if need.Long() {
		all = append(all, dacsLongSearches...)
	}
	for _, m := range all {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			m.Holds(t)
		})
	}
}

// A twin has the bounds of a search that passes, and one fault. Those with no
// fault show that a guarantee needs its condition.
type dacsTwin struct {
	search          spin.Model
	property, fault string
	claim           bool // the property is liveness, and not an assertion
}

var dacsTwins = []dacsTwin{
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

var dacsLongTwins = []dacsTwin{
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
	need.Programs(t, "spin", "gcc")
	all := dacsTwins
	if need.Long() {
		all = append(all, dacsLongTwins...)
	}
	for _, twin := range all {
		t.Run(twin.property+"/"+twin.fault, func(t *testing.T) {
			t.Parallel()
			m := twin.search
			m.Claim = ""
			if twin.claim {
				m.Claim, m.Defines = twin.property, m.Defines+" LIVENESS_ONLY"
			}
			if twin.fault != "" {
				m.Defines += " TWIN=" + twin.fault
			}
			m.Refutes(t, twin.property)
		})
	}
}

func TestEveryDACSPropertyAndFaultHasATwin(t *testing.T) {
	used := map[string]bool{}
	for _, twin := range append(dacsTwins, dacsLongTwins...) {
		used[twin.property], used[twin.fault] = true, true
	}
	for _, file := range []string{dacsQueue.File, dacsRetry.File, dacsNode.File} {
		for _, name := range append(find(t, file, `\b(DX[A-Z]+\d_\w+)`), find(t, file, `TWIN [!=]= (\w+)`)...) {
			if !used[name] {
				t.Errorf("no twin has %s of %s", name, file)
			}
		}
	}
}
