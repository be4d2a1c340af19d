package harness

// These benchmarks run dacs-indexer as a process of its own, against a fake node
// on loopback, so that its memory is measured whole and without the node's. Run
// them with -benchtime=1x. Each reports its larger size against its smaller, per
// unit of input: 1 is linear growth, and less is better.

import (
	"bufio"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// dacsworkSellers is how many sellers share the listings of a chain.
const dacsworkSellers = 100

// BenchmarkDACSFirstScan scans a chain in which every transaction writes a new
// program. Of each 100, 5 are listings, 10 make two deals, 10 are forged markers
// and 75 hold other data.
func BenchmarkDACSFirstScan(b *testing.B) {
	dacsworkGrowth(b, "transactions", 10_000, 100_000, func(b *testing.B, n int) dacsworkCost {
		node, buyer := new(fake.Node), fake.NewAgent("buyer")
		other := dacs.Object{"note": strings.Repeat("other data ", 20)}
		for i := range n / 100 {
			seller := fake.NewAgent(fmt.Sprint("seller ", i%dacsworkSellers))
			var listing dacs.Object
			for k := range 5 {
				listing = seller.Listing(fmt.Sprint("service-", i, "-", k))
				node.AnchorListing(seller, listing)
				forged := fake.Forge(seller.Marker(listing))
				node.Anchor(dacsworkStranger.Owner, fmt.Sprint("marker ", i, k, 0), forged)
				node.Anchor(dacsworkStranger.Owner, fmt.Sprint("marker ", i, k, 1), forged)
			}
			for k := range 2 {
				node.AnchorDealUnder(fake.Job{ID: fmt.Sprint("job-", i, "-", k), Buyer: buyer, Seller: seller}, listing, nil)
			}
			for k := range 75 {
				node.Anchor(dacsworkStranger.Owner, fmt.Sprint("other ", i, k), other)
			}
		}
		node.Pad(2)
		server := httptest.NewServer(node)
		defer server.Close()
		var cost dacsworkCost
		for b.Loop() {
			cost = dacsworkPass(b, server.URL, b.TempDir(), fmt.Sprintf("more=false transactions=%d read=%[1]d unreadable=0 sellers=%d", n, dacsworkSellers))
		}
		if cost.peakMiB >= 256 {
			b.Errorf("the scan took %.0f MiB, and must stay under 256", cost.peakMiB)
		}
		return cost
	})
}

// BenchmarkDACSQuietPass makes a pass with no new transaction, over so many listings
// and a tenth as many deals. It fails above 1,000 requests (DX-NODE-5).
func BenchmarkDACSQuietPass(b *testing.B) {
	dacsworkGrowth(b, "listings", 1000, 10_000, func(b *testing.B, n int) dacsworkCost {
		node, buyer := new(fake.Node), fake.NewAgent("buyer")
		for i := range n {
			seller := fake.NewAgent(fmt.Sprint("seller ", i%dacsworkSellers))
			listing := seller.Listing(fmt.Sprint("service-", i))
			node.AnchorListing(seller, listing)
			if i < n/10 {
				node.AnchorDealUnder(fake.Job{ID: fmt.Sprint("job-", i), Buyer: buyer, Seller: seller}, listing, nil)
			}
		}
		node.Pad(4)
		server, dir := httptest.NewServer(node), b.TempDir()
		defer server.Close()
		dacsworkPass(b, server.URL, dir, fmt.Sprintf("read=%d unreadable=0", n+n/10*5))
		var cost dacsworkCost
		var requests int
		for b.Loop() {
			node.TakeCounts()
			cost = dacsworkPass(b, server.URL, dir, fmt.Sprintf("unreadable=0 sellers=%d", dacsworkSellers))
			reads, calls := node.TakeCounts()
			requests = calls
			for _, n := range reads {
				requests += n
			}
		}
		b.ReportMetric(float64(requests), "requests/pass")
		if requests > 1000 {
			b.Errorf("a quiet pass made %d requests", requests)
		}
		return cost
	})
}

type dacsworkCost struct {
	seconds    float64 // of the pass
	cpuSeconds float64 // of the process
	peakMiB    float64 // resident; 0 where there is no /proc
}

func dacsworkGrowth(b *testing.B, unit string, small, large int, measure func(*testing.B, int) dacsworkCost) {
	rig.Program(b, "dacs-indexer")
	var base dacsworkCost
	for _, n := range []int{small, large} {
		b.Run(fmt.Sprintf("%s=%d", unit, n), func(b *testing.B) {
			c := measure(b, n)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(n)/c.seconds, unit+"/s")
			report := func(name, growth string, value, base float64) {
				b.ReportMetric(value, name)
				if base > 0 {
					ratio := value / base * float64(small) / float64(large)
					b.ReportMetric(ratio, growth)
					if ratio > 1.5 { // Quadratic would be 10.
						b.Errorf("%s is %.2f", growth, ratio)
					}
				}
			}
			report("s/pass", "time-growth", c.seconds, base.seconds)
			report("cpu-s/pass", "cpu-growth", c.cpuSeconds, base.cpuSeconds)
			report("peak-MiB", "memory-growth", c.peakMiB, base.peakMiB)
			if n == small {
				base = c
			}
		})
	}
}

var dacsworkPeak = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// dacsworkPass runs "dacs-indexer serve" until it logs its first pass, which
// must hold the wanted text.
func dacsworkPass(b *testing.B, rpc, dir, want string) (c dacsworkCost) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), rig.Program(b, "dacs-indexer"), "serve", "--rpc", rpc, "--data", dir, "--listen", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	fatal.If(b, err)
	lines := bufio.NewScanner(log)
	lines.Scan() // "listening"
	began := time.Now()
	lines.Scan()
	c.seconds = time.Since(began).Seconds()
	// The peak that Wait reports would include this process's, which a child inherits.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	if m := dacsworkPeak.FindSubmatch(status); m != nil {
		kB, _ := strconv.ParseFloat(string(m[1]), 64)
		c.peakMiB = kB / 1024
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if !strings.Contains(lines.Text(), want) {
		b.Fatalf("the pass logged %q, want %q", lines.Text(), want)
	}
	c.cpuSeconds = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return c
}
