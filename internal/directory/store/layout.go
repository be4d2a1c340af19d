package store

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/signeddir/signeddir/wire"
)

// Format 1 has two kinds of badger entry. Integers are big-endian, and "sum" is
// the CRC-32C of what precedes it in the same key or value.
//
//	key                                                          value
//	'r' position(8) author(32) timestamp(8) digest(32) size(4) sum(4)   signature(64) payload sum(4)
//	'm' name                                                     bytes sum(4)
//
// The header is in the key so that a start reads no payload.
const (
	recordPrefix = 'r'
	metaPrefix   = 'm'
	keySize      = 1 + 8 + 32 + 8 + 32 + 4 + sumSize
	sumSize      = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(b []byte) []byte {
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// unseal returns b without its sum, and whether the sum is right.
func unseal(b []byte) ([]byte, bool) {
	n := len(b) - sumSize
	if n < 0 || binary.BigEndian.Uint32(b[n:]) != crc32.Checksum(b[:n], castagnoli) {
		return nil, false
	}
	return b[:n:n], true
}

func (h *Header) key() []byte {
	k := append(make([]byte, 0, keySize), recordPrefix)
	k = binary.BigEndian.AppendUint64(k, h.Position)
	k = append(k, h.Author[:]...)
	k = binary.BigEndian.AppendUint64(k, uint64(h.Timestamp))
	k = append(k, h.Digest[:]...)
	k = binary.BigEndian.AppendUint32(k, uint32(h.Size))
	return seal(k)
}

func parseKey(key []byte) (Header, bool) {
	k, ok := unseal(key)
	if !ok || len(key) != keySize {
		return Header{}, false
	}
	return Header{
		Position:  binary.BigEndian.Uint64(k[1:]),
		Author:    wire.PublicKey(k[9:41]),
		Timestamp: int64(binary.BigEndian.Uint64(k[41:])),
		Digest:    wire.Digest(k[49:81]),
		Size:      int(binary.BigEndian.Uint32(k[81:])),
	}, true
}

func (h *Header) valueSize() int { return 64 + h.Size + sumSize }

func (p *Put) value() []byte {
	v := make([]byte, 0, 64+len(p.Payload)+sumSize)
	return seal(append(append(v, p.Signature[:]...), p.Payload...))
}

// parseValue returns a record that shares value's memory.
func (h *Header) parseValue(value []byte) (wire.Record, bool) {
	v, ok := unseal(value)
	if !ok || len(v) != 64+h.Size {
		return wire.Record{}, false
	}
	return wire.Record{Author: h.Author, Timestamp: h.Timestamp, Signature: [64]byte(v), Payload: v[64:]}, true
}
