// Package dacsworld runs a real indexer on a fake node, in step with the model
// on the same chain. A World compares the two after each pass, and a Writer
// draws what people write to the chain.
package dacsworld

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

type Program struct {
	Locator string
	Owner   fake.Agent
	Name    string
	Artifact
}

type World struct {
	*dacsrig.Rig
	t      fatal.T
	bounds dmodel.Bounds
	model  *dmodel.Indexer
	met    Met

	Txs        []dmodel.Tx
	resets     int
	failed     bool           // the last pass did
	outage     dmodel.Failure // of every read
	Programs   map[string]Program
	faults     map[string]dmodel.Failure
	revoked    map[string]bool // the listing hashes that the indexer has shown as revoked
	Registered []any           // the registrations that were taken

	Last      dmodel.Outcome // of the last completed pass, as the real indexer showed it
	turnsLeft map[[2]string]int
}

// Roomy has bounds that a small test does not reach, and scans each mention once, at once.
var Roomy = dmodel.Bounds{
	Markers: 16, Bindings: 32, Copies: 8, Retries: 100, RejectedReads: 20, Slots: 1000, DeadLetterAfter: 5, MaxTxs: 1000,
	Patience: 16, Audits: 400,
}

func Config(b dmodel.Bounds) func(*index.Config) {
	return func(c *index.Config) {
		c.MarkersPerListing, c.BindingsPerSigner, c.CopiesPerSide = b.Markers, b.Bindings, b.Copies
		c.RetryReads, c.RejectedReads, c.RejectedSlots, c.DeadLetterAfter = b.Retries, b.RejectedReads, b.Slots, b.DeadLetterAfter
		c.MaxTxs, c.FinalityDepth, c.ReplayDepth = int64(b.MaxTxs), int64(b.Finality), int64(b.ReplayDepth)
		c.Patience, c.Audits = b.Patience, b.Audits
		c.PageSize, c.Parallel = 7, 3
	}
}

