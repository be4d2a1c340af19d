package index

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Imported describes an import.
type Imported struct {
	Repeated bool // this very file had been imported, and nothing was copied

	Schema                            int
	Cursor                            int64
	Artifacts, Sellers, Registrations int
	Dropped                           int // ill-typed entries
}

// Import loads an upstream directory.sqlite into an indexer that has made no
// pass. The passes that follow replay the chain from its start, and until they
// have, the imported catalog is served. An interrupted import can be repeated.
func (ix *Indexer) Import(ctx context.Context, path string) (report Imported, err error) {
	err = ix.exclusively(ctx, func(ctx context.Context) error {
		// SQLite writes beside a WAL database even to read it, so it gets a copy.
		scratch := filepath.Join(ix.cfg.Dir, "import.tmp")
		defer os.RemoveAll(scratch)
		copied, digest, err := copyDatabase(path, scratch)
		if err != nil {
			return err
		}
		var s state
		if err := view(ctx, ix.index, func(t *txn) { s = t.state() }); err != nil {
			return err
		}
		if report.Repeated = s.imported == digest; !report.Repeated {
			if s.generation > 0 {
				return fmt.Errorf("%s holds an index already: import into a new directory", ix.cfg.Dir)
			}
			if err := ix.load(ctx, copied, digest, &report); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
		return ix.migrate(ctx)
	})
	return report, err
}

// copyDatabase copies a database and its write-ahead log into a new folder.
func copyDatabase(path, dir string) (copied, digest string, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", "", fmt.Errorf("%s is a folder: name the file directory.sqlite in it", path)
	}
	// The log lies beside the file itself, not beside a link to it.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", "", err
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return "", "", err
	}
	copied = filepath.Join(dir, "source.sqlite")
	hash := sha256.New()
	if err := copyFile(path, copied, hash); err != nil {
		return "", "", err
	}
	if err := copyFile(path+"-wal", copied+"-wal", hash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	return copied, hex.EncodeToString(hash.Sum(nil)), nil
}

func copyFile(from, to string, hash io.Writer) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.MultiWriter(out, hash), in)
	return errors.Join(err, out.Close())
}

// importer copies one upstream database in one transaction.
type importer struct {
	*txn
	cfg    *Config
	source *sql.DB
	state  state
	report *Imported
}

func (ix *Indexer) load(ctx context.Context, path, digest string, report *Imported) error {
	source, err := openSQLite(path, "query_only(1)", "trusted_schema(0)")
	if err != nil {
		return err
	}
	defer source.Close()
	values := map[string]string{}
	err = eachRow(ctx, source, func(r row) { values[r.text("key")] = r.text("value_json") }, `SELECT key, value_json FROM kv_state`)
	if err != nil {
		return fmt.Errorf("not a database of the upstream indexer: %w", err)
	}
	u, err := parseUpstream(values)
	if err != nil {
		return err
	}
	report.Schema, report.Registrations = u.schema, len(u.registrations)

	// The index is written last, since its digest says that all is done.
	if err := ix.update(ctx, ix.registry, new(Work), func(t *txn) {
		for _, g := range u.registrations {
			if t.storeRegistration(g, false) != nil {
				report.Registrations, report.Dropped = report.Registrations-1, report.Dropped+1
			}
		}
	}); err != nil {
		return err
	}
	return ix.update(ctx, ix.index, new(Work), func(t *txn) {
		im := &importer{txn: t, cfg: &ix.cfg, source: source, report: report, state: state{
			scanVersion: u.schema, replayCursor: new(int64), generation: 1, imported: digest, migrating: true,
		}}
		im.tables()
		im.scanState(u)
		im.catalog(u)
		report.Cursor = im.state.cursor
		t.saveState(im.state)
	})
}

// A row of the source, by column name.
type row map[string]any

