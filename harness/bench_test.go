package harness

// The benchmarks behind docs/performance.md. Each does a fixed amount of work,
// so run them with -benchtime=1x.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
)

// atCap returns a directory on badger, as a relay runs it, that is full of
// records which any newcomer evicts.
func atCap(b *testing.B, held, size int) *impl.Directory {
	s, dir, clock := unlimited(), filled(b, held, size), newClock()
	s.MaxTotalEntries = int64(held)
	d, err := impl.Open(dir, s, impl.WithClock(clock.Now), impl.WithLogger(quiet))
	noError(b, err)
	b.Cleanup(func() { _ = d.Close() })
	return d
}

// filled returns a data folder with n records.
func filled(b *testing.B, n, size int) string {
	s, dir := unlimited(), b.TempDir()
	s.MaxTotalEntries = int64(n)
	d := openFolder(b, dir, s, newClock(), trusting)
	load(b, d, n, t0-1, size)
	noError(b, d.Close())
	return dir
}

// offers returns n records, each by an author of its own.
func offers(n, size int) []wire.Record {
	return signedMany(n, func(i int) wire.Record { return wire.Sign(testKey(1000+i), t0, filler[:size]) })
}

type publisher func(context.Context, wire.Record) (wire.Result, error)

func inProcess(_ *testing.B, d *impl.Directory) publisher {
	return func(ctx context.Context, r wire.Record) (wire.Result, error) { return d.Publish(ctx, "", r) }
}

func overWebSocket(b *testing.B, d *impl.Directory) publisher {
	url, _ := startRelay(b, d, relay.Options{})
	c, err := client.New(url, client.Options{})
	noError(b, err)
	b.Cleanup(c.Close)
	return c.Publish
}

// publishRate publishes the records from 512 goroutines, and returns how many a second.
func publishRate(b *testing.B, publish publisher, records []wire.Record) float64 {
	var next atomic.Int64
	var publishers sync.WaitGroup
	runtime.GC()
	began := time.Now()
	for range 512 {
		publishers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(records); i = int(next.Add(1)) - 1 {
				if result, err := publish(context.Background(), records[i]); result.Status != wire.Stored {
					b.Errorf("%s: %v", result.Status, err)
					return
				}
			}
		})
	}
	publishers.Wait()
	return float64(len(records)) / time.Since(began).Seconds()
}

func BenchmarkPublish(b *testing.B) {
	for _, c := range []struct {
		name    string
		size, n int
		via     func(*testing.B, *impl.Directory) publisher
	}{
		{"256B/in-process", 256, 60_000, inProcess},
		{"256B/websocket", 256, 60_000, overWebSocket},
		{"8KiB/websocket", 8192, 30_000, overWebSocket},
	} {
		b.Run(c.name, func(b *testing.B) {
			records, d := offers(c.n, c.size), atCap(b, 10_000, c.size)
			limit := signatureLimit(b)
			rate := publishRate(b, c.via(b, d), records)
			stats := d.Stats()
			if stats.Evicted != int64(c.n) {
				b.Fatalf("%d of %d publishes evicted", stats.Evicted, c.n)
			}
			report(b, "limit/s", limit, "publishes/s", rate, "%-of-limit", 100*rate/limit, "records/commit", float64(c.n)/float64(stats.Commits))
		})
	}
}

// report takes pairs of a unit and a float64.
func report(b *testing.B, pairs ...any) {
	b.ReportMetric(0, "ns/op")
	for i := 0; i < len(pairs); i += 2 {
		b.ReportMetric(pairs[i+1].(float64), pairs[i].(string))
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func BenchmarkPublishHeld(b *testing.B) {
	records := offers(60_000, 256)
	rate := func(b *testing.B, held int) float64 {
		d := atCap(b, held, 256)
		defer d.Close()
		return publishRate(b, inProcess(b, d), records)
	}
	for _, held := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(held), func(b *testing.B) {
			limit, base, large := signatureLimit(b), rate(b, 10_000), rate(b, held)
			report(b, "limit/s", limit, "publishes/s", large, "%-of-limit", 100*large/limit, "%-of-rate-at-10000", 100*large/base)
		})
	}
}

// BenchmarkOnePublisher alternates publishes with plain appends and fsyncs on
// the same disk.
func BenchmarkOnePublisher(b *testing.B) {
	for name, via := range map[string]func(*testing.B, *impl.Directory) publisher{"in-process": inProcess, "websocket": overWebSocket} {
		b.Run(name, func(b *testing.B) {
			publish := via(b, atCap(b, 10_000, 256))
			file, err := os.Create(filepath.Join(b.TempDir(), "log"))
			noError(b, err)
			defer file.Close()
			var publishes, syncs []time.Duration
			for _, r := range offers(3000, 256) {
				began := time.Now()
				_, err := publish(b.Context(), r)
				publishes = append(publishes, time.Since(began))
				noError(b, err)

				began = time.Now()
				_, _ = file.Write(filler[:512])
				noError(b, file.Sync())
				syncs = append(syncs, time.Since(began))
			}
			p50, fsync := percentile(publishes, 0.5), percentile(syncs, 0.5)
			report(b, "limit/s", signatureLimit(b), "p50-µs", micros(p50), "fsync-µs", micros(fsync), "µs-over-fsync", micros(p50-fsync))
		})
	}
}

