package harness

// Replication between real processes on loopback, and its benchmarks.

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

var replicationConfig = map[string]any{"publishRatePerMinute": 1_000_000_000, "maxTotalEntries": 1_000_000}

func replicationClient(t testing.TB, p *rig.Process) *client.Client {
	t.Helper()
	c, err := client.New(p.URL, client.Options{})
	fatal.If(t, err)
	t.Cleanup(c.Close)
	return c
}

// REP-5, REP-6, REP-9
func TestReplicationBetweenProcesses(t *testing.T) {
	dataB := t.TempDir()
	a := rig.StartProcess(t, t.TempDir(), replicationConfig)
	b := rig.StartProcess(t, dataB, replicationConfig, "--peer", a.URL)
	c := rig.StartProcess(t, t.TempDir(), replicationConfig, "--peer", b.URL)
	seller, published := replicationClient(t, a), 0
	publish := func(n int) {
		for range n {
			_, err := seller.Publish(t.Context(), rig.Signed(published, time.Now().Unix(), "offer"))
			fatal.If(t, err)
			published++
		}
	}
	arrive := func() {
		rig.Eventually(t, "C has every record", func() bool { return hive.Status(t, c.URL).Entries == int64(published) })
	}
	publish(1)
	arrive()
	rig.Eventually(t, "C reports its peer", func() bool {
		p := hive.Status(t, c.URL).Peers[0]
		return p.URL == b.URL && p.Connected && p.Stored == 1 && p.Behind == 0 && p.LastError == ""
	})

	// B is killed with records in flight, and then comes back at its address:
	// first on its own store, and then on an empty one.
	for _, data := range []string{dataB, t.TempDir()} {
		publish(20)
		b.Kill()
		rig.Eventually(t, "C reports that B is gone", func() bool {
			p := hive.Status(t, c.URL).Peers[0]
			return !p.Connected && p.LastError != ""
		})
		publish(20)
		b = rig.StartProcess(t, data, replicationConfig, "--peer", a.URL, "--listen", strings.TrimPrefix(b.URL, "http://"))
		arrive()
	}
	if listing, err := replicationClient(t, c).List(t.Context(), 0); err != nil || len(listing.Records) != published {
		t.Fatalf("C lists %d records of %d: %v", len(listing.Records), published, err)
	}
}

// REP-11
func TestReplicationProcessIsItsOwnPeer(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	fatal.If(t, err)
	address := free.Addr().String()
	_ = free.Close()
	p := rig.StartProcess(t, t.TempDir(), nil, "--listen", address, "--peer", "http://"+address)
	rig.Eventually(t, "the relay says so", func() bool {
		return strings.Contains(hive.Status(t, p.URL).Peers[0].LastError, "itself") && strings.Contains(p.Log.String(), "itself")
	})
	_, err = replicationClient(t, p).Publish(t.Context(), rig.Signed(1, time.Now().Unix(), "offer"))
	fatal.If(t, err)
}

// BenchmarkReplicationHop publishes one record at a time to A, in a line of
// three processes A-B-C. A hop is the time from a subscriber of one relay having
// the record to a subscriber of the next having it: the link, a signature check
// and a sync. The whole path is from the call to publish until C's subscriber.
func BenchmarkReplicationHop(b *testing.B) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	var line []*rig.Process
	var arrivals []chan time.Time
	for range 3 {
		var args []string
		if len(line) > 0 {
			args = []string{"--peer", line[len(line)-1].URL}
		}
		p := rig.StartProcess(b, b.TempDir(), replicationConfig, args...)
		rig.Eventually(b, "the link is up", func() bool { return args == nil || hive.Status(b, p.URL).Peers[0].Connected })
		s, err := replicationClient(b, p).Subscribe(ctx, "")
		fatal.If(b, err)
		arrived := make(chan time.Time, 1)
		go func() {
			defer close(arrived)
			defer s.Close()
			for _, err := s.Next(ctx); err == nil; _, err = s.Next(ctx) {
				arrived <- time.Now()
			}
		}()
		line, arrivals = append(line, p), append(arrivals, arrived)
	}

	seller := replicationClient(b, line[0])
	var hops, paths []time.Duration
	for range 1000 {
		r := rig.Signed(len(paths), time.Now().Unix(), strings.Repeat("x", 256))
		began := time.Now()
		if _, err := seller.Publish(ctx, r); err != nil {
			b.Fatal(err)
		}
		var at [3]time.Time
		for i, arrived := range arrivals {
			if at[i] = <-arrived; at[i].IsZero() {
				b.Fatalf("the subscription to relay %d ended", i)
			}
		}
		hops, paths = append(hops, at[1].Sub(at[0]), at[2].Sub(at[1])), append(paths, at[2].Sub(began))
	}
	b.ReportMetric(0, "ns/op")
	for name, times := range map[string][]time.Duration{"hop": hops, "path": paths} {
		for _, percent := range []int{50, 99} {
			b.ReportMetric(percentile(times, float64(percent)/100).Seconds()*1000, fmt.Sprintf("p%d-ms/%s", percent, name))
		}
	}
}

// BenchmarkCatchUp times an empty relay on disk from its start of following
// until it has synced a peer's 10,000 records. The peer runs on the same cores,
// and the limit is measured before each of several turns.
func BenchmarkCatchUp(b *testing.B) {
	const turns, records = 8, 10_000
	for _, size := range []int{256, 8192} {
		b.Run(fmt.Sprint("payload=", size), func(b *testing.B) {
			clock, payload := rig.NewClock(), strings.Repeat("x", size)
			full := rig.OpenFolder(b, b.TempDir(), rig.Enabled(), clock)
			if _, err := full.Replicate(b.Context(), rig.SignedMany(records, func(i int) wire.Record { return rig.Signed(i, rig.T0, payload) })...); err != nil {
				b.Fatal(err)
			}
			var limits float64
			var took time.Duration
			for range turns {
				url, _ := rig.StartRelay(b, full, relay.Options{Limits: wire.DefaultLimits()}) // One relay would pace a source that reads it all again.
				empty := rig.OpenFolder(b, b.TempDir(), rig.Enabled(), clock)
				limits += signatureLimit(b)
				began := time.Now()
				r, err := replica.Start(empty, []string{url}, replica.Options{Logger: rig.Quiet})
				fatal.If(b, err)
				rig.Eventually(b, "the relay has caught up", func() bool { return r.Status()[0].Stored == records })
				took += time.Since(began)
				r.Close()
				_ = empty.Close()
			}
			rate, limit := turns*records/took.Seconds(), limits/turns
			report(b, "limit/s", limit, "records/s", rate, "%-of-limit", 100*rate/limit)
		})
	}
}
