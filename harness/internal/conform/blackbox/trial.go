// Package blackbox checks a whole relay from outside, over its network routes.
//
// [Serve] starts the relay itself, and may kill it, damage its files and be its
// peer. [Probe] makes do with one that others are using.
//
// A check reads like a test: it is given a trial, and the first wrong answer
// ends it, with the exchange that led there.
package blackbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/wire"
)

// A check passes if run returns.
type check struct {
	name, rules string
	run         func(*trial)
	feature     string // the optional one that it needs
	waits       bool   // it spends most of its time waiting, so all such run side by side
}

// A trial is one run of one check. Its methods are for any goroutine, but only
// under [trial.try] may one that can fail be called.
type trial struct {
	ctx     context.Context
	timeout time.Duration // for each answer
	session *session      // nil under Probe, whose relay others share
	base    int64         // the time from which test records' timestamps count
	retry   bool          // an earlier trial of the check was left unfinished

	held atomic.Int64 // open WebSockets and event streams

	mu       sync.Mutex
	exchange []string
	labels   map[string]string // by identity
	credited []string          // rules beyond the check's own
	cleanups []func()
	relays   []*relay
}

func newTrial(ctx context.Context, timeout time.Duration, s *session) *trial {
	ctx, cancel := context.WithCancel(ctx)
	return &trial{ctx: ctx, timeout: timeout, session: s, base: clock(), labels: map[string]string{}, cleanups: []func(){cancel}}
}

func clock() int64 { return time.Now().Unix() }

// A stop is the panic that ends a check early.
type stop struct {
	failure    *conform.Failure // nil if the check is skipped
	skip       string
	unfinished bool // the reason to skip may be gone at another try
	unanswered bool // the failure is that no answer came, not a wrong one
}

// try runs f, and returns what stopped it.
func (t *trial) try(f func()) (s *stop) {
	defer func() {
		if v := recover(); v != nil {
			var ours bool
			if s, ours = v.(*stop); !ours {
				panic(v)
			}
		}
	}()
	f()
	return nil
}

// together runs f(0) to f(n-1) at once, and waits for them.
func (t *trial) together(n int, f func(i int)) {
	stops := make([]*stop, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { stops[i] = t.try(func() { f(i) }) })
	}
	all.Wait()
	if s := cmp.Or(stops...); s != nil {
		panic(s)
	}
}

func (t *trial) cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *trial) close() {
	for _, f := range t.cleanups { // The first ends the context.
		f()
	}
}

// outcome runs c, and closes the trial.
func (t *trial) outcome(c check) conform.Outcome {
	defer t.close()
	return t.conclude(c, t.try(func() { c.run(t) }))
}

func (t *trial) conclude(c check, s *stop) conform.Outcome {
	o, rules := conform.Outcome{Name: c.name}, strings.Fields(c.rules)
	if s == nil && t.ctx.Err() != nil { // It may have taken the end of its connections for the relay's doing.
		s = outOfTime
	}
	switch {
	case s == nil:
		o.Passed = append(rules, t.credited...)
		return o
	case s.failure == nil:
		// A relay that others use may be busy at any time, so Probe makes do with what it gets.
		o.Skipped, o.Unfinished = s.skip, s.unfinished && t.session != nil
	default:
		if o.Failure = s.failure; len(o.Failure.Rules) == 0 {
			o.Failure.Rules = rules
		}
		for _, r := range t.relays {
			o.Failure.Problem += r.obituary()
		}
	}
	o.Unreached = rules
	return o
}

var outOfTime = &stop{skip: "the run's time was up", unfinished: true}

// skip ends a check that cannot be made of this relay on this system.
func (t *trial) skip(format string, args ...any) { panic(&stop{skip: fmt.Sprintf(format, args...)}) }

// postpone ends a check that a slow or busy moment has left without a verdict.
func (t *trial) postpone(format string, args ...any) {
	panic(&stop{skip: fmt.Sprintf(format, args...), unfinished: true})
}

// reject ends the check with f, unless that is nil.
func (t *trial) reject(f *conform.Failure) {
	if f != nil {
		panic(t.stopAt(f))
	}
}

func (t *trial) stopAt(f *conform.Failure) *stop {
	if t.ctx.Err() != nil {
		return outOfTime
	}
	const shown = 24
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Exchange = slices.Clone(t.exchange); len(f.Exchange) > shown {
		cut := len(f.Exchange) - shown
		f.Exchange = slices.Replace(f.Exchange, 1, 1+cut, fmt.Sprintf("(%d lines left out)", cut))
	}
	return &stop{failure: f}
}

// fail ends the check. rules are separated by spaces; with none, it is the check's own that failed.
func (t *trial) fail(rules, format string, args ...any) {
	t.reject(&conform.Failure{Rules: strings.Fields(rules), Problem: fmt.Sprintf(format, args...)})
}

