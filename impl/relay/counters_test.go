package relay

// HTTP-5 and the metrics. After each step, every figure that the relay reports
// must have moved by what the step says, and no other at all.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// figures are series without their prefix and quotes, and members of /status.
type figures map[string]float64

// A meter is a relay on virtual time, with the figures that it should report. It
// is also that relay's store, so it knows of each commit.
type meter struct {
	store.Store
	*Relay
	t     *testing.T
	moved map[string]bool // every figure that was reported, and whether it ever changed
	want  figures
	peers []wire.PeerStatus

	now             atomic.Int64
	sources         int
	commits         int
	failing, rotten bool
}

const start = 1_800_000_000

var commitBuckets = []float64{0.00025, 0.001, 0.004, 0.016, 0.064, 0.256, 1, 4}

// Commit takes the time of each bucket's bound in turn, and then a little more.
func (m *meter) Commit(b store.Batch) error {
	if m.failing {
		return errors.New("the disk fails")
	}
	took := time.Duration(commitBuckets[m.commits/2%len(commitBuckets)]*1e9) + time.Duration(m.commits%2)*time.Microsecond
	m.commits++
	time.Sleep(took)
	m.add(figures{"commit_seconds_count": 1, "commit_seconds_bucket{le=+Inf}": 1, "commit_seconds_sum": took.Seconds()})
	for _, bound := range commitBuckets {
		if took.Seconds() <= bound {
			m.add(figures{fmt.Sprintf("commit_seconds_bucket{le=%v}", bound): 1})
		}
	}
	return m.Store.Commit(b)
}

type rottingSnapshot struct {
	store.Snapshot
	rotten *bool
}

func (m *meter) Snapshot() store.Snapshot { return rottingSnapshot{m.Store.Snapshot(), &m.rotten} }

func (s rottingSnapshot) Read(headers []store.Header, space *[]byte) ([]wire.Record, error) {
	if *s.rotten {
		*s.rotten = false
		return nil, &store.DamageError{Positions: []uint64{headers[0].Position}}
	}
	return s.Snapshot.Read(headers, space)
}

func (m *meter) Close() error { return nil }

func (m *meter) check(err error) {
	m.t.Helper()
	fatal.If(m.t, err)
}

func withMeter(t *testing.T, moved map[string]bool, s wire.Settings, l wire.Limits, test func(*meter)) {
	synctest.Test(t, func(t *testing.T) {
		m := &meter{Store: memstore.New(), t: t, moved: moved, want: figures{}}
		m.now.Store(start)
		quiet := slog.New(slog.DiscardHandler)
		d, err := impl.Open("", s, tuning.Store(m), tuning.ManualSweep, impl.WithLogger(quiet), impl.WithPolicy(wire.Policy{}),
			impl.WithClock(func() time.Time { return time.Unix(m.now.Load(), 0) }))
		m.check(err)
		defer d.Close()
		m.Relay, err = New(d, Options{Limits: l, Logger: quiet, Peers: func() []wire.PeerStatus { return m.peers }})
		m.check(err)
		defer m.Relay.Close()
		m.moves("the start", figures{"open_places": float64(s.MaxTotalEntries), "now": start})
		test(m)
	})
}

func (m *meter) add(changes figures) {
	for name, n := range changes {
		m.want[name] += n
		m.moved[name] = m.moved[name] || n != 0
	}
}

func (m *meter) report() figures {
	got, w := figures{}, httptest.NewRecorder()
	metricsHandler(m.Collector()).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(strings.ReplaceAll(w.Body.String(), `"`, "")) {
		switch f := strings.Fields(line); {
		case strings.HasPrefix(line, "signeddir_"):
			got[strings.TrimPrefix(f[0], "signeddir_")], _ = strconv.ParseFloat(f[1], 64)
		case strings.HasPrefix(line, "# TYPE signeddir_") && strings.HasSuffix(f[2], "_total") != (f[3] == "counter"):
			m.t.Errorf("%s is a %s", f[2], f[3])
		}
	}
	var members, settings map[string]any
	for into, from := range map[*map[string]any]any{&members: m.status(), &settings: m.d.Settings()} {
		text, _ := json.Marshal(from)
		m.check(json.Unmarshal(text, into))
	}
	for name, value := range members {
		if n, ok := value.(float64); ok && settings[name] == nil {
			got[name] = n
		} else if name == "storageError" {
			got[name] = 1
		}
	}
	return got
}

