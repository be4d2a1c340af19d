package dacsworld

// The steps of a run other than writing, and the ways to set one up.

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	dmodel "github.com/signeddir/signeddir/model/dacs"
)

var Job = fake.Job{ID: "job 1", Buyer: Buyer, Seller: Seller}

func (w *World) Verified() int {
	return len(slices.DeleteFunc(slices.Clone(w.Last.Catalog.Deals), func(v dmodel.Verdict) bool { return !v.Verified }))
}

// HistoryWriter keeps to the conditions of DX-G-5, given that it is not asked to overwrite.
func HistoryWriter(t *rapid.T, worlds ...*World) *Writer {
	registered := map[string]bool{}
	return &Writer{T: t, Worlds: worlds, Keys: Everyone, Cast: Everyone, oneSigner: true, mayRegister: func(a fake.Agent) bool {
		first := !registered[a.Claim]
		registered[a.Claim] = true
		return first
	}}
}

// Settle lets reads succeed, and makes passes until they have nothing left to do
// but retry what stays rejected.
func (w *World) Settle() {
	w.healAll()
	w.Advance(time.Hour)
	for passes := 0; ; passes++ {
		w.Advance(time.Hour)
		w.Pass()
		busy := w.failed || w.Last.Cursor < int(w.Node.Tip()) || len(w.Last.Examined) > 0
		for locator, r := range w.Last.Retries {
			p, exists := w.Programs[locator]
			busy = busy || r.State == "transient" || exists && p.Truth != dmodel.Rejected
		}
		if !busy {
			return
		}
		if passes > 2*len(w.Txs)+4 {
			w.t.Fatalf("DX-G-5: the indexer does not settle: %+v", w.Last)
		}
	}
}

// Settled returns all that a catalog of the world's chain says, as a set of
// texts, without times and without what order picks.
func Settled(c *index.Catalog, w *World) map[string]int {
	validMarkers := map[string]int{}
	for _, p := range w.Programs {
		if m, ok := p.Truth.(dmodel.Marker); ok && m.Valid {
			validMarkers[m.ListingHash]++
		}
	}
	var facts []string
	add := func(parts ...any) {
		text, err := json.Marshal(parts)
		fatal.If(w.t, err)
		facts = append(facts, string(text))
	}
	for _, s := range c.Sellers {
		if slices.ContainsFunc(s.Listings, func(l index.Listing) bool { return l.ListingID == "shared" }) {
			s.Identity = nil
		}
		add(s.Claim, s.DisplayName, s.Discovered, s.OwnerRegistered, s.Identity)
		for _, l := range s.Listings {
			l.ObservedAt, l.Hint = 0, nil
			if validMarkers[l.ContentHash] > 1 {
				l.Revocation = nil
			}
			add(s.Claim, l)
		}
		for _, d := range s.Deals {
			d.VerifiedAt = 0
			add(s.Claim, d, d.Evidence)
		}
	}
	return Set(facts)
}

// AnchorSoundDeal writes a deal that verifies.
func (g *Writer) AnchorSoundDeal(j fake.Job) {
	g.Each(func(w *World) {
		w.Anchor(j.Buyer, j.AgreementName(), g.Keys.Agreement(j, "pay-dem", false))
		w.AnchorSide(j, "buyer")
		w.AnchorSide(j, "seller")
	})
}

// Anchor stores a program at a locator that depends on its owner and name.
func (w *World) Anchor(owner fake.Agent, name string, a Artifact) string {
	p := Program{fake.Locator(owner.Name + name), owner, name, a}
	w.write(p)
	return p.Locator
}

func (w *World) AnchorSide(j fake.Job, role string) (ref string) {
	party, bundle := holderOf(j, role), Everyone.Copy(j, role, "completed", "ok", false)
	w.anchorOnce(j.Seller, "service", Everyone.Listing(j.Seller, j.Seller, "service"))
	ref = w.Anchor(party, j.CopyName(role), bundle)
	w.Anchor(party, "binding of "+ref, Everyone.Binding(party, bundle, ref, ""))
	return ref
}

// DrawBounds returns bounds that a few dozen writes reach.
func DrawBounds(t *rapid.T) dmodel.Bounds {
	b := dmodel.Bounds{
		Markers: rig.Pick(t, "markers", 1, 2, 3), Bindings: rig.Pick(t, "bindings", 2, 3, 4), Copies: rig.Pick(t, "copies", 1, 2, 3),
		RejectedReads: rig.Pick(t, "rejectedReads", 1, 2), Slots: rig.Pick(t, "slots", 1, 2, 3), DeadLetterAfter: rig.Pick(t, "deadLetterAfter", 2, 3, 5),
		MaxTxs: rig.Pick(t, "maxTxs", 6, 1000, 1000), Finality: rig.Pick(t, "finality", 0, 0, 2), ReplayDepth: rig.Pick(t, "replayDepth", 0, 2),
		Patience: rig.Pick(t, "patience", 2, 16), Audits: rig.Pick(t, "audits", 1, 3, 400),
	}
	b.Retries = b.RejectedReads + rig.Pick(t, "transient share", 1, 2)
	t.Logf("bounds: %+v", b)
	return b
}