// expect requires that got and want print the same.
func (t *trial) expect(rules, what string, want, got any) {
	if w, g := fmt.Sprint(want), fmt.Sprint(got); w != g {
		t.reject(&conform.Failure{Rules: strings.Fields(rules), Problem: "wrong " + what, Expected: cmp.Or(w, "nothing"), Actual: cmp.Or(g, "nothing")})
	}
}

// between requires that got is from low to high.
func (t *trial) between(rules, what string, low, high, got int64) {
	if got < low || got > high {
		t.expect(rules, what, fmt.Sprintf("from %d to %d", low, high), got)
	}
}

// answered ends the check if err, from the network, is not nil.
func (t *trial) answered(err error) {
	if err != nil {
		s := t.stopAt(&conform.Failure{Problem: "the relay gave no answer: " + err.Error()})
		s.unanswered = true
		panic(s)
	}
}

// must postpones the check if the runner's own err is not nil, which is no fault of the subject.
func (t *trial) must(err error) {
	if err != nil {
		t.postpone("the runner failed: %v", err)
	}
}

func (t *trial) credit(rules ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.credited = append(t.credited, rules...)
}

// note adds a line to the exchange that a failure shows.
func (t *trial) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchange = append(t.exchange, fmt.Sprintf(format, args...))
}

// alone runs a part of the check that depends on nothing else that is done in
// this way, so the exchange keeps its lines only if it fails.
func (t *trial) alone(f func()) {
	t.mu.Lock()
	before := len(t.exchange)
	t.mu.Unlock()
	f()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchange = t.exchange[:before]
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		panic(outOfTime)
	}
}

func authorOf(name string) wire.PublicKey { return wire.PublicKey(conform.KeyOf(name)[32:]) }

// record is the author's at base+offset. Its payload is no UTF-8, and differs
// between the two alphabets of base64.
func (t *trial) record(author string, offset int64) wire.Record {
	return t.named(fmt.Sprintf("%s@%+d", author, offset), wire.Sign(conform.KeyOf(author), t.base+offset, []byte("\xfb\xff\xfe\x00"+author)))
}

// sized is a record whose payload has size bytes, and does not compress.
func (t *trial) sized(author string, offset int64, size int) wire.Record {
	var payload []byte
	for block := sha256.Sum256([]byte(author)); len(payload) < size; block = sha256.Sum256(block[:]) {
		payload = append(payload, block[:]...)
	}
	return t.named(fmt.Sprintf("%s@%+d/%d bytes", author, offset, size), wire.Sign(conform.KeyOf(author), t.base+offset, payload[:size]))
}

// several returns records of n authors, with payloads of size bytes.
func (t *trial) several(prefix string, n, size int) []wire.Record {
	records := make([]wire.Record, n)
	for i := range records {
		records[i] = t.sized(fmt.Sprint(prefix, i), 0, size)
	}
	return records
}

// rivals returns three records of one author and timestamp, lowest digest first.
func (t *trial) rivals(author string, offset int64) []wire.Record {
	var records []wire.Record
	for i := range 3 {
		records = append(records, wire.Sign(conform.KeyOf(author), t.base+offset, []byte{0xff, byte(i)}))
	}
	slices.SortFunc(records, func(a, b wire.Record) int {
		return bytes.Compare(convert.ModelRecord(a).Digest(), convert.ModelRecord(b).Digest())
	})
	for i, rank := range []string{"low", "middle", "high"} {
		t.named(fmt.Sprintf("%s@%+d/%s digest", author, offset, rank), records[i])
	}
	return records
}

func (t *trial) forged(r wire.Record) wire.Record {
	label := t.label(r)
	r.Signature[40] ^= 1
	return t.named(label+" forged", r)
}

func (t *trial) named(label string, r wire.Record) wire.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.labels[conform.Identity(r)] = label
	return r
}

func (t *trial) label(r wire.Record) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if label, ok := t.labels[conform.Identity(r)]; ok {
		return label
	}
	return fmt.Sprintf("never sent: %x… at %d", r.Author[:4], r.Timestamp)
}

func (t *trial) names(records []wire.Record) []string {
	names := make([]string, len(records))
	for i, r := range records {
		names[i] = t.label(r)
	}
	return names
}

// brief names records in a line of the exchange.
func (t *trial) brief(records []wire.Record) string {
	if len(records) > 8 {
		return fmt.Sprintf("%d records, %s to %s", len(records), t.label(records[0]), t.label(records[len(records)-1]))
	}
	return "[" + strings.Join(t.names(records), ", ") + "]"
}

func same(a, b wire.Record) bool { return conform.Identity(a) == conform.Identity(b) }

func has(records []wire.Record, r wire.Record) bool {
	return slices.ContainsFunc(records, func(other wire.Record) bool { return other.Signature == r.Signature && same(other, r) })
}

// expectRecords requires the same records in the same order.
func (t *trial) expectRecords(rules, what string, want, got []wire.Record) {
	t.expect(rules, what, strings.Join(t.names(want), ", "), strings.Join(t.names(got), ", "))
}