func NewRig(t fatal.T, changes ...func(*index.Config)) *dacsrig.Rig {
	dir, err := os.MkdirTemp("", "signeddir-dacs")
	fatal.If(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dacsrig.New(t, dir, changes...)
}

func New(t fatal.T, b dmodel.Bounds, met Met) *World {
	return &World{
		Rig: NewRig(t, Config(b)), t: t, bounds: b, model: dmodel.New(b), met: met,
		Programs: map[string]Program{}, faults: map[string]dmodel.Failure{}, turnsLeft: map[[2]string]int{}, revoked: map[string]bool{},
	}
}

var locatorPattern = regexp.MustCompile(`stor-[0-9a-f]{40}\b`)

// write anchors a program, or overwrites it. The transaction holds the data, and
// so mentions the address in a binding, and those that it cites, too.
func (w *World) write(p Program) {
	w.Node.AnchorAt(p.Locator, p.Owner.Owner, p.Name, p.json)
	mentions := []string{p.Locator}
	if b, ok := p.Truth.(dmodel.Binding); ok {
		mentions = append(mentions, b.Locator)
	} else if o, ok := p.json.(dacs.Object); ok {
		text, _ := json.Marshal(o) // as the fake node writes it
		mentions = append(mentions, locatorPattern.FindAllString(string(text), -1)...)
	}
	w.Programs[p.Locator] = p
	w.noteTx(mentions...)
}

// noteTx tells the model of the node's newest transaction.
func (w *World) noteTx(mentions ...string) {
	w.Txs = append(w.Txs, dmodel.Tx{ID: int(w.Node.Tip()), Hash: fmt.Sprint("chain ", w.resets), Mentions: mentions})
}

// Delete removes a program.
func (w *World) Delete(locator string) {
	w.Node.Delete(locator)
	delete(w.Programs, locator)
	w.noteTx(locator)
}

// Unread reports whether the indexer has yet to learn what a program now holds.
func (w *World) Unread(o dmodel.Outcome, locator string) bool {
	_, failed := o.Retries[locator]
	return failed || slices.Contains(o.Owed, locator) ||
		slices.ContainsFunc(w.Txs, func(tx dmodel.Tx) bool { return tx.ID > o.Cursor && slices.Contains(tx.Mentions, locator) })
}

func (w *World) Mention(locators ...string) {
	w.Node.Mention(locators...)
	w.noteTx(locators...)
}

// Fail makes a locator's reads fail, or with no failure work again.
func (w *World) Fail(locator string, how dmodel.Failure) {
	w.faults[locator] = how
	if how == "" {
		w.Node.Heal(locator)
		return
	}
	w.Node.Fail(locator, map[dmodel.Failure]int{dmodel.NotFound: 404, dmodel.NotPublic: 403, dmodel.Unavailable: 503}[how])
}

func (w *World) resetChain() {
	w.Node.Reset()
	w.Txs, w.resets = nil, w.resets+1
	clear(w.Programs)
	clear(w.faults)
}

func (w *World) chain() dmodel.Chain {
	c := dmodel.Chain{Txs: w.Txs, Outage: w.outage, Programs: map[string]dmodel.Program{}}
	for locator, p := range w.Programs {
		failure, _ := p.Truth.(dmodel.Failure)
		c.Programs[locator] = dmodel.Program{Failure: failure, Owner: p.Owner.Claim, Name: p.Name, Data: p.Truth}
	}
	for locator, how := range w.faults {
		if how != "" {
			c.Programs[locator] = dmodel.Program{Failure: how}
		}
	}
	return c
}

func (w *World) Register(g Registration) {
	o, truth := g.Forms(w.Now())
	_, err := w.Indexer.Register(context.Background(), o)
	if taken := w.model.Register(truth); taken != (err == nil) {
		w.t.Fatalf("DX-CAT-4: the model takes the registration: %v; the indexer says: %v", taken, err)
	}
	w.met.Note(errors.Is(err, index.ErrNotOwner), "unsigned replacement refused")
	w.met.Note(errors.As(err, new(index.InvalidError)), "invalid binding refused")
	if err == nil {
		w.Registered = append(w.Registered, o)
	}
}

func (w *World) Pass() {
	if t, ok := w.t.(*rapid.T); ok {
		t.Logf("pass")
	}
	w.PassUntil(nil)
}

// PassUntil runs a pass that the hook may interrupt. Whether it then counts is
// decided by its second commit alone.
func (w *World) PassUntil(interrupt func(index.Event) error) {
	var before map[string][]dacsrig.Row
	if interrupt != nil {
		before = w.Dump()
	}
	w.Node.TakeCounts()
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
	crashed := errors.Is(err, index.ErrCrash)
	w.met.Note(crashed && commits == 1, "pass interrupted")
	w.met.Note(crashed && commits == 2, "interrupted just after its commit")
	if commits < 2 {
		Equal(w.t, "DX-SCAN-1: the index after an interrupted pass", w.Dump(), before)
		return
	}

	chain := w.chain()
	want := w.model.Pass(w.Now(), chain)
	got.Failed = w.Query(`SELECT status FROM scan_runs ORDER BY id DESC LIMIT 1`)[0]["status"] == "failed"
	w.failed = got.Failed
	if got.Failed != want.Failed || !crashed && (err != nil) != want.Failed {
		w.t.Fatalf("DX-SCAN-1, DX-SCAN-6, DX-SCAN-7, DX-NODE-2: the model's pass fails: %v; the indexer's ends in: %v", want.Failed, err)
	}
	w.observe(&got)
	if !want.Paged {
		w.met.Note(true, "chain not joined")
		Equal(w.t, "DX-SCAN-6, DX-SCAN-7: the reads, cursor and catalog after a pass that did not join the chain",
			[]any{len(got.Reads), got.Cursor, got.Catalog}, []any{0, w.Last.Cursor, w.Last.Catalog})
		return
	}
	if want.Reset {
		w.Last = dmodel.Outcome{}
		clear(w.turnsLeft)
	}
	w.checkRevocationsLast(got)
	w.checkQueueGuarantees(got, chain)
	w.checkRetryGuarantees(got, chain)
	w.compare(got, want)
	w.notePass(want, chain)
	w.Last = got
}

// observe puts the real indexer's state in the model's terms.
func (w *World) observe(o *dmodel.Outcome) {
	s := w.Inspect()
	o.Cursor, o.Queues, o.Retries = int(s.Cursor), map[string][]dmodel.Candidate{}, map[string]dmodel.Retry{}
	for _, c := range s.Queue {
		o.Queues[c.ListingHash] = append(o.Queues[c.ListingHash], dmodel.Candidate{Locator: c.Locator, Owner: dacs.OwnerClaim(c.Owner), State: c.State})
	}
	o.Owed = s.Owed
	joined, dead := map[string]int64{}, map[any]dacsrig.Row{}
	for _, row := range w.Query(`SELECT locator, died_at, last_seen_at FROM dead_letters`) {
		dead[row["locator"]] = row
	}
	for _, r := range s.Retries {
		retry := dmodel.Retry{State: "transient", Failures: r.Retries, Rejections: r.Rejections, Due: *cmp.Or(r.DueAt, new(int64))}
		switch {
		case r.Status == "dead-letter":
			retry.State, retry.Died, retry.Tried = "dead letter", dead[r.Locator]["died_at"].(int64), dead[r.Locator]["last_seen_at"].(int64)
		case r.DeferredAt != nil:
			retry.State, joined[r.Locator], o.Line = "waiting", *r.DeferredAt, append(o.Line, r.Locator)
		case r.Rejections > 0:
			retry.State = "scheduled"
		}
		o.Retries[r.Locator] = retry
	}
	slices.SortStableFunc(o.Line, func(a, b string) int { return cmp.Compare(joined[a], joined[b]) })
	for _, d := range s.Deals {
		o.Deals = append(o.Deals, modelDeal(d))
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
				Deal: modelDeal(d.Deal), Record: record.Claim, Declared: d.SellerFromAgreement == "",
				SignatureVerified: d.SignatureVerified, Verified: d.RefsVerified,
				BuyerCopy: d.Evidence.BuyerCopy, SellerCopy: d.Evidence.SellerCopy, Reads: int(d.Evidence.Reads), Bindings: int(d.Evidence.Bindings),
				Graph: graphOf(d),
			})
		}
	}
}

