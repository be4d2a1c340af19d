package impl

import (
	"context"
	"fmt"
	"runtime"

	"github.com/signeddir/signeddir/wire"
)

// Publish judges a record from a client, charging the attempt to source, which
// is any name for whoever is to have one quota. Give the client's IP address,
// with no port, if it has one: the reserve rule and BlockedSources pass over any
// other name. The error is nil exactly when the status is OK; the Result is
// always fit to send to the client.
//
// If the context ends first, the record may yet be stored. The directory may
// read the payload until then, so do not change it after such a call.
func (d *Directory) Publish(ctx context.Context, source string, record wire.Record) (wire.Result, error) {
	return d.Submit(ctx, source, record).Wait(ctx)
}

// Submit is [Directory.Publish] that does not wait for the answer, for a front
// end that pipelines. Records take effect in the order that they were
// submitted, while their signatures are checked in parallel. It blocks only
// while the directory's queue is full, or for one such check if it is empty.
func (d *Directory) Submit(ctx context.Context, source string, record wire.Record) *Pending {
	p := &Pending{d: d, task: task{record: record}}
	if d.admit(ctx, source, &p.task) {
		d.submit(ctx, &p.task)
	}
	return p
}

// A Pending is a submitted record.
type Pending struct {
	d    *Directory
	task task
}

// Done reports whether the answer is there, so that Wait would not block.
func (p *Pending) Done() bool { return p.task.done == nil || closed(p.task.done) }

// Wait returns what [Directory.Publish] would.
func (p *Pending) Wait(ctx context.Context) (wire.Result, error) {
	if err := p.d.wait(ctx, &p.task); err != nil {
		return wire.ResultOf(err), err
	}
	return p.task.result, p.task.result.Err()
}

// Replicate judges records from a followed peer or an import, in order, by the
// rule of SPEC.md, section 7: with no rate limit, and at any live age. Never
// give it what a client sent. A record that is already held, with the same
// signature, costs no signature check.
//
// It returns a Result for each record; one that is ahead has BadTimestamp with
// Now below its timestamp. The error is not nil if any record got no verdict
// (Disabled or Unavailable): those should be given again later.
func (d *Directory) Replicate(ctx context.Context, records ...wire.Record) ([]wire.Result, error) {
	tasks := make([]task, len(records))
	for i := range tasks {
		t := &tasks[i]
		t.record, t.replicated = records[i], true
		if d.admit(ctx, "", t) {
			d.submit(ctx, t)
		}
	}
	results := make([]wire.Result, len(tasks))
	var failure error
	for i := range tasks {
		if err := d.wait(ctx, &tasks[i]); err != nil {
			results[i], failure = wire.ResultOf(err), err
		} else {
			results[i] = tasks[i].result
		}
	}
	return results, failure
}

// admit is the first step of PUB-19. If it returns false, t is answered.
func (d *Directory) admit(ctx context.Context, source string, t *task) bool {
	if err := d.ready(ctx); err != nil {
		d.fail(t, err)
		return false
	}
	t.screened = d.policy.Load()
	if !t.replicated {
		t.source, t.address = source, addressOf(source)
	}
	refusal, ok := d.rules.checkForm(&t.record)
	if ok {
		refusal, ok = t.screened.screen(t)
	}
	if ok {
		refusal, ok = d.attempt(source, t)
	}
	if !ok {
		t.record.Payload = nil // It may be long, and its Pending kept for a while.
		d.answer(t, refusal)
		return false
	}
	t.done = make(chan struct{})
	return true
}

// attempt is PUB-4 and PUB-5, at one reading of the clock.
func (d *Directory) attempt(source string, t *task) (refusal wire.Result, ok bool) {
	d.limiter.Lock()
	now := d.clock.now()
	refusal, ok = d.rules.checkTime(now, t.record.Timestamp, t.replicated)
	var wait int64
	if ok && !t.replicated {
		wait = d.limiter.Attempt(now, source)
	}
	d.limiter.Unlock()

	if wait > 0 {
		return wire.Result{Status: wire.RateLimited, RetryAfterSeconds: wait, Message: fmt.Sprintf(
			"this source has made its %d attempts for a minute; try again in %d s", d.rules.PublishRatePerMinute, wait)}, false
	}
	return refusal, ok
}

// submit queues t for the verifiers and, to fix its order, for the writer, which
// thereby knows how many records are coming. A record that is alone is verified
// here, since waking a verifier takes about as long.
func (d *Directory) submit(ctx context.Context, t *task) {
	t.submitted = true
	if d.submitted.Add(1) == 1 {
		if d.verify(t) {
			d.enqueue(ctx, t)
		}
		return
	}
	t.verified = make(chan struct{})
	if !d.enqueue(ctx, t) {
		return
	}
	// The writer now waits for t's verdict, so only Close may stop this.
	select {
	case d.unverified <- t:
	case <-d.closing.Done():
	}
}

// enqueue sends t to the writer. If it returns false, t is answered.
func (d *Directory) enqueue(ctx context.Context, t *task) bool {
	select {
	case d.tasks <- t:
		return true
	default:
	}
	select {
	case d.tasks <- t:
		return true
	case <-ctx.Done():
		d.fail(t, unavailable(ctx.Err()))
	case <-d.closing.Done():
		d.fail(t, unavailable(ErrClosed))
	}
	return false
}

func (d *Directory) verifyQueued() {
	for {
		select {
		case t := <-d.unverified:
			t.forged = !d.verify(t)
			close(t.verified)
			// A commit passes through several goroutines. Verifiers fill every
			// core, and would hold each of them up for a whole time slice.
			runtime.Gosched()
		case <-d.closing.Done():
			return
		}
	}
}

// verify is PUB-6, and then POL-11. If it returns false, t is answered.
func (d *Directory) verify(t *task) bool {
	r := &t.record
	t.digest = r.Digest()
	if d.holds(t) || d.options.Verify(r.Author, t.digest, r.Signature) {
		return d.filter(t)
	}
	d.answer(t, badSignature)
	return false
}

// holds reports whether the very record, signature and all, is on disk. If so,
// the signature was checked before it was stored.
//
// Peers often repeat a record and clients seldom do, so a client's is checked
// again rather than leave a core idle while the writer decides a batch.
func (d *Directory) holds(t *task) bool {
	if t.replicated {
		d.mu.RLock()
	} else if !d.mu.TryRLock() {
		return false
	}
	r := &t.record
	e := d.index.authors[r.Author].at(r.Timestamp)
	if e == nil || e.Digest != t.digest || d.view == nil {
		d.mu.RUnlock()
		return false
	}
	v := d.view.hold()
	d.mu.RUnlock()
	held, err := d.fetch(v, []*entry{e}, owned)
	return err == nil && held[0].Signature == r.Signature
}
