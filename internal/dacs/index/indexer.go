// Package index is the DACS indexer: it scans a Demos node, verifies what
// it finds, and keeps a catalog in SQLite.
//
// Call Open, then Pass or Run, and read with Catalog, DealOwners and Status.
//
// A pass is one transaction, so readers never see half of one and an
// interrupted pass leaves only its row in scan_runs. It has two halves. The
// scan records facts about locators, in tables whose content does not depend on
// how history is cut into passes. The catalog is then derived from those tables
// and from fresh reads; of the last catalog it keeps only entries that the node
// cannot confirm for now. Reads run in parallel, but their results are applied
// in a fixed order by the one goroutine that owns the transaction.
package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// ErrNoNode is the error of whatever needs the node when Config.RPC is empty.
var ErrNoNode = errors.New("no node address is configured")

// Indexer is safe for concurrent use, and several processes may share its
// directory.
type Indexer struct {
	cfg   Config
	node  *node.Client // nil without Config.RPC
	index *sql.DB
	// Registrations have a file of their own, so that Register never waits for
	// the long transaction of a pass.
	registry *sql.DB

	life   context.Context // ends at Close
	cancel context.CancelFunc
	turn   chan struct{} // held with the lock file, by one pass or import

	mu     sync.Mutex // guards flight and totals
	flight *flight
	totals Totals

	candidates candidateTally

	catalogMu sync.Mutex
	catalog   *Catalog // the last one loaded
}

// Totals sums the passes of this process.
type Totals struct {
	Completed, Failed int64
	LastDuration      time.Duration
	Work              Work
}

// Open opens or creates the indexer's directory. It does not contact the node.
func Open(cfg Config) (_ *Indexer, err error) {
	if cfg.Dir == "" {
		return nil, errors.New("no data directory is configured")
	}
	if cfg.MaxTxs < 1 || cfg.Parallel < 1 || cfg.PageSize < 1 || cfg.ResetThreshold < 1 || cfg.Interval <= 0 || cfg.ReplayDepth < 0 || cfg.FinalityDepth < 0 {
		return nil, errors.New("a scan setting is out of range")
	}
	ix := &Indexer{cfg: cfg, turn: make(chan struct{}, 1)}
	if cfg.RPC != "" {
		if ix.node, err = node.New(cfg.RPC, cfg.Transport); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(cfg.Dir, 0o755); err != nil {
		return nil, err
	}
	creating := flock.New(filepath.Join(cfg.Dir, "open.lock"))
	if err := creating.Lock(); err != nil {
		return nil, err
	}
	defer creating.Close()
	if ix.index, err = indexFormat.open(cfg.Dir); err != nil {
		return nil, err
	}
	if ix.registry, err = registryFormat.open(cfg.Dir); err != nil {
		ix.index.Close()
		return nil, err
	}
	ix.life, ix.cancel = context.WithCancel(context.Background())
	return ix, nil
}

// Close interrupts a running pass, waits for it and closes the databases.
func (ix *Indexer) Close() error {
	ix.cancel()
	ix.turn <- struct{}{}
	defer func() { <-ix.turn }()
	if ix.node != nil {
		ix.node.Close()
	}
	return errors.Join(ix.index.Close(), ix.registry.Close())
}

// Now reads the indexer's clock.
func (ix *Indexer) Now() time.Time { return ix.cfg.Now() }

// Totals returns the sums so far.
func (ix *Indexer) Totals() Totals {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	return ix.totals
}

// exclusively runs fn while no other pass or import does, in any process. The
// system releases the lock of a process that dies.
func (ix *Indexer) exclusively(ctx context.Context, fn func(context.Context) error) error {
	if ix.life.Err() != nil {
		return errors.New("the indexer is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ix.life, cancel)()
	select {
	case ix.turn <- struct{}{}:
		defer func() { <-ix.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	lock := flock.New(filepath.Join(ix.cfg.Dir, "pass.lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for the pass lock: %w", err)
	}
	return fn(ctx)
}

// flight is a pass that callers of Refresh share.
type flight struct {
	done   chan struct{}
	result Result
	err    error
}

// Refresh runs a pass, or joins the one that another Refresh is running.
func (ix *Indexer) Refresh(ctx context.Context) (r Result, joined bool, err error) {
	ix.mu.Lock()
	if f := ix.flight; f != nil {
		ix.mu.Unlock()
		select {
		case <-f.done:
			return f.result, true, f.err
		case <-ctx.Done():
			return Result{}, true, ctx.Err()
		}
	}
	f := &flight{done: make(chan struct{}), err: errors.New("the pass panicked")}
	ix.flight = f
	ix.mu.Unlock()
	defer func() {
		ix.mu.Lock()
		ix.flight = nil
		ix.mu.Unlock()
		close(f.done)
	}()
	f.result, f.err = ix.Pass(ctx)
	return f.result, false, f.err
}

// Run makes a pass now and after each interval, until ctx ends or the indexer
// is closed, and reports each. A scan that stopped at its limit goes on at once.
func (ix *Indexer) Run(ctx context.Context, report func(Result, error)) {
	for {
		r, _, err := ix.Refresh(ctx)
		if ctx.Err() != nil || ix.life.Err() != nil {
			return
		}
		if report(r, err); err == nil && r.Behind {
			continue
		}
		select {
		case <-time.After(ix.cfg.Interval):
		case <-ctx.Done():
			return
		case <-ix.life.Done():
			return
		}
	}
}

// LogTo returns a report function for Run that writes one line for each pass.
func LogTo(log *slog.Logger) func(Result, error) {
	return func(r Result, err error) {
		if err != nil {
			log.Error("pass failed", "error", err)
			return
		}
		if r.Reset {
			log.Warn("the chain was reset, so the index was emptied")
		}
		log.Info("pass complete", "scannedTo", r.ScannedTo, "tip", r.Tip, "more", r.Behind,
			"transactions", r.Txs, "read", r.Observed, "unreadable", r.Failed, "sellers", r.Sellers)
		if r.OmittedSellers+r.OmittedBindings > 0 {
			log.Warn("invalid parts of registrations were left out", "registrations", r.OmittedSellers, "bindings", r.OmittedBindings)
		}
	}
}
