package harness

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/faults"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
)

// PUB-16, on a real volume.
func TestDiskFills(t *testing.T) { need.SmallVolume(t, testDiskFills) }

func testDiskFills(t *testing.T, volume string) {
	dir, clock, s := filepath.Join(volume, "data"), rig.NewClock(), rig.Unlimited()
	s.MaxEntryBytes = 65536
	d := rig.OpenFolder(t, dir, s, clock, trusting, hurried)
	url, _ := rig.StartRelay(t, d, relay.Options{})
	author := 0
	storing := func() bool {
		author++
		_, err := d.Publish(t.Context(), "", unsigned(author, clock.Load(), 65536))
		if err != nil && (!errors.Is(err, impl.ErrNoSpace) || wire.ResultOf(err).Status != wire.Unavailable) {
			t.Fatal(err)
		}
		return err == nil
	}

	// The relay fills it, and recovers when its records expire.
	for storing() {
	}
	stats := d.Stats()
	if stats.Bytes < 200*mib || int64(len(rig.ListAll(t, d))) != stats.Records {
		t.Fatalf("it stopped at %d MiB, and lists %d of %d", stats.Bytes/mib, len(rig.ListAll(t, d)), stats.Records)
	}
	if status := relayStatus(t, url); status.StorageError == "" {
		t.Error("/status does not say so")
	}
	clock.Add(86401)
	rig.Eventually(t, "the space is back", func() bool { _, size := folderSize(dir); return size < 8*mib })
	rig.Eventually(t, "it stores again", storing)

	// Another program takes the last byte, and gives it back.
	hog := filepath.Join(volume, "hog")
	if err := os.WriteFile(hog, make([]byte, 256*mib), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the volume: %v", err)
	}
	if storing() || len(rig.ListAll(t, d)) != 1 {
		t.Error("a full disk should refuse publishes and serve reads")
	}
	if _, err := impl.Open(filepath.Join(volume, "second"), s); err == nil {
		t.Error("a new store was opened on a full disk")
	}
	clock.Add(86401)
	if err := d.Sweep(t.Context()); !errors.Is(err, impl.ErrNoSpace) {
		t.Errorf("a sweep with no room at all: %v", err)
	}
	rig.NoError(t, os.Remove(hog))
	rig.Eventually(t, "it stores again", storing)
	rig.Eventually(t, "/status says so", func() bool { return relayStatus(t, url).StorageError == "" })
	rig.NoError(t, d.Close())
	if d = rig.OpenFolder(t, dir, s, clock); len(rig.ListAll(t, d)) != 1 {
		t.Error("the last record was lost")
	}
}

// PUB-16. Short records live in badger's tables, and a compaction writes its new
// tables before it removes the old.
func TestDiskFillsWithShortRecords(t *testing.T) { need.SmallVolume(t, testDiskFillsWithShortRecords) }

func testDiskFillsWithShortRecords(t *testing.T, volume string) {
	dir, clock, s := filepath.Join(volume, "data"), rig.NewClock(), rig.Unlimited()
	s.MaxTotalEntries = 1_000_000
	d := rig.OpenFolder(t, dir, s, clock, trusting, hurried)
	const size, step = 400, 1000
	authors := 0
	// Each step also replaces an early record, so that its table spans the others.
	storing := func() bool {
		clock.Add(1)
		records := make([]wire.Record, step)
		for i := range records {
			records[i] = unsigned(authors+i, clock.Load(), size)
		}
		records[0] = unsigned(authors/step, clock.Load(), size)
		authors += step
		_, err := d.Replicate(t.Context(), records...)
		if err != nil && !errors.Is(err, impl.ErrNoSpace) {
			t.Fatal(err)
		}
		return err == nil
	}
	for storing() {
	}
	// There is still room to sweep, and so to finish a commit that was refused
	// part of the way, whose records could otherwise turn up at any time.
	rig.NoError(t, d.Sweep(t.Context()))
	stats := d.Stats()
	if stats.Bytes < 64*mib || int64(len(rig.ListAll(t, d))) != stats.Records {
		t.Fatalf("it stopped at %d MiB, and lists %d of %d", stats.Bytes/mib, len(rig.ListAll(t, d)), stats.Records)
	}
	rig.NoError(t, d.Close())

	// With less room than its tables take, it starts, expires and serves reads.
	hog := filepath.Join(volume, "hog")
	rig.NoError(t, os.WriteFile(hog, make([]byte, 64*mib), 0o600))
	clock.Store(rig.T0 + 86400 + 20)
	d = rig.OpenFolder(t, dir, s, clock, trusting, hurried)
	if n := int64(len(rig.ListAll(t, d))); n >= stats.Records || n < stats.Records-20*step || storing() {
		t.Fatalf("it lists %d of %d, or takes more", n, stats.Records)
	}
	rig.NoError(t, os.Remove(hog))
	rig.Eventually(t, "it stores again", storing)
	rig.NoError(t, d.Close())

	// Deleting them all takes more room than there is, and a start does so
	// before anything reclaims in the background.
	clock.Add(86401)
	var space syscall.Statfs_t
	rig.NoError(t, syscall.Statfs(volume, &space))
	tables, _ := folderSize(dir) // There is little else in it.
	rig.NoError(t, os.WriteFile(hog, make([]byte, max(int(space.Bavail)*int(space.Bsize)-int(tables)-16*mib, 0)), 0o600))
	d = rig.OpenFolder(t, dir, s, clock, trusting, hurried)
	rig.Eventually(t, "the space is back", func() bool { _, size := folderSize(dir); return size < 8*mib })
	rig.Eventually(t, "it stores again", storing)
}