// moves requires that the figures have changed by just these amounts since its last call.
func (m *meter) moves(after string, changes ...figures) {
	m.t.Helper()
	synctest.Wait()
	for _, c := range changes {
		m.add(c)
	}
	got, want := m.report(), maps.Clone(m.want)
	for name := range got {
		m.add(figures{name: 0})
	}
	if !m.d.Settings().Enabled { // It has no status.
		delete(want, "now")
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-9), cmpopts.IgnoreMapEntries(func(_ string, n float64) bool { return n == 0 })); diff != "" {
		m.t.Fatalf("after %s (-want +reported):\n%s", after, diff)
	}
}

func (m *meter) request(ctx context.Context, source, method, path string, body io.Reader, length int) *httptest.ResponseRecorder {
	req, w := httptest.NewRequestWithContext(ctx, method, path, body), httptest.NewRecorder()
	req.RemoteAddr, req.ContentLength = source+":1", int64(length)
	m.ServeHTTP(w, req)
	return w
}

// publish has a quota of its own for each call without a source, which is charged to no network.
func (m *meter) publish(source string, r wire.Record) {
	m.sources++
	if source == "" {
		source = fmt.Sprint("127.0.0.", m.sources)
	}
	body, _ := r.MarshalJSON()
	m.request(m.t.Context(), source, "POST", "/v1/records", bytes.NewReader(body), len(body))
}

func (m *meter) replicate(r wire.Record) { _, _ = m.d.Replicate(m.t.Context(), r) }

func signedAt(author string, offset int64, size int) wire.Record {
	return wire.Sign(fakerelay.Key(author), start+offset, make([]byte, size))
}

func held(records, bytes float64) figures {
	return figures{"records": records, "entries": records, "places": records, "payload_bytes": bytes}
}

func refused(series string, status wire.Status) figures {
	return figures{series + "{status=" + string(status) + "}": 1, "totalRejected": 1}
}

var (
	published  = figures{"publishes_total{status=stored}": 1, "totalPublished": 1}
	replicated = figures{"replicated_total{status=stored}": 1, "totalPublished": 1, "totalReplicated": 1}
)

