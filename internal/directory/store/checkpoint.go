package store

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/signeddir/signeddir/internal/directory/disk"
)

// A checkpoint is a badger table, with each record's frame under its position,
// and then perhaps a catalog. Badger builds and parses the table in memory, and
// this package moves the bytes. So badger never meets a failing disk, where it
// may drop the error or end the process, nor a damaged table, since it is given
// only one whose sum is right.

func tableOptions() table.Options {
	return table.Options{BlockSize: 64 << 10, Compression: options.None, ChkMode: options.NoVerification}
}

// tableEntries gives the keys and values of a table, which share data's memory.
func tableEntries(data []byte) (iter.Seq2[[]byte, y.ValueStruct], *table.Table, error) {
	o := tableOptions()
	t, err := table.OpenInMemoryTable(data, 0, &o)
	return func(yield func([]byte, y.ValueStruct) bool) {
		it := t.NewIterator(table.NOCACHE)
		defer it.Close()
		for it.Rewind(); it.Valid() && yield(it.Key(), it.Value()); it.Next() {
		}
	}, t, err
}

// offsetIn returns where a slice of data starts.
func offsetIn(data, slice []byte) int { return cap(data) - cap(slice) }

// tableFrames gives the frames of a sound checkpoint, each with its offset.
func tableFrames(data []byte) (iter.Seq2[int, frame], error) {
	entries, _, err := tableEntries(data)
	return func(yield func(int, frame) bool) {
		for _, v := range entries {
			if !yield(offsetIn(data, v.Value), v.Value) {
				return
			}
		}
	}, err
}

// A source is a segment that is being rewritten, and its live records then.
type source struct {
	*segment
	wanted     []place
	urgentThen int
}

// errUnreadable marks a failure to read the segment.
type errUnreadable struct {
	error
	segment *segment
}

// buildTable returns a checkpoint of the sources' records, or nil if it would be
// empty, and the positions of the damaged records that it leaves out.
func buildTable(sources []source, size int) (data []byte, damaged []uint64, err error) {
	o := tableOptions()
	o.TableSize = uint64(size/2 + o.BlockSize) // The builder starts with twice this.
	builder := table.NewTableBuilder(o)
	defer builder.Close()
	var space []byte
	count := 0
	for _, from := range sources {
		for places := range slices.Chunk(from.wanted, 64) {
			frames, err := gather(places, &space)
			if err != nil {
				return nil, nil, errUnreadable{err, from.segment}
			}
			for i, f := range frames {
				if !places[i].holds(f) {
					damaged = append(damaged, places[i].position)
					continue
				}
				f.renumber(count)
				builder.Add(y.KeyWithTs(be.AppendUint64(nil, places[i].position), 1), y.ValueStruct{Value: f}, 0)
				count++
			}
		}
	}
	if count == 0 {
		return nil, damaged, nil
	}
	return builder.Finish(), damaged, nil
}

// writeTable makes the checkpoint g of the data, and checks what it reads back.
// All of its records are live. After an error, its file may be left behind.
func (s *files) writeTable(g *segment, data []byte) error {
	frames, err := tableFrames(data)
	if err != nil {
		return err
	}
	var entries []byte
	for offset, f := range frames {
		if !f.sound() || !bytes.Equal(f, data[offset:offset+len(f)]) {
			return fmt.Errorf("checkpoint %s was built wrongly", g.name())
		}
		entries = g.add(f.stub(offset), entries)
	}
	catalog := s.catalog(entries, len(data))
	if catalog != nil {
		g.Catalog = len(data)
	}
	tableSum := checksum(data)
	g.Size, g.Sum = len(data)+len(catalog), crc32.Update(tableSum, castagnoli, catalog)
	if g.file, err = s.folder.Create(g.name()); err != nil {
		return err
	}
	if err = g.file.Append(data); err == nil {
		err = disk.Write(g.file, catalog)
	}
	if err == nil {
		clear(data)
		_, err = g.file.ReadAt(data, 0)
	}
	if err == nil && checksum(data) != tableSum {
		err = fmt.Errorf("checkpoint %s does not read back as it was written", g.name())
	}
	if err != nil {
		return errors.Join(err, g.file.Close())
	}
	return nil
}
