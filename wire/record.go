// Package wire holds what relays and clients of the signed directory exchange:
// records, their signatures, and the messages of SPEC.md in CBOR and JSON.
//
// An author calls [Sign]; a reader calls [Record.Verify]. Decoding never checks
// a signature. Every decoding error is a [*Refusal] with status [Malformed]
// whose message names the fault.
package wire

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

const (
	// MaxInteger is the highest timestamp, and the highest integer in any message.
	MaxInteger = 1<<53 - 1
	// MaxPayloadBytes is the highest maxEntryBytes that a relay can be given.
	MaxPayloadBytes = 65536
	// MaxRequestBytes is the longest WebSocket message or HTTP body that a
	// relay reads (LIM-1).
	MaxRequestBytes = 131072
)

// A PublicKey is an author's Ed25519 key. Its text form is hex.
type PublicKey [32]byte

// ParsePublicKey reads 64 hex digits of either case.
func ParsePublicKey(text string) (PublicKey, error) {
	var k PublicKey
	err := decodeHex("authorPubkey", k[:], text)
	return k, err
}

// String returns the key in lower-case hex.
func (k PublicKey) String() string { return hex.EncodeToString(k[:]) }

// A Digest identifies a record's author, timestamp and payload (REC-2).
type Digest [32]byte

// A Record is a payload that an author signed at a time, in Unix seconds. A nil
// Payload is an empty one.
type Record struct {
	Author    PublicKey
	Timestamp int64
	Payload   []byte
	Signature [64]byte
}

// Sign returns key's record of payload at timestamp. The record shares
// payload's memory. The digest has no domain label, so use the key for nothing
// else.
func Sign(key ed25519.PrivateKey, timestamp int64, payload []byte) Record {
	r := Record{Author: PublicKey(key.Public().(ed25519.PublicKey)), Timestamp: timestamp, Payload: payload}
	digest := r.Digest()
	r.Signature = [64]byte(ed25519.Sign(key, digest[:]))
	return r
}

// Digest returns what the signature signs.
func (r Record) Digest() (digest Digest) {
	var head [40]byte
	copy(head[:], r.Author[:])
	binary.LittleEndian.PutUint64(head[32:], uint64(r.Timestamp))
	h := sha256.New()
	h.Write(head[:])
	h.Write(r.Payload)
	h.Sum(digest[:0])
	return digest
}

// Verify reports whether the author signed the record. It says nothing of the
// timestamp.
func (r Record) Verify() bool { return Verify(r.Author, r.Digest(), r.Signature) }

// verifyOptions, after forbiddenPoint, accept what libsodium accepts (REC-5).
// Small orders are "allowed" only to spare the library a second test for them.
var verifyOptions = &voi.Options{Verify: &voi.VerifyOptions{
	AllowSmallOrderA:   true,
	AllowSmallOrderR:   true,
	CofactorlessVerify: true,
}}

// Verify is [Record.Verify] for a caller that already has the digest.
func Verify(author PublicKey, digest Digest, signature [64]byte) bool {
	return !forbiddenPoint(author) && !forbiddenPoint([32]byte(signature[:32])) &&
		voi.VerifyWithOptions(author[:], digest[:], signature[:], verifyOptions)
}

// smallOrder holds the y coordinates of the eight points of small order.
var smallOrder = map[[32]byte]bool{
	point("0000000000000000000000000000000000000000000000000000000000000000"): true,
	point("0100000000000000000000000000000000000000000000000000000000000000"): true,
	point("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"): true,
	point("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"): true,
	point("ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"): true,
}

// fieldOrder is 2^255-19, least significant byte first.
var fieldOrder = point("edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f")

// forbiddenPoint is REC-4.
func forbiddenPoint(y [32]byte) bool {
	y[31] &= 0x7f
	return smallOrder[y] || y[0] >= fieldOrder[0] && bytes.Equal(y[1:], fieldOrder[1:])
}

func point(text string) (y [32]byte) {
	if err := decodeHex("point", y[:], text); err != nil {
		panic(err)
	}
	return y
}

func decodeHex(name string, into []byte, text string) error {
	if len(text) != 2*len(into) {
		return malformed("%s must be %d hex digits (%d bytes), not %d characters", name, 2*len(into), len(into), len(text))
	}
	if _, err := hex.Decode(into, []byte(text)); err != nil {
		return malformed("%s has a character that is not a hex digit", name)
	}
	return nil
}
