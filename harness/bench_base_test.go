package harness

import (
	"crypto/ed25519"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

// signatureLimit measures what no relay on crypto/ed25519 could beat: signature
// checks per second on all cores, with nothing else to do. It is the best of
// three rounds, so that noise does not flatter a ratio.
func signatureLimit(b *testing.B) (perSecond float64) {
	b.Helper()
	const each = 2000
	r := signed(0, t0, "")
	digest := r.Digest()
	cores := runtime.GOMAXPROCS(0)
	for range 3 {
		var checkers sync.WaitGroup
		began := time.Now()
		for range cores {
			checkers.Go(func() {
				for range each {
					if !ed25519.Verify(r.Author[:], digest[:], r.Signature[:]) {
						b.Error("a valid signature was refused")
					}
				}
			})
		}
		checkers.Wait()
		perSecond = max(perSecond, float64(cores*each)/time.Since(began).Seconds())
	}
	return perSecond
}

// percentile sorts the samples and returns the one at p, from 0 to 1.
func percentile(samples []time.Duration, p float64) time.Duration {
	slices.Sort(samples)
	return samples[int(p*float64(len(samples)-1))]
}
