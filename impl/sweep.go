package impl

import (
	"context"
	"errors"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
)

// Sweep deletes the expired records now. It changes no answer, and a background
// sweep does the same every second, so only a program with a clock of its own
// has reason to call it.
func (d *Directory) Sweep(ctx context.Context) error {
	for removed := true; removed; {
		var some bool
		if err := d.do(ctx, func(b *batch) {
			d.sweep(b)
			some = len(b.removed) > 0
		}); err != nil {
			return err
		}
		removed = some
	}
	return nil
}

// sweep fills b with damaged and expired entries.
func (d *Directory) sweep(b *batch) {
	n := min(len(d.damaged), store.MaxBatch)
	for _, e := range d.damaged[:n] {
		b.removed = append(b.removed, removal{e, damage})
	}
	d.damaged = d.damaged[n:]

	for e := d.index.oldest(); e != nil && d.rules.expired(b.now, e.Timestamp) && len(b.removed) < store.MaxBatch; e = d.index.oldest() {
		d.remove(b, e, expiry)
	}
	// The store cannot reclaim what the commit under the current view deleted,
	// so an empty commit follows the last deletion.
	if d.viewPinsGarbage && b.meta == nil {
		b.meta = map[string][]byte{}
	}
}

// every runs work at each interval, until the directory closes.
func (d *Directory) every(work func()) {
	ticker := time.NewTicker(d.options.SweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-d.closing.Done():
			return
		}
	}
}

func (d *Directory) sweepInBackground() {
	// A failure is already logged, and the next sweep tries the commit again.
	_ = d.Sweep(d.closing)
	room := d.store.Room()

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flight == nil {
		d.setFaultLocked(room)
	}
	// A hidden record becomes visible with no commit to wake its subscribers.
	newest := d.index.newest()
	hiding := newest != nil && d.rules.ahead(d.clock.now(), newest.Timestamp)
	if hiding || d.wasHiding {
		d.wake()
	}
	d.wasHiding = hiding
}

func (d *Directory) reclaim() {
	var err error
	for more := true; more && d.closing.Err() == nil; {
		more, err = d.store.Reclaim()
	}
	failed := err != nil && !errors.Is(err, ErrNoSpace)
	if failed && !d.reclaimFailed {
		d.options.Logger.Warn("disk space could not be reclaimed", "error", err)
	}
	d.reclaimFailed = failed
}
