package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/internal/directory/disk"
)

const manifestFile = "MANIFEST"

// A manifest is the whole state of the store, but for the records themselves and
// the commits since made to the open journal. So a deletion is remembered for as
// long as its record's segment is listed, and a missing record is noticed.
//
// The file has two copies, each padded to whole pages so that they share no
// sector: size(4), the manifest in CBOR, sum(4), zeros.
type manifest struct {
	Mark     mark              `cbor:"mark"`
	NextID   uint64            `cbor:"next"`
	Segments []listing         `cbor:"segments"` // in order of position
	Meta     map[string][]byte `cbor:"meta"`
	Damage   []Damage          `cbor:"damage,omitempty"` // met and not yet reported, which the next Load does
}

func (m *manifest) encode() ([]byte, error) {
	const page = 4096
	body, err := cbor.Marshal(m)
	if err != nil {
		return nil, err
	}
	b := append(be.AppendUint32(nil, uint32(4+len(body)+sumSize)), body...)
	b = be.AppendUint32(b, checksum(b))
	b = append(b, make([]byte, -len(b)&(page-1))...)
	return append(b, b...), nil
}

// The library's own limits are for input from strangers.
var manifestDecoder, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()

// readManifest adds to the manifest's Damage if one copy was bad.
func readManifest(folder disk.Folder) (m manifest, err error) {
	data, err := disk.ReadFile(folder, manifestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return m, beyondRepair(manifestFile, "it is missing")
	} else if err != nil {
		return m, err
	}
	first, second := data[:len(data)/2], data[len(data)/2:]
	for _, b := range [][]byte{data, second} {
		if len(b) < 4 || int64(be.Uint32(b)) > int64(len(b)) {
			continue
		}
		if sealed, ok := unseal(b[:be.Uint32(b)]); ok && len(sealed) > 4 {
			err = manifestDecoder.Unmarshal(sealed[4:], &m)
			if !bytes.Equal(first, second) {
				m.Damage = append(m.Damage, Damage{File: manifestFile, What: "one of its two copies is bad"})
			}
			return m, err
		}
	}
	return m, beyondRepair(manifestFile, "both of its copies are bad")
}

var errBeyondRepair = errors.New("restore a backup, or start on an empty folder and let peers refill it")

func beyondRepair(file string, cause any) error {
	return fmt.Errorf("%s is damaged (%v); %w", file, cause, errBeyondRepair)
}
