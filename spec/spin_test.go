package spec

import (
	"os"
	"regexp"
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
	// G-4 to G-6.
	{"commit", "commit.pml", "AUTHORS=3 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2"},
	{"commit/failures", "commit.pml", "AUTHORS=2 TOTAL=1 DIGESTS=1 TOLERANCE=2 TICKS=2 FAILURES=1"},
	// G-7, with FEED-3 and FEED-4.
	{"feed", "feed.pml", "SLOTS=2 WRITES=4 STARTS=3"},
	// G-8, with REP-6, REP-7 and REP-9.
	{"replication", "replication.pml", "AUTHORS=2 DIGESTS=1 TOTAL=2 SKEW=1 TTL=2 TICKS=2 PUBLISHES=3 FAILURES=1"},
}

var longSearches = []search{
	{"long/commit-ties", "commit.pml", "AUTHORS=2 TOTAL=2 TOLERANCE=2 TICKS=2"},
	{"long/commit", "commit.pml", "AUTHORS=2 PER_AUTHOR=2 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2 CLIENTS=3"},
	{"long/feed", "feed.pml", "SLOTS=2 WRITES=5 STARTS=3"},
	{"long/ring", "replication.pml", "RELAYS=3 AUTHORS=2 TOTAL=2 DIGESTS=1 SKEW=1 TTL=3 TICKS=2 PUBLISHES=3 FAILURES=1"},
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
	{"G4_no_rollback", "READ_BEFORE_SYNC", "commit"},
	{"G5_durable", "STORED_BEFORE_SYNC", "commit"},
	{"G5_durable", "DUPLICATE_BEFORE_SYNC", "commit"},
	{"G5_durable", "TORN_WRITE", "commit"},
	{"G5_durable", "FAILED_JOURNAL_REUSED", "commit/failures"},
	{"G6_linearizable", "STALE_BEFORE_SYNC", "commit"},
	{"G6_linearizable", "READ_BESIDE_WRITER", "commit"},
	{"G7_no_gap", "NO_EPOCHS", "feed"},
	{"G7_no_gap", "EPOCH_AND_POSITION", "feed"},
	{"G7_no_gap", "CURSOR_CLAMPED", "feed"},
	{"G7_no_repeat", "EPOCHS_NOT_KEPT", "feed"},
	{"G8_converges", "CURSOR_BEFORE_SYNC", "replication"},
	{"G8_converges", "CURSOR_PASSES_DEFERRED", "replication"},
	{"G8_converges", "NEVER_READ_AGAIN", "replication"},
	{"G8_falls_silent", "DUPLICATE_ENTERS_FEED", "replication"},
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

// find returns the first group of each match in a file, and fails if there is none.
func find(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has nothing like %s", file, pattern)
	}
	return found
}
