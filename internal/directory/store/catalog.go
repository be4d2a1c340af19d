package store

import (
	"errors"
	"io"
	"iter"
	"slices"
)

// A segment of long records ends with a catalog, a frame that repeats all that
// a start needs of each, so that the start reads no payload:
//
//	catalog: { offset(4) size(4) head }...
//
// It is only a short cut. Without a sound one, the whole segment is read.
const catalogEntrySize = 4 + 4 + headSize

func (s stub) appendTo(entries []byte) []byte {
	return append(be.AppendUint32(be.AppendUint32(entries, uint32(s.offset)), uint32(s.size)), s.head...)
}

// catalog returns the frame for a segment of so many bytes, or nil if that is
// about as quick to read whole.
func (s *files) catalog(entries []byte, segmentSize int) []byte {
	if segmentSize < max(8*len(entries), s.SegmentBytes/16) || len(entries) == 0 {
		return nil
	}
	return finish(append(s.mark.begin(nil, catalogFrame), entries...), 0)
}

// readCatalog returns nil if g has no sound catalog.
func readCatalog(g *segment, space *[]byte) (iter.Seq[stub], error) {
	if g.Catalog == 0 {
		return nil, nil
	}
	*space = slices.Grow((*space)[:0], g.Size-g.Catalog)
	f := frame((*space)[:g.Size-g.Catalog])
	if _, err := g.file.ReadAt(f, int64(g.Catalog)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if err != nil || !f.sound() {
		return nil, nil
	}
	return func(yield func(stub) bool) {
		for entry := range slices.Chunk(f.body(), catalogEntrySize) {
			if !yield(stub{int(be.Uint32(entry)), int(be.Uint32(entry[4:])), entry[8:]}) {
				return
			}
		}
	}, nil
}
