package model

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"slices"
)

// A Record is what a client sent, which may be malformed. A nil Payload is an
// absent one.
type Record struct {
	Author    []byte
	Timestamp int64
	Payload   []byte
	Signature []byte
}

// wellFormed is REC-1.
func (r Record) wellFormed() bool {
	return len(r.Author) == 32 &&
		r.Timestamp >= 1 && r.Timestamp <= 1<<53-1 &&
		r.Payload != nil &&
		len(r.Signature) == 64
}

// Digest is REC-2.
func (r Record) Digest() []byte {
	timestamp := binary.LittleEndian.AppendUint64(nil, uint64(r.Timestamp))
	sum := sha256.Sum256(slices.Concat(r.Author, timestamp, r.Payload))
	return sum[:]
}

// Valid reports whether the author signed the record (REC-3 to REC-5).
func (r Record) Valid() bool {
	return len(r.Author) == 32 && len(r.Signature) == 64 &&
		!forbidden(r.Author) && !forbidden(r.Signature[:32]) &&
		ed25519.Verify(r.Author, r.Digest(), r.Signature)
}

var smallOrder = []string{
	"0000000000000000000000000000000000000000000000000000000000000000",
	"0100000000000000000000000000000000000000000000000000000000000000",
	"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
	"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
	"ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
}

var fieldOrder = new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 255), big.NewInt(19))

// forbidden is REC-4.
func forbidden(point []byte) bool {
	y := bytes.Clone(point)
	y[31] &= 0x7f
	if slices.Contains(smallOrder, hex.EncodeToString(y)) {
		return true
	}
	slices.Reverse(y)
	return new(big.Int).SetBytes(y).Cmp(fieldOrder) >= 0
}
