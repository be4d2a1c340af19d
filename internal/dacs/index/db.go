package index

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

func openSQLite(path string, pragmas ...string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{"_pragma": pragmas}.Encode()}
	return sql.Open("sqlite", u.String())
}

// txn is a transaction that remembers its first error and then does nothing,
// so that rules read without error handling between their lines. Whatever was
// decided after a failure is rolled back. It is for one goroutine at a time.
type txn struct {
	ctx      context.Context
	conn     *sql.Conn
	hook     func(Event) error
	work     *Work
	prepared map[string]*sql.Stmt
	err      error

	writesIndex bool
}

// view runs fn on one snapshot of db.
func view(ctx context.Context, db *sql.DB, fn func(*txn)) error {
	return (&txn{ctx: ctx, work: new(Work)}).run(db, "BEGIN", fn)
}

// write runs fn and commits, unless something failed.
func write(ctx context.Context, db *sql.DB, fn func(*txn)) error {
	return (&txn{ctx: ctx, work: new(Work)}).run(db, "BEGIN IMMEDIATE", fn)
}

// update is write for a pass or an import, which the hook can watch.
func (ix *Indexer) update(ctx context.Context, db *sql.DB, work *Work, fn func(*txn)) error {
	return (&txn{ctx: ctx, hook: ix.cfg.Hook, work: work, writesIndex: db == ix.index}).run(db, "BEGIN IMMEDIATE", fn)
}

// Statements are short, so they run uninterrupted, and t.ctx is checked between.
var uninterrupted = context.Background()

func (t *txn) run(db *sql.DB, begin string, fn func(*txn)) (err error) {
	if t.conn, err = db.Conn(t.ctx); err != nil {
		return err
	}
	defer t.conn.Close()
	if t.writesIndex {
		// A scan writes all over the index, and a small cache would spill the same
		// pages again and again. Readers are many, and keep the small one.
		begin = "PRAGMA cache_size = -32768; " + begin
		defer func() { _, _ = t.conn.ExecContext(uninterrupted, "PRAGMA cache_size = -2000") }()
	}
	if _, err := t.conn.ExecContext(uninterrupted, begin); err != nil {
		return err
	}
	t.prepared = map[string]*sql.Stmt{}
	committed := false
	defer func() {
		for _, stmt := range t.prepared {
			stmt.Close()
		}
		if !committed {
			// This fails only if SQLite has rolled back already.
			_, _ = t.conn.ExecContext(uninterrupted, "ROLLBACK")
		}
	}()
	fn(t)
	if !t.event(Event{Kind: "commit"}) {
		return t.err
	}
	if _, err := t.conn.ExecContext(uninterrupted, "COMMIT"); err != nil {
		return err
	}
	committed = true
	if t.hook != nil {
		return t.hook(Event{Kind: "committed"})
	}
	return nil
}

// fail records err, if it is the first. It reports whether all is well.
func (t *txn) fail(err error) bool {
	if t.err == nil {
		t.err = err
	}
	return t.err == nil
}

func (t *txn) ok() bool { return t.fail(t.ctx.Err()) }

func (t *txn) event(e Event) bool { return t.ok() && (t.hook == nil || t.fail(t.hook(e))) }

func (t *txn) prepare(query string, args []any) *sql.Stmt {
	if !t.event(Event{Kind: "sql", SQL: query, Args: args}) {
		return nil
	}
	t.work.Statements++
	if t.prepared[query] == nil {
		stmt, err := t.conn.PrepareContext(uninterrupted, query)
		if !t.fail(err) {
			return nil
		}
		t.prepared[query] = stmt
	}
	return t.prepared[query]
}

// exec returns the number of rows changed.
func (t *txn) exec(query string, args ...any) int64 {
	stmt := t.prepare(query, args)
	if stmt == nil {
		return 0
	}
	result, err := stmt.ExecContext(uninterrupted, args...)
	if !t.fail(err) {
		return 0
	}
	n, err := result.RowsAffected()
	t.fail(err)
	t.work.Rows += n
	return n
}

// script runs several statements, which take no arguments.
func (t *txn) script(statements string) {
	if t.ok() {
		_, err := t.conn.ExecContext(uninterrupted, statements)
		t.fail(err)
	}
}

// into lists the destinations of a row's columns.
type into []any

// each scans every row into dest, and calls fn after each.
func (t *txn) each(dest into, fn func(), query string, args ...any) {
	stmt := t.prepare(query, args)
	if stmt == nil {
		return
	}
	rows, err := stmt.QueryContext(uninterrupted, args...)
	if !t.fail(err) {
		return
	}
	defer rows.Close()
	for rows.Next() && t.fail(rows.Scan(dest...)) {
		t.work.Rows++
		fn()
	}
	t.fail(rows.Err())
}

// get scans a query's one row, and reports whether there was one.
func (t *txn) get(dest into, query string, args ...any) (found bool) {
	t.each(dest, func() { found = true }, query, args...)
	return found
}

// texts returns the one column of a query.
func (t *txn) texts(query string, args ...any) (all []string) {
	var s string
	t.each(into{&s}, func() { all = append(all, s) }, query, args...)
	return all
}

func (t *txn) marshal(v any) string {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	t.fail(e.Encode(v))
	return strings.TrimSuffix(b.String(), "\n")
}

// list returns texts as the argument of json_each.
func (t *txn) list(texts []string) string { return t.marshal(append([]string{}, texts...)) }

func (t *txn) unmarshal(text string, v any) { t.fail(json.Unmarshal([]byte(text), v)) }

// nullable stores an empty string as null.
func nullable(s string) any {
	if s == "" {
		return nil
	}
	return s
}

// state is the one row of the table of that name.
type state struct {
	cursor, seen, generation, generatedAt    int64
	tipSince, pausedUntil                    int64
	chainTip, cursorAdvancedAt, replayCursor *int64
	scanVersion                              int
	behind, migrating, otherChain            bool
	imported, witness                        string
}

// scanVersion is the upstream schema whose rules a completed scan follows.
const scanVersion = 10

func (t *txn) state() (s state) {
	t.get(into{&s.cursor, &s.chainTip, &s.cursorAdvancedAt, &s.behind, &s.scanVersion, &s.replayCursor, &s.seen, &s.generation, &s.generatedAt, &s.imported, &s.migrating,
		&s.tipSince, &s.otherChain, &s.pausedUntil, &s.witness},
		`SELECT cursor, chain_tip, cursor_advanced_at, behind, scan_version, replay_cursor, seen, generation, generated_at, imported, migrating,
			tip_since, other_chain, paused_until, witness FROM state`)
	return s
}

func (t *txn) saveState(s state) {
	t.exec(`UPDATE state SET cursor = ?, chain_tip = ?, cursor_advanced_at = ?, behind = ?, scan_version = ?, replay_cursor = ?,
		seen = ?, generation = ?, generated_at = ?, imported = ?, migrating = ?, tip_since = ?, other_chain = ?, paused_until = ?, witness = ?`,
		s.cursor, s.chainTip, s.cursorAdvancedAt, s.behind, s.scanVersion, s.replayCursor, s.seen, s.generation, s.generatedAt, s.imported, s.migrating,
		s.tipSince, s.otherChain, s.pausedUntil, s.witness)
}

// position returns the transaction after which scanning goes on.
func (s state) position() int64 {
	if s.replayCursor != nil {
		return *s.replayCursor
	}
	return s.cursor
}
