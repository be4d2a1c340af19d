package spec

import (
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

// A search covers every state of a model within some bounds, and checks all of
// the model's properties.
type search struct {
	name, file, bounds string
}

var searches = []search{
	// G-1 to G-4, G-7.
	{"relay/one-per-author", "relay.pml", "AUTHORS=3 TOTAL=2 TICKS=2 READER FLAWS"},
	{"relay/two-per-author", "relay.pml", "AUTHORS=2 PER_AUTHOR=2 TOTAL=3 TTL=2 READER"},
	// G-1 to G-3, G-7 and G-9, with PUB-19 and EVI-3.
	{"relay/clock-jumps", "relay.pml", "AUTHORS=2 PER_AUTHOR=2 TOTAL=2 DIGESTS=1 TICKS=2 READER JUMPS TWO_STEP"},
	// G-2, with RATE-1 and RATE-4.
	{"relay/quota", "relay.pml", "AUTHORS=1 TOTAL=1 DIGESTS=1 TICKS=3 RATE=2 SOURCES=3 TABLE=1"},
	// G-4 to G-6.
	{"commit", "commit.pml", "AUTHORS=3 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2"},
	// G-7, with FEED-3 and FEED-4.
	{"feed", "feed.pml", "SLOTS=2 WRITES=4 STARTS=3"},
	// G-8.
	{"replication/full", "replication.pml", "AUTHORS=3 TOTAL=2 DIGESTS=1 PUBLISHES=3"},
	{"replication/two-per-author", "replication.pml", "AUTHORS=1 PER_AUTHOR=2 TOTAL=3 TOLERANCE=2 TTL=2 TICKS=0 PUBLISHES=3"},
	{"replication/unequal-clocks", "replication.pml", "AUTHORS=2 DIGESTS=1 TOTAL=2 SKEW=1 TTL=2 TICKS=2 PUBLISHES=3 FAILURES=1"},
	{"replication/line", "replication.pml", "RELAYS=3 LINE AUTHORS=2 TOTAL=2 PUBLISHES=2"},
}

var longSearches = []search{
	{"long/relay", "relay.pml", "AUTHORS=3 PER_AUTHOR=2 TOTAL=3 TTL=2 TICKS=1 READER"},
	{"long/two-steps", "relay.pml", "AUTHORS=3 TOTAL=2 TTL=2 TOLERANCE=2 TICKS=2 TWO_STEP"},
	{"long/clock-jumps", "relay.pml", "AUTHORS=3 PER_AUTHOR=2 TOTAL=3 DIGESTS=1 TICKS=2 READER JUMPS"},
	{"long/commit-ties", "commit.pml", "AUTHORS=2 TOTAL=2 TOLERANCE=2 TICKS=2"},
	{"long/commit", "commit.pml", "AUTHORS=2 PER_AUTHOR=2 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2 CLIENTS=3"},
	{"long/feed", "feed.pml", "SLOTS=2 WRITES=5 STARTS=3"},
	{"long/full", "replication.pml", "AUTHORS=2 PER_AUTHOR=2 TOTAL=2 DIGESTS=1 SKEW=1 TTL=2 TICKS=2 PUBLISHES=4"},
	{"long/ring", "replication.pml", "RELAYS=3 AUTHORS=2 TOTAL=2 DIGESTS=1 SKEW=1 TTL=3 TICKS=2 PUBLISHES=3 FAILURES=1"},
	{"long/line", "replication.pml", "RELAYS=3 LINE AUTHORS=2 TOTAL=2 PUBLISHES=3"},
}

func TestSearch(t *testing.T) {
	need.Programs(t, "spin", "gcc")
	all := searches
	if need.Long() {
		all = append(all, longSearches...)
	}
	for _, s := range all {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			m := spin.Model{File: s.file, Defines: s.bounds}
			if s.file == "replication.pml" {
				m.Claim = "G8"
			}
			m.Holds(t)
		})
	}
}

