// Package impl is the signed directory for a program to embed: records on disk,
// under the rules of SPEC.md, with no networking. Package relay serves one.
//
// Call [Open], and in the end [Directory.Close]. In between, a Directory is
// safe for concurrent use, and promises that
//
//   - a record is synced before it is acknowledged or shown to any reader;
//   - every call takes effect at one instant, and a publish at two: its rate
//     limit, and then its storing;
//   - a reader that follows its cursors misses no record that is still held.
//
// Every error of a Directory's methods is a [*wire.Refusal], whose status says
// what to do next. Behind [wire.Unavailable] it wraps the cause, such as
// [ErrClosed], [ErrNoSpace] or the context's error.
package impl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
)

// Errors to test for with [errors.Is].
var (
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the directory is closed")
	// ErrLocked means that the data folder is open elsewhere. Stop that
	// process, or use another folder.
	ErrLocked = store.ErrLocked
	// ErrFormat means that a newer release, or another program, wrote the data
	// folder. It was left as it is.
	ErrFormat = store.ErrFormat
	// ErrNoSpace means that the disk is nearly full. An open directory goes on
	// serving reads, and takes records again as soon as there is room.
	ErrNoSpace = store.ErrNoSpace
)

// An Option changes how [Open] sets up a Directory.
type Option func(*tuning.Options)

// WithClock replaces [time.Now]. The function must be quick, and safe to call
// from any goroutine.
func WithClock(now func() time.Time) Option { return func(o *tuning.Options) { o.Clock = now } }

// WithLogger replaces [slog.Default]. Only faults of the store and the clock,
// deletions for a change of settings or policy, and the state of the reserve are
// logged. Clients can cause two lines a minute at most.
func WithLogger(log *slog.Logger) Option { return func(o *tuning.Options) { o.Logger = log } }

// WithAllowDeletion lets [Open] delete the live records that a lower TTL or cap
// than the folder's last excludes. Without it, Open fails with [ErrWouldDelete].
func WithAllowDeletion() Option { return func(o *tuning.Options) { o.AllowDeletion = true } }

// WithMaxSources sets how many sources the rate limiter tracks, 65,536 by
// default. While it is full, all other sources share one quota.
func WithMaxSources(n int64) Option { return func(o *tuning.Options) { o.MaxSources = max(n, 1) } }

// WithMaxPageBytes sets the total of payloads at which a page of a list ends
// early: 1 MiB by default, and 65,536 at least.
func WithMaxPageBytes(n int64) Option {
	return func(o *tuning.Options) { o.MaxPageBytes = max(n, wire.MaxPayloadBytes) }
}

// A Directory is one relay's records.
//
// Signatures are checked by callers and verifiers, in parallel. One writer then
// decides a batch of records against an overlay of the index, commits it with no
// lock held, and only then applies it to what readers see (writer.go).
type Directory struct {
	options tuning.Options
	rules   rules
	policy  atomic.Pointer[policy] // while enabled, only the writer changes it
	store   store.Store
	epochs  epochs
	clock   clock
	limiter *gate.Limiter
	totals  totals
	recent  recent
	lobby   lobby

	submitted   atomic.Int64    // records that are not yet answered
	tasks       chan *task      // to the writer, which keeps their order
	unverified  chan *task      // to the verifiers
	reclaimSoon chan struct{}   // wakes the reclaimer
	closing     context.Context // done once Close is called
	stop        context.CancelFunc
	running     sync.WaitGroup // goroutines, and views not yet released
	close       func() error

	mu           sync.RWMutex  // guards the fields below; never held during I/O
	index        index         // what is synced, by author and by age
	feed         feed          // the same, by position
	graces       index         // the places of deleted records (grace.go)
	view         *view         // the store as of feed; nil once closed
	flight       *batch        // decided but not yet synced, or nil
	fault        error         // why records cannot be stored now, or nil
	commitFailed bool          // the last one did
	damaged      []*entry      // or blocked: dropped from index and feed, and still to be deleted
	changed      chan struct{} // closed, and replaced, when a reader should look again
	marks        bookmarks

	// Each of these belongs to one goroutine.
	horizon       horizon           // the writer
	unsaved       map[string][]byte // the writer: named values that the next commit must have
	unscrubbed    []wire.PublicKey  // the writer: blocked authors whom the store is yet to scrub
	reserveLog    reserveLog        // the writer
	unreclaimed   int               // the writer: payload bytes since it woke the reclaimer
	wasHiding     bool              // the sweeper: a record was hidden at its last round
	reclaimFailed bool              // the reclaimer: its last round failed, and said so
}

