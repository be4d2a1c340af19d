// Package tuning is what an impl.Option sets. Users reach a few of the fields
// through impl's With functions; the project's own tests and commands write
// options for the rest.
package tuning

import (
	"errors"
	"log/slog"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// ErrUnknownPolicy is explained at [UnknownPolicy].
var ErrUnknownPolicy = errors.New("its relay had pinned, blocked or allowed authors")

// Options come to an impl.Option with their defaults filled in.
type Options struct {
	Clock         func() time.Time
	Logger        *slog.Logger
	MaxSources    int64
	MaxPageBytes  int64
	AllowDeletion bool
	Policy        wire.Policy
	Filter        func(source string, record wire.Record) error
	UnknownPolicy bool

	// OpenStore is store.Open. Replace it for a store in memory, or wrap it for
	// one that fails.
	OpenStore func(dir string, log *slog.Logger) (store.Store, error)
	// Verify is wire.Verify. Wrap it to count signature checks.
	Verify func(wire.PublicKey, wire.Digest, [64]byte) bool
	// SweepInterval is the time between rounds of background work: sweeping,
	// probing a store that failed, and reclaiming space. Zero turns them off.
	SweepInterval time.Duration
	// ClockPatience is how long a jump of the clock must last before records are
	// deleted by the new time. With zero, that is at once.
	ClockPatience time.Duration
}

// Store is an option that uses s in place of the data folder.
func Store(s store.Store) func(*Options) {
	return func(o *Options) {
		o.OpenStore = func(string, *slog.Logger) (store.Store, error) { return s, nil }
	}
}

// ManualSweep is an option for a directory that must do just what the model
// does: it has no background work, and a start deletes all that RUN-3 lets it.
func ManualSweep(o *Options) { o.SweepInterval, o.ClockPatience, o.AllowDeletion = 0, 0, true }

// UnknownPolicy is an option for a caller that does not know the folder's policy.
// It applies none, and fails with [ErrUnknownPolicy] if there were lists of authors.
func UnknownPolicy(o *Options) { o.Policy, o.UnknownPolicy = wire.Policy{}, true }
