package impl

import (
	"context"
	"errors"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// WithPolicy replaces [wire.DefaultPolicy]. [Open] deletes what is held of the
// blocked authors, with no need for [WithAllowDeletion]: listing a key is the
// order to do so. If authors who are no longer pinned would take the directory
// over its cap, Open fails with [ErrWouldDelete].
func WithPolicy(p wire.Policy) Option { return func(o *tuning.Options) { o.Policy = p } }

// WithFilter has a function of your own judge each validly signed record that
// the policy lets through, whichever route it came by. The source is the one
// given to [Directory.Publish], and is empty for a replicated record.
//
// An error refuses the record as [wire.Blocked], and its text is sent to the
// client. A peer's record that is refused is not asked for again, unless you
// call ReadAgain of package replica. If the function cannot decide now, let it
// return a [*wire.Refusal] with the status [wire.Unavailable], so that clients
// and followers try again.
//
// The function is called from many goroutines, and other records wait behind
// it, so it should be quick. It must not change or keep the payload, nor call a
// method of the Directory that writes. It has no say in what is already held.
func WithFilter(judge func(source string, record wire.Record) error) Option {
	return func(o *tuning.Options) { o.Filter = judge }
}

// Policy returns a copy of the policy in force.
func (d *Directory) Policy() wire.Policy { return clonePolicy(d.policy.Load().Policy) }

// SetPolicy changes the policy of a running directory, and ends no subscription.
// What is held of the blocked authors is deleted, and their payloads leave the
// disk within a minute. Authors who are no longer pinned count towards the cap
// again, and the oldest records are evicted if that is passed. If a list of
// authors has changed, every [Bookmark] is void, so that peers are read again.
// The folder does not keep the policy: give it to the next [Open] as well.
//
// The status [wire.Malformed] means that p is out of range, and nothing has
// changed. If the disk fails, p is in force all the same, and what is left to
// delete is tried again every second.
func (d *Directory) SetPolicy(ctx context.Context, p wire.Policy) error {
	if err := p.Validate(d.rules.Settings); err != nil {
		return wire.Result{Status: wire.Malformed, Message: err.Error()}.Err()
	}
	next := newPolicy(p)
	if !d.rules.Enabled {
		d.policy.Store(next)
		return nil
	}
	enforce := func(b *batch) { d.sweep(b, b.horizon) }
	err := d.perform(ctx, &task{prepare: func() { d.adopt(next, d.policy.Load().summary) }, chore: enforce})
	if err != nil {
		return err
	}
	return d.repeat(ctx, enforce)
}

// startPolicy puts the policy of the options in force, and trims the directory.
func (d *Directory) startPolicy(contents store.Contents, last wire.Settings) error {
	p, before := d.policy.Swap(newPolicy(wire.Policy{})), meta[summary](contents, metaPolicy)
	if d.options.UnknownPolicy && before != (summary{}) {
		return tuning.ErrUnknownPolicy
	}
	d.loadGraces(contents.Meta)
	d.adopt(p, before)
	if err := d.trim(last, before); err != nil {
		return err
	}
	for full := true; full; {
		err := d.runChore(func(b *batch) {
			d.sweep(b, b.horizon)
			full = b.full()
		})
		if errors.Is(err, ErrNoSpace) {
			return nil // The sweeper does the rest once there is room.
		} else if err != nil {
			return err
		}
	}
	return nil
}

// adopt puts p in force, after a policy of which last is the summary. The
// records of blocked authors leave memory at once, even if the disk takes no
// writes, and the next sweeps delete them. The caller is the writer, between two
// batches, and holds d.mu.
func (d *Directory) adopt(p *policy, last summary) {
	before := d.policy.Swap(p)
	if p.summary != last {
		d.clock.rewind() // POL-10
		d.saveLater(metaPolicy, p.summary.encode())
	}
	if p.summary == before.summary {
		return
	}
	d.index.pin(p.pinned)
	d.graces.pin(p.pinned)
	buried := len(d.damaged)
	for author := range p.blocked {
		if before.blocked[author] {
			continue
		}
		for own := d.index.authors[author]; len(own) > 0; own = d.index.authors[author] {
			d.damaged = append(d.damaged, own[0])
			d.forget(own[0])
		}
		for own := d.graces.authors[author]; len(own) > 0; own = d.graces.authors[author] {
			d.saveLater(graceName(own[0]), nil)
			d.graces.remove(own[0])
		}
		d.unscrubbed = append(d.unscrubbed, author)
	}
	d.totals.blocked(len(d.damaged) - buried)
}

// saveLater has the next commit set a named value, or delete it if it is nil.
func (d *Directory) saveLater(name string, value []byte) {
	if d.unsaved == nil {
		d.unsaved = map[string][]byte{}
	}
	d.unsaved[name] = value
}

// enforcePolicy is the part of a sweep that finishes what adopt began.
func (d *Directory) enforcePolicy(b *batch) {
	evicted := 0
	for int64(b.len()) > d.rules.MaxTotalEntries && !b.full() {
		if oldest := b.oldest(); d.rules.expired(b.now, oldest.Timestamp) {
			b.drop(oldest, expiry)
		} else {
			b.drop(d.rules.excess(b.now, oldest, b.newest()), capacity)
			evicted++
		}
	}
	if len(b.buried) == len(d.damaged) { // A scrub covers only what is deleted by then.
		b.scrub = d.unscrubbed
	}
	b.landed = append(b.landed, func() {
		d.unscrubbed = d.unscrubbed[len(b.scrub):]
		if evicted > 0 {
			d.options.Logger.Warn("records were evicted, since authors who are no longer pinned count towards maxTotalEntries", "count", evicted)
		}
	})
}

// filter is POL-11. If it returns false, t is answered.
func (d *Directory) filter(t *task) bool {
	if d.options.Filter == nil {
		return true
	}
	err := d.options.Filter(t.source, t.record)
	if err == nil {
		return true
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Status == wire.Unavailable {
		d.fail(t, refusal)
	} else {
		d.answer(t, wire.Result{Status: wire.Blocked, Message: printable.Cut(err.Error(), 400)})
	}
	return false
}
