package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// This file reads the tables and journals of format 1's badger database.

// errNoDatabase keeps a volume that is not mounted from passing for an empty store.
var errNoDatabase = beyondRepair(format1Folder+"/"+badger.ManifestFilename, "it is missing, though "+formatFile+" says format 1")

func (r *format1) readFiles() error {
	files, err := os.ReadDir(r.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var tables, journals []string
	for _, f := range files {
		switch path.Ext(f.Name()) {
		case ".sst":
			tables = append(tables, f.Name())
		case ".mem":
			journals = append(journals, f.Name())
		}
	}
	if tables, err = r.currentTables(tables, len(journals) > 0); err != nil {
		return err
	}
	for _, name := range slices.Concat(tables, journals) {
		data, err := os.ReadFile(filepath.Join(r.dir, name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = beyondRepair(path.Join(format1Folder, name), "it is missing")
		case err == nil && path.Ext(name) == ".sst":
			err = r.readTable(name, data)
		case err == nil:
			r.readJournal(name, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *format1) report(file, what string) {
	r.damage = append(r.damage, Damage{File: path.Join(format1Folder, file), What: what})
}

// currentTables returns the tables that badger's manifest lists, given those that
// are present. The rest are what a crash left of a flush or a compaction.
func (r *format1) currentTables(present []string, crashed bool) (listed []string, err error) {
	const name = format1Folder + "/" + badger.ManifestFilename
	f, err := os.Open(filepath.Join(r.dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoDatabase
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	m, end, err := badger.ReplayManifestFile(f, 0, badger.Options{})
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return nil, err
	case err != nil:
		return nil, beyondRepair(name, err)
	case end < info.Size(): // Badger would drop the tables that the rest lists.
		r.report(badger.ManifestFilename, "its end cannot be read, so every table was used")
		return present, nil
	case len(m.Tables) == 0 && len(present) > 0 && !crashed:
		return nil, beyondRepair(name, "it lists none of the tables")
	}
	for id := range m.Tables {
		listed = append(listed, table.IDToFilename(id))
	}
	return listed, nil
}

func (r *format1) readTable(name string, data []byte) (err error) {
	defer func() {
		if recover() != nil { // Its value is many lines of badger's internals.
			err = beyondRepair(path.Join(format1Folder, name), "its structure cannot be read")
		}
	}()
	entries, t, err := tableEntries(data)
	if err != nil {
		return beyondRepair(path.Join(format1Folder, name), "its index cannot be read")
	}
	count := 0
	for key, v := range entries {
		r.note(name, data, key, v.Meta, v.Value)
		count++
	}
	if count != int(t.KeyCount()) {
		return beyondRepair(path.Join(format1Folder, name), "some of its keys cannot be read")
	}
	if t.VerifyChecksum() != nil { // Each key and value has a sum of its own.
		r.report(name, "it fails its checksum")
	}
	return nil
}

const longestEntry = 1 << 20

// A logEntry is in a journal or a value log. It has two bytes of flags; the sizes
// of key and value, and an expiry, as varints; the key; the value; and a sum.
type logEntry struct {
	flags      byte
	key, value []byte
	size       int // 0 if there is no entry
}

// parseEntry returns the entry at the start of data, unchecked.
func parseEntry(data []byte) logEntry {
	at := 2
	var sizes [3]int
	for i := range sizes {
		value, n := binary.Uvarint(data[min(at, len(data)):])
		if n <= 0 || value > longestEntry {
			return logEntry{}
		}
		sizes[i], at = int(value), at+n
	}
	value := at + sizes[0]
	end := value + sizes[1]
	if sizes[0] <= 8 || end+sumSize > len(data) {
		return logEntry{}
	}
	return logEntry{data[0], data[at:value], data[value:end], end + sumSize}
}

// readJournal takes in the finished transactions of a memtable's journal, which
// only a crash leaves. It goes on past a damaged entry if a later transaction
// shows that it was synced. That costs one entry, where badger drops the rest.
func (r *format1) readJournal(name string, data []byte) {
	const headerSize = 20
	var txn []logEntry
	for at := headerSize; at < len(data); {
		e := parseEntry(data[at:])
		if _, sound := unseal(data[at : at+e.size]); !sound {
			if bytes.Count(data[at:], []byte("!badger!txn")) < 2 {
				return // the torn or unwritten end
			}
			r.damage = append(r.damage, Damage{File: path.Join(format1Folder, name), What: "an entry fails its checksum", Records: 1})
			skip := nextEntry(data[at:], e.size)
			at, r.searched = at+skip, r.searched || skip != e.size
			continue
		}
		at += e.size
		txn = append(txn, e)
		if e.flags&flagEndsTxn != 0 || e.flags&flagInTxn == 0 {
			for _, e := range txn {
				r.note(name, data, e.key, e.flags, e.value)
			}
			txn = txn[:0]
		}
	}
}

// nextEntry returns where the first sound entry after a damaged one starts, given
// the size that the damaged one claims.
func nextEntry(data []byte, claimed int) int {
	soundAt := func(at int) bool {
		_, sound := unseal(data[at : at+parseEntry(data[at:]).size])
		return sound
	}
	if claimed > 0 && soundAt(claimed) {
		return claimed
	}
	at := 1
	for at < len(data) && !soundAt(at) {
		at++
	}
	return at
}
