package harness

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A traceSubject is a relay, and one reader of it, for a trace to drive.
type traceSubject interface {
	// start opens the relay, or restarts it.
	start(now int64, s model.Settings)
	// publish takes the two steps of PUB-19 at the two times.
	publish(first, second int64, source string, r model.Record) model.Answer
	replicate(now int64, r model.Record) model.Answer
	get(now int64, author []byte) []model.Record
	// next lists from the reader's cursor, and moves it.
	next(now, limit int64) (records []model.Record, more bool)
	// feed lists from the start.
	feed(now int64) (records []model.Record, disabled bool)
	sweep(now int64)
	// namesRules reports whether answers have a Rule.
	namesRules() bool
}

type traceModel struct {
	d      *model.Directory
	cursor int64
}

func (m *traceModel) start(now int64, s model.Settings) {
	if m.d == nil {
		m.d = model.New(s)
	} else {
		m.d.Restart(now, s)
	}
}

func (m *traceModel) publish(first, second int64, source string, r model.Record) model.Answer {
	if first == second {
		return m.d.Publish(first, source, r)
	}
	if refusal, ok := m.d.Admit(first, source, r); !ok {
		return refusal
	}
	return m.d.Store(second, source, r)
}

func (m *traceModel) replicate(now int64, r model.Record) model.Answer { return m.d.Replicate(now, r) }

func (m *traceModel) get(now int64, author []byte) []model.Record {
	records, _ := m.d.Get(now, author)
	return records
}

func (m *traceModel) next(now, limit int64) ([]model.Record, bool) {
	page, _ := m.d.List(now, 0, m.cursor, limit)
	m.cursor = page.Cursor
	return traceOfEntries(page.Entries), page.More
}

func (m *traceModel) feed(now int64) ([]model.Record, bool) {
	page, enabled := m.d.List(now, 0, 0, 0)
	return traceOfEntries(page.Entries), !enabled
}

func (m *traceModel) sweep(now int64) { m.d.Sweep(now) }

func (*traceModel) namesRules() bool { return true }

func traceOfEntries(entries []model.Entry) (records []model.Record) {
	for _, e := range entries {
		records = append(records, e.Record)
	}
	return records
}

type traceImpl struct {
	t      *testing.T
	store  *memstore.Store
	d      *impl.Directory
	cursor string

	mu          sync.Mutex
	first, then int64 // the clock's next reading, and all those after it
}

func traceNewImpl(t *testing.T) *traceImpl {
	r := &traceImpl{t: t, store: memstore.New()}
	t.Cleanup(r.stop)
	return r
}

func (r *traceImpl) setClock(first, then int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.first, r.then = first, then
}

func (r *traceImpl) clock() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.first
	r.first = r.then
	return time.Unix(now, 0)
}

// disabled reports whether err is the refusal of READ-1. Any other is fatal.
func (r *traceImpl) disabled(err error) bool {
	r.t.Helper()
	if err != nil && wire.ResultOf(err).Status != wire.Disabled {
		r.t.Fatal(err)
	}
	return err != nil
}

func (r *traceImpl) stop() {
	if r.d != nil {
		if err := r.d.Close(); err != nil {
			r.t.Error(err)
		}
	}
}

func (r *traceImpl) start(now int64, s model.Settings) {
	r.stop()
	r.setClock(now, now)
	settings := wire.DefaultSettings()
	settings.Enabled = s.Enabled
	settings.MaxEntryBytes = s.MaxEntryBytes
	settings.TTLSeconds = s.TTLSeconds
	settings.MaxEntriesPerAuthor = s.MaxEntriesPerAuthor
	settings.PublishRatePerMinute = s.PublishRatePerMinute
	settings.MaxTotalEntries = s.MaxTotalEntries
	settings.ClockSkewToleranceSeconds = s.ClockSkewToleranceSeconds
	var err error
	r.d, err = impl.Open("", settings, impl.WithClock(r.clock), impl.WithMaxSources(s.MaxSources),
		impl.WithLogger(slog.New(slog.DiscardHandler)), tuning.Store(r.store), tuning.ManualSweep)
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *traceImpl) publish(first, second int64, source string, record model.Record) model.Answer {
	r.setClock(first, second)
	result, err := r.d.Publish(r.t.Context(), source, traceToWire(record))
	if (err == nil) != result.Status.OK() {
		r.t.Fatalf("the status is %s, but the error is %v", result.Status, err)
	}
	return traceOfResult(result)
}

func (r *traceImpl) replicate(now int64, record model.Record) model.Answer {
	r.setClock(now, now)
	results, err := r.d.Replicate(r.t.Context(), traceToWire(record))
	r.disabled(err)
	return traceOfResult(results[0])
}

func (r *traceImpl) get(now int64, author []byte) []model.Record {
	r.setClock(now, now)
	records, err := r.d.Get(r.t.Context(), wire.PublicKey(author))
	r.disabled(err)
	return traceOfWire(records)
}

func (r *traceImpl) next(now, limit int64) ([]model.Record, bool) {
	r.setClock(now, now)
	page, err := r.d.List(r.t.Context(), wire.Query{Cursor: r.cursor, Limit: limit})
	r.disabled(err)
	r.cursor = page.Cursor
	return traceOfWire(page.Records), page.More
}

func (r *traceImpl) feed(now int64) ([]model.Record, bool) {
	r.setClock(now, now)
	page, err := r.d.List(r.t.Context(), wire.Query{})
	return traceOfWire(page.Records), r.disabled(err)
}

func (r *traceImpl) sweep(now int64) {
	r.setClock(now, now)
	r.disabled(r.d.Sweep(r.t.Context()))
}

func (*traceImpl) namesRules() bool { return false }

func traceToWire(r model.Record) wire.Record {
	return wire.Record{Author: wire.PublicKey(r.Author), Timestamp: r.Timestamp, Payload: r.Payload, Signature: [64]byte(r.Signature)}
}

func traceOfWire(in []wire.Record) (records []model.Record) {
	for _, r := range in {
		records = append(records, model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: r.Payload, Signature: r.Signature[:]})
	}
	return records
}

func traceOfResult(r wire.Result) model.Answer {
	return model.Answer{Status: string(r.Status), Now: r.Now, ToleranceSeconds: r.ToleranceSeconds,
		HeldTimestamp: r.HeldTimestamp, RetryAfterSeconds: r.RetryAfterSeconds}
}