// PUB-16. Replaced records that wait for a compaction are no reason to refuse.
func TestSmallDirectoryOnASmallDisk(t *testing.T) {
	need.SmallVolume(t, testSmallDirectoryOnASmallDisk)
}

func testSmallDirectoryOnASmallDisk(t *testing.T, volume string) {
	rig.NoError(t, os.WriteFile(filepath.Join(volume, "hog"), make([]byte, (256-64)*mib), 0o600))
	d := rig.OpenFolder(t, filepath.Join(volume, "data"), rig.Enabled(), rig.NewClock(), trusting)
	for round := range int64(10) {
		load(t, d, 10_000, rig.T0+round, 256)
	}
}

// G-5. Badger loses the records of a table that it cannot create.
func TestDiskRunsOutOfInodes(t *testing.T) { need.SmallVolume(t, testDiskRunsOutOfInodes) }

func testDiskRunsOutOfInodes(t *testing.T, volume string) {
	const n = 25_000
	st, s := faults.OpenBadger(t, filepath.Join(volume, "data")), rig.Unlimited()
	s.MaxTotalEntries = n
	d := rig.OpenStore(t, st, s, rig.NewClock(), trusting)
	load(t, d, n, rig.T0-1, 400)
	load(t, d, n/5, rig.T0, 400) // enough garbage for a merge

	hogs := filepath.Join(volume, "hogs")
	rig.NoError(t, os.Mkdir(hogs, 0o700))
	for i := 0; os.Mkdir(filepath.Join(hogs, fmt.Sprint(i)), 0o700) == nil; i++ {
	}
	rig.NoError(t, errors.Join(os.Remove(filepath.Join(hogs, "0")), os.Remove(filepath.Join(hogs, "1"))))
	for range 2 { // The second finds the store idle.
		_, _ = st.Reclaim()
	}
	if held := len(rig.ListAll(t, d)); held != n {
		t.Errorf("G-5: %d of %d records are left", held, n)
	}
	if _, err := d.Publish(t.Context(), "", unsigned(0, rig.T0+1, 400)); !errors.Is(err, impl.ErrNoSpace) || !strings.Contains(err.Error(), "inodes") {
		t.Errorf("a publish with two inodes free: %v", err)
	}
	rig.NoError(t, os.RemoveAll(hogs))
	expect(t, d, unsigned(0, rig.T0+1, 400), wire.Stored)
}

// LIM-2, G-5: for the same reason, sockets must not take the last descriptor.
func TestLimitLeavesTheStoreItsFiles(t *testing.T) {
	t.Parallel()
	const files, inside = 400, "SIGNEDDIR_TEST_FEW_FILES"
	if os.Getenv(inside) != "" {
		rig.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}))
		limits := wire.DefaultLimits()
		limits.MaxConnectionsPerSource = limits.MaxConnections
		url, _ := rig.StartRelay(t, rig.OpenFolder(t, t.TempDir(), rig.Enabled(), rig.NewClock()), relay.Options{Limits: limits})
		limits.MaxConnectionsPerSource--
		shared, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), relay.Options{Limits: limits})
		fmt.Println(url, shared)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inside+"=1")
	in, _ := child.StdinPipe()
	out, _ := child.StdoutPipe()
	rig.NoError(t, child.Start())
	defer func() { _ = errors.Join(in.Close(), child.Wait()) }()
	var url, shared string
	_, err := fmt.Fscan(out, &url, &shared)
	rig.NoError(t, err)
	if l := relayStatus(t, shared).Limits; l.MaxConnectionsPerSource >= l.MaxConnections {
		t.Errorf("one source may take %d of %d connections", l.MaxConnectionsPerSource, l.MaxConnections)
	}
	if most := relayStatus(t, url).Limits.MaxConnections; most < files/4 || most > files/2 {
		t.Fatalf("with %d files, it advertises %d connections", files, most)
	}

	var last net.Conn
	for range 2 * files {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		rig.NoError(t, err)
		defer conn.Close()
		last = conn
	}
	_, _ = last.Read(make([]byte, 1)) // The relay has then accepted them all.
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", child.Process.Pid))
	if rig.NoError(t, err); files-len(open) < 100 {
		t.Errorf("%d of %d files are open", len(open), files)
	}
}
