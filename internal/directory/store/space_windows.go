package store

import (
	"io/fs"
	"math"

	"golang.org/x/sys/windows"
)

func freeSpace(dir string) (bytes, files int64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return int64(free), math.MaxInt64, err
}

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }
