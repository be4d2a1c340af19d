package fuzz

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// t0 is where clocks start.
const t0 = 1_800_000_000

var quiet = slog.New(slog.DiscardHandler)

func signed(author byte, timestamp int64, payload string) wire.Record {
	return wire.Sign(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{author}, 32)), timestamp, []byte(payload))
}

// unlimited is the default settings, enabled, with a quota that is never reached.
func unlimited() wire.Settings {
	s := wire.DefaultSettings()
	s.Enabled, s.PublishRatePerMinute = true, wire.MaxInteger
	return s
}

func newClock() *atomic.Int64 {
	clock := new(atomic.Int64)
	clock.Store(t0)
	return clock
}

func openDirectory(t testing.TB, st store.Store, s wire.Settings, clock *atomic.Int64, opts ...impl.Option) *impl.Directory {
	t.Helper()
	now := func() time.Time { return time.Unix(clock.Load(), 0) }
	d, err := impl.Open("", s, append(opts, tuning.Store(st), tuning.ManualSweep, impl.WithClock(now), impl.WithLogger(quiet))...)
	fatal.If(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func list(t testing.TB, d *impl.Directory, q wire.Query) wire.Page {
	t.Helper()
	page, err := d.List(context.Background(), q)
	if err != nil {
		t.Fatalf("list %+v: %v", q, err)
	}
	return page
}

func newModel(s wire.Settings) *model.Directory {
	return model.New(convert.ModelSettings(s))
}

func sameRecord(a, b wire.Record) bool {
	return a.Author == b.Author && a.Timestamp == b.Timestamp && a.Signature == b.Signature && bytes.Equal(a.Payload, b.Payload)
}

// wantMalformed requires a typed refusal whose message is fit to send back: short
// whatever the input, and text.
func wantMalformed(t *testing.T, err error) {
	t.Helper()
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if !ok || refusal.Status != wire.Malformed {
		t.Fatalf("PUB-2: want a malformed refusal, got %T: %v", err, err)
	}
	if m := refusal.Message; m == "" || len(m) > 800 || !utf8.ValidString(m) {
		t.Fatalf("PUB-18, ENC-4: the message is not short UTF-8 text: %q", m)
	}
}

// A verdict is what SPEC.md asks of a reader for one input.
type verdict struct {
	must string // the rule by which it has to refuse, if there is one
	may  bool   // it is free to refuse
}

func (v *verdict) refuse(rule string) {
	if v.must == "" {
		v.must = rule
	}
}

// check compares a reader's outcome with v, and reports whether it accepted.
func (v *verdict) check(t *testing.T, err error) bool {
	t.Helper()
	switch {
	case err == nil && v.must != "":
		t.Fatalf("accepted against %s", v.must)
	case err != nil && v.must == "" && !v.may:
		t.Fatalf("ENC-2, ENC-7: refused what is valid: %v", err)
	case err != nil:
		wantMalformed(t, err)
	}
	return err == nil
}
