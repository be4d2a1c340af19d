package harness

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/cluster"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// clusterEvents must each happen in some run, or the runs prove too little.
var clusterEvents = []string{
	"pair", "line", "ring", "mesh", "2 relays", "5 relays",
	"a partition", "a cut in mid-message", "a link given up as silent",
	"a restart", "a crash", "a crash during a sync", "a wiped store", "a restored store", "a failed commit",
	"a deferred record", "a clock gone back", "a peer's clock seen to jump",
	"an eviction", "a replicated record refused as full", "a full directory at the end", "an expired record",
	"a tie of digests",
}

func TestCluster(t *testing.T) {
	first, runs := uint64(1), rig.Scaled(60)
	if need.Long() {
		first = 1 + rand.Uint64N(1<<40)
	}
	if *cluster.Seed != 0 {
		first, runs = *cluster.Seed, 1
	}
	met, covered := map[string]int{}, 0
	for seed := first; seed < first+uint64(runs); seed++ {
		c := cluster.Run(t, seed)
		if t.Failed() {
			return
		}
		for event := range c.Met {
			met[event]++
		}
		covered += c.Covered
	}
	t.Logf("%d runs from seed %d; %d held records compared", runs, first, covered)
	for _, event := range clusterEvents {
		t.Logf("%6d with %s", met[event], event)
		if met[event] == 0 && runs > 1 {
			t.Errorf("no run met %s", event)
		}
	}
	if runs > 1 && covered < 10*runs {
		t.Errorf("only %d records were left to compare", covered)
	}
}

func TestClusterReplays(t *testing.T) {
	runs, same := rig.Scaled(5), 0
	for seed := range uint64(runs) {
		a, b := cluster.Run(t, seed+1), cluster.Run(t, seed+1)
		if !slices.Equal(a.Script, b.Script) {
			t.Fatalf("seed %d gave two scripts:\n%s\n\n%s", seed+1, strings.Join(a.Script, "\n"), strings.Join(b.Script, "\n"))
		}
		if slices.Equal(a.Outcome, b.Outcome) {
			same++
		}
	}
	t.Logf("%d of %d replays also ended with the same feeds, in the same order", same, runs)
}
