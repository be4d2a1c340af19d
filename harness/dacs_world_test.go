package harness

// A real indexer on a fake node, in step with the model on the same chain.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

type dacsProgram struct {
	locator string
	owner   fake.Agent
	name    string
	dacsArtifact
}

type dacsWorld struct {
	*dacsrig.Rig
	t      rig.Tester
	bounds dmodel.Bounds
	model  *dmodel.Indexer
	met    dacsMet

	txs        [][]string
	programs   map[string]dacsProgram
	faults     map[string]dmodel.Failure
	registered []any // the registrations that were taken

	last      dmodel.Outcome // of the last completed pass, as the real indexer showed it
	turnsLeft map[[2]string]int
}

// dacsRoomy has bounds that a small test does not reach, and scans each mention once, at once.
var dacsRoomy = dmodel.Bounds{
	Markers: 16, Bindings: 32, Copies: 8, Retries: 100, RejectedReads: 20, Slots: 1000, DeadLetterAfter: 5, MaxTxs: 1000, ResetThreshold: 1000,
}

func dacsConfig(b dmodel.Bounds) func(*index.Config) {
	return func(c *index.Config) {
		c.MarkersPerListing, c.BindingsPerSigner, c.CopiesPerSide = b.Markers, b.Bindings, b.Copies
		c.RetryReads, c.RejectedReads, c.RejectedSlots, c.DeadLetterAfter = b.Retries, b.RejectedReads, b.Slots, b.DeadLetterAfter
		c.MaxTxs, c.FinalityDepth, c.ReplayDepth, c.ResetThreshold = int64(b.MaxTxs), int64(b.Finality), int64(b.ReplayDepth), int64(b.ResetThreshold)
		c.PageSize, c.Parallel = 7, 3
	}
}

func dacsRig(t rig.Tester, changes ...func(*index.Config)) *dacsrig.Rig {
	dir, err := os.MkdirTemp("", "signeddir-dacs")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dacsrig.New(t, dir, changes...)
}

func newDACSWorld(t rig.Tester, b dmodel.Bounds, met dacsMet) *dacsWorld {
	return &dacsWorld{
		Rig: dacsRig(t, dacsConfig(b)), t: t, bounds: b, model: dmodel.New(b), met: met,
		programs: map[string]dacsProgram{}, faults: map[string]dmodel.Failure{}, turnsLeft: map[[2]string]int{},
	}
}

// write anchors a program, or overwrites it. The transaction holds the data, and
// so mentions the address in a binding too.
func (w *dacsWorld) write(p dacsProgram) {
	w.Node.AnchorAt(p.locator, p.owner.Owner, p.name, p.json)
	mentions := []string{p.locator}
	if b, ok := p.truth.(dmodel.Binding); ok {
		mentions = append(mentions, b.Locator)
	}
	w.programs[p.locator], w.txs = p, append(w.txs, mentions)
}

func (w *dacsWorld) mention(locators ...string) {
	w.Node.Mention(locators...)
	w.txs = append(w.txs, locators)
}

// fail makes a locator's reads fail, or with no failure work again.
func (w *dacsWorld) fail(locator string, how dmodel.Failure) {
	if w.faults[locator] = how; how == "" {
		w.Node.Heal(locator)
		return
	}
	w.Node.Fail(locator, map[dmodel.Failure]int{dmodel.NotFound: 404, dmodel.NotPublic: 403, dmodel.Unavailable: 503, dmodel.Invalid: 200}[how])
}

func (w *dacsWorld) resetChain() {
	w.Node.Reset()
	w.txs = nil
	clear(w.programs)
	clear(w.faults)
}

func (w *dacsWorld) chain() dmodel.Chain {
	c := dmodel.Chain{Txs: w.txs, Programs: map[string]dmodel.Program{}}
	for locator, p := range w.programs {
		failure, _ := p.truth.(dmodel.Failure)
		c.Programs[locator] = dmodel.Program{Failure: failure, Owner: p.owner.Claim, Name: p.name, Data: p.truth}
	}
	for locator, how := range w.faults {
		if how != "" {
			c.Programs[locator] = dmodel.Program{Failure: how}
		}
	}
	return c
}

func (w *dacsWorld) register(g dacsRegistration) {
	o, truth := g.forms(w.Now())
	_, err := w.Indexer.Register(context.Background(), o)
	if taken := w.model.Register(truth); taken != (err == nil) {
		w.t.Fatalf("DX-CAT-4: the model takes the registration: %v; the indexer says: %v", taken, err)
	}
	w.met.note(errors.Is(err, index.ErrNotOwner), "unsigned replacement refused")
	w.met.note(errors.As(err, new(index.InvalidError)), "invalid binding refused")
	if err == nil {
		w.registered = append(w.registered, o)
	}
}

