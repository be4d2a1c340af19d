// Package logcap bounds how fast a log grows, so that nothing that provokes log
// records can fill a disk with them.
//
// Each message has an allowance of its own, so a flood of one hides no other.
// What is dropped is counted, and the count is logged within a minute.
package logcap

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/text/printable"
)

const (
	burst  = 30          // records of one message that pass at once
	refill = time.Minute // after those, one passes in each such time
	// Past this many messages, the rest share one allowance.
	maxMessages = 64
	others      = "(other messages)"
	maxText     = 1000 // characters of a message, a string or an error
)

// A Handler passes records to another, within the allowances.
type Handler struct {
	next slog.Handler
	*ledger
}

// A ledger is shared by a Handler and those derived from it.
type ledger struct {
	root slog.Handler

	mu         sync.Mutex
	allowances map[string]*Allowance
	report     *time.Timer // not nil while some drops are unreported
}

// An Allowance lets a burst of records pass, and after that one a minute. The zero
// value is whole.
type Allowance struct {
	Dropped    int64     // records that did not pass; whoever reports them sets it to 0
	spentUntil time.Time // when it will be whole again
}

// Admit reports whether a record may pass now.
func (a *Allowance) Admit(burst int) bool {
	now := time.Now()
	if a.spentUntil.Before(now) {
		a.spentUntil = now
	}
	if a.spentUntil.Sub(now) > time.Duration(burst-1)*refill {
		a.Dropped++
		return false
	}
	a.spentUntil = a.spentUntil.Add(refill)
	return true
}

// New returns a Handler in front of next. Call Flush before the program ends.
func New(next slog.Handler) *Handler {
	return &Handler{next, &ledger{root: next, allowances: map[string]*Allowance{}}}
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{h.next.WithAttrs(attrs), h.ledger}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.ledger}
}

// Handle implements [slog.Handler]. It shortens very long texts.
func (h *Handler) Handle(ctx context.Context, r slog.Record) error {
	short := slog.NewRecord(r.Time, r.Level, shorten(r.Message), r.PC)
	if !h.admit(short.Message) {
		return nil
	}
	for a := range r.Attrs {
		switch v := a.Value.Resolve().Any().(type) {
		case string:
			a.Value = slog.StringValue(shorten(v))
		case error:
			a.Value = slog.StringValue(shorten(v.Error()))
		}
		short.AddAttrs(a)
	}
	return h.next.Handle(ctx, short)
}

func shorten(text string) string {
	if len(text) <= maxText {
		return text
	}
	return printable.Cut(text, maxText)
}

func (l *ledger) admit(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.allowances[message] == nil && len(l.allowances) >= maxMessages {
		message = others
	}
	a := l.allowances[message]
	if a == nil {
		a = new(Allowance)
		l.allowances[message] = a
	}
	if a.Admit(burst) {
		return true
	}
	if l.report == nil {
		l.report = time.AfterFunc(refill, l.Flush)
	}
	return false
}

// Flush logs how many records of each message were dropped since it last did.
func (l *ledger) Flush() {
	dropped := map[string]int64{}
	l.mu.Lock()
	if l.report != nil {
		l.report.Stop()
		l.report = nil
	}
	for message, a := range l.allowances {
		if a.Dropped > 0 {
			dropped[message], a.Dropped = a.Dropped, 0
		}
	}
	l.mu.Unlock()
	for _, message := range slices.Sorted(maps.Keys(dropped)) {
		r := slog.NewRecord(time.Now(), slog.LevelWarn, "log records dropped", 0)
		r.Add("count", dropped[message], "message", message)
		_ = l.root.Handle(context.Background(), r)
	}
}
