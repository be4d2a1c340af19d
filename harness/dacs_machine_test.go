package harness

// The state machine that drives the DACS model and the real indexer together.

import (
	"context"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/index"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// Anyone writes anything, reads fail, and passes are interrupted. After each
// pass the indexer must be fair, and equal to the model down to its reads. Most
// runs lean on one part of the rules, to get deep into it.
func TestDACSMachine(t *testing.T) {
	met, ran := dacsMet{}, 0
	for _, focus := range dacsFocuses {
		t.Run(focus.name, func(t *testing.T) {
			ran++
			rig.SetChecks(t, focus.runs)
			rapid.Check(t, func(t *rapid.T) {
				w := newDACSWorld(t, dacsDrawBounds(t), met)
				g := &dacsWriter{t: t, worlds: []*dacsWorld{w}, keys: dacsEveryone, cast: dacsEveryone}
				dacsRepeat(t, focus.burst, append(focus.begin(g),
					dacsAction{5, func() { g.fail(dacsAny, dacsFailures...) }},
					dacsAction{3, g.heal},
					dacsAction{6, g.advance},
					dacsAction{16, w.pass},
					dacsAction{2, func() { t.Logf("interrupted pass"); w.passUntil(dacsDrawCrash(t, 60, 2)) }},
					dacsAction{2, g.locate},
					dacsAction{2, g.upheaval},
				)...)
				w.pass()
				w.compareLookups(w.last)
				for _, locator := range g.written {
					if p, ok := w.programs[locator]; ok {
						w.compareLocate(p.owner, p.name)
					}
				}
			})
		})
	}
	if ran == len(dacsFocuses) {
		met.require(t, dacsMustMeet...)
	}
}

// A focus sets a run up, and returns its own actions. A deal is five programs
// and is soon spoiled, so those runs are many and short.
var dacsFocuses = []struct {
	name        string
	runs, burst int
	begin       func(*dacsWriter) []dacsAction
}{
	{"queue", 24, 2, func(g *dacsWriter) []dacsAction {
		g.worlds[0].anchor(dacsSeller, "listing", g.keys.listing(dacsSeller, dacsSeller, rig.Pick(g.t, "listing", "x", "shared", "brief", "brief")))
		g.markers()
		marker := dacsHolds[dmodel.Marker]
		g.aims = append(g.aims, marker, marker, marker, marker, dacsAny, dacsAny, dacsHolds[dmodel.Listing])
		return []dacsAction{{2, g.listing}, {6, g.markers}, {3, g.outage}, {9, func() { g.overwrite() }}, {3, g.mention}, {1, g.relay}, {1, g.register}, {6, g.worlds[0].pass}}
	}},
	{"retries", 16, 2, func(g *dacsWriter) []dacsAction {
		g.junk()
		g.aims = append(g.aims, dacsHolds[dmodel.Failure], dacsAny)
		return []dacsAction{{2, g.junk}, {4, g.markers}, {6, g.outage}, {4, func() { g.overwrite() }}, {4, g.mention}, {5, g.advance}}
	}},
	{"deals", 40, 1, func(g *dacsWriter) []dacsAction {
		if g.oneIn(3, "drawn deal") {
			g.deal()
		} else {
			g.anchorSoundDeal(dacsJob)
			g.worlds[0].settle()
		}
		g.aims = append(g.aims, dacsHolds[dmodel.Agreement], dacsHolds[dmodel.Copy], dacsHolds[dmodel.Copy])
		return []dacsAction{
			{3, g.deal}, {2, g.nearMiss}, {5, g.part}, {3, g.bindings}, {2, g.squat}, {2, g.misnamed}, {1, g.relay}, {4, func() { g.overwrite() }}, {6, g.register},
			{3, func() { g.fail(dacsAny, dmodel.Unavailable) }}, {8, g.worlds[0].pass},
		}
	}},
	{"everything", 6, 2, func(g *dacsWriter) []dacsAction {
		return append(g.additions(), dacsAction{6, func() { g.overwrite() }}, dacsAction{3, g.register}, dacsAction{2, g.outage})
	}},
}

// dacsDrawBounds returns bounds that a few dozen writes reach.
func dacsDrawBounds(t *rapid.T) dmodel.Bounds {
	b := dmodel.Bounds{
		Markers: rig.Pick(t, "markers", 1, 2, 3), Bindings: rig.Pick(t, "bindings", 2, 3, 4), Copies: rig.Pick(t, "copies", 1, 2, 3),
		RejectedReads: rig.Pick(t, "rejectedReads", 1, 2), Slots: rig.Pick(t, "slots", 1, 2, 3), DeadLetterAfter: rig.Pick(t, "deadLetterAfter", 2, 3, 5),
		MaxTxs: rig.Pick(t, "maxTxs", 6, 1000, 1000), Finality: rig.Pick(t, "finality", 0, 0, 2), ReplayDepth: rig.Pick(t, "replayDepth", 0, 2),
		ResetThreshold: rig.Pick(t, "resetThreshold", 1, 4),
	}
	b.Retries = b.RejectedReads + rig.Pick(t, "transient share", 1, 2)
	t.Logf("bounds: %+v", b)
	return b
}

// dacsDrawCrash returns a hook that dies at one of the first so many statements,
// or just before or after one of the first so many commits.
func dacsDrawCrash(t *rapid.T, statements, commits int) func(index.Event) error {
	kind, most := rig.Pick(t, "crash at", "sql", "sql", "commit", "committed"), commits
	if kind == "sql" {
		most = statements
	}
	n := rig.EvenByte.Draw(t, "which") * most / 256
	return func(e index.Event) error {
		if e.Kind != kind {
			return nil
		}
		if n--; n < 0 {
			return index.ErrCrash
		}
		return nil
	}
}

var dacsFailures = []dmodel.Failure{dmodel.Unavailable, dmodel.Unavailable, dmodel.Unavailable, dmodel.Invalid, dmodel.NotFound, dmodel.NotPublic}

// fail makes the reads of some program fail in one of the given ways.
func (g *dacsWriter) fail(fits func(dacsProgram) bool, ways ...dmodel.Failure) {
	if p, ok := g.target(fits); ok {
		how := rig.Pick(g.t, "failure", ways...)
		g.t.Logf("%s is %s", p.locator, how)
		g.each(func(w *dacsWorld) { w.fail(p.locator, how) })
	}
}

// outage fails the reads of the newest programs, which may not be scanned yet.
func (g *dacsWriter) outage() {
	for _, locator := range g.written[max(0, len(g.written)-rig.Pick(g.t, "outage", 2, 5)):] {
		g.t.Logf("%s is unavailable", locator)
		g.each(func(w *dacsWorld) { w.fail(locator, dmodel.Unavailable) })
	}
}

func (g *dacsWriter) heal() {
	g.t.Logf("all reads work")
	g.each((*dacsWorld).healAll)
}

func (w *dacsWorld) healAll() {
	for locator := range w.faults {
		w.fail(locator, "")
	}
}

// advance often stops on a retry's due time or a listing's expiry, or a
// millisecond from either.
func (g *dacsWriter) advance() {
	d := rig.Pick(g.t, "advance", time.Millisecond, 10*time.Second-time.Millisecond, 10*time.Second, 20*time.Second, 15*time.Minute, time.Hour)
	if left := dacsExpiry - g.worlds[0].Now(); left >= 0 && d == time.Hour {
		d = time.Duration(left+rig.Pick[int64](g.t, "past the expiry", 0, 1, 1)) * time.Millisecond
	}
	g.t.Logf("advance %v", d)
	g.each(func(w *dacsWorld) { w.Advance(d) })
}

func (g *dacsWriter) locate() {
	if p, ok := g.target(dacsAny); ok {
		g.worlds[0].compareLocate(dacsUsually(g, "owner", p.owner, g.keys...), p.name)
		g.worlds[0].compareLookups(g.worlds[0].last)
	}
}

// upheaval is one of the steps that are costly, or that undo a run's work.
func (g *dacsWriter) upheaval() {
	w, what := g.worlds[0], rig.Pick(g.t, "upheaval", "restart", "restart", "node down", "drain", "drain", "reset")
	g.t.Logf("%s", what)
	switch what {
	case "restart":
		w.Restart()
	case "drain":
		w.pass()
		w.drain()
	case "reset":
		w.resetChain()
	case "node down":
		before := w.Dump()
		w.Node.SetDown(true)
		_, err := w.Indexer.Pass(context.Background())
		w.Node.SetDown(false)
		dacsEqual(w.t, "DX-SCAN-1: whether a pass fails with the node down, and the index after it", []any{err != nil, w.Dump()}, []any{true, before})
		w.met.note(true, what)
	}
}
