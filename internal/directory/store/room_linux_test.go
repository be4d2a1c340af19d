package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/need"
)

// leave has another program take all of the volume but so many bytes.
func leave(t *testing.T, volume string, bytes int64) {
	t.Helper()
	free, _, err := freeSpace(volume)
	must(t, err)
	hog := filepath.Join(volume, "hog")
	must(t, os.WriteFile(hog, make([]byte, free-bytes), 0o600))
	t.Cleanup(func() { must(t, os.Remove(hog)) })
}

// RUN-1, PUB-16. On a disk that is too full for it, a store deletes its records,
// as a start does with no Reclaim beside it, and then makes its own room.
func TestStartWithLittleRoom(t *testing.T) { need.SmallVolume(t, testStartWithLittleRoom) }

func testStartWithLittleRoom(t *testing.T, volume string) {
	const batches = 400
	for _, c := range []struct {
		payload int
		margin  int64 // free, besides the size of the tables
	}{
		{400, -8 * mib}, // no room to copy the tables
		{400, 10 * mib}, // room to copy them, but not to delete as well
		{400, 22 * mib}, // room for badger's compactors, but not for all the deletions
		{450, 10 * mib}, // deletions as large as the tables, which hold only keys
	} {
		t.Run(fmt.Sprintf("%d B, %d MiB", c.payload, c.margin/mib), func(t *testing.T) {
			dir := filepath.Join(volume, "data")
			t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
			s := openBadger(t, dir)
			for n := range batches {
				must(t, s.Commit(spanning(n, c.payload)))
			}
			must(t, s.Close())
			tables, err := checkTables(s.dir, s.db.Opts())
			must(t, err)
			leave(t, volume, tables+c.margin)

			s = openBadger(t, dir)
			_, err = s.Load(func(Header) {})
			must(t, err)
			for n := range batches - 1 {
				must(t, s.Commit(undo(spanning(n, c.payload))))
			}
			for turn := 0; s.Room() != nil; turn++ {
				s.nextSqueeze = time.Time{}
				if _, err := s.Reclaim(); err != nil || turn > 20 {
					t.Fatalf("no room after %d turns: %v", turn, errors.Join(err, s.Room()))
				}
			}
			if held := heldBatch(t, s); held != batches-1 {
				t.Errorf("batch %d is left", held)
			}
		})
	}
}

// PUB-16. The second caller finds no garbage left to flush, and room.
func TestRoomBesideAFlush(t *testing.T) { need.SmallVolume(t, testRoomBesideAFlush) }

func testRoomBesideAFlush(t *testing.T, volume string) {
	leave(t, volume, 64*mib)
	s := openBadger(t, filepath.Join(volume, "data"))
	n := 0
	for range 5 {
		for ; s.need(roomForRecords) == nil; n++ {
			b := spanning(n, 256)
			if n >= 10 {
				b.Deletes = undo(batch(n-10, 256)).Deletes
			}
			must(t, s.Commit(b))
		}
		first := make(chan error, 1)
		go func() { first <- s.Room() }()
		time.Sleep(3 * time.Millisecond) // Any order must pass, but this is the hard one.
		must(t, errors.Join(s.Room(), <-first))
	}
}

// PUB-16. A compaction on a full disk would end the process.
func TestRoomIsTakenWhileReclaiming(t *testing.T) {
	need.SmallVolume(t, testRoomIsTakenWhileReclaiming)
}

func testRoomIsTakenWhileReclaiming(t *testing.T, volume string) {
	s := openBadger(t, filepath.Join(volume, "data"))
	for n := range 120 { // 16 MiB, which wait in level 0
		must(t, s.Commit(spanning(n, 400)))
	}
	s.mu.Lock() // Reclaim waits for it after its first look at the disk.
	s.usage.busy, s.usage.garbage = false, s.usage.live
	reclaimed := make(chan error)
	go func() { _, err := s.Reclaim(); reclaimed <- err }()
	time.Sleep(20 * time.Millisecond) // Any order must pass, but this is the hard one.
	leave(t, volume, 8*mib)
	s.mu.Unlock()
	if err := <-reclaimed; !errors.Is(err, ErrNoSpace) {
		t.Errorf("reclaiming with no room: %v", err)
	}
}