// A twin is a search with one fault of properties.pml turned on. It has the same
// bounds as a search that passes, so the fault alone can be what fails it.
var twins = []struct {
	property, fault, search string
}{
	{"G1_authentic", "PEERS_ARE_TRUSTED", "relay/one-per-author"},
	{"G2_caps", "AUTHOR_CAP_OFF_BY_ONE", "relay/two-per-author"},
	{"G2_caps", "TOTAL_CAP_OFF_BY_ONE", "relay/one-per-author"},
	{"G2_nothing_expired", "SERVE_UNTIL_SWEPT", "relay/one-per-author"},
	{"G2_quota", "SHARED_ATTEMPTS_DROPPED", "relay/quota"},
	{"G3_never_served", "SERVE_HIDDEN", "relay/clock-jumps"},
	{"G3_never_in_the_way", "HIDDEN_KEEPS_ITS_PLACE", "relay/clock-jumps"},
	{"G3_never_stored", "NO_SECOND_LOOK", "relay/clock-jumps"},
	{"G4_no_rollback", "EVICT_FOR_OLDER", "relay/one-per-author"},
	{"G4_no_rollback", "READ_BEFORE_SYNC", "commit"},
	{"G5_durable", "STORED_BEFORE_SYNC", "commit"},
	{"G5_durable", "DUPLICATE_BEFORE_SYNC", "commit"},
	{"G5_durable", "TORN_WRITE", "commit"},
	{"G6_linearizable", "STALE_BEFORE_SYNC", "commit"},
	{"G6_linearizable", "READ_BESIDE_WRITER", "commit"},
	{"G7_no_gap", "REPLACE_IN_PLACE", "relay/one-per-author"},
	{"G7_no_gap", "CURSOR_PASSES_HIDDEN", "relay/clock-jumps"},
	{"G7_no_gap", "EXPIRED_NOT_EXCUSED", "relay/clock-jumps"},
	{"G7_no_gap", "NO_EPOCHS", "feed"},
	{"G7_no_gap", "EPOCH_AND_POSITION", "feed"},
	{"G7_no_gap", "CURSOR_CLAMPED", "feed"},
	{"G7_no_repeat", "CURSOR_BEFORE_LAST", "relay/one-per-author"},
	{"G7_no_repeat", "EPOCHS_NOT_KEPT", "feed"},
	{"G8_converges", "FIRST_ARRIVAL_WINS", "replication/two-per-author"},
	{"G8_converges", "TWO_SIDED_WINDOW", "replication/unequal-clocks"},
	{"G8_converges", "NO_FORWARDING", "replication/line"},
	{"G8_converges", "CURSOR_BEFORE_SYNC", "replication/unequal-clocks"},
	{"G8_converges", "CURSOR_PASSES_DEFERRED", "replication/unequal-clocks"},
	{"G8_converges", "NEVER_READ_AGAIN", "replication/unequal-clocks"},
	{"G8_falls_silent", "REPLICATED_TIE_EVICTS", "replication/full"},
	{"G8_falls_silent", "DUPLICATE_ENTERS_FEED", "replication/two-per-author"},
	{"G9_nothing_lost", "SWEEP_HIDDEN", "relay/clock-jumps"},
}

func TestTwin(t *testing.T) {
	need.Programs(t, "spin", "gcc")
	byName := map[string]search{}
	for _, s := range searches {
		byName[s.name] = s
	}
	for _, twin := range twins {
		t.Run(twin.property+"/"+twin.fault, func(t *testing.T) {
			t.Parallel()
			s := byName[twin.search]
			m := spin.Model{File: s.file, Defines: s.bounds + " TWIN=" + twin.fault}
			if s.file == "replication.pml" {
				m.Claim = twin.property
			} else {
				m.Defines += " ONLY=" + twin.property
			}
			t.Log(m.Refutes(t, twin.property))
		})
	}
}

// A property or a fault that is added to the models has to be added to twins.
func TestEveryPropertyHasATwin(t *testing.T) {
	used := map[string]bool{"TWIN": true}
	for _, twin := range twins {
		used[twin.property], used[twin.fault] = true, true
	}
	for _, file := range []string{"properties.pml", "replication.pml"} {
		for _, name := range find(t, file, `\b(G\d_\w+)`) {
			if !used[name] {
				t.Errorf("no twin violates %s", name)
			}
		}
	}
	for _, name := range find(t, "properties.pml", `#define (\w+) +\d+`) {
		if !used[name] {
			t.Errorf("no twin has the fault %s", name)
		}
	}
}
