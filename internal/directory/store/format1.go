package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/signeddir/signeddir/wire"
)

// Format 1 is one badger database, with two kinds of entry:
//
//	key                                                                 value
//	'r' position(8) author(32) timestamp(8) digest(32) size(4) sum(4)   signature(64) payload sum(4)
//	'm' name                                                            bytes sum(4)
//
// It is read file by file, and never opened as a database: badger's recovery
// writes to the folder, and can lose records if that fails or meets damage.
const format1Folder = "records"

// format1 is the Reader of that format, and its own Snapshot, for one goroutine.
type format1 struct {
	dir    string
	lock   io.Closer // or nil
	files  map[string]*os.File
	latest map[string]version // by key
	damage []Damage
	// searched means that entries were looked for after damage, and so perhaps
	// found in a payload.
	searched bool

	records map[uint64][]location // by position, once loaded
}

// A version is the newest that was found of a key. Badger copies a value under
// the same number when it collects a value log, so one may have several locations.
type version struct {
	number    uint64
	locations []location // none if it is a deletion
}

// A location is a range of a file, with a value or a value log's entry.
type location struct {
	file         string
	offset, size int
	logged       bool
}

// Flags of a badger entry.
const (
	flagDeleted = 1 << 0
	flagPointer = 1 << 1
	flagInTxn   = 1 << 6
	flagEndsTxn = 1 << 7
)

// note takes in an entry of a table or a journal. Its value is a slice of data.
func (r *format1) note(file string, data, versioned []byte, flags byte, value []byte) {
	key, number := y.ParseKey(versioned), y.ParseTs(versioned)
	v := r.latest[string(key)]
	if bytes.HasPrefix(key, []byte("!badger!")) || number < v.number {
		return
	} else if number > v.number {
		v = version{number: number}
	}
	switch field := func(i int) int { return int(binary.NativeEndian.Uint32(value[4*i:])) }; {
	case flags&flagDeleted != 0:
	case flags&flagPointer != 0 && len(value) == 12:
		v.locations = append(v.locations, location{fmt.Sprintf("%06d.vlog", field(0)), field(2), field(1), true})
	default:
		v.locations = append(v.locations, location{file, offsetIn(data, value), len(value), false})
	}
	r.latest[string(key)] = v
}

func (r *format1) Load(each func(Header)) (Contents, error) {
	r.files, r.latest, r.records = map[string]*os.File{}, map[string]version{}, map[uint64][]location{}
	if err := r.readFiles(); err != nil {
		return Contents{}, advise(err)
	}
	var headers []Header
	meta, strays := map[string][]byte{}, 0
	for key, v := range r.latest {
		if len(v.locations) == 0 {
			continue
		}
		if h, ok := parseKey([]byte(key)); ok {
			headers, r.records[h.Position] = append(headers, h), v.locations
			continue
		}
		value, ok, err := r.value(v.locations)
		name, isMeta := strings.CutPrefix(key, "m")
		if err != nil {
			return Contents{}, advise(err)
		} else if ok && isMeta {
			meta[name] = value
		} else {
			strays++
		}
	}
	r.latest = nil
	delete(meta, "-flush") // The store wrote this one only to make badger flush.
	if strays > 0 {
		r.damage = append(r.damage, Damage{File: format1Folder, What: "keys or named values fail their checksums", Records: strays})
	}
	slices.SortFunc(headers, func(a, b Header) int { return cmp.Compare(a.Position, b.Position) })
	for _, h := range slices.CompactFunc(headers, func(a, b Header) bool { return a.Position == b.Position }) {
		each(h)
	}
	return Contents{Meta: meta, Damage: r.damage}, nil
}

func parseKey(key []byte) (Header, bool) {
	k, ok := unseal(key)
	if !ok || len(k) != 85 || k[0] != 'r' {
		return Header{}, false
	}
	return Header{
		Position: be.Uint64(k[1:]), Author: wire.PublicKey(k[9:]), Timestamp: int64(be.Uint64(k[41:])),
		Digest: wire.Digest(k[49:]), Size: int(be.Uint32(k[81:])),
	}, true
}

// value returns the first sound value at the locations, without its sum.
func (r *format1) value(locations []location) (value []byte, ok bool, err error) {
	for _, l := range locations {
		if r.files[l.file] == nil {
			f, err := os.Open(filepath.Join(r.dir, l.file))
			if errors.Is(err, fs.ErrNotExist) { // a value log that was collected
				continue
			} else if err != nil {
				return nil, false, err
			}
			r.files[l.file] = f
		}
		data := make([]byte, min(l.size, longestEntry))
		if _, err := r.files[l.file].ReadAt(data, int64(l.offset)); err != nil && !errors.Is(err, io.EOF) {
			return nil, false, err
		}
		if l.logged {
			data = parseEntry(data).value
		}
		if value, ok := unseal(data); ok {
			return value, true, nil
		}
	}
	return nil, false, nil
}

func (r *format1) Snapshot() Snapshot { return r }

func (r *format1) Release() {}

func (r *format1) Read(headers []Header, _ *[]byte) (records []wire.Record, err error) {
	var damaged []uint64
	for _, h := range headers {
		value, ok, err := r.value(r.records[h.Position])
		if err != nil {
			return nil, err
		} else if !ok || len(value) != 64+h.Size {
			damaged = append(damaged, h.Position)
			continue
		}
		record := wire.Record{Author: h.Author, Timestamp: h.Timestamp, Signature: [64]byte(value), Payload: value[64:]}
		if r.searched && (record.Digest() != h.Digest || !record.Verify()) {
			damaged = append(damaged, h.Position)
		}
		records = append(records, record)
	}
	if damaged != nil {
		return nil, &DamageError{damaged}
	}
	return records, nil
}

func (r *format1) Close() error {
	for f := range maps.Values(r.files) {
		_ = f.Close() // It was only read.
	}
	if r.lock == nil {
		return nil
	}
	return r.lock.Close()
}
