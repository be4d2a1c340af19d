package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// This file looks for the damage that badger's own start would answer by
// deleting sound records, or by a panic that no caller can recover.

func beyondRepair(what string, cause any) error {
	return fmt.Errorf("%s is damaged (%v); restore a backup, or start on an empty folder and let peers refill it", what, cause)
}

// checkTables refuses a folder whose manifest or tables cannot be read, and
// returns the size of the tables.
func checkTables(dir string, opt badger.Options) (size int64, err error) {
	tables, _ := fs.Glob(os.DirFS(dir), "*.sst")
	if len(tables) == 0 {
		return 0, nil
	}
	const name = badgerFolder + "/" + badger.ManifestFilename
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, beyondRepair(name, "it is missing")
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, opt.ExternalMagicVersion, opt)
	if err != nil {
		return 0, beyondRepair(name, err)
	}
	// A crash can leave the first table unlisted, but then its log is still there.
	if logs, _ := fs.Glob(os.DirFS(dir), "*.mem"); len(manifest.Tables) == 0 && len(logs) == 0 {
		return 0, beyondRepair(name, "it lists none of the tables")
	}
	for id := range manifest.Tables {
		n, err := checkTable(table.NewFilename(id, dir), opt)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}

func checkTable(path string, opt badger.Options) (size int64, err error) {
	name := badgerFolder + "/" + filepath.Base(path)
	file, err := z.OpenMmapFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, beyondRepair(name, err)
	}
	defer func() {
		if recover() != nil { // Its value is many lines of badger's internals.
			err = beyondRepair(name, "its index cannot be read")
		}
		_ = file.Close(-1)
	}()
	if _, err := table.OpenTable(file, table.Options{BlockSize: opt.BlockSize}); err != nil {
		return 0, beyondRepair(name, err)
	}
	return int64(len(file.Data)), nil
}

// mendJournal goes over a memtable's log, which only a crash leaves behind.
// Badger takes the first bad checksum for a torn write, and drops the rest. But
// a write that another follows was synced, so its entry gets a new checksum; the
// store's own then condemns just that record. If the framing is broken too,
// mendJournal keeps a copy of the file and reports that later writes are lost.
func mendJournal(path string) (lost bool, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	commitMark := []byte("!badger!txn") // the key of a transaction's last entry
	mended := false
	for at := logHeaderSize; ; {
		rest := data[at:]
		size, ok := entrySize(rest)
		if ok = ok && size <= len(rest); ok && soundEntry(rest[:size]) {
			at += size
			continue
		}
		if bytes.Count(rest, commitMark) < 2 {
			break
		}
		if lost = !ok || !soundThroughNextWrite(rest[size:]); lost {
			err = writeSynced(path+".damaged", bytes.TrimRight(data, "\x00"))
			break
		}
		sum := size - crc32.Size
		binary.BigEndian.PutUint32(rest[sum:], crc32.Checksum(rest[:sum], castagnoli))
		mended = true
	}
	if mended && err == nil {
		err = writeSynced(path, data)
	}
	return lost, err
}

// soundThroughNextWrite reports whether data starts with sound entries up to the
// end of a transaction, and then one more.
func soundThroughNextWrite(data []byte) bool {
	const endsTransaction = 1 << 7 // in an entry's first byte
	for ended := false; ; {
		size, ok := entrySize(data)
		if !ok || size > len(data) || !soundEntry(data[:size]) {
			return false
		} else if ended {
			return true
		}
		ended, data = data[0]&endsTransaction != 0, data[size:]
	}
}
