package spec

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

// A search covers every state of a model within some bounds, and checks all of
// the model's properties.
var (
	// G-4 to G-6.
	commit         = spin.Model{File: "commit.pml", Defines: "AUTHORS=3 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2"}
	commitFailures = spin.Model{File: "commit.pml", Defines: "AUTHORS=2 TOTAL=1 DIGESTS=1 TOLERANCE=2 TICKS=2 FAILURES=1"}
	// G-7, with FEED-3 and FEED-4.
	feed = spin.Model{File: "feed.pml", Defines: "SLOTS=2 WRITES=4 STARTS=3"}
	// G-8, with REP-6, REP-7 and REP-9.
	replication = spin.Model{File: "replication.pml", Defines: "AUTHORS=2 DIGESTS=1 TOTAL=2 SKEW=1 TTL=2 TICKS=2 PUBLISHES=3 FAILURES=1", Claim: "G8"}
)

func TestSearch(t *testing.T) {
	search(t, commit, commitFailures, feed, replication)
	if need.Long() {
		search(t,
			within(commit, "AUTHORS=2 TOTAL=2 TOLERANCE=2 TICKS=2"), // with ties
			within(commit, "AUTHORS=2 PER_AUTHOR=2 TOTAL=2 DIGESTS=1 TOLERANCE=2 TICKS=2 CLIENTS=3"),
			within(feed, "SLOTS=2 WRITES=5 STARTS=3"),
			within(replication, "RELAYS=3 AUTHORS=2 TOTAL=2 DIGESTS=1 SKEW=1 TTL=3 TICKS=2 PUBLISHES=3 FAILURES=1"))
	}
}

var twins = []twin{
	{commit, "G4_no_rollback", "READ_BEFORE_SYNC", false},
	{commit, "G5_durable", "STORED_BEFORE_SYNC", false},
	{commit, "G5_durable", "DUPLICATE_BEFORE_SYNC", false},
	{commit, "G5_durable", "TORN_WRITE", false},
	{commitFailures, "G5_durable", "FAILED_JOURNAL_REUSED", false},
	{commit, "G6_linearizable", "STALE_BEFORE_SYNC", false},
	{commit, "G6_linearizable", "READ_BESIDE_WRITER", false},
	{feed, "G7_no_gap", "NO_EPOCHS", false},
	{feed, "G7_no_gap", "EPOCH_AND_POSITION", false},
	{feed, "G7_no_gap", "CURSOR_CLAMPED", false},
	{feed, "G7_no_repeat", "EPOCHS_NOT_KEPT", false},
	{replication, "G8_converges", "CURSOR_BEFORE_SYNC", true},
	{replication, "G8_converges", "CURSOR_PASSES_DEFERRED", true},
	{replication, "G8_converges", "NEVER_READ_AGAIN", true},
	{replication, "G8_falls_silent", "DUPLICATE_ENTERS_FEED", true},
}

func TestTwin(t *testing.T) { refute(t, twins...) }

func TestEveryPropertyHasATwin(t *testing.T) {
	requireTwins(t, twins, `\b(G\d_\w+)`, "properties.pml", "replication.pml")
	requireTwins(t, append(twins, twin{fault: "TWIN"}), `#define (\w+) +\d+`, "properties.pml")
}

// within returns m with other bounds.
func within(m spin.Model, bounds string) spin.Model {
	m.Defines = bounds
	return m
}

func search(t *testing.T, models ...spin.Model) {
	for _, m := range models {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			m.Holds(t)
		})
	}
}

// A twin is a search with one fault turned on. It has the same bounds as a search
// that passes, so the fault alone can be what fails it. One with no fault shows
// that a guarantee needs its condition.
type twin struct {
	search          spin.Model
	property, fault string
	claim           bool // the property is liveness, and not an assertion
}

func refute(t *testing.T, twins ...twin) {
	for _, twin := range twins {
		t.Run(twin.property+"/"+twin.fault, func(t *testing.T) {
			t.Parallel()
			m := spin.Model{File: twin.search.File, Defines: twin.search.Defines + " ONLY=" + twin.property}
			if twin.claim {
				m.Claim, m.Defines = twin.property, twin.search.Defines+" LIVENESS_ONLY"
			}
			if twin.fault != "" {
				m.Defines += " TWIN=" + twin.fault
			}
			t.Log(m.Refutes(t, twin.property))
		})
	}
}

// requireTwins fails if a property or a fault was added to the files, and not to the twins.
func requireTwins(t *testing.T, twins []twin, pattern string, files ...string) {
	for _, file := range files {
		for _, name := range find(t, file, pattern) {
			if !slices.ContainsFunc(twins, func(w twin) bool { return w.property == name || w.fault == name }) {
				t.Errorf("no twin has %s of %s", name, file)
			}
		}
	}
}

// find returns the first group of each match in a file, and fails if there is none.
func find(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	fatal.If(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has nothing like %s", file, pattern)
	}
	return found
}
