// Package rig is what the tests of the directory share: keys, clocks, open
// directories, running relays and real processes.
package rig

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// T0 is where test clocks start.
const T0 = 1_800_000_000

// A Clock moves only when it is told to.
type Clock struct{ atomic.Int64 }

func NewClock() *Clock {
	c := new(Clock)
	c.Store(T0)
	return c
}

// Now is late in the second, so that rounding the wrong way shows.
func (c *Clock) Now() time.Time { return time.Unix(c.Load(), 999_000_000) }

var Quiet = slog.New(slog.DiscardHandler)

var keys sync.Map

// Key returns the same key for the same number.
func Key(n int) ed25519.PrivateKey {
	if key, ok := keys.Load(n); ok {
		return key.(ed25519.PrivateKey)
	}
	seed := sha256.Sum256(fmt.Appendf(nil, "signeddir test key %d", n))
	key := ed25519.NewKeyFromSeed(seed[:])
	if n < 1000 {
		keys.Store(n, key)
	}
	return key
}

func Author(n int) wire.PublicKey { return wire.PublicKey(Key(n)[32:]) }

func Signed(author int, timestamp int64, payload string) wire.Record {
	return wire.Sign(Key(author), timestamp, []byte(payload))
}

// SignedMany returns record(i) for each i below n, made on all cores.
func SignedMany(n int, record func(i int) wire.Record) []wire.Record {
	records := make([]wire.Record, n)
	var signers sync.WaitGroup
	for first, step := 0, runtime.GOMAXPROCS(0); first < step; first++ {
		signers.Go(func() {
			for i := first; i < n; i += step {
				records[i] = record(i)
			}
		})
	}
	signers.Wait()
	return records
}

// Forged returns r with a signature that is wrong.
func Forged(r wire.Record) wire.Record {
	r.Signature[40] ^= 1
	return r
}

// Enabled returns the default settings, enabled.
func Enabled() wire.Settings {
	s := wire.DefaultSettings()
	s.Enabled = true
	return s
}

// Unlimited is enabled, with a rate limit that no test reaches.
func Unlimited() wire.Settings {
	s := Enabled()
	s.PublishRatePerMinute = wire.MaxInteger
	return s
}

// OpenFolder opens a directory on disk that sweeps only when told to, and
// closes it when the test ends.
func OpenFolder(t fatal.T, dir string, s wire.Settings, clock *Clock, opts ...impl.Option) *impl.Directory {
	t.Helper()
	d, err := impl.Open(dir, s, append([]impl.Option{impl.WithClock(clock.Now), impl.WithLogger(Quiet), tuning.ManualSweep}, opts...)...)
	fatal.If(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// OpenStore is OpenFolder on the given store, or on a new one in memory if it is nil.
func OpenStore(t fatal.T, st store.Store, s wire.Settings, clock *Clock, opts ...impl.Option) *impl.Directory {
	t.Helper()
	if st == nil {
		st = memstore.New()
	}
	return OpenFolder(t, "", s, clock, append([]impl.Option{tuning.Store(st)}, opts...)...)
}

// StartRelay serves d on loopback until stop is called or the test ends.
func StartRelay(t fatal.T, d *impl.Directory, o relay.Options) (url string, stop func()) {
	t.Helper()
	if o.Logger == nil {
		o.Logger = Quiet
	}
	if o.Limits.MaxCorePercentPerSource == 0 { // Pacing goes by real time, so a busy machine would refuse a test's reads.
		o.Limits.MaxCorePercentPerSource = 1_000_000
	}
	r, err := relay.New(d, o)
	fatal.If(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatal.If(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = r.Serve(ctx, listener, nil) })
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return "http://" + listener.Addr().String(), stop
}

// ListAll returns every record that d serves, in feed order.
func ListAll(t fatal.T, d *impl.Directory) (all []wire.Record) {
	t.Helper()
	for page := (wire.Page{More: true}); page.More; {
		var err error
		if page, err = d.List(context.Background(), wire.Query{Cursor: page.Cursor}); err != nil {
			t.Fatalf("list: %v", err)
		}
		all = append(all, page.Records...)
	}
	return all
}

// Eventually waits for something that another goroutine or process will do. Its
// deadline only ends a test that would hang.
func Eventually(t fatal.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func Same(a, b wire.Record) bool {
	return a.Author == b.Author && a.Timestamp == b.Timestamp && a.Signature == b.Signature && bytes.Equal(a.Payload, b.Payload)
}

func NameOf(r wire.Record) string {
	return fmt.Sprintf("%x@%+d%q/%x", r.Author[:2], r.Timestamp-T0, r.Payload, r.Signature[39:41])
}

func NamesOf(records []wire.Record) (names []string) {
	for _, r := range records {
		names = append(names, NameOf(r))
	}
	return names
}

func DescribeHeld(d *model.Directory) (names []string) {
	for _, e := range d.Held() {
		names = append(names, fmt.Sprintf("%d:%s", e.Position, NameOf(convert.WireRecord(e.Record))))
	}
	return names
}
