package harness

// What the tests of the directory share.

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// TestMain fixes rapid's seed outside the long mode, and fails the run if any
// test left a goroutine behind.
func TestMain(m *testing.M) {
	flag.Parse()
	need.AlwaysSkip = true
	if !need.Long() && flag.Lookup("rapid.seed") != nil && !flagGiven("rapid.seed") {
		_ = flag.Set("rapid.seed", "1")
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if binaries.dir != "" {
			_ = os.RemoveAll(binaries.dir)
		}
		os.Exit(code)
	}))
}

func flagGiven(name string) (given bool) {
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

// scaled is n, or 20 times that in the long mode.
func scaled(n int) int {
	if need.Long() {
		return 20 * n
	}
	return n
}

// setChecks has rapid make scaled(n) runs in this test, unless -rapid.checks is
// given. The flag is global, so the test must not be parallel.
func setChecks(t *testing.T, n int) {
	if f := flag.Lookup("rapid.checks"); !flagGiven(f.Name) {
		_ = f.Value.Set(fmt.Sprint(scaled(n)))
		t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
	}
}

// t0 is where test clocks start.
const t0 = 1_800_000_000

// A testClock moves only when it is told to.
type testClock struct{ atomic.Int64 }

func newClock() *testClock {
	c := new(testClock)
	c.Store(t0)
	return c
}

// Now is late in the second, so that rounding the wrong way shows.
func (c *testClock) Now() time.Time { return time.Unix(c.Load(), 999_000_000) }

var quiet = slog.New(slog.DiscardHandler)

var testKeys sync.Map

// testKey returns the same key for the same number.
func testKey(n int) ed25519.PrivateKey {
	if key, ok := testKeys.Load(n); ok {
		return key.(ed25519.PrivateKey)
	}
	seed := sha256.Sum256(fmt.Appendf(nil, "signeddir test key %d", n))
	key := ed25519.NewKeyFromSeed(seed[:])
	if n < 1000 {
		testKeys.Store(n, key)
	}
	return key
}

func testAuthor(n int) wire.PublicKey { return wire.PublicKey(testKey(n)[32:]) }

func signed(author int, timestamp int64, payload string) wire.Record {
	return wire.Sign(testKey(author), timestamp, []byte(payload))
}

// signedMany returns record(i) for each i below n, made on all cores.
func signedMany(n int, record func(i int) wire.Record) []wire.Record {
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

// forged returns r with a signature that is wrong.
func forged(r wire.Record) wire.Record {
	r.Signature[40] ^= 1
	return r
}

// enabled returns the default settings, enabled.
func enabled() wire.Settings {
	s := wire.DefaultSettings()
	s.Enabled = true
	return s
}

// unlimited is enabled, with a rate limit that no test reaches.
func unlimited() wire.Settings {
	s := enabled()
	s.PublishRatePerMinute = wire.MaxInteger
	return s
}

func modelSettings(s wire.Settings) model.Settings {
	return model.Settings{
		Enabled: s.Enabled, MaxEntryBytes: s.MaxEntryBytes, TTLSeconds: s.TTLSeconds,
		MaxEntriesPerAuthor: s.MaxEntriesPerAuthor, PublishRatePerMinute: s.PublishRatePerMinute,
		MaxTotalEntries: s.MaxTotalEntries, ClockSkewToleranceSeconds: s.ClockSkewToleranceSeconds,
	}
}

func modelRecord(r wire.Record) model.Record {
	return model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: append([]byte{}, r.Payload...), Signature: r.Signature[:]}
}

func wireRecord(r model.Record) wire.Record {
	return wire.Record{Author: wire.PublicKey(r.Author), Timestamp: r.Timestamp, Payload: r.Payload, Signature: [64]byte(r.Signature)}
}

// wireResult is the model's answer as a Result with no message.
func wireResult(a model.Answer) wire.Result {
	return wire.Result{
		Status: wire.Status(a.Status), Now: a.Now, ToleranceSeconds: a.ToleranceSeconds,
		HeldTimestamp: a.HeldTimestamp, RetryAfterSeconds: a.RetryAfterSeconds,
	}
}

// A tester is a *testing.T, a *testing.B or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// openFolder opens a directory on badger that sweeps only when told to, and
// closes it when the test ends.
func openFolder(t tester, dir string, s wire.Settings, clock *testClock, opts ...impl.Option) *impl.Directory {
	t.Helper()
	d, err := impl.Open(dir, s, append([]impl.Option{impl.WithClock(clock.Now), impl.WithLogger(quiet), tuning.ManualSweep}, opts...)...)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// openStore is openFolder on the given store, or on a new one in memory if it is nil.
func openStore(t tester, st store.Store, s wire.Settings, clock *testClock, opts ...impl.Option) *impl.Directory {
	t.Helper()
	if st == nil {
		st = memstore.New()
	}
	return openFolder(t, "", s, clock, append([]impl.Option{tuning.Store(st)}, opts...)...)
}

// startRelay serves d on loopback until stop is called or the test ends.
func startRelay(t tester, d *impl.Directory, o relay.Options) (url string, stop func()) {
	t.Helper()
	if o.Logger == nil {
		o.Logger = quiet
	}
	r, err := relay.New(d, o)
	if err != nil {
		t.Fatalf("relay: %v", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("listen: %v", err)
	}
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

// listAll returns every record that d serves, in feed order.
func listAll(t tester, d *impl.Directory) (all []wire.Record) {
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

// eventually waits for something that another goroutine or process will do. Its
// deadline only ends a test that would hang.
func eventually(t tester, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var binaries struct {
	sync.Mutex
	dir   string
	built map[string]string
}

// program builds one of the programs under cmd/, once, and returns its path.
func program(t testing.TB, name string) string {
	t.Helper()
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		dir, err := os.MkdirTemp("", "signeddir-bin")
		if err != nil {
			t.Fatal(err)
		}
		binaries.dir, binaries.built = dir, map[string]string{}
	}
	if binaries.built[name] == "" {
		path := filepath.Join(binaries.dir, name)
		build := exec.Command("go", "build", "-o", path, "./cmd/"+name)
		build.Dir = need.Root(t)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, bytes.TrimSpace(out))
		}
		binaries.built[name] = path
	}
	return binaries.built[name]
}
