package dacsworld

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A Faulty is a second indexer on a world's chain, behind a node that fails in
// drawn ways. The world's own indexer, which the model follows, meets no fault.
type Faulty struct {
	*dacsrig.Rig
	t    *rapid.T
	twin *World
	met  Met

	last     *index.Catalog
	synced   map[string]Program // the chain when the two last agreed
	declared int                // and how many registrations there were
	changed  map[string]bool    // the locators overwritten or deleted since
	lied     bool               // since then, the node has shown another chain or denied a program
	stranger fake.Node          // another chain
	notUntil int64              // a 429 forbids requests before this
}

// NewFaulty returns one that shares the twin's node and clock.
func NewFaulty(t *rapid.T, twin *World, met Met) *Faulty {
	f := &Faulty{t: t, twin: twin, met: met, changed: map[string]bool{}}
	f.Rig = NewRig(t, Config(twin.bounds), func(c *index.Config) { c.Now, c.Parallel, c.PageSize = twin.Config.Now, 1, 3 })
	f.Node, f.last = twin.Node, f.Catalog()
	f.stranger.Reset() // so that its hashes differ
	f.stranger.AnchorListing(Stranger, Stranger.Listing("elsewhere"))
	return f
}

// Spoil has the writer delete or ruin a listing, an agreement or a copy. Markers and
// bindings are left alone, since one that comes and goes unseen is lost.
func (f *Faulty) Spoil(g *Writer) {
	p, ok := g.find("victim", func(p Program) bool {
		return Holds[dmodel.Listing](p) || Holds[dmodel.Agreement](p) || Holds[dmodel.Copy](p)
	})
	if !ok {
		return
	}
	f.changed[p.Locator] = true
	if g.OneIn(3, "overwritten") {
		p.Artifact = rig.Pick(f.t, "content", Junk, Null, NoArtifact)
		g.put(p)
	} else {
		g.remove(p)
	}
}

// Pass runs a pass on both indexers, and checks what DX-G-9 promises meanwhile.
func (f *Faulty) Pass() {
	f.twin.Pass()
	name, fault := f.drawFault()
	f.t.Logf("pass with %s", name)
	for range rig.Pick(f.t, "passes", 1, 1, 1, 2, 5) {
		_, _ = f.passWith(name, fault)
		if name == "another chain" || name == "every program denied" {
			break
		}
		f.twin.Advance(time.Minute)
	}
}

func (f *Faulty) passWith(name string, fault dacsrig.Fault) (r index.Result, err error) {
	for _, g := range f.twin.Registered {
		f.Merge(g.(dacs.Object))
	}
	var hit, early bool
	f.Fault = func(q dacsrig.Request, sound func(dacsrig.Request) dacsrig.Reply) dacsrig.Reply {
		early = early || f.twin.Now() < f.notUntil
		reply := fault(q, sound)
		hit = hit || name != "no fault" && reply.Body != sound(q).Body
		if reply.Status == http.StatusTooManyRequests {
			f.notUntil = f.twin.Now() + 30_000
		}
		return reply
	}
	r, err = f.Indexer.Pass(context.Background())
	if early {
		f.t.Fatalf("DX-NODE-1: a request went out within the pause after a 429")
	}
	health, _ := f.Indexer.Health(context.Background())
	if health.OK && err != nil || health.State == "ok" && r.Unanswered > 0 {
		f.t.Fatalf("DX-NODE-7: the health is %+v after a pass that ended in %+v, %v", health, r, err)
	}
	f.met.Note(hit, name)
	f.checkNothingLost()
	return r, err
}

func (f *Faulty) checkNothingLost() {
	now := f.Catalog()
	for _, was := range f.last.Sellers {
		is, _ := now.Seller(was.Claim)
		for _, l := range was.Listings {
			p, onChain := f.twin.Programs[l.Anchor.Locator]
			truth, _ := p.Truth.(dmodel.Listing)
			i := slices.IndexFunc(is.Listings, func(m index.Listing) bool { return m.Anchor == l.Anchor })
			switch expired := truth.NotAfter != 0 && truth.NotAfter < f.twin.Now(); {
			case i < 0 && onChain && !f.changed[p.Locator] && !expired:
				f.t.Fatalf("DX-G-9: a fault removed the listing %s", l.Anchor.Locator)
			case i >= 0 && l.Status == "revoked" && is.Listings[i].Status != "revoked":
				f.t.Fatalf("DX-G-9: a fault undid the revocation of %s", l.Anchor.Locator)
			}
		}
		for _, d := range was.Deals {
			same := func(e index.Deal) bool {
				return e.Deal == d.Deal && e.SignatureVerified == d.SignatureVerified && e.RefsVerified == d.RefsVerified
			}
			if !f.untouched(d.JobID) {
				continue
			}
			if !slices.ContainsFunc(is.Deals, same) {
				f.t.Fatalf("DX-G-9: a fault changed the deal %+v, and its record now has %+v", d, is.Deals)
			}
			f.met.Note(d.RefsVerified, "verified deal kept")
		}
	}
	f.last = now
}

// untouched reports whether nobody has written about a job since the two agreed.
func (f *Faulty) untouched(job string) bool {
	for locator, p := range f.twin.Programs {
		if _, old := f.synced[locator]; !old && (strings.Contains(fmt.Sprint(p.Name, p.Truth), job) || Holds[dmodel.Listing](p)) {
			return false
		}
	}
	return len(f.changed) == 0 && len(f.twin.Registered) == f.declared
}