func countRecords(m *meter) {
	ctx := m.t.Context()
	m.publish("", signedAt("ann", -9, 1))
	m.moves("a publish", published, held(1, 1))
	for i := range int64(2 * len(commitBuckets)) {
		m.publish("", signedAt("ann", i-8, 3))
		m.add(published)
	}
	m.moves("renewals", held(0, 2), figures{"evictions_total{cause=superseded}": 16})
	m.replicate(signedAt("bob", -5, 10))
	m.replicate(signedAt("cy", -4, 20))
	m.moves("a peer's records", replicated, replicated, held(2, 30))
	m.publish("", signedAt("di", 0, 40))
	m.moves("an eviction", published, held(0, 30), figures{"evictions_total{cause=capacity}": 1, "totalEvicted": 1})

	policy := wire.Policy{ReservedEntries: 1, NetworkShare: 1, BlockedAuthors: []wire.PublicKey{signedAt("eve", 0, 0).Author}}
	m.check(m.d.SetPolicy(ctx, policy))
	m.moves("a reserve", figures{"open_places": -1, "reserve_reached": 1})
	forged := signedAt("fay", 0, 1)
	forged.Signature[40]++
	for series, send := range map[string]func(wire.Record){"publishes_total": func(r wire.Record) { m.publish("", r) }, "replicated_total": m.replicate} {
		for status, r := range map[wire.Status]wire.Record{
			wire.Malformed: signedAt("fay", -start, 0), wire.TooLarge: signedAt("fay", 0, 8193), wire.BadTimestamp: signedAt("fay", 60, 0),
			wire.BadSignature: forged, wire.Blocked: signedAt("eve", 0, 0), wire.Stale: signedAt("ann", 0, 0), wire.Full: signedAt("fay", -30, 0),
		} {
			send(r)
			m.moves(string(status), refused(series, status))
		}
		send(signedAt("di", 0, 40))
		m.moves("a duplicate", figures{series + "{status=duplicate}": 1})
	}

	const network = "network_places{network=192.0.2.0/24}"
	m.publish("192.0.2.1", signedAt("fay", 1, 20))
	m.moves("a charge", published, figures{network: 1, "evictions_total{cause=capacity}": 1, "totalEvicted": 1})
	m.publish("192.0.2.1", signedAt("gil", 1, 0))
	m.moves("the rate limit", refused("publishes_total", wire.RateLimited))
	m.publish("192.0.2.2", signedAt("gil", 1, 0))
	m.moves("a network's share", refused("publishes_total", wire.OverShare))

	m.failing = true
	m.publish("", signedAt("di", 1, 7))
	m.replicate(signedAt("di", 1, 7))
	m.moves("failed commits", refused("publishes_total", wire.Unavailable), refused("replicated_total", wire.Unavailable), figures{"storage_fault": 1, "storageError": 1})
	m.failing = false
	m.replicate(signedAt("di", 1, 7))
	m.moves("a recovery", replicated, held(0, -33), figures{"storage_fault": -1, "storageError": -1, "evictions_total{cause=superseded}": 1})

	m.rotten = true
	m.request(ctx, "", "GET", "/v1/records", nil, 0)
	m.moves("damage", held(-1, -3), figures{"evictions_total{cause=damaged}": 1, "totalDamaged": 1})
	policy.BlockedAuthors[0] = signedAt("di", 0, 0).Author
	m.check(m.d.SetPolicy(ctx, policy))
	m.moves("a takedown", held(-1, -7), figures{"evictions_total{cause=blocked}": 1, "reserve_reached": -1})
	m.now.Add(86402)
	m.check(m.d.Sweep(ctx))
	m.moves("an expiry, whose place lasts", held(-1, -20), figures{"now": 86402, "places": 1, "evictions_total{cause=expired}": 1, "totalEvicted": 1})
	m.now.Add(60)
	m.check(m.d.Sweep(ctx))
	m.moves("the grace", figures{"now": 60, "places": -1, network: -1})

	m.peers = []wire.PeerStatus{{URL: "a", Connected: true, Behind: 2, ClockOffsetSeconds: -3, Received: 7, Stored: 6, Deferred: 5, Invalid: 4}, {URL: "b", Received: 8}}
	m.moves("peers", figures{
		"peer_connected{peer=a}": 1, "peer_lag_records{peer=a}": 2, "peer_clock_offset_seconds{peer=a}": -3,
		"peer_received_total{peer=a}": 7, "peer_invalid_total{peer=a}": 4, "peer_received_total{peer=b}": 8,
	})
}

// countQuota fills a limit with requests that last, each of which holds so much.
func countQuota(limit, method, path string, length int, each figures) func(*meter) {
	return func(m *meter) {
		ctx, leave := context.WithCancel(m.t.Context())
		defer leave()
		hold := func(source string) {
			body, _ := io.Pipe()
			context.AfterFunc(ctx, func() { _ = body.Close() })
			go m.request(ctx, source, method, path, body, length)
			synctest.Wait()
		}
		for range 3 {
			hold("192.0.2.1")
			m.moves("a request that lasts", each)
		}
		hold("192.0.2.1")
		if method == "POST" {
			m.add(refused("publishes_total", wire.Unavailable))
		}
		m.moves("one too many", figures{"limit_refusals_total{limit=" + limit + "}": 1})
		hold("198.51.100.1")
		m.moves("a newcomer", figures{"limit_drops_total{limit=" + limit + "}": 1})
		leave()
		for name, n := range each {
			m.add(figures{name: -3 * n})
		}
		if method == "POST" { // Their bodies were cut short.
			m.add(figures{"publishes_total{status=malformed}": 4, "totalRejected": 4})
		}
		m.moves("the clients have left")
	}
}

