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

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-G-6, DX-IMP-3. A generated history is written out as an upstream database,
// which two indexers import and replay. One of them dies again and again.
func TestDACSImportIsIdempotent(t *testing.T) {
	rig.SetChecks(t, 6)
	met, path := world.Met{}, filepath.Join(t.TempDir(), "directory.sqlite")
	rapid.Check(t, func(t *rapid.T) {
		b := world.DrawBounds(t)
		b.MaxTxs = 1000
		source := world.New(t, b, world.Met{})
		g := world.HistoryWriter(t, source)
		for _, write := range []func(){g.Listing, g.Markers, g.Markers, g.Deal, g.Junk, g.Junk, g.Register, g.Part} {
			write()
		}
		source.Settle()
		dacsWriteUpstream(t, path, source, rig.Pick(t, "schema", 8, 9, 10))

		b.MaxTxs = len(source.Txs)/rig.Pick(t, "passes", 1, 2, 3) + 1
		onSource := func(c *index.Config) { c.Transport, c.Now = source.Node, source.Config.Now }
		smooth, rough := world.NewRig(t, world.Config(b), onSource), world.NewRig(t, world.Config(b), onSource)
		// crash runs the work until it dies, and returns how many commits it made.
		crash := func(statements, commits int, work func() error) (made int) {
			interrupt := world.DrawCrash(t, statements, commits)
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
			met.Note(made > 0 && rows["imported"] == "", "died between the two files")
			met.Note(rows["migrating"] == int64(1), "died while migrating")
		}
		fatal.If(t, errors.Join(load(smooth.Indexer), load(rough.Indexer), load(rough.Indexer)))
		world.Equal(t, "DX-G-6: the index after an interrupted import", rough.Dump(), smooth.Dump())

		imported := world.Settled(smooth.Catalog(), source)
		for smooth.Inspect().ReplayCursor != nil {
			world.Equal(t, "DX-IMP-3: the catalog during the replay", world.Settled(rough.Catalog(), source), imported)
			met.Note(*smooth.Inspect().ReplayCursor > 0, "replay of several passes")
			smooth.Pass()
			if crash(60, 2, func() error { _, err := rough.Indexer.Pass(context.Background()); return err }) < 2 {
				met.Note(true, "died while replaying")
				rough.Pass()
			}
			world.Equal(t, "DX-G-6: the index after an interrupted replay", rough.Dump(), smooth.Dump())
		}
		world.Equal(t, "DX-IMP-3: the cursor once the replay is done", smooth.Inspect().Cursor, source.Inspect().Cursor)
		for examining := true; examining; {
			examining = rough.Pass().Work.Markers > 0
		}
		world.Equal(t, "DX-IMP-3: the catalog after the replay", world.Settled(rough.Catalog(), source), world.Settled(source.Catalog(), source))
	})
	met.Require(t, "died between the two files", "died while migrating", "replay of several passes", "died while replaying")
}

// dacsWriteUpstream writes what a world has learned as the upstream indexer would
// hold it at a schema. It leaves out the bindings and the verdicts on candidates,
// which the replay then has to find again.
func dacsWriteUpstream(t *rapid.T, path string, w *world.World, schema int) {
	_ = os.Remove(path)
	db, err := sql.Open("sqlite", path)
	fatal.If(t, err)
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
		key := r["owner"].(string) + "\n" + r["name"].(string)
		if _, duplicate := programs[key]; !duplicate {
			programs[key] = r["locator"]
		} else if schema >= 9 {
			programs[key] = nil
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
		"registrations": w.Registered, "catalog": dacs.Object{"generatedAt": w.Now(), "sellers": sellers},
		"scan-state": dacs.Object{"schemaVersion": schema, "lastSeenTxId": s.Cursor, "listings": listings, "deals": deals, "programs": programs, "revocations": revocations},
	} {
		text, err := json.Marshal(value)
		fatal.If(t, err)
		exec(`INSERT INTO kv_state VALUES (?, ?)`, key, string(text))
	}
	exec(`COMMIT`)
}
