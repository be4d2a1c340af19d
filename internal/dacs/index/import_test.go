package index_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func folder(dir string) map[string]string {
	files := map[string]string{}
	for _, entry := range fatal.Must(os.ReadDir(dir)) {
		files[entry.Name()] = string(fatal.Must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return files
}

func TestImportRecordedDatabase(t *testing.T) {
	path := need.Shared(t, "dacs/data/generated/chain-directory-schema8.sqlite")
	before := folder(filepath.Dir(path))
	r, _ := recordedChain(t, func(c *config) { c.MaxTxs = 10 })
	equal(t, "report", fatal.Must(r.Indexer.Import(t.Context(), path)), index.Imported{Schema: 8, Cursor: 25, Artifacts: 26, Sellers: 2, Registrations: 1})
	equal(t, "the source's folder", folder(filepath.Dir(path)), before)
	answersLikeUpstream(t, r, func(status object) {
		equal(t, "progress", status["scanProgress"], object{"replay": true, "scannedToTx": 0.0, "targetTx": 25.0})
		delete(status, "scanProgress")
	})

	imported := r.Catalog()
	for _, reached := range []int64{10, 20} {
		equal(t, "replayed to", r.Pass().ScannedTo, reached)
		s := r.Inspect()
		equal(t, "state", []any{s.Cursor, *s.ReplayCursor, s.ScanVersion, r.Catalog() == imported}, []any{int64(25), reached, 8, true})
		answersLikeUpstream(t, r, nil)
	}
	r.Pass()
	equal(t, "state", []any{r.Inspect().ScanVersion, r.Inspect().ReplayCursor == nil, r.Catalog() == imported}, []any{10, true, false})
	answersLikeUpstream(t, r, nil)
}

// legacy is an upstream database that is still open, with all its content in
// the write-ahead log, and the chain that it was made from.
type legacy struct {
	path                     string
	refs                     fake.Refs
	marker, noise, withdrawn string
	rejected                 []string // in the order in which they are due
}

func writeLegacy(t *testing.T, n *fake.Node, schema int) (u legacy) {
	t.Helper()
	u.path = filepath.Join(t.TempDir(), "directory.sqlite")
	db := fatal.Must(sql.Open("sqlite", u.path))
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	exec := func(query string, args ...any) { fatal.Must(db.Exec(query, args...)) }
	encode := func(v any) string { return string(fatal.Must(json.Marshal(v))) }
	exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE kv_state (key, value_json, updated_at); CREATE TABLE later_feature (x);
		CREATE TABLE artifacts (locator, kind, profile, owner, content_hash, observed_at, status, error_code, retry_count, next_retry_at, data_json);
		CREATE TABLE dead_letters (locator, kind, error_code, error_message, attempts, first_seen_at, last_seen_at)`)
	observed := func(at, kind string, a fake.Agent, data object) string {
		exec(`INSERT INTO artifacts VALUES (?, ?, 'dacs-v0.1', ?, ?, 1, 'observed', NULL, 0, NULL, ?)`, at, kind, strings.ToUpper(a.Owner), fake.Hash(data), encode(data))
		return at
	}

	old := seller.Listing("old")
	at := observed(n.AnchorListing(seller, listing), "listing", seller, listing)
	oldAt := observed(n.AnchorListing(seller, old), "listing", seller, old)
	u.noise = observed(n.Anchor(stranger.Owner, "noise", forged), "listing-revocation", stranger, forged)
	u.marker = observed(n.Anchor(seller.Owner, "marker", marker), "listing-revocation", seller, marker)
	u.withdrawn = observed(fake.Locator("since deleted"), "listing-revocation", seller, seller.Marker(old))
	u.refs = n.AnchorDeal(job)
	observed(u.refs.BuyerCopy, "bundle", buyer, buyerCopy)
	observed(u.refs.SellerCopy, "bundle", seller, sellerCopy)
	for i := range 4 {
		u.rejected = append(u.rejected, fake.Locator(fmt.Sprint("rejected", i)))
		n.Put(u.rejected[i], stranger.Owner, u.rejected[i], junk)
		exec(`INSERT INTO artifacts VALUES (?1, 'unknown', 'unknown', NULL, NULL, 1, iif(?2, 'retry', 'dead-letter'), 'ARTIFACT_REJECTED', ?2, nullif(?2, 0), NULL)`, u.rejected[i], i)
	}

	deal := job.Declared(u.refs.BuyerCopy, u.refs.SellerCopy)
	unseen := fake.Job{ID: "unseen", Buyer: buyer, Seller: seller}.Declared(fake.Locator("never mentioned"), "")
	state := object{
		"schemaVersion": schema, "lastSeenTxId": n.Tip(), "listings": object{at: seller.Owner, oldAt: seller.Owner, "bad": 1},
		"deals":                 object{job.ID: deal, "unseen": unseen, "bad": object{"jobId": 1}},
		"programs":              object{buyer.Owner + "\n" + job.AgreementName(): u.refs.Agreement},
		"revocations":           object{fake.Hash(listing): []any{u.noise, u.marker, u.noise}, fake.Hash(old): u.withdrawn},
		"verifiedRevocations":   object{fake.Hash(old): []any{u.withdrawn}},
		"bundleBindings":        object{job.ID: []any{buyer.Binding(buyerCopy, u.refs.BuyerCopy), fake.Forge(seller.Binding(sellerCopy, at))}},
		"bundleBindingOverflow": []any{"job\nbuyer"},
	}
	if schema >= 9 {
		state["programs"].(object)[stranger.Owner+"\ntwice"] = nil
	}
	if schema < 10 {
		exec(`INSERT INTO dead_letters VALUES (?, 'unknown', 'ARTIFACT_REJECTED', '', 1, 1, 1)`, u.rejected[0])
	} else {
		state["deals"] = object{buyer.Owner + "\njob": deal, buyer.Owner + "\nunseen": unseen, "bad": nil}
		state["revocations"], state["bundleBindingOverflow"] = object{}, []any{"job\nbuyer\n" + stranger.Claim}
		exec(`ALTER TABLE artifacts ADD rejection_count NOT NULL DEFAULT 0; ALTER TABLE artifacts ADD deferred_at;
			UPDATE artifacts SET rejection_count = max(retry_count, 1), retry_count = 0, status = 'retry' WHERE error_code IS NOT NULL;
			CREATE TABLE revocation_candidates (listing_hash, locator, owner, content_hash, seq, state)`)
		exec(`INSERT INTO revocation_candidates VALUES (?1, ?2, ?3, ?6, 7, 'pending'), (?1, ?4, ?5, ?6, 9, 'rejected')`,
			fake.Hash(listing), u.noise, stranger.Owner, u.marker, seller.Owner, fake.Hash(marker))
	}
	summary := func(l object, at string) object {
		return object{"listingId": l["listingId"], "version": 1, "contentHash": fake.Hash(l), "anchor": object{"kind": "storage-program", "locator": at}, "status": "active"}
	}
	withdrawn := summary(old, oldAt)
	withdrawn["status"] = "revoked"
	withdrawn[map[bool]string{true: "revocation", false: "revocationBinding"}[schema == 10]] = object{"markerAnchor": object{"locator": u.withdrawn}, "markerContentHash": "ab"}
	catalog := object{"generatedAt": fake.Epoch, "sellers": []any{object{"primaryClaim": seller.Claim, "displayName": "Imported", "listings": []any{summary(listing, at), withdrawn}}}}
	exec(`INSERT INTO kv_state VALUES ('scan-state', ?, 1), ('catalog', ?, 1), ('registrations', ?, 1)`, encode(state), encode(catalog), encode([]any{seller.Registration(), 7}))
	return u
}

func twoSlots(c *config) { c.RejectedSlots = 2 }

// DX-IMP-1, DX-IMP-2, DX-IMP-3
func TestImportEachSchema(t *testing.T) {
	for schema := 8; schema <= 10; schema++ {
		t.Run(fmt.Sprint(schema), func(t *testing.T) {
			r := newRig(t, twoSlots)
			u := writeLegacy(t, r.Node, schema)
			before := folder(filepath.Dir(u.path))
			report := fatal.Must(r.Indexer.Import(t.Context(), u.path))
			equal(t, "schema and dropped entries", []int{report.Schema, report.Dropped}, []int{schema, 4})
			equal(t, "the source's folder", folder(filepath.Dir(u.path)), before)
			equal(t, "imported listings", statuses(r), map[string]string{"x": "active", "old": "revoked"})
			equal(t, "imported owners", dealOwners(r, job.ID, ""), owners(job, u.refs.BuyerCopy, u.refs.SellerCopy))
			_, err := r.Indexer.Locate(t.Context(), stranger.Claim, "twice")
			equal(t, "duplicate", errors.Is(err, index.ErrDuplicate), schema >= 9)
			equal(t, "dead letters and overflow marks", []int{len(r.Dump()["dead_letters"]), len(r.Dump()["binding_overflow"])}, []int{0, schema / 10})

			rows := retries(r)
			for i, at := range u.rejected {
				row := rows[at]
				equal(t, "rejected row", []any{row.Status, row.Retries, row.Rejections, row.DueAt != nil, row.DeferredAt != nil}, []any{"retry", 0, max(i, 1), i < 2, i >= 2})
			}
			equal(t, "waiting in due order", *rows[u.rejected[2]].DeferredAt < *rows[u.rejected[3]].DeferredAt, true)
			queue := slices.DeleteFunc(r.Inspect().Queue, func(c dacsrig.Candidate) bool { return c.Locator == u.withdrawn })
			equal(t, "queue", []any{len(queue), queue[0].Locator, queue[0].Owner, queue[1].Locator, queue[1].Owner}, []any{2, u.noise, stranger.Owner, u.marker, seller.Owner})

			replay := r.Pass()
			equal(t, "replay", []int{replay.Txs, replay.OmittedSellers, r.Inspect().ScanVersion}, []int{int(r.Node.Tip()), 0, 10})
			equal(t, "listings", statuses(r), map[string]string{"x": "revoked", "old": "revoked", "service": "active"})
			equal(t, "verified", onlyDeal(t, r).RefsVerified, true)
			equal(t, "scanned deals", len(r.Inspect().Deals), map[int]int{8: 1, 9: 2, 10: 2}[schema])

			dump := r.Dump()
			equal(t, "repeated", fatal.Must(r.Indexer.Import(t.Context(), u.path)).Repeated, true)
			equal(t, "index after a repeat", r.Dump(), dump)
		})
	}
}

// DX-G-6
func TestImportSurvivesACrashAnywhere(t *testing.T) {
	smooth := newRig(t, twoSlots)
	u := writeLegacy(t, smooth.Node, 9)
	var events []string
	smooth.Hook = func(e index.Event) error { events = append(events, e.Kind); return nil }
	fatal.Must(smooth.Indexer.Import(t.Context(), u.path))
	smooth.Hook = nil
	imported := smooth.Dump()
	smooth.Pass()

	for i, kind := range events {
		if kind == "sql" && i%7 != 0 {
			continue
		}
		r := newRig(t, twoSlots, func(c *config) { c.Transport = smooth.Node })
		r.Hook = dacsrig.CrashAt(i + 1)
		if _, err := r.Indexer.Import(t.Context(), u.path); !errors.Is(err, index.ErrCrash) {
			t.Fatalf("crash at event %d: %v", i+1, err)
		}
		r.Hook = nil
		r.Restart()
		// Once the rows are in, a pass finishes the migration just as well.
		if r.Inspect().Cursor == 0 || kind == "commit" {
			fatal.Must(r.Indexer.Import(t.Context(), u.path))
			equal(t, "index after the import", r.Dump(), imported)
		}
		r.Pass()
		equal(t, "index after the replay", r.Dump(), smooth.Dump())
	}
}

// DX-IMP-1
func TestImportRefusals(t *testing.T) {
	r := newRig(t)
	text := filepath.Join(t.TempDir(), "notes.txt")
	fatal.If(t, os.WriteFile(text, []byte("not a database, though long enough to look at"), 0o600))
	refused := func(path, want string) {
		t.Helper()
		before := r.Dump()
		if _, err := r.Indexer.Import(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("import of %s: error %v, want %q", path, err, want)
		}
		equal(t, "index", r.Dump(), before)
	}
	refused(text, "not a database of the upstream indexer")
	refused(filepath.Dir(text), "is a folder")
	refused(filepath.Join(r.Config.Dir, "registrations.sqlite"), "not a database of the upstream indexer")
	r.Pass()
	refused(writeLegacy(t, r.Node, 10).path, "holds an index already")
}
