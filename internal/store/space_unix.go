//go:build linux || darwin || freebsd

package store

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

func freeBytes(dir string) (int64, error) {
	var volume unix.Statfs_t
	err := unix.Statfs(dir, &volume)
	return int64(volume.Bavail) * int64(volume.Bsize), err //nolint:unconvert // The types differ between systems.
}

// allocatedBytes leaves out the part of a sparse file that is not yet written.
func allocatedBytes(info fs.FileInfo) int64 {
	return min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
}
