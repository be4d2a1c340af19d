package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// anonymousMiB is the resident memory of p that no file backs.
func anonymousMiB(p *rig.Process) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

func allocatedBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			total += stat.Blocks * 512
		}
		return nil
	})
	return total
}

// BenchmarkFootprint overwrites a real relay's records 20 times at full speed,
// and samples its memory and disk every 50 ms.
func BenchmarkFootprint(b *testing.B) {
	const n, size, rounds = 10_000, 8192, 21
	dir := b.TempDir()
	p := rig.StartProcess(b, dir, map[string]any{"publishRatePerMinute": 1 << 40, "clockSkewToleranceSeconds": 3600})
	time.Sleep(2 * time.Second)
	emptyMemory := anonymousMiB(p)
	emptySize := folderSize(dir)

	c, err := client.New(p.URL, client.Options{})
	fatal.If(b, err)
	defer c.Close()
	var peakMemory float64
	var peakDisk int64
	var sampling sync.WaitGroup
	done := make(chan struct{})
	sampling.Go(func() {
		for {
			peakMemory, peakDisk = max(peakMemory, anonymousMiB(p)), max(peakDisk, allocatedBytes(dir))
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	first := time.Now().Unix()
	records := rig.SignedMany(n*rounds, func(i int) wire.Record { return wire.Sign(rig.Key(i%n), first+int64(i/n), filler[:size]) })
	for round := range rounds {
		publishAll(b, c.Publish, records[round*n:][:n])
	}
	time.Sleep(5 * time.Second)
	close(done)
	sampling.Wait()
	report(b, "empty-anon-MiB", emptyMemory, "empty-apparent-MiB", float64(emptySize)/mib, "peak-anon-MiB", peakMemory,
		"peak-disk/live", float64(peakDisk)/(n*size), "final-disk/live", float64(allocatedBytes(dir))/(n*size))
}