// Open opens the directory in the folder dir, creating it if need be. Start
// from [wire.DefaultSettings], and set Enabled. If a lower TTL or cap than the
// folder last had would delete live records, Open fails with [ErrWouldDelete].
func Open(dir string, settings wire.Settings, opts ...Option) (*Directory, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	d := &Directory{
		options: tuning.Options{
			Clock:         time.Now,
			Logger:        slog.Default(),
			Policy:        wire.DefaultPolicy(settings),
			MaxSources:    65536,
			MaxPageBytes:  1 << 20,
			OpenStore:     store.Open,
			Verify:        wire.Verify,
			SweepInterval: time.Second,
			ClockPatience: time.Hour,
		},
		rules:       rules{settings},
		tasks:       make(chan *task, 4*store.MaxPuts),
		unverified:  make(chan *task, 4*store.MaxPuts),
		reclaimSoon: make(chan struct{}, 1),
		index:       newIndex(),
		graces:      newIndex(),
		changed:     make(chan struct{}),
	}
	for _, opt := range opts {
		opt(&d.options)
	}
	if err := d.options.Policy.Validate(settings); err != nil {
		return nil, err
	}
	d.policy.Store(newPolicy(d.options.Policy))
	d.options.Policy = wire.Policy{} // Its lists may be long, and are the caller's.
	d.clock.init(d.options.Clock, d.options.Logger)
	d.horizon = horizon{patience: d.options.ClockPatience, log: d.options.Logger}
	d.totals.init()
	d.limiter = gate.NewLimiter(settings.PublishRatePerMinute, 60, d.options.MaxSources)

	var err error
	if d.store, err = d.options.OpenStore(dir, d.options.Logger); err == nil {
		if err = d.start(); err != nil {
			_ = d.store.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}

	d.closing, d.stop = context.WithCancel(context.Background())
	d.close = sync.OnceValue(d.shutDown)
	d.running.Go(d.write)
	for range runtime.GOMAXPROCS(0) {
		d.running.Go(d.verifyQueued)
	}
	if settings.Enabled && d.options.SweepInterval > 0 {
		d.running.Go(func() { d.every(nil, d.sweepInBackground) })
		d.running.Go(func() { d.every(d.reclaimSoon, d.reclaim) })
	}
	return d, nil
}

// Settings returns the settings that the directory was opened with.
func (d *Directory) Settings() wire.Settings { return d.rules.Settings }

// Close ends calls in progress with [ErrClosed] and releases the data folder.
// It may be called more than once.
func (d *Directory) Close() error { return d.close() }

func (d *Directory) shutDown() error {
	d.stop()
	d.mu.Lock()
	last := d.view
	d.view = nil
	d.mu.Unlock()
	last.release()
	d.running.Wait()
	return d.store.Close()
}

// ready is the first check of every call (PUB-1, READ-1).
func (d *Directory) ready(ctx context.Context) error {
	switch {
	case d.closing.Err() != nil:
		return unavailable(ErrClosed)
	case ctx.Err() != nil:
		return unavailable(ctx.Err())
	case !d.rules.Enabled:
		return wire.Result{Status: wire.Disabled, Message: "the directory is not enabled on this relay"}.Err()
	}
	return nil
}

// await returns once event is closed, or with the reason to stop waiting.
func (d *Directory) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	default:
	}
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return unavailable(ctx.Err())
	case <-d.closing.Done():
		return unavailable(ErrClosed)
	}
}

func unavailable(cause error) error {
	r := wire.Result{Status: wire.Unavailable, Message: "the relay's storage failed; try again later"}
	switch {
	case errors.Is(cause, ErrClosed):
		r.Message = "the relay is shutting down; try again later"
	case errors.Is(cause, ErrNoSpace):
		r.Message = "the relay is out of disk space; try again later"
	case errors.Is(cause, context.Canceled), errors.Is(cause, context.DeadlineExceeded):
		r.Message = "the call ended before its outcome was known"
	}
	return &wire.Refusal{Result: r, Cause: cause}
}