// Recover makes the node sound, and requires that the two then come to agree.
func (f *Faulty) Recover() {
	f.t.Logf("the node is sound")
	f.twin.Settle()
	want := Settled(f.twin.Catalog(), f.twin)
	// A revocation may wait in its queue, so the passes go on until none examines one.
	for left := 2*len(f.twin.Txs) + 8; left > 0; left-- {
		f.twin.Advance(time.Hour)
		r, err := f.passWith("no fault", func(q dacsrig.Request, sound func(dacsrig.Request) dacsrig.Reply) dacsrig.Reply { return sound(q) })
		s := f.Inspect()
		readable := func(r dacsrig.Retry) bool {
			p, ok := f.twin.Programs[r.Locator]
			return ok && p.Truth != dmodel.Rejected
		}
		if err == nil && !r.Behind && r.Unanswered == 0 && r.Work.Markers == 0 && s.Cursor == f.Node.Tip() && !slices.ContainsFunc(s.Retries, readable) &&
			maps.Equal(Settled(f.last, f.twin), want) {
			f.synced, f.declared, f.lied = maps.Clone(f.twin.Programs), len(f.twin.Registered), false
			clear(f.changed)
			return
		}
	}
	Equal(f.t, "DX-G-9: the catalog once the node is sound", Settled(f.last, f.twin), want)
	f.t.Fatalf("DX-G-9: the indexer does not recover: %+v", f.Inspect())
}

// Faults names all that a Faulty's node can do. The last is that of DX-SCAN-8.
var Faults = []string{
	"all reads fail", "some reads fail", "a quota", "empty pages", "null pages", "pages without their top", "pages without their bottom",
	"an older tip", "new programs not found", "every program denied", "another chain", "a hidden start",
}

func (f *Faulty) drawFault() (name string, fault dacsrig.Fault) {
	type (
		request = dacsrig.Request
		reply   = dacsrig.Reply
	)
	name = rig.Pick(f.t, "fault", Faults...)
	s, tip := f.Inspect(), f.Node.Tip()
	// A node that says twice running that a program or the chain is gone is believed,
	// and so is one that says it once of a program that has just been mentioned.
	mentioned := s.Cursor < tip || len(s.Owed) > 0
	switch {
	case tip-s.Cursor > 3 && rig.Pick(f.t, "in a long walk", false, true):
		name = rig.Pick(f.t, "fault of a walk", Faults[3:7]...)
	case s.Cursor == 0 && tip > 3 && rig.Pick(f.t, "hidden", false, true):
		name = "a hidden start"
	case name == "a hidden start" && s.Cursor > 0, name == "another chain" && (f.lied || s.Cursor == 0), name == "every program denied" && (f.lied || mentioned):
		name = "all reads fail"
	}
	f.lied = f.lied || name == "another chain" || name == "every program denied"
	outage, n := drawOutage(f.t), rig.Pick(f.t, "n", 0, 1, 2, 3, 5, 9)
	once, served := rig.Pick(f.t, "once", false, false, true), 0
	held := Set(column(f.Query(`SELECT locator FROM artifacts WHERE owner IS NOT NULL UNION SELECT locator FROM held WHERE code = ''`), "locator"))
	for f.stranger.Tip() < tip+int64(n)-3 {
		f.stranger.Pad(1)
	}

	return name, func(q request, sound func(request) reply) reply {
		served++
		isRead := q.Locator != ""
		struck := !isRead && (served == n%3+1 || !once && served > n%3)
		switch {
		case name == "all reads fail" && isRead, name == "some reads fail" && isRead && (int(q.Locator[9])+n)%2 == 0:
			return outage
		case name == "a quota" && served%(n+3) == 0:
			return dacsrig.TooMany("30")
		case name == "new programs not found" && isRead && held[q.Locator] == 0, name == "every program denied" && isRead:
			return dacsrig.NotFound
		case name == "another chain":
			return dacsrig.Ask(&f.stranger, q)
		case name == "empty pages" && struck:
			return dacsrig.EmptyPage
		case name == "null pages" && struck:
			return dacsrig.NullPage
		case name == "pages without their top" && q.Start > 3 && (!once || served < 4):
			q.Start -= 3
		case name == "pages without their bottom" && struck:
			q.Limit = min(q.Limit, 1+n%2)
		case name == "an older tip" && !isRead && (q.Start == node.Latest || q.Start > tip-int64(n)):
			q.Start = max(tip-int64(n), int64(f.twin.firstID()))
		case name == "a hidden start" && !isRead && q.Start != node.Latest && q.Start < tip-2:
			return dacsrig.EmptyPage
		case name == "a hidden start" && !isRead:
			q.Limit = min(q.Limit, f.twin.countFrom(tip-2, q.Start))
		}
		return sound(q)
	}
}

func column(rows []dacsrig.Row, name string) (values []any) {
	for _, row := range rows {
		values = append(values, row[name])
	}
	return values
}

func (w *World) firstID() int {
	if len(w.Txs) == 0 {
		return 0
	}
	return w.Txs[0].ID
}

// countFrom counts the transactions with ids from low to high, which may be node.Latest.
func (w *World) countFrom(low, high int64) (n int) {
	for _, tx := range w.Txs {
		if id := int64(tx.ID); low <= id && (id <= high || high == node.Latest) {
			n++
		}
	}
	return n
}
