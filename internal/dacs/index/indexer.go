// Package index is the DACS indexer: it scans a Demos node, verifies what
// it finds, and keeps a catalog in SQLite.
//
// Call Open, then Pass or Run, and read with Catalog, DealOwners and Status.
//
// A pass is one transaction, so readers never see half of one and an
// interrupted pass leaves only its row in scan_runs. It has two halves. The
// scan records the node's word on each program, and an outage records nothing.
// The catalog is then derived from those records alone. Reads run in parallel,
// but their results are applied in a fixed order.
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
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/singleflight"

	"github.com/signeddir/signeddir/internal/backoff"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/gate"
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

	files    map[string]os.FileInfo // the two databases, as they were opened
	flights  singleflight.Group
	nextPass atomic.Int64 // when Run starts one, in Unix milliseconds
	visitors visitors
	// unrecorded says that the last pass failed and could not write that down.
	unrecorded atomic.Bool

	mu     sync.Mutex // guards totals
	totals Totals

	tally tally

	catalogMu sync.Mutex              // held while one is loaded
	catalog   atomic.Pointer[Catalog] // the last one loaded
	fullText  fullText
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
	if cfg.MaxTxs < 1 || cfg.Parallel < 1 || cfg.PageSize < 2 || cfg.Interval <= 0 || cfg.ReplayDepth < 0 || cfg.FinalityDepth < 0 {
		return nil, errors.New("a scan setting is out of range")
	}
	ix := &Indexer{cfg: cfg, turn: make(chan struct{}, 1)}
	if cfg.RPC != "" {
		if ix.node, err = node.New(cfg.RPC, cfg.Transport); err != nil {
			return nil, err
		}
		ix.node.Now = cfg.Now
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
	ix.files = map[string]os.FileInfo{}
	for _, name := range []string{indexFormat.file, registryFormat.file} {
		path, err := filepath.Abs(filepath.Join(cfg.Dir, name))
		if err == nil {
			ix.files[path], err = os.Stat(path)
		}
		if err != nil {
			return nil, errors.Join(err, ix.index.Close(), ix.registry.Close())
		}
	}
	ix.visitors.share, ix.visitors.answers = gate.NewLimiter(visitorReads, visitorSeconds, 1), map[string]answer{}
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
	return errors.Join(ix.fullText.close(), ix.index.Close(), ix.registry.Close())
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

// Refresh runs a pass, or joins the one that another Refresh is running.
func (ix *Indexer) Refresh(ctx context.Context) (r Result, joined bool, err error) {
	var led bool
	select {
	case flight := <-ix.flights.DoChan("pass", func() (any, error) {
		led = true
		defer ix.preload(ctx)
		return ix.Pass(ctx)
	}):
		return flight.Val.(Result), !led, flight.Err
	case <-ctx.Done():
		return Result{}, false, ctx.Err()
	}
}

// Run makes a pass now and after each interval, until ctx ends or the indexer
// is closed, and reports each. It goes on sooner while there is more to read.
func (ix *Indexer) Run(ctx context.Context, report func(Result, error)) {
	var delay backoff.Delay
	for {
		r, _, err := ix.Refresh(ctx)
		if ctx.Err() != nil || ix.life.Err() != nil {
			return
		}
		wait := ix.waitAfter(r, err, &delay)
		ix.nextPass.Store(ix.cfg.Now().Add(wait).UnixMilli())
		report(r, err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		case <-ix.life.Done():
			return
		}
	}
}

// waitAfter returns the time from one pass to the next (DX-NODE-6).
func (ix *Indexer) waitAfter(r Result, err error, delay *backoff.Delay) time.Duration {
	interval := ix.cfg.Interval
	switch {
	case errors.Is(err, errOtherChain):
		return min(interval, time.Minute) // A second sighting empties the index.
	case errors.Is(err, node.ErrThrottled):
		return max(ix.node.Pause(), delay.Next(time.Second, interval))
	case err != nil:
		return delay.Next(2*time.Second, interval)
	case r.Behind:
		*delay = 0
		return 0
	case r.Unanswered > 0 && time.Duration(*delay) < interval:
		return delay.Next(20*time.Second, interval)
	case r.Unanswered == 0:
		*delay = 0
	}
	return interval
}

// ErrDirectoryGone means that SQLite goes on writing to files that have no name.
var ErrDirectoryGone = errors.New("the data directory was deleted or replaced while in use: start the indexer again")

func (ix *Indexer) checkFiles() error {
	for path, opened := range ix.files {
		if found, err := os.Stat(path); err != nil || !os.SameFile(found, opened) {
			return ErrDirectoryGone
		}
	}
	return nil
}

// LogTo returns a report function for Run that writes one line for each pass.
func LogTo(log *slog.Logger) func(Result, error) {
	return func(r Result, err error) {
		if err != nil {
			log.Error("pass failed", "error", err)
			return
		}
		if r.Reset {
			log.Warn("the node shows another chain, so the index was emptied")
		}
		log.Info("pass complete", "scannedTo", r.ScannedTo, "tip", r.Tip, "more", r.Behind,
			"transactions", r.Txs, "read", r.Observed, "unreadable", r.Failed, "sellers", r.Sellers)
		if r.Unanswered > 0 {
			log.Warn("the node has not served some programs, which will be asked for again; the status page names them", "programs", r.Unanswered)
		}
		if r.OmittedSellers+r.OmittedBindings > 0 {
			log.Warn("invalid parts of registrations were left out", "registrations", r.OmittedSellers, "bindings", r.OmittedBindings)
		}
	}
}
