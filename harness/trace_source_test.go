package harness

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/internal/testkit/spin"
)

var (
	traceUpdate = flag.Bool("trace.update", false, "write testdata/traces anew from the Promela models")
	traceSeed   = flag.Int("trace.seed", 0, "the first seed of the fresh traces; 0 for a random one")
)

// A traceSource is a setting of spec/relay.pml, and the seed of its committed trace.
type traceSource struct {
	name, bounds string
	seed         int
}

// Seed 33 has a page that ends at a hidden record (LIST-3), and seed 11 a source
// that enters the table with shared attempts (RATE-4). Few seeds do.
var traceSources = []traceSource{
	{"one-per-author", "AUTHORS=4 TOTAL=2 TTL=1 TOLERANCE=2 FLAWS", 1},
	{"two-per-author", "AUTHORS=3 PER_AUTHOR=2 TOTAL=4 TTL=3 TOLERANCE=3", 1},
	{"clock-jumps", "AUTHORS=3 PER_AUTHOR=2 TOTAL=3 TTL=2 TOLERANCE=2 JUMPS", 33},
	{"quota", "AUTHORS=3 TOTAL=2 TTL=2 TOLERANCE=3 RATE=2 SOURCES=3 TABLE=1 JUMPS", 11},
}

func (s traceSource) simulate(t *testing.T, seed, steps int) string {
	t.Helper()
	m := spin.Model{File: "../spec/relay.pml", Defines: fmt.Sprintf("%s READER TWO_STEP TICKS=200 STEPS=%d", s.bounds, steps)}
	return traceLines(m.Simulate(t, seed))
}

// traceLines drops Spin's own remarks from its output.
func traceLines(out string) string {
	return strings.Join(regexp.MustCompile(`(?m)^\{.*\}\n`).FindAllString(out, -1), "")
}

func tracePath(name string) string { return filepath.Join("testdata", "traces", name+".jsonl") }

func traceLoad(t *testing.T, name string) []traceStep {
	t.Helper()
	text, err := os.ReadFile(tracePath(name))
	if err != nil {
		t.Fatal(err)
	}
	return traceParse(t, string(text))
}

func traceSave(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(tracePath(name), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// TestTraceFresh replays traces that Spin draws now. With -trace.update it also
// replaces the committed ones.
func TestTraceFresh(t *testing.T) {
	t.Parallel()
	need.Programs(t, "spin", "gcc")
	first, count := *traceSeed, 2
	if first == 0 {
		first = 1 + rand.IntN(1<<30)
	}
	if need.Long() {
		count = 50
	}
	t.Logf("repeat with -trace.seed=%d", first)
	for _, source := range traceSources {
		if *traceUpdate {
			traceSave(t, source.name, source.simulate(t, source.seed, 400))
		}
		for seed := first; seed < first+count; seed++ {
			t.Run(fmt.Sprint(source.name, "/", seed), func(t *testing.T) {
				traceReplayOnBoth(t, traceParse(t, source.simulate(t, seed, 1000)))
			})
		}
	}
}

func TestTracesReachEveryRule(t *testing.T) {
	reached := map[string]bool{"ADMITTED": true} // between the steps of PUB-19, so never an answer
	for _, source := range traceSources {
		for _, step := range traceLoad(t, source.name) {
			reached[step.Op], reached[step.Status], reached[step.Rule] = true, true, true
		}
	}
	text, err := os.ReadFile("../spec/directory.pml")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`\b[A-Z]\w+`).FindAllString(string(regexp.MustCompile(`mtype = \{[^}]*\}`).Find(text)), -1)
	if len(names) == 0 {
		t.Fatal("directory.pml declares no statuses or rules")
	}
	for _, name := range append(names, "publish", "admit", "store", "replicate", "get", "list", "clock", "sweep", "restart") {
		if !reached[name] {
			t.Errorf("no committed trace reaches %s; change a seed in traceSources", name)
		}
	}
}