// receiveInto reads a message into buf, for a client that shares the relay's
// cores and should allocate little.
func receiveInto(s rawSocket, buf []byte) []byte {
	_, r, err := s.Reader(context.Background())
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	length, _ := io.ReadFull(r, buf)
	return buf[:length]
}

func BenchmarkList(b *testing.B) {
	const n, size, rounds = 10_000, 8192, 10
	d := atCap(b, n, size)
	url, _ := startRelay(b, d, relay.Options{})
	socket := dialSocket(b, url, nil)
	buf := make([]byte, 2*mib)
	for name, list := range map[string]func(cursor string) (wire.Page, error){
		"in-process": func(cursor string) (wire.Page, error) { return d.List(b.Context(), wire.Query{Cursor: cursor}) },
		"websocket": func(cursor string) (wire.Page, error) {
			socket.send(wire.Request{ID: 1, Type: wire.TypeList, Cursor: cursor})
			reply, err := wire.ParseReply(receiveInto(socket, buf))
			return reply.Page, err
		},
	} {
		b.Run(name, func(b *testing.B) {
			listed, began := 0, time.Now()
			for range rounds {
				for page := (wire.Page{More: true}); page.More; listed += len(page.Records) {
					var err error
					page, err = list(page.Cursor)
					noError(b, err)
				}
			}
			took := time.Since(began)
			if listed != n*rounds {
				b.Fatalf("%d records were listed", listed)
			}
			report(b, "limit/s", signatureLimit(b), "MB/s", float64(listed)*size/1e6/took.Seconds())
		})
	}
}

// BenchmarkSubscribers times each record from the moment that it is due to be
// published until each subscriber has read it. The subscribers share the relay's
// cores, so they only look for the author, and do not decode.
func BenchmarkSubscribers(b *testing.B) {
	const subscribers, n, interval = 1000, 1000, 10 * time.Millisecond
	limits := wire.DefaultLimits()
	limits.MaxConnectionsPerSource, limits.MaxSubscriptionsPerSource = subscribers+1, subscribers
	d := atCap(b, 10_000, 256)
	url, _ := startRelay(b, d, relay.Options{Limits: limits})
	records, number := offers(n, 256), map[wire.PublicKey]int{}
	for i, r := range records {
		number[r.Author] = i
	}
	sockets := make([]rawSocket, subscribers)
	for i := range sockets {
		sockets[i] = dialSocket(b, url, nil)
		sockets[i].call(wire.Request{ID: 1, Type: wire.TypeSubscribe})
	}

	delays, began := make([]time.Duration, subscribers*n), time.Now().Add(100*time.Millisecond)
	var running sync.WaitGroup
	for s, socket := range sockets {
		running.Go(func() {
			buf := make([]byte, 64<<10)
			for got := 0; got < n; {
				rest, arrived := receiveInto(socket, buf), time.Since(began)
				for found := false; ; got++ {
					if _, rest, found = bytes.Cut(rest, []byte("authorPubkey\x58\x20")); !found {
						break
					}
					delays[s*n+got] = arrived - time.Duration(number[wire.PublicKey(rest)])*interval
				}
			}
		})
	}
	commits := make([]time.Duration, n)
	for i, r := range records {
		time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
		running.Go(func() {
			expect(b, d, r, wire.Stored)
			commits[i] = time.Since(began) - time.Duration(i)*interval
		})
	}
	running.Wait()
	report(b, "limit/s", signatureLimit(b), "p50-ms", micros(percentile(delays, 0.5))/1000, "p99-ms", micros(percentile(delays, 0.99))/1000,
		"p99-ms-to-stored", micros(percentile(commits, 0.99))/1000)
}

func BenchmarkOpen(b *testing.B) {
	for _, c := range []struct{ n, size int }{{10_000, 8192}, {1_000_000, 256}} {
		b.Run(fmt.Sprintf("%dx%dB", c.n, c.size), func(b *testing.B) {
			s, dir := unlimited(), filled(b, c.n, c.size)
			s.MaxTotalEntries = int64(c.n)
			before, began := liveHeap(), time.Now()
			d := openFolder(b, dir, s, newClock())
			took, heap := time.Since(began), liveHeap()-before
			if held := d.Stats().Records; held != int64(c.n) {
				b.Fatalf("%d records", held)
			}
			report(b, "limit/s", signatureLimit(b), "s", took.Seconds(), "heap-MiB", float64(heap)/mib)
		})
	}
}
