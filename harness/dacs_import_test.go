package harness

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-G-6, DX-IMP-3. A generated history is written out as an upstream database,
// which two indexers import and replay. One of them dies again and again.
func TestDACSImportIsIdempotent(t *testing.T) {
	rig.SetChecks(t, 6)
	met, path := dacsMet{}, filepath.Join(t.TempDir(), "directory.sqlite")
	rapid.Check(t, func(t *rapid.T) {
		b := dacsDrawBounds(t)
		b.MaxTxs = 1000
		source := newDACSWorld(t, b, dacsMet{})
		g := dacsHistoryWriter(t, source)
		for _, write := range []func(){g.listing, g.markers, g.markers, g.deal, g.junk, g.junk, g.register, g.part} {
			write()
		}
		source.settle()
		dacsWriteUpstream(t, path, source, rig.Pick(t, "schema", 8, 9, 10))

		b.MaxTxs = len(source.txs)/rig.Pick(t, "passes", 1, 2, 3) + 1
		onSource := func(c *index.Config) { c.Transport, c.Now = source.Node, source.Config.Now }
		smooth, rough := dacsRig(t, dacsConfig(b), onSource), dacsRig(t, dacsConfig(b), onSource)
		// crash runs the work until it dies, and returns how many commits it made.
		crash := func(statements, commits int, work func() error) (made int) {
			interrupt := dacsDrawCrash(t, statements, commits)
			rough.Hook = func(e index.Event) error {
				if e.Kind == "committed" {
					made++
				}
				return interrupt(e)
			}
			if err := work(); err != nil && !errors.Is(err, index.ErrCrash) {
				t.Fatalf("%v", err)
			}
			rough.Hook = nil
			rough.Restart()
			return made
		}
		load := func(ix *index.Indexer) error {
			_, err := ix.Import(context.Background(), path)
			return err
		}

		for range 3 {
			made := crash(80, 5, func() error { return load(rough.Indexer) })
			rows := rough.Dump()["state"][0]
			met.note(made > 0 && rows["imported"] == "", "died between the two files")
			met.note(rows["migrating"] == int64(1), "died while migrating")
		}
		if err := errors.Join(load(smooth.Indexer), load(rough.Indexer), load(rough.Indexer)); err != nil {
			t.Fatalf("%v", err)
		}
		dacsEqual(t, "DX-G-6: the index after an interrupted import", rough.Dump(), smooth.Dump())

		imported := dacsSettled(smooth.Catalog(), source)
		for smooth.Inspect().ReplayCursor != nil {
			dacsEqual(t, "DX-IMP-3: the catalog during the replay", dacsSettled(rough.Catalog(), source), imported)
			met.note(*smooth.Inspect().ReplayCursor > 0, "replay of several passes")
			smooth.Pass()
			if crash(60, 2, func() error { _, err := rough.Indexer.Pass(context.Background()); return err }) < 2 {
				met.note(true, "died while replaying")
				rough.Pass()
			}
			dacsEqual(t, "DX-G-6: the index after an interrupted replay", rough.Dump(), smooth.Dump())
		}
		for examining := true; examining; {
			examining = rough.Pass().Work.Markers > 0
		}
		dacsEqual(t, "DX-IMP-3: the catalog after the replay", dacsSettled(rough.Catalog(), source), dacsSettled(source.Catalog(), source))
	})
	met.require(t, "died between the two files", "died while migrating", "replay of several passes", "died while replaying")
}

// dacsWriteUpstream writes what a world has learned as the upstream indexer would
// hold it at a schema. It leaves out the bindings and the verdicts on candidates,
// which the replay then has to find again.
func dacsWriteUpstream(t *rapid.T, path string, w *dacsWorld, schema int) {
	_ = os.Remove(path)
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	exec := func(query string, args ...any) {
		if _, err := db.Exec(query, args...); err != nil {
			t.Fatalf("%s: %v", query, err)
		}
	}
	exec(`PRAGMA synchronous = OFF; BEGIN; CREATE TABLE kv_state (key, value_json);
		CREATE TABLE artifacts (locator, kind, profile, owner, content_hash, status, error_code, retry_count, next_retry_at, rejection_count, deferred_at);
		CREATE TABLE revocation_candidates (listing_hash, locator, owner, content_hash, seq, state)`)

	dump, s := w.Dump(), w.Inspect()
	listings, deals, programs, revocations := dacs.Object{}, dacs.Object{}, dacs.Object{}, map[string][]string{}
	for _, r := range dump["artifacts"] {
		if r["kind"] == "listing" {
			listings[r["locator"].(string)] = r["owner"]
		}
		exec(`INSERT INTO artifacts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, r["locator"], r["kind"], r["profile"], r["owner"], r["content_hash"],
			r["status"], r["error_code"], r["retry_count"], r["next_retry_at"], r["rejection_count"], r["deferred_at"])
	}
	for _, r := range dump["programs"] {
		if r["locator"] != nil || schema >= 9 {
			programs[r["owner"].(string)+"\n"+r["name"].(string)] = r["locator"]
		}
	}
	for _, d := range s.Deals {
		deals[map[bool]string{true: dacs.CanonOwner(d.Owners.Buyer) + "\n"}[schema == 10]+d.JobID] = d
	}
	for _, c := range s.Queue {
		if schema == 10 {
			exec(`INSERT INTO revocation_candidates VALUES (?, ?, ?, '', ?, 'pending')`, c.ListingHash, c.Locator, c.Owner, c.Seq)
		} else {
			revocations[c.ListingHash] = append(revocations[c.ListingHash], c.Locator)
		}
	}
	if schema < 10 {
		exec(`UPDATE artifacts SET retry_count = rejection_count; DROP TABLE revocation_candidates;
			ALTER TABLE artifacts DROP rejection_count; ALTER TABLE artifacts DROP deferred_at`)
	}
	var sellers []any
	for _, s := range w.Catalog().Sellers {
		sellers = append(sellers, dacs.Object{"primaryClaim": s.Claim, "displayName": s.DisplayName, "listings": s.Listings, "deals": s.Deals})
	}
	for key, value := range map[string]any{
		"registrations": w.registered, "catalog": dacs.Object{"generatedAt": w.Now(), "sellers": sellers},
		"scan-state": dacs.Object{"schemaVersion": schema, "lastSeenTxId": s.Cursor, "listings": listings, "deals": deals, "programs": programs, "revocations": revocations},
	} {
		text, err := json.Marshal(value)
		if err != nil {
			t.Fatalf("%v", err)
		}
		exec(`INSERT INTO kv_state VALUES (?, ?)`, key, string(text))
	}
	exec(`COMMIT`)
}
