//go:build linux || darwin || freebsd

package store

import (
	"io/fs"
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// freeSpace returns how many bytes, and how many files, the volume can still take.
//
//nolint:unconvert // The types differ between systems.
func freeSpace(dir string) (bytes, files int64, err error) {
	var volume unix.Statfs_t
	err = unix.Statfs(dir, &volume)
	if files = int64(min(uint64(volume.Ffree), math.MaxInt64)); volume.Files == 0 { // It has no fixed number.
		files = math.MaxInt64
	}
	return int64(volume.Bavail) * int64(volume.Bsize), files, err
}

// allocatedBytes leaves out the part of a sparse file that is not yet written.
func allocatedBytes(info fs.FileInfo) int64 {
	return min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
}