// DrawCrash returns a hook that dies at one of the first so many statements,
// or just before or after one of the first so many commits.
func DrawCrash(t *rapid.T, statements, commits int) func(index.Event) error {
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

var Failures = []dmodel.Failure{dmodel.Unavailable, dmodel.Unavailable, dmodel.Unavailable, dmodel.Unavailable, dmodel.NotFound, dmodel.NotPublic}

// Fail makes the reads of some program fail in one of the given ways.
func (g *Writer) Fail(fits func(Program) bool, ways ...dmodel.Failure) {
	if p, ok := g.target(fits); ok {
		how := rig.Pick(g.T, "failure", ways...)
		g.T.Logf("%s is %s", p.Locator, how)
		g.Each(func(w *World) { w.Fail(p.Locator, how) })
	}
}

// Outage fails the reads of the newest programs, which may not be scanned yet.
func (g *Writer) Outage() {
	for _, locator := range g.Written[max(0, len(g.Written)-rig.Pick(g.T, "outage", 2, 5)):] {
		g.T.Logf("%s is unavailable", locator)
		g.Each(func(w *World) { w.Fail(locator, dmodel.Unavailable) })
	}
}

func (g *Writer) Heal() {
	g.T.Logf("all reads work")
	g.Each((*World).healAll)
}

func (w *World) healAll() {
	w.Fault, w.outage = nil, ""
	for locator := range w.faults {
		w.Fail(locator, "")
	}
}

// Advance often stops on a retry's due time or a listing's expiry, or a
// millisecond from either.
func (g *Writer) Advance() {
	d := rig.Pick(g.T, "advance", time.Millisecond, 10*time.Second-time.Millisecond, 10*time.Second, 20*time.Second, 15*time.Minute, time.Hour)
	if left := Expiry - g.Worlds[0].Now(); left >= 0 && d == time.Hour {
		d = time.Duration(left+rig.Pick[int64](g.T, "past the expiry", 0, 1, 1)) * time.Millisecond
	}
	g.T.Logf("advance %v", d)
	g.Each(func(w *World) { w.Advance(d) })
}

func (g *Writer) Locate() {
	if p, ok := g.target(Any); ok {
		g.Worlds[0].CompareLocate(usually(g, "owner", p.Owner, g.Keys...), p.Name)
		g.Worlds[0].CompareLookups(g.Worlds[0].Last)
	}
}

// Delete removes one of the writer's programs, and may make it again under its name.
func (g *Writer) Delete() {
	if p, ok := g.target(func(p Program) bool { return g.Keys.Holds(p.Owner.Claim) }); ok {
		g.remove(p)
	}
}

func (g *Writer) remove(p Program) {
	g.T.Logf("delete %s", p.Locator)
	g.Each(func(w *World) { w.Delete(p.Locator) })
	if g.OneIn(2, "made again") {
		p.Locator = fake.Locator(p.Locator)
		g.put(p)
	}
}

func drawOutage(t *rapid.T) dacsrig.Reply {
	return dacsrig.Outages[rig.Pick(t, "outage", slices.Sorted(maps.Keys(dacsrig.Outages))...)]
}

// Upheaval is one of the steps that are costly, or that undo a run's work.
func (g *Writer) Upheaval() {
	w, what := g.Worlds[0], rig.Pick(g.T, "upheaval", "restart", "restart", "node down", "reads down", "reads down", "gap", "drain", "drain", "reset")
	g.T.Logf("%s", what)
	switch what {
	case "restart":
		w.Restart()
	case "drain":
		w.Pass()
		w.Drain()
	case "gap":
		w.Node.Skip(rig.Pick[int64](g.T, "ids", 1, 7, 1000))
	case "reads down":
		g.Mention()
		w.Fault, w.outage = dacsrig.Reads(drawOutage(g.T)), dmodel.Unavailable
		w.Pass()
		w.Fault, w.outage = nil, ""
	case "reset":
		// The listings come back on the new chain, and their markers do not.
		listing, ok := g.find("listing", Holds[dmodel.Listing])
		w.resetChain()
		if ok {
			g.put(listing)
		}
	case "node down":
		before := w.Dump()
		w.Node.SetDown(true)
		_, err := w.Indexer.Pass(context.Background())
		w.Node.SetDown(false)
		Equal(w.t, "DX-SCAN-1: whether a pass fails with the node down, and the index after it", []any{err != nil, w.Dump()}, []any{true, before})
		w.met.Note(true, what)
	}
}
