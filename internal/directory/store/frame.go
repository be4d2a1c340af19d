package store

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"iter"

	"github.com/signeddir/signeddir/wire"
)

// Whatever a segment holds is in frames. Integers are big-endian, and a sum is
// the CRC-32C of what precedes it.
//
//	frame:  mark(8) size(4) kind(1) body sum(4)
//	record: head signature(64) payload
//	head:   ordinal(4) position(8) timestamp(8) charge(8) author(32) digest(32)
//
// The size is the whole frame's. A record's ordinal counts the records before it
// in its segment, so that it is still known when one of them is lost.
const (
	recordFrame  = 'r'
	commitFrame  = 'c'
	catalogFrame = 'k'

	bodyAt         = 8 + 4 + 1
	sumSize        = 4
	headSize       = 92
	recordOverhead = bodyAt + headSize + 64 + sumSize
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// unseal returns b without the sum at its end, and whether that is right.
func unseal(b []byte) ([]byte, bool) {
	n := len(b) - sumSize
	if n < 0 || be.Uint32(b[n:]) != checksum(b[:n]) {
		return nil, false
	}
	return b[:n:n], true
}

// A mark starts every frame, so that the next can be found after damage. Each
// store draws its own, so no author can put a false frame in a payload.
type mark [8]byte

func newMark() mark { return mark([]byte(rand.Text())) }

// begin starts a frame, which finish ends.
func (m *mark) begin(b []byte, kind byte) []byte {
	return append(append(b, m[:]...), 0, 0, 0, 0, kind)
}

// finish ends the frame that starts at b[at].
func finish(b []byte, at int) []byte {
	be.PutUint32(b[at+8:], uint32(len(b)-at+sumSize))
	return be.AppendUint32(b, checksum(b[at:]))
}

func (m *mark) appendRecord(b []byte, ordinal int, p *Put) []byte {
	at := len(b)
	b = be.AppendUint32(m.begin(b, recordFrame), uint32(ordinal))
	b = be.AppendUint64(b, p.Position)
	b = be.AppendUint64(b, uint64(p.Timestamp))
	b = be.AppendUint64(b, p.Charge)
	b = append(append(append(b, p.Author[:]...), p.Digest[:]...), p.Signature[:]...)
	return finish(append(b, p.Payload...), at)
}

// A frame is whole, from its mark to its sum.
type frame []byte

func (f frame) sound() bool {
	_, ok := unseal(f)
	return ok && len(f) >= bodyAt+sumSize
}

func (f frame) is(kind byte) bool { return f[bodyAt-1] == kind }

func (f frame) body() []byte { return f[bodyAt : len(f)-sumSize : len(f)-sumSize] }

// renumber gives a record another ordinal, in place.
func (f frame) renumber(ordinal int) {
	be.PutUint32(f.body(), uint32(ordinal))
	finish(f[:len(f)-sumSize], 0)
}

// A stub is where a record's frame is in its segment, and the record's head.
type stub struct {
	offset, size int
	head         []byte
}

func (f frame) stub(offset int) stub { return stub{offset, len(f), f.body()[:headSize]} }

func (s stub) ordinal() uint32 { return be.Uint32(s.head) }

func (s stub) header() Header {
	b := s.head
	return Header{
		Position: be.Uint64(b[4:]), Timestamp: int64(be.Uint64(b[12:])), Charge: be.Uint64(b[20:]),
		Author: wire.PublicKey(b[28:]), Digest: wire.Digest(b[60:]), Size: s.size - recordOverhead,
	}
}

// record shares f's memory.
func (f frame) record() wire.Record {
	b := f.body()
	return wire.Record{Author: wire.PublicKey(b[28:]), Timestamp: int64(be.Uint64(b[12:])), Signature: [64]byte(b[headSize:]), Payload: b[headSize+64:]}
}

// frames gives the sound frames of data from an offset on, each with its own.
func (m *mark) frames(data []byte, from int) iter.Seq2[int, frame] {
	return func(yield func(int, frame) bool) {
		for at := from; at < len(data); {
			skip := bytes.Index(data[at:], m[:])
			if skip < 0 || at+skip+bodyAt > len(data) {
				return
			}
			at += skip
			size := int64(be.Uint32(data[at+8:]))
			if size > int64(len(data)-at) || !frame(data[at:at+int(size)]).sound() {
				at++
				continue
			}
			if !yield(at, data[at:at+int(size)]) {
				return
			}
			at += int(size)
		}
	}
}
