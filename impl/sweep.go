package impl

import (
	"context"
	"errors"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
)

// Sweep deletes the expired records now, which changes no answer. A background
// sweep does the same every second, except that after a jump of the clock it
// waits an hour to see whether the new time lasts.
func (d *Directory) Sweep(ctx context.Context) error {
	return d.repeat(ctx, func(b *batch) { d.sweep(b, b.now) })
}

// repeat runs a chore until it leaves room in its batch.
func (d *Directory) repeat(ctx context.Context, chore func(*batch)) error {
	for {
		var full bool
		err := d.do(ctx, func(b *batch) {
			chore(b)
			full = b.full()
		})
		if err != nil || !full {
			return err
		}
	}
}

// sweep fills b with damaged entries, those that had expired at the time, and
// those that the policy excludes.
func (d *Directory) sweep(b *batch, at int64) {
	b.buried = d.damaged[:min(len(d.damaged), store.MaxDeletes)]
	for e := b.oldest(); e != nil && d.rules.expired(at, e.Timestamp) && !b.full(); e = b.oldest() {
		b.drop(e, expiry)
	}
	for e := range b.pinnedBefore(at - d.rules.TTLSeconds) {
		if b.full() {
			break
		}
		b.drop(e, expiry)
	}
	d.enforcePolicy(b)
	d.sweepGraces(b, at)
}

// every runs work at each interval, and whenever sooner delivers, until the
// directory closes.
func (d *Directory) every(sooner <-chan struct{}, work func()) {
	ticker := time.NewTicker(d.options.SweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-sooner:
		case <-d.closing.Done():
			return
		}
		work()
	}
}

func (d *Directory) sweepInBackground() {
	// The writer logs a failure.
	err := d.repeat(d.closing, func(b *batch) {
		d.sweep(b, b.horizon)
		if d.commitFailed { // Only a commit can show that the fault is over.
			b.mustCommit()
		}
	})
	room := d.store.Room()

	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && !d.commitFailed {
		d.setFault(room)
	}
	// A hidden record becomes visible with no commit to wake its subscribers.
	hiding := d.rules.ahead(d.clock.now(), d.index.newest())
	if hiding || d.wasHiding {
		d.wake()
	}
	d.wasHiding = hiding
}

// reclaim has the store do its upkeep.
func (d *Directory) reclaim() {
	var err error
	for worked := true; worked && d.closing.Err() == nil; {
		worked, err = d.store.Reclaim()
		if damaged, ok := errors.AsType[*store.DamageError](err); ok {
			d.quarantine(damaged.Positions)
			err = nil
		}
		if worked { // Every chore renews the view, which lets go of the old files.
			_ = d.do(d.closing, func(*batch) {})
		}
	}
	if err != nil && !d.reclaimFailed {
		d.options.Logger.Warn("the data folder could not be tidied; no record is lost, and it will be tried again", "error", err)
	}
	d.reclaimFailed = err != nil
}
