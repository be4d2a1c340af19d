package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// cacheInSmallPages reads the start of a new, sparse log into the page cache.
//
// Left to the faults of badger's memory map, the kernel may cache it in folios
// of hundreds of kilobytes, and it writes a whole folio for each sync. Pages
// that were asked for stay single. This is only advice, so it cannot fail.
func cacheInSmallPages(path string, size int64) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	const step = 128 << 10 // One call reads no more than the device's read-ahead.
	for at := int64(0); at < size; at += step {
		_ = unix.Fadvise(int(f.Fd()), at, step, unix.FADV_WILLNEED)
	}
}
