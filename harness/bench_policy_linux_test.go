package harness

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// BenchmarkPolicy compares publishing under a heavy policy with publishing under
// none, in turns. Under the policy the reserve is reached, each record is charged
// to one of 65,536 networks, and every list is consulted and none matches.
func BenchmarkPolicy(b *testing.B) {
	const turns, each, size = 16, 12_000, 256
	keys := func(name string, n int) (keys []wire.PublicKey) {
		for i := range n {
			keys = append(keys, sha256.Sum256(fmt.Append(nil, name, i)))
		}
		return keys
	}
	heavy := wire.Policy{ReservedEntries: 2000, NetworkShare: 20, BlockedAuthors: keys("blocked", 100_000), PinnedAuthors: keys("pinned", 1000)}
	for i := range 1000 {
		heavy.BlockedSources = append(heavy.BlockedSources, netip.PrefixFrom(netip.AddrFrom4([4]byte{172, 16 + byte(i>>8), byte(i)}), 24+i%9))
	}
	addresses := make([]string, 1<<16)
	for i := range addresses {
		addresses[i] = fmt.Sprintf("10.%d.%d.1", i>>8, i&255)
	}

	var sides [2]struct {
		d         *impl.Directory
		took, cpu time.Duration
	}
	records := offers(2*each, size)
	sides[0].d, sides[1].d = atCap(b, 10_000, size, impl.WithPolicy(wire.Policy{})), atCap(b, 10_000, size)
	began := time.Now()
	fatal.If(b, sides[1].d.SetPolicy(b.Context(), heavy))
	change := time.Since(began)
	// Both sides have as many sources, which the rate limiter tracks. Only an address is charged.
	names := [2][]string{make([]string, len(addresses)), addresses}
	for i, address := range addresses {
		names[0][i] = "at " + address
	}
	settle()
	for turn := range 2 * turns {
		which := (turn + turn/2) % 2 // Each goes first as often.
		side, cpu := &sides[which], cpuTime()
		side.took += publishAll(b, func(ctx context.Context, r wire.Record) (wire.Result, error) {
			return side.d.Publish(ctx, names[which][int(r.Author[0])<<8|int(r.Author[1])], r)
		}, portion(records, turn/2, each))
		side.took += settle()
		side.cpu += cpuTime() - cpu
	}
	if r := sides[1].d.Reserve(); !r.Reached {
		b.Fatalf("the reserve was not reached: %+v", r)
	}
	rate := func(which int) float64 { return turns * each / sides[which].took.Seconds() }
	report(b, "none/s", rate(0), "policy/s", rate(1), "%-of-rate", 100*rate(1)/rate(0),
		"%-of-cpu", 100*sides[1].cpu.Seconds()/sides[0].cpu.Seconds(), "ms/SetPolicy", micros(change)/1000)
}