// compare holds all that a pass did and left against the model.
func (w *World) compare(got, want dmodel.Outcome) {
	examined := maps.Clone(want.Examined)
	maps.DeleteFunc(examined, func(_ string, turn []dmodel.Examination) bool { return len(turn) == 0 })
	queues := map[string][]dmodel.Candidate{}
	for hash, queue := range want.Queues {
		for _, c := range queue {
			queues[hash] = append(queues[hash], dmodel.Candidate{Locator: c.Locator, Owner: c.Owner, State: c.State})
		}
	}
	verdicts := slices.Clone(want.Catalog.Deals)
	for i := range verdicts {
		verdicts[i].Result = nil // which compareReputation covers
	}
	var listings []dmodel.Entry
	for _, l := range want.Catalog.Listings {
		l.Listing = dmodel.Listing{Hash: l.Hash, Seller: l.Seller}
		listings = append(listings, l)
	}
	Equal(w.t, "DX-SCAN-2, DX-SCAN-6: the cursor", got.Cursor, want.Cursor)
	Equal(w.t, "DX-RETRY-1, DX-RETRY-2, DX-RETRY-3, DX-RETRY-4, DX-RETRY-6, DX-NODE-2: the retries", got.Retries, want.Retries)
	Equal(w.t, "DX-NODE-3: what is owed", got.Owed, want.Owed)
	Equal(w.t, "DX-RETRY-5: the line", got.Line, want.Line)
	Equal(w.t, "DX-QUEUE-2, DX-QUEUE-3: the turns", got.Examined, examined)
	Equal(w.t, "DX-QUEUE-1, DX-QUEUE-3: the queues", got.Queues, queues)
	Equal(w.t, "DX-CAT-2, DX-CAT-3, DX-NODE-4: the listings", Set(got.Catalog.Listings), Set(listings))
	Equal(w.t, "DX-SCAN-5, DX-DEAL-1, DX-DEAL-2, DX-DEAL-3: the scanned deals", Set(got.Deals), Set(want.Deals))
	Equal(w.t, "DX-CAT-1: the records", Set(got.Catalog.Records), Set(want.Catalog.Records))
	Equal(w.t, "DX-DEAL-4, DX-DEAL-5, DX-DEAL-6, DX-BIND-1, DX-BIND-3, DX-BIND-4, DX-REG-1, DX-REG-3, DX-EV-2 to DX-EV-8: the catalog's deals", Set(got.Catalog.Deals), Set(verdicts))
	w.compareReputation(want.Catalog)
	if !want.Failed { // Otherwise some were on their way when the pass stopped.
		Equal(w.t, "DX-SCAN-3, DX-BIND-2, DX-NODE-5: the reads of each locator", got.Reads, want.Reads)
	}

	// Lookups cost as much as a pass, so they wait until a deal has changed.
	if !maps.Equal(Set(got.Deals), Set(w.Last.Deals)) || !maps.Equal(Set(got.Catalog.Deals), Set(w.Last.Catalog.Deals)) {
		w.CompareLookups(got)
	}
}

