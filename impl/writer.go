package impl

import (
	"context"
	"net/netip"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A task is work for the writer: a record to judge, or a chore.
type task struct {
	record     wire.Record
	digest     wire.Digest
	replicated bool
	submitted  bool // it counts in Directory.submitted
	source     string
	address    netip.Addr    // the source's, if it is one
	screened   *policy       // the one that let it in
	pinned     bool          // its author is, when it is judged
	verified   chan struct{} // closed once digest and forged are set; nil if they already are
	forged     bool          // and so already answered

	// chore, if not nil, fills a batch of its own, with Directory.mu held. It
	// changes nothing else, since the batch may fail.
	chore func(*batch)
	// prepare, if not nil, runs just before a chore's batch is begun, under the
	// same hold of Directory.mu. What it changes stays, even if the batch fails.
	prepare func()

	done   chan struct{} // closed once result or err is set; nil if one already is
	result wire.Result
	err    error
}

// answer gives t its verdict.
func (d *Directory) answer(t *task, result wire.Result) {
	t.result = result
	d.finish(t)
}

// fail leaves t without a verdict.
func (d *Directory) fail(t *task, err error) {
	t.result, t.err = wire.ResultOf(err), err
	d.finish(t)
}

func (d *Directory) finish(t *task) {
	if t.chore == nil {
		d.totals.answered(t.result.Status, t.replicated)
	}
	if t.submitted {
		d.submitted.Add(-1)
	}
	if t.done != nil {
		close(t.done)
	}
}

// wait returns nil once t has a verdict.
func (d *Directory) wait(ctx context.Context, t *task) error {
	if t.done != nil {
		if err := d.await(ctx, t.done); err != nil {
			return err
		}
	}
	return t.err
}

// do has the writer run a chore, and commit what it changes.
func (d *Directory) do(ctx context.Context, chore func(*batch)) error {
	return d.perform(ctx, &task{chore: chore})
}

func (d *Directory) perform(ctx context.Context, t *task) error {
	if err := d.ready(ctx); err != nil {
		return err
	}
	t.done = make(chan struct{})
	d.enqueue(ctx, t)
	return d.wait(ctx, t)
}

// groupTarget is how many queued records the writer waits for, while they are
// verified, rather than commit fewer. It never waits for more to arrive. It is
// half of what one connection may have in progress, so that the other half is
// verified during the commit.
const groupTarget = 128

// write is the writer's goroutine, the only one that commits.
func (d *Directory) write() {
	var next *task
	group := make([]*task, 0, store.MaxPuts)
	for {
		if next == nil {
			select {
			case next = <-d.tasks:
			case <-d.closing.Done():
				return
			}
		}
		if next.chore != nil {
			d.run([]*task{next})
			next = nil
			continue
		}
		for taken, bytes := 0, 0; next != nil && next.chore == nil && taken < store.MaxPuts && bytes < store.MaxBatchBytes; taken++ {
			if next.verified != nil {
				if taken >= groupTarget && !closed(next.verified) {
					break
				}
				if d.await(context.Background(), next.verified) != nil {
					return
				}
			}
			if !next.forged {
				group = append(group, next)
				bytes += len(next.record.Payload)
			}
			select {
			case next = <-d.tasks:
			default:
				next = nil
			}
		}
		if len(group) > 0 {
			d.run(group)
		}
		clear(group)
		group = group[:0]
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// run decides a group of tasks, commits the outcome, and answers them all. Even
// a refusal waits for the commit, since it may rest on a record in the batch.
func (d *Directory) run(group []*task) {
	now, err := d.decideAndCommit(group)
	for _, t := range group {
		switch {
		case err != nil:
			d.fail(t, unavailable(err))
		case t.chore == nil && d.rules.expired(now, t.record.Timestamp):
			// The batch took effect at now, and only this verdict can have
			// changed since it was decided (PUB-19).
			d.answer(t, d.rules.badTimestamp(now, t.record.Timestamp))
		case t.result.Status == wire.Full: // It may rest on the batch, so its clock is that of the batch.
			t.result.Now = now
			d.finish(t)
		default:
			d.finish(t)
		}
	}
}

// decideAndCommit returns the time at which the group took effect. After an
// error, memory is as it was.
func (d *Directory) decideAndCommit(group []*task) (now int64, err error) {
	if group[0].chore == nil {
		if err := d.store.Room(); err != nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.setFault(err)
			return 0, err
		}
	}

	d.mu.Lock()
	if prepare := group[0].prepare; prepare != nil {
		prepare()
	}
	b := d.newBatch()
	b.reserve(len(group))
	for _, t := range group {
		if t.chore != nil {
			t.chore(b)
		} else {
			d.judge(b, t)
		}
	}
	if b.empty() {
		defer d.mu.Unlock()
		d.apply(b)
		if group[0].chore != nil {
			d.renewView()
		}
		return b.now, nil
	}
	d.flight = b
	d.mu.Unlock()
	return d.commit(b)
}

// judge is the second step of PUB-19.
func (d *Directory) judge(b *batch, t *task) {
	if !d.rules.visible(b.now, t.record.Timestamp) {
		t.result = d.rules.badTimestamp(b.now, t.record.Timestamp)
		return
	}
	p := d.policy.Load()
	if p != t.screened {
		if refusal, ok := p.screen(t); !ok {
			t.result = refusal
			return
		}
	}
	t.pinned = p.pinned[t.record.Author]
	result, displaced, why := d.rules.decide(b.now, &b.overlay, t)
	t.result = result
	switch {
	case result.Status != wire.Stored && result.Status != wire.Full:
		return
	case displaced != nil && why == superseded:
		b.drop(displaced, why)
		b.put(t, displaced.Charge) // POL-7
		return
	}
	c, lapsed, refusal, ok := d.rules.claim(b, p, t)
	if !ok {
		t.result = refusal
		b.overShare++
	}
	if t.result.Status != wire.Stored {
		return
	}
	if displaced != nil {
		b.drop(displaced, why)
	}
	if lapsed != nil {
		b.takeOver(lapsed)
	}
	b.put(t, c)
}

// reclaimBytes is how much is stored before the reclaimer is woken early, so
// that garbage does not grow with the speed of a flood.
const reclaimBytes = 4 << 20

// commit syncs b, and then shows it to readers. It returns the time of that.
func (d *Directory) commit(b *batch) (now int64, err error) {
	began := time.Now()
	err = d.store.Commit(b.changes())
	took := time.Since(began)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.flight, d.commitFailed = nil, err != nil
	defer d.wake()
	if err != nil {
		d.setFault(err)
		return 0, err
	}
	d.apply(b)
	d.renewView()
	d.totals.committed(took, b.removed)
	if len(b.added) > 0 { // There was room, too.
		d.setFault(nil)
	}
	for _, e := range b.added {
		d.unreclaimed += e.Size
	}
	if d.unreclaimed >= reclaimBytes || len(b.scrub) > 0 {
		d.unreclaimed = 0
		select {
		case d.reclaimSoon <- struct{}{}:
		default:
		}
	}
	return d.clock.now(), nil
}

// renewView has readers use the store as it is now. The caller holds d.mu.
func (d *Directory) renewView() {
	if old := d.view; old != nil {
		d.view = d.newView()
		old.release()
	}
}

// wake tells whoever waits on d.changed to look again. The caller holds d.mu.
func (d *Directory) wake() {
	close(d.changed)
	d.changed = make(chan struct{})
	d.lobby.wake()
}

// setFault logs a change of whether records can be stored. The caller holds d.mu.
func (d *Directory) setFault(err error) {
	if err != nil && d.fault == nil {
		d.options.Logger.Error("records cannot be stored; reads go on", "error", err)
	} else if err == nil && d.fault != nil {
		d.options.Logger.Info("records can be stored again")
	}
	d.fault = err
}
