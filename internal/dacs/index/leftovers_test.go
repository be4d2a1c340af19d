package index_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-SCAN-6. Every table is filled first, so a new one must be filled here too.
func TestAResetLeavesWhatANewIndexWouldHave(t *testing.T) {
	small := func(c *config) { c.BindingsPerSigner, c.RejectedSlots = 1, 1 }
	r := demoRig(t, small)
	r.Config.Transport = r // so that faults apply
	r.Restart()
	troubles := func() {
		r.Node.AnchorDeal(job)
		r.Node.Anchor(buyer.Owner, "one too many", buyer.Binding(buyerCopy, fake.Locator("elsewhere")))
		r.Node.Mention(fake.Locator("on neither chain"))
		anchorMany(r, stranger, junk, 2)
	}
	troubles()
	r.Pass()
	r.Node.Mention(fake.Locator("owed"))
	r.Fault = dacsrig.Reads(dacsrig.Outages["503"])
	failingPass(t, r, "READS_FAILED")
	for table, rows := range r.Dump() {
		equal(t, "whether "+table+" is empty", len(rows) == 0, table == "imported_candidates")
	}
	visit := func(r *dacsrig.Rig) (answers []string) {
		for _, route := range []string{"listings?q=offered", "listings?q=documents", "sellers/" + seller.Claim, "bundles/job-1001", "deal-owners?jobId=job-1004"} {
			answers = append(answers, r.Do("GET", "/api/dacs/"+route, "").Body.String())
		}
		return append(answers, fmt.Sprint(fatal.Must(r.Indexer.Census(t.Context()))), fmt.Sprint(fatal.Must(r.Indexer.Status(t.Context(), "", 100)).Indexer.DeadLetterDetails))
	}
	visit(r)
	before := r.Dump()

	r.Fault = nil
	r.Node.Reset()
	troubles()
	r.Advance(time.Hour)
	failingPass(t, r, "OTHER_CHAIN")
	equal(t, "whether it was reset", r.Pass().Reset, true)

	fresh := newRig(t, small, func(c *config) { c.Transport = r.Node })
	_, registrations := fake.Demo()
	for _, g := range registrations {
		fresh.Merge(g)
	}
	fresh.Advance(time.Hour)
	fresh.Pass()
	got, want := r.Dump(), fresh.Dump()
	want["revocations"], want["marker_notes"] = before["revocations"], before["marker_notes"]
	for table := range want {
		for _, row := range slices.Concat(got[table], want[table]) {
			delete(row, "generation") // Catalogs go on being numbered.
			delete(row, "turn")
		}
	}
	equal(t, "the tables", got, want)
	equal(t, "the answers", visit(r), visit(fresh))
}

// scribble overwrites all that a caller can reach through a value.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		scribble(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				scribble(value)
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			scribble(item)
		}
	case reflect.Map:
		for _, item := range v.Seq2() {
			scribble(item)
		}
		v.Clear()
	}
	if v.CanSet() {
		v.SetZero()
	}
}

// A Catalog is shared, and says so. Everything else is the caller's to keep or change.
func TestCallersShareNothingWithTheIndexer(t *testing.T) {
	r, ctx := demoRig(t), t.Context()
	refs, unscanned := r.Node.AnchorDeal(job), fake.Locator("unscanned")
	r.Node.Put(unscanned, seller.Owner, "unscanned", object{"a": []any{"b"}})
	registration := signed(r, seller, set("listingAnchors", []any{unscanned}))
	fatal.Must(r.Indexer.Register(ctx, registration))
	scribble(reflect.ValueOf(registration))
	r.Pass()
	equal(t, "whether the registration counts", r.Seller(seller).OwnerRegistered, true)

	buffer := []byte(`{"esc\u0061ped":"a\nb","plain":["text"]}`)
	parsed := fatal.Must(dacs.Parse(buffer))
	clear(buffer)
	equal(t, "what was parsed from a buffer", jsonText(parsed), `{"escaped":"a\nb","plain":["text"]}`)

	ix := r.Indexer
	for name, get := range map[string]func() any{
		"Read":    func() any { return must2(ix.Read(ctx, refs.BuyerCopy)) },
		"Current": func() any { return must2(ix.Current(ctx, unscanned)) },
		"Census":  func() any { return fatal.Must(ix.Census(ctx)) },
		"Status":  func() any { return fatal.Must(ix.Status(ctx, "", 10)) },
		"Deals": func() any {
			return append(fatal.Must(ix.DealsByRef(ctx, refs.BuyerCopy)), fatal.Must(ix.DealsByJob(ctx, "job-1001"))...)
		},
		"Recheck": func() any { return fatal.Must(ix.Recheck(ctx, onlyDeal(t, r), false)) },
		"Bindings": func() (all any) {
			for page := range ix.BindingPages(ctx, job.ID, "") {
				all = page
			}
			return all
		},
		"Compact": func() any { return fatal.Must(dacs.Compact(listing)) },
	} {
		first := get()
		want := jsonText(first)
		second := get()
		scribble(reflect.ValueOf(first))
		equal(t, name, []any{jsonText(first) == want, jsonText(second), jsonText(get())}, []any{false, want, want})
	}

	old := r.Catalog()
	search := func() string { return jsonText(fatal.Must(old.Search(index.Query{Text: "documents"})).Page(0, 10)) }
	sellers, matches := jsonText(old.Sellers), search()
	r.Node.Reset()
	r.Node.AnchorListing(seller, seller.Listing("documents"))
	failingPass(t, r, "OTHER_CHAIN")
	r.Pass()
	equal(t, "a new catalog, the old one, and the new again", []string{found(t, r, "q=documents"), jsonText(old.Sellers), search(), found(t, r, "q=documents")},
		[]string{"documents", sellers, matches, "documents"})
}