func (w *dacsWorld) pass() {
	if t, ok := w.t.(*rapid.T); ok {
		t.Logf("pass")
	}
	w.passUntil(nil)
}

// passUntil runs a pass that the hook may interrupt. Whether it then counts is
// decided by its second commit alone.
func (w *dacsWorld) passUntil(interrupt func(index.Event) error) {
	var before map[string][]index.Row
	if interrupt != nil {
		before = w.Dump()
	}
	got, commits := dmodel.Outcome{Examined: map[string][]dmodel.Examination{}}, 0
	w.Hook = func(e index.Event) error {
		switch e.Kind {
		case "committed":
			commits++
		case "marker":
			got.Examined[e.ListingHash] = append(got.Examined[e.ListingHash], dmodel.Examination{Locator: e.Locator, Verdict: e.Verdict})
		}
		if interrupt == nil {
			return nil
		}
		return interrupt(e)
	}
	_, err := w.Indexer.Pass(context.Background())
	got.Reads, _ = w.Node.TakeCounts()
	w.Hook = nil
	if err != nil && !errors.Is(err, index.ErrCrash) {
		w.t.Fatalf("DX-SCAN-1: the pass failed: %v", err)
	}
	w.met.note(err != nil && commits == 1, "pass interrupted")
	w.met.note(err != nil && commits == 2, "interrupted just after its commit")
	if commits < 2 {
		dacsEqual(w.t, "DX-SCAN-1: the index after an interrupted pass", w.Dump(), before)
		return
	}

	chain := w.chain()
	want := w.model.Pass(w.Now(), chain)
	w.observe(&got)
	if want.Reset {
		w.last = dmodel.Outcome{}
		clear(w.turnsLeft)
	}
	w.checkQueueGuarantees(got, chain)
	w.checkRetryGuarantees(got, chain)
	w.compare(got, want)
	w.notePass(want, chain)
	w.last = got
}

// observe puts the real indexer's state in the model's terms.
func (w *dacsWorld) observe(o *dmodel.Outcome) {
	s := w.Inspect()
	o.Cursor, o.Queues, o.Retries = int(s.Cursor), map[string][]dmodel.Candidate{}, map[string]dmodel.Retry{}
	for _, c := range s.Queue {
		o.Queues[c.ListingHash] = append(o.Queues[c.ListingHash], dmodel.Candidate{Locator: c.Locator, Owner: dacs.OwnerClaim(c.Owner), State: c.State})
	}
	joined := map[string]int64{}
	for _, r := range s.Retries {
		retry := dmodel.Retry{State: "transient", Failures: r.Retries, Rejections: r.Rejections, Due: *cmp.Or(r.DueAt, new(int64))}
		switch {
		case r.Status == "dead-letter":
			retry.State = "dead letter"
		case r.DeferredAt != nil:
			retry.State, joined[r.Locator], o.Line = "waiting", *r.DeferredAt, append(o.Line, r.Locator)
		case r.Rejections > 0:
			retry.State = "scheduled"
		}
		o.Retries[r.Locator] = retry
	}
	slices.SortStableFunc(o.Line, func(a, b string) int { return cmp.Compare(joined[a], joined[b]) })
	for _, d := range s.Deals {
		o.Deals = append(o.Deals, dacsModelDeal(d))
	}
	for _, record := range w.Catalog().Sellers {
		o.Catalog.Records = append(o.Catalog.Records, record.Claim)
		for _, l := range record.Listings {
			e := dmodel.Entry{Listing: dmodel.Listing{Hash: l.ContentHash, Seller: record.Claim}, Locator: l.Anchor.Locator}
			if l.Status == "revoked" {
				e.RevokedBy = l.Revocation.MarkerAnchor.Locator
			}
			o.Catalog.Listings = append(o.Catalog.Listings, e)
		}
		for _, d := range record.Deals {
			o.Catalog.Deals = append(o.Catalog.Deals, dmodel.Verdict{
				Deal: dacsModelDeal(d.Deal), Record: record.Claim, Declared: d.SellerFromAgreement == "",
				SignatureVerified: d.SignatureVerified, Verified: d.RefsVerified,
				BuyerCopy: d.Evidence.BuyerCopy, SellerCopy: d.Evidence.SellerCopy, Reads: int(d.Evidence.Reads), Bindings: int(d.Evidence.Bindings),
			})
		}
	}
}

