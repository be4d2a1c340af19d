//go:build linux || darwin || freebsd

package disk

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

//nolint:unconvert // The types differ between systems.
func freeSpace(dir string) (bytes, files int64, err error) {
	var volume unix.Statfs_t
	err = unix.Statfs(dir, &volume)
	files = int64(min(uint64(volume.Ffree), math.MaxInt64))
	if volume.Files == 0 { // It has no fixed number.
		files = math.MaxInt64
	}
	return int64(volume.Bavail) * int64(volume.Bsize), files, err
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
