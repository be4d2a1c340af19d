package index

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// Result describes a pass.
type Result struct {
	Cursor    int64 // the highest transaction ever scanned
	ScannedTo int64 // the same, except during a replay
	Tip       int64
	Behind    bool // the pass stopped at Config.MaxTxs, and the next goes on
	Reset     bool // the chain was found to have been reset

	Txs              int // in the window, those read again included
	Observed, Failed int // locators that the scan read, and could not
	// Unanswered counts the programs that the node has failed to serve, in this
	// pass or before, and that later passes ask for again.
	Unanswered int
	Sellers    int

	OmittedSellers, OmittedBindings, OmittedDeals int

	Work Work
}

// pass holds the state of one. Only the goroutine that runs it may touch state,
// result and fault.
type pass struct {
	reader
	ctx      context.Context
	node     *node.Client
	registry *sql.DB
	cfg      *Config
	now      int64
	state    state
	result   Result
	seq      int64 // the last position given out in the revocation queue
	fault    error // of the node, which cut the pass short

	txnMu sync.Mutex // guards t and memory while inOrder runs
	t     *txn
	memory
}

// persist tries up to three times, with a pause between.
func (p *pass) persist(try func() (again bool)) {
	for n := time.Duration(1); try() && n < 3 && p.ctx.Err() == nil; n++ {
		p.cfg.Sleep(n * 100 * time.Millisecond)
	}
}

// Pass scans the chain once and rebuilds the catalog. It first waits for any
// other pass on this directory. If the node fails it, what was read until then is
// kept, and the next pass goes on from there. Any other failure changes nothing.
func (ix *Indexer) Pass(ctx context.Context) (r Result, err error) {
	if ix.node == nil {
		return Result{}, ErrNoNode
	}
	var took time.Duration
	var began bool
	err = ix.exclusively(ctx, func(ctx context.Context) (err error) {
		began = true
		started := ix.cfg.Now()
		p := &pass{ctx: ctx, node: ix.node, registry: ix.registry, cfg: &ix.cfg, now: started.UnixMilli()}
		p.source, p.memory = p, memory{cited: map[string]bool{}, fetches: map[string]func(){}}
		err = ix.runPass(p)
		p.result.Work.add(p.work)
		r, took = p.result, ix.cfg.Now().Sub(started)
		return err
	})
	if !began && ctx.Err() == nil {
		ix.unrecorded.Store(true)
	}

	ix.visitors.forget()
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.totals.Work.add(r.Work)
	if err != nil {
		ix.totals.Failed++
		return r, err
	}
	ix.totals.Completed++
	ix.totals.LastDuration = took
	return r, nil
}

const keptRuns = 1000

func (ix *Indexer) runPass(p *pass) error {
	if err := ix.migrate(p.ctx); err != nil {
		ix.unrecorded.Store(true)
		return err
	}

	var run int64
	err := ix.update(p.ctx, ix.index, &p.result.Work, func(t *txn) {
		p.state = t.state()
		// We hold the lock, so a run that is still marked as running has died.
		t.exec(`UPDATE scan_runs SET status = 'failed', error = 'interrupted' WHERE id = (SELECT max(id) FROM scan_runs) AND status = 'running'`)
		t.get(into{&run}, `INSERT INTO scan_runs (started_at, from_tx, status) VALUES (?, ?, 'running') RETURNING id`, p.now, max(0, p.state.position()-p.cfg.ReplayDepth))
		t.exec(`DELETE FROM scan_runs WHERE id <= ?`, run-keptRuns)
	})
	if err == nil {
		err = ix.update(p.ctx, ix.index, &p.result.Work, func(t *txn) {
			p.t = t
			p.run(run)
		})
	}
	var unrecorded error
	if err != nil && !errors.Is(err, ErrCrash) {
		// Should this fail too, as on a full disk, the next pass marks the run.
		_, unrecorded = ix.index.Exec(`UPDATE scan_runs SET status = 'failed', finished_at = ?, error = ? WHERE id = ? AND status = 'running'`,
			ix.cfg.Now().UnixMilli(), err.Error(), run)
	}
	ix.unrecorded.Store(unrecorded != nil || run == 0)
	return cmp.Or(err, ix.checkFiles(), p.fault)
}

func (p *pass) run(id int64) {
	s, r := &p.state, &p.result
	p.node.PauseUntil(time.UnixMilli(s.pausedUntil))
	if pause := p.node.Pause(); 0 < pause && pause <= node.DefaultPause {
		p.cfg.Sleep(pause)
	}
	var w window
	w, p.fault = p.takeWindow()
	if w.usable(p.fault) {
		w.behind = w.behind || p.fault != nil
		p.learn(w)
	}
	s.pausedUntil = 0
	if pause := p.node.Pause(); pause > 0 {
		s.pausedUntil = p.cfg.Now().Add(pause).UnixMilli()
	}
	if errors.Is(p.fault, node.ErrThrottled) && s.pausedUntil > 0 {
		p.fault = fmt.Errorf("%w: no request goes out until %s", p.fault, time.UnixMilli(s.pausedUntil).UTC().Format(time.RFC3339))
	}
	p.t.saveState(*s)

	status, failure := "complete", any(nil)
	if p.fault != nil {
		status, failure = "failed", p.fault.Error()
	}
	r.Cursor, r.ScannedTo = s.cursor, s.position()
	p.t.exec(`UPDATE scan_runs SET status = ?, error = ?, cause = ?, finished_at = ?, from_tx = ?, to_tx = ?, chain_tip = ?, txs_scanned = ?,
		artifacts_observed = ?, rejected = ?, omitted_sellers = ?, omitted_bindings = ?, omitted_deals = ? WHERE id = ?`,
		status, failure, causeOf(p.fault), p.cfg.Now().UnixMilli(), max(0, w.from-p.cfg.ReplayDepth), r.ScannedTo, s.chainTip, r.Txs,
		r.Observed, r.Failed, r.OmittedSellers, r.OmittedBindings, r.OmittedDeals, id)
}

// learn reads what a window mentions, and builds the catalog.
func (p *pass) learn(w window) {
	s, r := &p.state, &p.result
	r.Tip, r.Behind, r.Txs = w.tip, w.behind, len(w.txs)
	p.t.get(into{&p.seq}, `SELECT coalesce(max(seq), 0) FROM revocation_candidates`)
	p.advance(w)
	p.t.dropRegisteredBindings()
	p.scan(w)
	pl, declared := p.planRegistered()
	p.unread = p.t.unanswered() > 0

	if s.replayCursor != nil && (w.behind || p.fault != nil) {
		// Half a replay knows less than the catalog from before it, which stays.
		p.t.get(into{&r.Sellers}, `SELECT count(*) FROM catalog_sellers`)
	} else {
		if s.replayCursor != nil {
			p.t.exec(`DELETE FROM programs WHERE locator = ''`)
		}
		p.buildCatalog(pl, declared)
		p.noteCited()
		s.cursor, s.replayCursor, s.scanVersion = w.to, nil, scanVersion
		if p.fault == nil {
			s.generatedAt = p.cfg.Now().UnixMilli()
		}
	}
	r.Unanswered = p.t.unanswered()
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