func eachRow(ctx context.Context, db *sql.DB, fn func(row), query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	values, dest := make([]any, len(names)), make([]any, len(names))
	for i := range values {
		dest[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		r := row{}
		for i, name := range names {
			r[name] = values[i]
		}
		fn(r)
	}
	return rows.Err()
}

func (r row) text(name string) string {
	if b, ok := r[name].([]byte); ok {
		return string(b)
	}
	return text(r[name])
}

// integer returns nil unless the column is there and holds a number.
func (r row) integer(name string) *int64 {
	switch n := r[name].(type) {
	case int64:
		return &n
	case float64:
		return new(int64(n))
	}
	return nil
}

func (r row) count(name string) int64 { return *cmp.Or(r.integer(name), new(int64)) }

// rows reads a table of the source, if it has it.
func (im *importer) rows(table string, fn func(row)) {
	var exists bool
	im.fail(eachRow(im.ctx, im.source, func(row) { exists = true }, `SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?`, table))
	if exists {
		im.fail(eachRow(im.ctx, im.source, func(r row) {
			if _, located := r["locator"]; !located || im.keep(dacs.IsLocator(r.text("locator"))) {
				fn(r)
			}
		}, `SELECT * FROM `+table))
	}
}

// keep counts an entry as dropped unless ok, which it returns.
func (im *importer) keep(ok bool) bool {
	if !ok {
		im.report.Dropped++
	}
	return ok
}

// tables copies the rows that keep their meaning here. Stored content and error
// text stay behind: the first is read again, and the second is never served.
func (im *importer) tables() {
	im.rows("artifacts", func(r row) {
		im.report.Artifacts++
		status, due, deferred := r.text("status"), r.integer("next_retry_at"), r.integer("deferred_at")
		if r.count("rejection_count") > 0 {
			status = "retry"
		} else {
			deferred = nil
		}
		if deferred != nil {
			due = nil
		} else if status == "retry" {
			due = new(r.count("next_retry_at"))
		}
		im.exec(`INSERT OR REPLACE INTO artifacts (locator, kind, profile, owner, content_hash, observed_at, status, error_code,
			retry_count, rejection_count, next_retry_at, deferred_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			r.text("locator"), r.text("kind"), r.text("profile"), nullable(dacs.CanonOwner(r.text("owner"))), nullable(r.text("content_hash")),
			r.count("observed_at"), status, nullable(r.text("error_code")), r.count("retry_count"), r.count("rejection_count"), due, deferred)
	})
	im.rows("dead_letters", func(r row) {
		im.exec(`INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?, ?, 0)`,
			r.text("locator"), r.text("kind"), r.text("error_code"), r.count("attempts"), r.count("first_seen_at"), r.count("last_seen_at"))
	})
	im.rows("artifact_failure_history", func(r row) {
		im.exec(`INSERT OR REPLACE INTO artifact_failure_history VALUES (?, ?, ?, ?)`,
			r.text("locator"), r.count("first_seen_at"), r.count("last_seen_at"), r.count("observations"))
	})
	im.rows("listing_rejections", func(r row) {
		im.exec(`INSERT OR REPLACE INTO listing_rejections VALUES (?, ?, ?, ?, ?, ?, '')`,
			r.text("locator"), r.text("registration_claim"), r.text("reason_code"), r.count("occurrences"), r.count("first_seen_at"), r.count("last_seen_at"))
	})
	im.exec(`DELETE FROM scan_runs`)
	im.rows("scan_runs", func(r row) {
		im.exec(`INSERT OR REPLACE INTO scan_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, '')`,
			r.integer("id"), r.count("started_at"), r.integer("finished_at"), r.count("from_tx"), r.integer("to_tx"), r.integer("chain_tip"),
			r.count("txs_scanned"), r.count("artifacts_observed"), r.count("rejected"),
			r.count("omitted_sellers"), r.count("omitted_bindings"), r.count("omitted_deals"), r.text("status"))
	})
	// Upstream's hash leaves out the signature, so no value hash equals it, and
	// the replay gives each rejected candidate one more examination. That finds
	// the markers whose signature alone was repaired.
	im.rows("revocation_candidates", func(r row) {
		state := "pending"
		if r.text("state") == "rejected" {
			state = "rejected"
		}
		im.exec(`INSERT OR IGNORE INTO revocation_candidates VALUES (lower(?), ?, ?, ?, ?, ?)`,
			r.text("listing_hash"), r.text("locator"), dacs.CanonOwner(r.text("owner")), r.text("content_hash"), r.count("seq"), state)
	})
}

// migrate brings imported rows under the present rules. Each step is one
// transaction and changes nothing when repeated; the last one clears the flag.
func (ix *Indexer) migrate(ctx context.Context) error {
	var s state
	if err := view(ctx, ix.index, func(t *txn) { s = t.state() }); err != nil || !s.migrating {
		return err
	}
	for _, step := range []func(*txn){
		func(t *txn) {
			t.exec(`UPDATE artifacts SET rejection_count = max(retry_count, 1), retry_count = 0, status = 'retry', next_retry_at = coalesce(next_retry_at, 0)
				WHERE error_code = 'ARTIFACT_REJECTED' AND rejection_count = 0`)
			t.exec(`DELETE FROM dead_letters WHERE locator NOT IN (SELECT locator FROM artifacts WHERE status = 'dead-letter')`)
		},
		func(t *txn) { t.deferExcess(ix.cfg.RejectedSlots, ix.cfg.Now().UnixMilli()) },
		func(t *txn) {
			var last int64
			t.get(into{&last}, `SELECT coalesce(max(seq), 0) FROM revocation_candidates`)
			t.exec(`INSERT OR IGNORE INTO revocation_candidates
				SELECT listing_hash, locator, coalesce(owner, ''), coalesce(content_hash, ''), ? + position, 'pending'
				FROM imported_candidates LEFT JOIN artifacts USING (locator) ORDER BY position`, last)
			t.exec(`DELETE FROM imported_candidates`)
			t.exec(`UPDATE state SET migrating = 0`)
		},
	} {
		if err := ix.update(ctx, ix.index, new(Work), step); err != nil {
			return fmt.Errorf("migrating the imported index: %w", err)
		}
	}
	return nil
}
