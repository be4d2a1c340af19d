package impl

import (
	"context"
	"maps"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// A task is work for the writer: a record to judge, or a chore.
type task struct {
	record     wire.Record
	digest     wire.Digest
	replicated bool
	verified   chan struct{} // closed once digest and forged are set; nil if they already are
	forged     bool          // and so already answered

	// chore, if not nil, runs in a batch of its own, with Directory.mu held.
	chore func(*batch)

	done   chan struct{} // closed once result or err is set; nil if one already is
	result wire.Result
	err    error
}

// A batch is the changes that one commit makes. They enter the index when they
// are decided, and the feed when they are synced.
type batch struct {
	now     int64
	era     int64       // of the clock
	puts    []store.Put // at the positions that follow the feed's head
	added   []*entry
	removed []removal
	uses    uint64 // the index's count of uses after deciding
	meta    map[string][]byte
	failed  bool       // a commit of it has failed
	marks   *bookmarks // replace the directory's, if not nil
}

type removal struct {
	*entry
	why cause
}

// A cause is why a record was removed.
type cause int

const (
	superseded cause = iota // by its own author
	capacity
	expiry
	damage
)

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
	if err := d.ready(ctx); err != nil {
		return err
	}
	t := &task{chore: chore, done: make(chan struct{})}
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
	group := make([]*task, 0, store.MaxBatch)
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
		for taken := 0; next != nil && next.chore == nil && taken < store.MaxBatch; taken++ {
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

// decideAndCommit returns the time at which the group took effect.
func (d *Directory) decideAndCommit(group []*task) (now int64, err error) {
	// A commit that failed may be on disk all the same. Writing it again is the
	// one way to know, so nothing else is decided until that works.
	if d.flight != nil {
		if _, err := d.commit(d.flight); err != nil {
			return 0, err
		}
	}
	if group[0].chore == nil {
		if err := d.store.Room(); err != nil {
			d.setFault(err)
			return 0, err
		}
	}

	d.mu.Lock()
	b := &batch{now: d.clock.now()}
	b.era, _ = d.clock.era()
	for _, t := range group {
		if t.chore != nil {
			t.chore(b)
		} else {
			d.judge(b, t)
		}
	}
	if b.marks == nil && b.era != d.marks.era && len(d.marks.cursors) > 0 {
		b.setBookmarks(nil) // Void ones must not outlive the record of the later clock.
	}
	b.uses = d.index.uses
	if len(b.added) > 0 || len(b.removed) > 0 || b.meta != nil {
		d.flight = b
	}
	d.mu.Unlock()

	if d.flight == nil {
		return b.now, nil
	}
	return d.commit(b)
}

// judge is the second step of PUB-19.
func (d *Directory) judge(b *batch, t *task) {
	r := &t.record
	if !d.rules.visible(b.now, r.Timestamp) {
		t.result = d.rules.badTimestamp(b.now, r.Timestamp)
		return
	}
	result, displaced, why := d.rules.decide(b.now, &d.index, t)
	if t.result = result; result.Status != wire.Stored {
		return
	}
	if displaced != nil {
		d.remove(b, displaced, why)
	}
	e := &entry{Header: store.Header{
		Position:  d.feed.head + uint64(len(b.added)) + 1,
		Author:    r.Author,
		Timestamp: r.Timestamp,
		Digest:    t.digest,
		Size:      len(r.Payload),
	}}
	d.index.add(e)
	b.added = append(b.added, e)
	b.puts = append(b.puts, store.Put{Header: e.Header, Payload: r.Payload, Signature: r.Signature})
}

func (d *Directory) remove(b *batch, e *entry, why cause) {
	d.index.remove(e)
	b.removed = append(b.removed, removal{e, why})
}

// commit syncs b, and then shows it to readers. It returns the time of that.
func (d *Directory) commit(b *batch) (now int64, err error) {
	began := time.Now()
	if err := d.store.Commit(b.changes(d.feed.head)); err != nil {
		b.ownPayloads()
		d.setFault(err)
		return 0, err
	}
	d.totals.committed(time.Since(began), b.removed)
	d.viewPinsGarbage = len(b.removed) > 0
	next := d.newView()

	d.mu.Lock()
	now = d.clock.now()
	d.land(b)
	if d.view != nil {
		d.view, next = next, d.view
	}
	if len(b.added) > 0 { // There was room, too.
		d.setFaultLocked(nil)
	}
	d.wake()
	d.mu.Unlock()
	next.release()
	return now, nil
}

// land makes a synced batch part of the feed.
func (d *Directory) land(b *batch) {
	overtaken := d.index.uses != b.uses
	for _, e := range b.added {
		d.feed.add(e)
		if overtaken { // A get that ran during the commit came before this use.
			d.index.use(e)
		}
	}
	for _, r := range b.removed {
		d.feed.remove(r.entry)
	}
	if b.marks != nil {
		d.marks = *b.marks
	}
	d.flight = nil
}

// changes returns what the store is to write, given the feed's head before b.
func (b *batch) changes(head uint64) store.Batch {
	c := store.Batch{Puts: b.puts, Meta: map[string][]byte{}, Deletes: make([]store.Header, len(b.removed))}
	for i, r := range b.removed {
		c.Deletes[i] = r.Header
	}
	maps.Copy(c.Meta, b.meta)
	c.Meta[metaProgress] = progress{head + uint64(len(b.added)), b.now}.encode()
	return c
}

// ownPayloads copies the payloads of a batch that outlives its callers.
func (b *batch) ownPayloads() {
	for i := range b.puts {
		b.puts[i].Payload = append([]byte{}, b.puts[i].Payload...)
	}
}

// wake tells whoever waits on d.changed to look again. The caller holds d.mu.
func (d *Directory) wake() {
	close(d.changed)
	d.changed = make(chan struct{})
	d.lobby.wake()
}

func (d *Directory) setFault(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.setFaultLocked(err)
	if d.flight != nil {
		d.flight.failed = true
		d.wake()
	}
}

func (d *Directory) setFaultLocked(err error) {
	if err != nil && d.fault == nil {
		d.options.Logger.Error("records cannot be stored; reads go on", "error", err)
	} else if err == nil && d.fault != nil {
		d.options.Logger.Info("records can be stored again")
	}
	d.fault = err
}
