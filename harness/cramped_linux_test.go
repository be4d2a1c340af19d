package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/signeddir/signeddir/wire"
)

// leaveRoom takes all of the volume but the size of the tables in dir, and a
// margin. It returns the file that does so.
func leaveRoom(t *testing.T, volume, dir string, margin int64) (hog string) {
	t.Helper()
	var space syscall.Statfs_t
	noError(t, syscall.Statfs(volume, &space))
	excess := int64(space.Bavail)*int64(space.Bsize) - margin //nolint:unconvert // The types differ between systems.
	tables, _ := filepath.Glob(filepath.Join(dir, "records", "*.sst"))
	for _, table := range tables {
		info, err := os.Stat(table)
		noError(t, err)
		excess -= info.Size()
	}
	hog = filepath.Join(volume, "hog")
	noError(t, os.WriteFile(hog, make([]byte, max(excess, 0)), 0o600))
	return hog
}

// RUN-1, PUB-16. A store on a disk that is too full for it starts, and makes its
// own room once its records expire.
func TestStartWithLittleRoom(t *testing.T) { onSmallVolume(t, testStartWithLittleRoom) }

func testStartWithLittleRoom(t *testing.T, volume string) {
	const n, early = 100_000, 1000
	s := unlimited()
	s.MaxTotalEntries = n
	for _, c := range []struct {
		payload int
		margin  int64
		expired int // at the start
	}{
		{400, -8 * mib, early}, // no room to copy the tables
		{400, 10 * mib, early}, // room to copy them, but not to delete as well
		{450, 10 * mib, n},     // deletions as large as the tables, which hold only keys
	} {
		t.Run(fmt.Sprintf("%d B, %d MiB", c.payload, c.margin/mib), func(t *testing.T) {
			dir, clock := filepath.Join(volume, "data"), newClock()
			t.Cleanup(func() { noError(t, os.RemoveAll(dir)) })
			d := openFolder(t, dir, s, clock, trusting)
			load(t, d, c.expired, t0-1, c.payload)
			later := make([]wire.Record, n-c.expired)
			for i := range later {
				later[i] = unsigned(c.expired+i, t0+10, c.payload)
			}
			_, err := d.Replicate(t.Context(), later...)
			noError(t, errors.Join(err, d.Close()))
			hog := leaveRoom(t, volume, dir, c.margin)
			t.Cleanup(func() { noError(t, os.Remove(hog)) })

			clock.Add(86400)
			d = openFolder(t, dir, s, clock, trusting, hurried)
			if held := len(listAll(t, d)); held != len(later) {
				t.Fatalf("it lists %d of %d", held, len(later))
			}
			clock.Add(86400)
			eventually(t, "the space is back", func() bool { _, size := folderSize(dir); return size < 20*mib })
			eventually(t, "it stores again", func() bool {
				_, err := d.Publish(t.Context(), "", unsigned(0, clock.Load(), c.payload))
				return err == nil
			})
		})
	}
}