// Questions returns each job of o, alone and with each ref of its deals.
func Questions(o dmodel.Outcome) (all [][2]string) {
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

// Owners returns the real lookup's answer, which is zero for nobody.
func (w *World) Owners(job, ref string) dmodel.Deal {
	d, _, err := w.Indexer.DealOwners(context.Background(), job, ref)
	if reads, calls := w.Node.TakeCounts(); err != nil || len(reads)+calls > 0 {
		w.t.Fatalf("DX-LOOK-1: the lookup read %v, made %d calls, and ended in %v", reads, calls, err)
	}
	d.Rail = ""
	return modelDeal(d.Deal)
}

func (w *World) CompareLookups(o dmodel.Outcome) {
	for _, q := range Questions(o) {
		want, found := w.model.Owners(q[0], q[1])
		Equal(w.t, fmt.Sprintf("DX-LOOK-1, DX-LOOK-2, DX-LOOK-3: the owners of %q", q), w.Owners(q[0], q[1]), want)
		_, unambiguous := w.model.Owners(q[0], "")
		w.met.Note(found && !unambiguous, "bundleRef picks among deals")
		w.met.Note(found && q[1] == "", "owners by jobId alone")
		w.met.Note(!found && q[1] != "", "nobody for a deal's ref")
	}
}

func (w *World) CompareLocate(owner fake.Agent, name string) {
	want, duplicate := w.model.Locate(owner.Claim, name)
	if want == "" && !duplicate {
		want = fake.Locator(owner.Owner + ":" + name + ":0:dacs:v1")
	}
	got, err := w.Indexer.Locate(context.Background(), owner.Claim, name)
	Equal(w.t, "DX-DUP-1, DX-DUP-2: the locator of "+name, []any{got, errors.Is(err, index.ErrDuplicate)}, []any{want, duplicate})
	w.met.Note(duplicate, "duplicate name")
}

// Set counts how often each value occurs, for comparing without order.
func Set[T comparable](all []T) map[T]int {
	set := map[T]int{}
	for _, v := range all {
		set[v]++
	}
	return set
}

func Equal[T any](t fatal.T, what string, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) {
		return
	}
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), gocmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
