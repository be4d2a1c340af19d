package harness

// What the benchmarks share. Each does a fixed amount of work, so run them with
// -benchtime=1x.

import (
	"crypto/ed25519"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// signatureLimit measures what no relay on crypto/ed25519 could beat: signature
// checks per second on all cores, with nothing else to do, for a third of a second.
func signatureLimit(b *testing.B) (perSecond float64) {
	b.Helper()
	r := rig.Signed(0, rig.T0, "")
	digest := r.Digest()
	var checks atomic.Int64
	var checkers sync.WaitGroup
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		checkers.Go(func() {
			var n int64
			for ; time.Since(began) < time.Second/3; n++ {
				if !ed25519.Verify(r.Author[:], digest[:], r.Signature[:]) {
					b.Error("a valid signature was refused")
				}
			}
			checks.Add(n)
		})
	}
	checkers.Wait()
	return float64(checks.Load()) / time.Since(began).Seconds()
}

// percentile sorts the samples and returns the one at p, from 0 to 1.
func percentile(samples []time.Duration, p float64) time.Duration {
	slices.Sort(samples)
	return samples[int(p*float64(len(samples)-1))]
}

// report takes pairs of a unit and a float64.
func report(b *testing.B, pairs ...any) {
	b.ReportMetric(0, "ns/op")
	for i := 0; i < len(pairs); i += 2 {
		b.ReportMetric(pairs[i+1].(float64), pairs[i].(string))
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// atCap returns a directory on disk, as a relay runs it, that is full of
// records which any newcomer evicts.
func atCap(b *testing.B, held, size int, opts ...impl.Option) *impl.Directory {
	s, dir, clock := rig.Unlimited(), filled(b, held, size), rig.NewClock()
	s.MaxTotalEntries = int64(held)
	d, err := impl.Open(dir, s, append(opts, impl.WithClock(clock.Now), impl.WithLogger(rig.Quiet))...)
	fatal.If(b, err)
	b.Cleanup(func() { _ = d.Close() })
	return d
}

// filled returns a data folder with n records.
func filled(b *testing.B, n, size int) string {
	s, dir := rig.Unlimited(), b.TempDir()
	s.MaxTotalEntries = int64(n)
	d := rig.OpenFolder(b, dir, s, rig.NewClock(), trusting)
	load(b, d, n, rig.T0-1, size)
	fatal.If(b, d.Close())
	return dir
}

// offers returns n records, each by an author of its own.
func offers(n, size int) []wire.Record {
	return rig.SignedMany(n, func(i int) wire.Record { return wire.Sign(rig.Key(1000+i), rig.T0, filler[:size]) })
}
