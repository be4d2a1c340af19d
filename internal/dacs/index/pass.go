package index

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// Result describes a completed pass.
type Result struct {
	Cursor    int64 // the highest transaction ever scanned
	ScannedTo int64 // the same, except during a replay
	Tip       int64
	Behind    bool // the pass stopped at Config.MaxTxs, and the next goes on
	Reset     bool // the chain was found to have been reset

	Txs              int // in the window, those read again included
	Observed, Failed int // locators that the scan read, and could not
	Sellers          int

	OmittedSellers, OmittedBindings, OmittedDeals int

	Work Work
}

// pass holds the state of one. Only the goroutine that runs it may touch t,
// state and result.
type pass struct {
	reader
	ctx    context.Context
	node   *node.Client
	txnMu  sync.Mutex // guards t while inOrder runs
	cfg    *Config
	t      *txn
	now    int64
	state  state
	result Result
	seq    int64 // the last position given out in the revocation queue
}

// Pass scans the chain once and rebuilds the catalog. It first waits for any
// other pass on this directory. If it fails, the cursor and the catalog stay as
// they were.
func (ix *Indexer) Pass(ctx context.Context) (r Result, err error) {
	if ix.node == nil {
		return Result{}, ErrNoNode
	}
	var took time.Duration
	err = ix.exclusively(ctx, func(ctx context.Context) (err error) {
		started := ix.cfg.Now()
		p := &pass{ctx: ctx, node: ix.node, cfg: &ix.cfg, now: started.UnixMilli()}
		p.source = p
		err = ix.runPass(p)
		p.result.Work.add(p.work)
		r, took = p.result, ix.cfg.Now().Sub(started)
		return err
	})

	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.totals.Work.add(r.Work)
	if err != nil {
		ix.totals.Failed++
		return Result{}, err
	}
	ix.totals.Completed++
	ix.totals.LastDuration = took
	return r, nil
}

const keptRuns = 1000

func (ix *Indexer) runPass(p *pass) error {
	if err := ix.migrate(p.ctx); err != nil {
		return err
	}
	var registrations []string
	if err := view(p.ctx, ix.registry, func(t *txn) { registrations = t.texts(`SELECT json FROM registrations ORDER BY position`) }); err != nil {
		return err
	}

	var run int64
	err := ix.update(p.ctx, ix.index, &p.result.Work, func(t *txn) {
		p.state = t.state()
		// We hold the lock, so a run that is still marked as running has died.
		t.exec(`UPDATE scan_runs SET status = 'failed', error = 'interrupted' WHERE id = (SELECT max(id) FROM scan_runs) AND status = 'running'`)
		t.get(into{&run}, `INSERT INTO scan_runs (started_at, from_tx, status) VALUES (?, ?, 'running') RETURNING id`, p.now, p.since())
		t.exec(`DELETE FROM scan_runs WHERE id <= ?`, run-keptRuns)
	})
	if err == nil {
		err = ix.update(p.ctx, ix.index, &p.result.Work, func(t *txn) {
			p.t = t
			p.run(run, registrations)
		})
	}
	if err != nil && !errors.Is(err, ErrCrash) {
		// Should this fail too, the next pass marks the run.
		_, _ = ix.index.Exec(`UPDATE scan_runs SET status = 'failed', finished_at = ?, error = ? WHERE id = ? AND status = 'running'`,
			ix.cfg.Now().UnixMilli(), err.Error(), run)
	}
	return err
}

func (p *pass) run(id int64, registrations []string) {
	s, r := &p.state, &p.result
	p.detectReset()
	since := p.since()
	w, err := p.window()
	if !p.t.fail(err) {
		return
	}
	p.t.get(into{&p.seq}, `SELECT coalesce(max(seq), 0) FROM revocation_candidates`)
	p.scan(w.locators())

	reached := max(s.position(), w.highest())
	if reached > s.position() {
		s.cursorAdvancedAt = &p.now
	}
	s.cursor, s.chainTip, s.behind = max(s.cursor, reached), &w.tip, w.behind
	if s.replayCursor != nil && w.behind {
		// Half a replay knows less than the imported catalog, which stays.
		s.replayCursor = &reached
		p.t.get(into{&r.Sellers}, `SELECT count(*) FROM catalog_sellers`)
	} else {
		if s.replayCursor != nil {
			p.t.exec(`DELETE FROM programs WHERE locator = ''`)
		}
		p.buildCatalog(registrations)
		s.replayCursor, s.scanVersion = nil, scanVersion
	}
	p.t.saveState(*s)

	r.Cursor, r.ScannedTo, r.Tip, r.Behind, r.Txs = s.cursor, reached, w.tip, w.behind, len(w.txs)
	p.t.exec(`UPDATE scan_runs SET status = 'complete', finished_at = ?, from_tx = ?, to_tx = ?, chain_tip = ?, txs_scanned = ?,
		artifacts_observed = ?, rejected = ?, omitted_sellers = ?, omitted_bindings = ?, omitted_deals = ? WHERE id = ?`,
		p.cfg.Now().UnixMilli(), since, reached, r.Tip, r.Txs, r.Observed, r.Failed, r.OmittedSellers, r.OmittedBindings, r.OmittedDeals, id)
}

// inOrder runs fetch on the items in parallel, and apply on the results in the
// order of the items, on the caller's goroutine. It holds a bounded number of
// results, and stops early once the pass has failed. Fetch reaches the index
// through read and query; apply uses p.t, and must call neither.
func inOrder[I, R any](p *pass, items []I, fetch func(I) R, apply func(I, R)) {
	type job struct {
		item   I
		result chan R
	}
	workers := min(int(p.cfg.Parallel), len(items))
	ahead := 4 * workers
	jobs := make(chan job, ahead)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(jobs)
	for range workers {
		wg.Go(func() {
			for j := range jobs {
				j.result <- fetch(j.item)
			}
		})
	}
	var pending []job
	ok := true
	for next := 0; ok && (next < len(items) || len(pending) > 0); pending = pending[1:] {
		for ; next < len(items) && len(pending) < ahead; next++ {
			j := job{items[next], make(chan R, 1)}
			pending = append(pending, j)
			jobs <- j
		}
		result := <-pending[0].result
		p.query(func(t *txn) {
			apply(pending[0].item, result)
			ok = t.ok()
		})
	}
}
