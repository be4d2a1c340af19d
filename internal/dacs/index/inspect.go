package index

import (
	"context"
	"database/sql"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Snapshot is the indexer's inner state between passes, for tests.
type Snapshot struct {
	Cursor       int64
	ReplayCursor *int64 // nil unless a replay is under way
	ScanVersion  int
	Queue        []Candidate // by Seq
	Retries      []Retry     // by locator
	Deals        []dacs.Deal // as scanned, those without a seller too, by jobId and buyer
}

// Inspect returns a Snapshot.
func (ix *Indexer) Inspect(ctx context.Context) (s Snapshot, err error) {
	err = view(ctx, ix.index, func(t *txn) {
		st := t.state()
		s.Cursor, s.ReplayCursor, s.ScanVersion = st.cursor, st.replayCursor, st.scanVersion
		var c Candidate
		t.each(into{&c.ListingHash, &c.Locator, &c.Owner, &c.ValueHash, &c.Seq, &c.State}, func() { s.Queue = append(s.Queue, c) },
			`SELECT listing_hash, locator, owner, value_hash, seq, state FROM revocation_candidates ORDER BY seq`)
		var r Retry
		t.each(into{&r.Locator, &r.Status, &r.Code, &r.Retries, &r.Rejections, &r.DueAt, &r.DeferredAt}, func() { s.Retries = append(s.Retries, r) },
			`SELECT locator, status, coalesce(error_code, ''), retry_count, rejection_count, next_retry_at, deferred_at
			FROM artifacts WHERE status <> 'observed' ORDER BY locator`)
		s.Deals = t.scannedDeals(`true`)
	})
	return s, err
}

// Row is a row of any table, by column name.
type Row map[string]any

// Query runs a statement on the index, for tests: EXPLAIN QUERY PLAN, say.
func (ix *Indexer) Query(ctx context.Context, query string, args ...any) (all []Row, err error) {
	err = eachRow(ctx, ix.index, func(r Row) { all = append(all, r) }, query, args...)
	return all, err
}

// Dump returns every table of the index but scan_runs, which alone tells an
// interrupted history from a smooth one.
func (ix *Indexer) Dump(ctx context.Context) (map[string][]Row, error) {
	tables, err := ix.Query(ctx, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'scan_runs'`)
	dump := map[string][]Row{}
	for _, table := range tables {
		name := text(table["name"])
		if dump[name], err = ix.Query(ctx, `SELECT * FROM `+name); err != nil {
			break
		}
	}
	return dump, err
}

func eachRow(ctx context.Context, db *sql.DB, fn func(Row), query string, args ...any) error {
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
		r := Row{}
		for i, name := range names {
			r[name] = values[i]
		}
		fn(r)
	}
	return rows.Err()
}
