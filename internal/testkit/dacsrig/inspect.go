package dacsrig

import (
	"database/sql"
	"encoding/json"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// Row is a row of any table, by column name.
type Row map[string]any

// Query runs a statement on the index, on a connection of its own. It can name the
// registrations too.
func (r *Rig) Query(query string, args ...any) (all []Row) {
	r.t.Helper()
	if r.db == nil {
		var err error
		r.db, err = sql.Open("sqlite", filepath.Join(r.Config.Dir, "index.sqlite"))
		fatal.If(r.t, err)
		r.db.SetMaxOpenConns(1)
		_, err = r.db.Exec(`ATTACH ? AS registry`, filepath.Join(r.Config.Dir, "registrations.sqlite"))
		fatal.If(r.t, err)
	}
	rows, err := r.db.Query(query, args...)
	fatal.If(r.t, err)
	defer rows.Close()
	names, err := rows.Columns()
	fatal.If(r.t, err)
	values, dest := make([]any, len(names)), make([]any, len(names))
	for i := range values {
		dest[i] = &values[i]
	}
	for rows.Next() {
		fatal.If(r.t, rows.Scan(dest...))
		row := Row{}
		for i, name := range names {
			row[name] = values[i]
		}
		all = append(all, row)
	}
	fatal.If(r.t, rows.Err())
	return all
}

// Dump returns every table of the index but scan_runs, which alone tells an
// interrupted history from a smooth one.
func (r *Rig) Dump() map[string][]Row {
	r.t.Helper()
	dump := map[string][]Row{}
	for _, table := range r.Query(`SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT IN ('scan_runs', 'sqlite_schema')`) {
		name := table["name"].(string)
		dump[name] = r.Query(`SELECT * FROM ` + name + ` ORDER BY 1`)
	}
	return dump
}

// Snapshot is the indexer's inner state between passes.
type Snapshot struct {
	Cursor       int64
	ReplayCursor *int64 // nil unless a replay is under way
	ScanVersion  int
	Owed         []string    // in order
	Queue        []Candidate // by Seq
	Retries      []Retry     // by locator
	Deals        []dacs.Deal // as scanned, those without a seller too, by jobId and buyer
}

// Candidate is a row of the revocation queue.
type Candidate struct {
	ListingHash, Locator, Owner string
	Seq                         int64
	State                       string // "pending", "rejected" or "verified"
}

// Retry is the scheduler's state for one locator whose last read failed.
type Retry struct {
	Locator    string
	Status     string // "retry" or "dead-letter"
	Code       string
	Retries    int
	Rejections int
	DueAt      *int64 // nil for a dead letter, and while waiting
	DeferredAt *int64 // nil unless waiting; the line is in this order
}

// Inspect returns a Snapshot.
func (r *Rig) Inspect() (s Snapshot) {
	r.t.Helper()
	// Columns are named as fields, so that JSON can carry them over.
	state := r.Query(`SELECT cursor, replay_cursor AS replayCursor, scan_version AS scanVersion FROM state`)[0]
	state["queue"] = r.Query(`SELECT listing_hash AS listingHash, locator, owner, seq, state FROM revocation_candidates ORDER BY seq`)
	state["retries"] = r.Query(`SELECT locator, status, error_code AS code, retry_count AS retries, rejection_count AS rejections,
		next_retry_at AS dueAt, deferred_at AS deferredAt FROM artifacts WHERE status <> 'observed' ORDER BY locator`)
	deals := r.Query(`SELECT job_id AS jobId, buyer, seller, rail, buyer_ref AS buyerBundleRef, seller_ref AS sellerBundleRef FROM deals ORDER BY job_id, buyer`)
	for _, d := range deals {
		d["owners"] = Row{"buyer": d["buyer"], "seller": d["seller"]}
	}
	state["deals"] = deals
	text, err := json.Marshal(state)
	fatal.If(r.t, err)
	fatal.If(r.t, json.Unmarshal(text, &s))
	for _, row := range r.Query(`SELECT locator FROM owed ORDER BY position`) {
		s.Owed = append(s.Owed, row["locator"].(string))
	}
	return s
}
