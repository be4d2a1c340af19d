package harness

// The benchmarks of publishing, behind docs/performance.md.

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

type publisher func(context.Context, wire.Record) (wire.Result, error)

func inProcess(_ *testing.B, d *impl.Directory) publisher {
	return func(ctx context.Context, r wire.Record) (wire.Result, error) { return d.Publish(ctx, "", r) }
}

func overWebSocket(b *testing.B, d *impl.Directory) publisher {
	url, _ := rig.StartRelay(b, d, relay.Options{})
	c, err := client.New(url, client.Options{})
	fatal.If(b, err)
	b.Cleanup(c.Close)
	return c.Publish
}

// publishAll publishes the records from 512 goroutines, and returns how long it took.
func publishAll(b *testing.B, publish publisher, records []wire.Record) time.Duration {
	var next atomic.Int64
	var publishers sync.WaitGroup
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
	return time.Since(began)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// settle waits until background work ends, and returns its CPU time for each core.
func settle() time.Duration {
	const step = 100 * time.Millisecond
	began := cpuTime()
	for last := began; ; {
		time.Sleep(step)
		now := cpuTime()
		if now-last < step/20 {
			return (now - began) / time.Duration(runtime.GOMAXPROCS(0))
		}
		last = now
	}
}

// A race is publishing against the limit. A shared machine's speed drifts from
// second to second, so the two take turns. What a turn of publishing leaves to
// the background is charged to it, and is over before the limit's turn.
type race struct {
	turns, published int
	took             time.Duration
	limits           float64
}

func (r *race) turn(b *testing.B, publish publisher, records []wire.Record) {
	r.limits += signatureLimit(b)
	r.took += publishAll(b, publish, records)
	r.took += settle()
	r.turns, r.published = r.turns+1, r.published+len(records)
}

func (r *race) rate() float64 { return float64(r.published) / r.took.Seconds() }

// report also requires that each publish evicted a record of d.
func (r *race) report(b *testing.B, d *impl.Directory) {
	stats, limit := d.Stats(), r.limits/float64(r.turns)
	if stats.Evicted != int64(r.published) {
		b.Fatalf("%d of %d publishes evicted", stats.Evicted, r.published)
	}
	report(b, "limit/s", limit, "publishes/s", r.rate(), "%-of-limit", 100*r.rate()/limit,
		"records/commit", float64(r.published)/float64(stats.Commits))
}

// portion returns the ith run of n records, going round. It takes more records
// than the directory holds, so that each is evicted before it comes again.
func portion(records []wire.Record, i, n int) []wire.Record {
	return records[i*n%len(records):][:n]
}

var publishCases = []struct {
	name       string
	size, each int // of a payload, and the records in a turn
	via        func(*testing.B, *impl.Directory) publisher
}{
	{"256B/in-process", 256, 30_000, inProcess},
	{"256B/websocket", 256, 30_000, overWebSocket},
	{"8KiB/websocket", 8192, 15_000, overWebSocket},
}

func BenchmarkPublish(b *testing.B) {
	const turns = 12
	for _, c := range publishCases {
		b.Run(c.name, func(b *testing.B) {
			records, d := offers(2*c.each, c.size), atCap(b, 10_000, c.size)
			publish := c.via(b, d)
			settle()
			var r race
			for i := range turns {
				r.turn(b, publish, portion(records, i, c.each))
			}
			r.report(b, d)
		})
	}
}

// BenchmarkPublishHeld gives a directory of 10,000 and a larger one turn about.
// A journal becomes a checkpoint some seconds after its turn, so the larger makes
// its own at once, to be charged for them. Records leave the smaller before that.
func BenchmarkPublishHeld(b *testing.B) {
	const turns, each = 12, 30_000
	for _, c := range []struct{ held, distinct int }{{100_000, 4 * each}, {1_000_000, turns * each}} {
		b.Run(fmt.Sprint(c.held), func(b *testing.B) {
			records := offers(c.distinct, 256)
			small, large := atCap(b, 10_000, 256), atCap(b, c.held, 256, promptCheckpoints)
			time.Sleep(2 * time.Second) // The journals that filled it become checkpoints.
			settle()
			var base, r race
			for i := range turns {
				base.turn(b, inProcess(b, small), portion(records, i, each))
				r.turn(b, inProcess(b, large), portion(records, i, each))
			}
			r.report(b, large)
			report(b, "%-of-rate-at-10000", 100*r.rate()/base.rate())
		})
	}
}

func promptCheckpoints(o *tuning.Options) {
	o.OpenStore = func(dir string, log *slog.Logger) (store.Store, error) {
		folder, err := disk.Claim(dir)
		if err != nil {
			return nil, err
		}
		options := store.Defaults(log)
		options.Settle = 0
		return store.OpenFolder(folder, "", options)
	}
}

// bytesWritten is how much this process has given the kernel to write to disk.
func bytesWritten() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return 512 * int64(usage.Oublock) //nolint:unconvert // The type differs between processors.
}

// BenchmarkOnePublisher alternates publishes with plain appends and fsyncs on
// the same disk.
func BenchmarkOnePublisher(b *testing.B) {
	const n = 10_000
	for _, c := range publishCases {
		b.Run(c.name, func(b *testing.B) {
			records, publish := offers(n, c.size), c.via(b, atCap(b, 10_000, c.size))
			file, err := os.Create(filepath.Join(b.TempDir(), "log"))
			fatal.If(b, err)
			defer file.Close()
			var publishes, syncs []time.Duration
			var written int64
			for _, r := range records {
				before, began := bytesWritten(), time.Now()
				_, err := publish(b.Context(), r)
				publishes = append(publishes, time.Since(began))
				written += bytesWritten() - before
				fatal.If(b, err)

				began = time.Now()
				_, _ = file.Write(filler[:c.size+256])
				fatal.If(b, file.Sync())
				syncs = append(syncs, time.Since(began))
			}
			p50, fsync := percentile(publishes, 0.5), percentile(syncs, 0.5)
			report(b, "limit/s", signatureLimit(b), "p50-µs", micros(p50), "fsync-µs", micros(fsync), "µs-over-fsync", micros(p50-fsync),
				"KiB-written/publish", float64(written)/n/1024)
		})
	}
}