// compare holds all that a pass did and left against the model.
func (w *dacsWorld) compare(got, want dmodel.Outcome) {
	examined := maps.Clone(want.Examined)
	maps.DeleteFunc(examined, func(_ string, turn []dmodel.Examination) bool { return len(turn) == 0 })
	queues := map[string][]dmodel.Candidate{}
	for hash, queue := range want.Queues {
		for _, c := range queue {
			queues[hash] = append(queues[hash], dmodel.Candidate{Locator: c.Locator, Owner: c.Owner, State: c.State})
		}
	}
	var listings []dmodel.Entry
	for _, l := range want.Catalog.Listings {
		l.Listing = dmodel.Listing{Hash: l.Hash, Seller: l.Seller}
		listings = append(listings, l)
	}
	dacsEqual(w.t, "DX-SCAN-2, DX-SCAN-6: the cursor", got.Cursor, want.Cursor)
	dacsEqual(w.t, "DX-RETRY-1, DX-RETRY-2, DX-RETRY-3, DX-RETRY-4: the retries", got.Retries, want.Retries)
	dacsEqual(w.t, "DX-RETRY-5: the line", got.Line, want.Line)
	dacsEqual(w.t, "DX-QUEUE-2, DX-QUEUE-3: the turns", got.Examined, examined)
	dacsEqual(w.t, "DX-QUEUE-1, DX-QUEUE-3: the queues", got.Queues, queues)
	dacsEqual(w.t, "DX-CAT-2, DX-CAT-3: the listings", dacsSet(got.Catalog.Listings), dacsSet(listings))
	dacsEqual(w.t, "DX-SCAN-5, DX-DEAL-1, DX-DEAL-2, DX-DEAL-3: the scanned deals", dacsSet(got.Deals), dacsSet(want.Deals))
	dacsEqual(w.t, "DX-CAT-1: the records", dacsSet(got.Catalog.Records), dacsSet(want.Catalog.Records))
	dacsEqual(w.t, "DX-DEAL-4, DX-DEAL-5, DX-DEAL-6, DX-BIND-1, DX-BIND-3, DX-BIND-4: the catalog's deals", dacsSet(got.Catalog.Deals), dacsSet(want.Catalog.Deals))
	dacsEqual(w.t, "DX-SCAN-3, DX-BIND-2: the reads of each locator", got.Reads, want.Reads)

	// Lookups cost as much as a pass, so they wait until a deal has changed.
	if !maps.Equal(dacsSet(got.Deals), dacsSet(w.last.Deals)) || !maps.Equal(dacsSet(got.Catalog.Deals), dacsSet(w.last.Catalog.Deals)) {
		w.compareLookups(got)
	}
}

// dacsQuestions returns each job of o, alone and with each ref of its deals.
func dacsQuestions(o dmodel.Outcome) (all [][2]string) {
	deals := slices.Clone(o.Deals)
	for _, v := range o.Catalog.Deals {
		deals = append(deals, v.Deal)
	}
	for _, d := range deals {
		for _, ref := range []string{"", d.BuyerRef, d.SellerRef} {
			if q := [2]string{d.Job, ref}; !slices.Contains(all, q) {
				all = append(all, q)
			}
		}
	}
	return all
}

// owners returns the real lookup's answer, which is zero for nobody.
func (w *dacsWorld) owners(job, ref string) dmodel.Deal {
	d, _, err := w.Indexer.DealOwners(context.Background(), job, ref)
	if reads, calls := w.Node.TakeCounts(); err != nil || len(reads)+calls > 0 {
		w.t.Fatalf("DX-LOOK-1: the lookup read %v, made %d calls, and ended in %v", reads, calls, err)
	}
	d.Rail = ""
	return dacsModelDeal(d.Deal)
}

func (w *dacsWorld) compareLookups(o dmodel.Outcome) {
	for _, q := range dacsQuestions(o) {
		want, found := w.model.Owners(q[0], q[1])
		dacsEqual(w.t, fmt.Sprintf("DX-LOOK-1, DX-LOOK-2, DX-LOOK-3: the owners of %q", q), w.owners(q[0], q[1]), want)
		_, unambiguous := w.model.Owners(q[0], "")
		w.met.note(found && !unambiguous, "bundleRef picks among deals")
		w.met.note(found && q[1] == "", "owners by jobId alone")
		w.met.note(!found && q[1] != "", "nobody for a deal's ref")
	}
}

func (w *dacsWorld) compareLocate(owner fake.Agent, name string) {
	want, duplicate := w.model.Locate(owner.Claim, name)
	if want == "" && !duplicate {
		want = fake.Locator(owner.Owner + ":" + name + ":0:dacs:v1")
	}
	got, err := w.Indexer.Locate(context.Background(), owner.Claim, name)
	dacsEqual(w.t, "DX-DUP-1, DX-DUP-2: the locator of "+name, []any{got, errors.Is(err, index.ErrDuplicate)}, []any{want, duplicate})
	w.met.note(duplicate, "duplicate name")
}

// dacsSet counts how often each value occurs, for comparing without order.
func dacsSet[T comparable](all []T) map[T]int {
	set := map[T]int{}
	for _, v := range all {
		set[v]++
	}
	return set
}

func dacsEqual[T any](t rig.Tester, what string, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) {
		return
	}
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), gocmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
