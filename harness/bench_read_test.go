package harness

// The benchmarks of reading and opening, behind docs/performance.md.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// receiveInto reads a message into buf, for a client that shares the relay's
// cores and should allocate little.
func receiveInto(s rig.RawSocket, buf []byte) []byte {
	_, r, err := s.Reader(context.Background())
	fatal.If(s.T, err)
	length, _ := io.ReadFull(r, buf)
	return buf[:length]
}

func BenchmarkList(b *testing.B) {
	const n, size, rounds = 10_000, 8192, 10
	d := atCap(b, n, size)
	url, _ := rig.StartRelay(b, d, relay.Options{})
	socket := rig.DialSocket(b, url, nil)
	buf := make([]byte, 2*mib)
	for name, list := range map[string]func(cursor string) (wire.Page, error){
		"in-process": func(cursor string) (wire.Page, error) { return d.List(b.Context(), wire.Query{Cursor: cursor}) },
		"websocket": func(cursor string) (wire.Page, error) {
			socket.Send(wire.Request{ID: 1, Type: wire.TypeList, Cursor: cursor})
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
					fatal.If(b, err)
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
	url, _ := rig.StartRelay(b, d, relay.Options{Limits: limits})
	records, number := offers(n, 256), map[wire.PublicKey]int{}
	for i, r := range records {
		number[r.Author] = i
	}
	sockets := make([]rig.RawSocket, subscribers)
	for i := range sockets {
		sockets[i] = rig.DialSocket(b, url, nil)
		sockets[i].Call(wire.Request{ID: 1, Type: wire.TypeSubscribe})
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
			s, dir := rig.Unlimited(), filled(b, c.n, c.size)
			s.MaxTotalEntries = int64(c.n)
			before, began := liveHeap(), time.Now()
			d := rig.OpenFolder(b, dir, s, rig.NewClock())
			took, heap := time.Since(began), liveHeap()-before
			if held := d.Stats().Records; held != int64(c.n) {
				b.Fatalf("%d records", held)
			}
			report(b, "limit/s", signatureLimit(b), "s", took.Seconds(), "heap-MiB", float64(heap)/mib)
		})
	}
}