// countPacing is LIM-6. A reader that leaves while it waits was not refused.
func countPacing(m *meter) {
	for i := range 3 {
		m.replicate(signedAt(fmt.Sprint(i), 0, 8000))
		m.moves("a record", replicated, held(1, 8000))
	}
	var told atomic.Int64
	for _, patience := range []time.Duration{time.Second, time.Hour} {
		ctx, cancel := context.WithTimeout(m.t.Context(), patience)
		var readers sync.WaitGroup
		for range 400 {
			readers.Go(func() {
				w := m.request(ctx, "192.0.2.1", "GET", "/v1/records", nil, 0)
				if ctx.Err() == nil && strings.Contains(w.Body.String(), "maxCorePercentPerSource (1)") {
					told.Add(1)
				}
			})
			synctest.Wait()
		}
		readers.Wait()
		cancel()
	}
	m.moves("reading without pause", figures{"limit_refusals_total{limit=maxCorePercentPerSource}": float64(told.Load())})
}

func TestEveryFigure(t *testing.T) {
	s, moved := wire.DefaultSettings(), map[string]bool{}
	s.MaxTotalEntries, s.PublishRatePerMinute = 3, 1
	withMeter(t, moved, s, wire.Limits{}, func(m *meter) {
		m.publish("", signedAt("ann", 0, 0))
		m.replicate(signedAt("ann", 0, 0))
		m.moves("a disabled relay's refusals", figures{"publishes_total{status=disabled}": 1, "replicated_total{status=disabled}": 1})
	})
	s.Enabled = true
	withMeter(t, moved, s, wire.Limits{}, countRecords)
	withMeter(t, moved, s, wire.Limits{MaxCorePercentPerSource: 1, MaxConnectionsPerSource: 500}, countPacing)
	stream := figures{"connections": 1, "subscribers": 1, "attachedChannels": 1}
	withMeter(t, moved, s, wire.Limits{MaxConnections: 3}, countQuota("maxConnections", "GET", "/v1/subscribe", 0, stream))
	withMeter(t, moved, s, wire.Limits{MaxSubscriptions: 3}, countQuota("maxSubscriptions", "GET", "/v1/subscribe", 0, stream))
	withMeter(t, moved, s, wire.Limits{MaxRequests: 3}, countQuota("maxRequests", "POST", "/v1/records", 16384, figures{"connections": 1, "requests": 1}))
	withMeter(t, moved, s, wire.Limits{MaxBufferBytes: 3 * 131072},
		countQuota("maxBufferBytes", "POST", "/v1/records", 16385, figures{"connections": 1, "requests": 1, "buffer_bytes": 131072}))

	manual, err := os.ReadFile("../../docs/operating.md")
	fatal.If(t, err)
	never := []string{"replicated_total{status=rate_limited}", "replicated_total{status=over_share}"} // REP-1, POL-5
	for name, changed := range moved {
		if !changed && !slices.Contains(never, name) && !strings.HasSuffix(name, "{peer=b}") {
			t.Errorf("no step changes %s", name)
		}
		series, _, _ := strings.Cut(name, "{")
		if strings.Contains(series, "_") && !strings.HasPrefix(series, "commit_seconds_") && !bytes.Contains(manual, []byte("`"+series)) {
			t.Errorf("the manual lacks the series %s", series)
		}
	}
}

func TestOptionsAreCopied(t *testing.T) {
	withMeter(t, map[string]bool{}, wire.DefaultSettings(), wire.Limits{}, func(m *meter) {
		proxies := []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
		r, err := New(m.d, Options{TrustedProxies: proxies})
		m.check(err)
		defer r.Close()
		proxies[0] = netip.MustParsePrefix("0.0.0.0/0")
		if r.gate.Proxies.Include("198.51.100.1:1") {
			m.t.Error("the relay trusts what its caller later wrote into the list of proxies")
		}
	})
}
