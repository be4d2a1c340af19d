package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// This file and inspect.go hold all that the store knows of badger v4's own files.

const logHeaderSize = 20 // a key id, 0 without encryption, and an IV

func journalPath(dir string, id uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%05d.mem", id))
}

func valueLogPath(dir string, id uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%06d.vlog", id))
}

// parseLogName returns the id and the kind, "mem" or "vlog", of a log file.
func parseLogName(name string) (id uint64, kind string, ok bool) {
	number, kind, _ := strings.Cut(name, ".")
	if kind != "mem" && kind != "vlog" {
		return 0, "", false
	}
	id, err := strconv.ParseUint(number, 10, 32)
	return id, kind, err == nil
}

// prepareLogs makes the folder safe for badger to open, after any crash.
//
// Badger empties a log file before removing it, and creates one before sizing
// it, and then cannot open either. It also cuts the newest value log at the
// first bad checksum, which after damage would lose every later record; an
// empty newest file gives it nothing to cut.
func prepareLogs(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var newest uint64
	for _, file := range files {
		id, ext, ok := parseLogName(file.Name())
		if !ok {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return err
		}
		path := filepath.Join(dir, file.Name())
		if info.Size() < logHeaderSize {
			err = os.Remove(path)
		} else if ext == "vlog" && info.Size() == 2*valueLogBytes {
			err = trimLog(path, info.Size())
		}
		if err != nil {
			return err
		}
		if ext == "vlog" {
			newest = max(newest, id)
		}
	}
	if newest == 0 {
		return nil
	}
	return writeSynced(valueLogPath(dir, newest+1), make([]byte, logHeaderSize))
}

// hasValues reports whether any value log has an entry, once they are prepared.
func hasValues(dir string) bool {
	names, _ := fs.Glob(os.DirFS(dir), "*.vlog")
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err != nil || info.Size() > logHeaderSize
	})
}

// trimLog cuts the unwritten end off a value log that was open at a crash.
// Left at its full size, it would never count as mostly garbage.
func trimLog(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	const chunkBytes = 256 << 10
	chunk, zeros := make([]byte, chunkBytes), make([]byte, chunkBytes)
	for at := size - chunkBytes; at >= 0; at -= chunkBytes {
		if _, err := f.ReadAt(chunk, at); err != nil {
			return err
		}
		if bytes.Equal(chunk, zeros) {
			continue
		}
		end := at + int64(len(bytes.TrimRight(chunk, "\x00")))
		if end <= logHeaderSize {
			break
		}
		const slack = 64 // The last entry may itself end in zeros.
		return f.Truncate(min(end+slack, size))
	}
	return f.Truncate(logHeaderSize)
}

// nextToCollect returns the value log that badger's collector would take now,
// or "". DISCARD has a pair of 8-byte integers for each file: its id, and its
// bytes of garbage.
func nextToCollect(dir string) (string, error) {
	f, err := os.Open(filepath.Join(dir, "DISCARD"))
	if err != nil {
		return "", err
	}
	defer f.Close()
	var path string
	var most, size int64
	for r := bufio.NewReader(f); ; {
		var slot [16]byte
		if _, err := io.ReadFull(r, slot[:]); err != nil || slot == [16]byte{} {
			break
		}
		garbage := int64(binary.BigEndian.Uint64(slot[8:]))
		if garbage <= most {
			continue
		}
		candidate := valueLogPath(dir, binary.BigEndian.Uint64(slot[:]))
		if info, err := os.Stat(candidate); err == nil {
			path, most, size = candidate, garbage, info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if size == 2*valueLogBytes || float64(most) < discardRatio*float64(size) { // The first is still being written.
		return "", nil
	}
	return path, nil
}

// logIntact reports whether a value log is sound entries and then only zeros.
// An entry is two bytes of flags; the key's length, the value's length and an
// expiry, as varints; the key; the value; and a CRC-32C of all that.
func logIntact(path string) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	const longestEntry = 256 << 10
	r := bufio.NewReaderSize(f, longestEntry)
	_, _ = r.Discard(logHeaderSize)
	for {
		head, _ := r.Peek(2 + 3*binary.MaxVarintLen64)
		size, ok := entrySize(head)
		if !ok || size > longestEntry {
			rest, err := io.ReadAll(io.LimitReader(r, longestEntry))
			return len(rest) < longestEntry && len(bytes.TrimLeft(rest, "\x00")) == 0, err
		}
		entry, _ := r.Peek(size)
		if len(entry) < size || !soundEntry(entry) {
			return false, nil
		}
		_, _ = r.Discard(size)
	}
}

func soundEntry(entry []byte) bool {
	_, ok := unseal(entry)
	return ok
}

func entrySize(head []byte) (int, bool) {
	at := 2
	var fields [3]uint64
	for i := range fields {
		value, n := binary.Uvarint(head[min(at, len(head)):])
		if n <= 0 || value > 1<<29 {
			return 0, false
		}
		fields[i], at = value, at+n
	}
	return at + int(fields[0]+fields[1]) + crc32.Size, fields[0] > 0
}
