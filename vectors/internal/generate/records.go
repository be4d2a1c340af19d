package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/signeddir/signeddir/model"
)

// t0 is where the clock of a scenario starts.
const t0 = 1_800_000_000

// A record has a label, by which expected answers refer to it.
type record struct {
	model.Record
	label string
}

func seedOf(author string) []byte {
	seed := sha256.Sum256([]byte("signeddir vectors: " + author))
	return seed[:]
}

func keyOf(author string) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(seedOf(author)) }

func signedAt(author string, timestamp int64, payload []byte) record {
	key := keyOf(author)
	r := model.Record{Author: key[32:], Timestamp: timestamp, Payload: append([]byte{}, payload...)}
	r.Signature = ed25519.Sign(key, r.Digest())
	label := fmt.Sprintf("%s@%+d", author, timestamp-t0)
	if len(payload) > 16 {
		label += fmt.Sprintf("/%d bytes", len(payload))
	} else if string(payload) != author {
		label += "/" + string(payload)
	}
	return record{r, label}
}

// rec is the author's record at t0+offset, with its name as the payload.
func rec(author string, offset int64) record { return signedAt(author, t0+offset, []byte(author)) }

func sized(author string, offset int64, size int) record {
	return signedAt(author, t0+offset, bytes.Repeat([]byte("x"), size))
}

func forged(r record) record {
	r.Signature, r.label = flipped(r.Signature, 40, 1), r.label+" forged"
	return r
}

func flipped(b []byte, i int, bits byte) []byte {
	b = bytes.Clone(b)
	b[i] ^= bits
	return b
}

func (r record) members() members {
	return members{}.with("authorPubkey", byteString(r.Author)).with("timestamp", integer(uint64(r.Timestamp))).
		with("payload", byteString(r.Payload)).with("signature", byteString(r.Signature))
}

func (r record) item() item { return r.members().item() }

// verifyStep asks for the model's verdict, which must be the intended one.
func verifyStep(r model.Record, valid bool, rules ...string) step {
	if r.Valid() != valid {
		panic(fmt.Sprintf("the model's verdict on %x is not %v", r.Signature, valid))
	}
	return step{
		Rules: rules,
		Request: object{
			"op": "verify", "authorPubkey": hex.EncodeToString(r.Author), "timestamp": r.Timestamp,
			"payload": hex.EncodeToString(r.Payload), "signature": hex.EncodeToString(r.Signature),
		},
		Expect: object{"digest": hex.EncodeToString(r.Digest()), "valid": valid},
	}
}

func signing(s *suite) {
	add := func(name string, timestamp int64, payload []byte) {
		r := signedAt(name, timestamp, payload)
		s.add("valid: "+name, verifyStep(r.Record, true, "REC-3", "REC-5"), step{
			Rules:   []string{"REC-3"},
			Request: object{"op": "sign", "seed": hex.EncodeToString(seedOf(name)), "timestamp": timestamp, "payload": hex.EncodeToString(payload)},
			Expect:  object{"authorPubkey": hex.EncodeToString(r.Author), "signature": hex.EncodeToString(r.Signature)},
		})
	}
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	add("a text payload", t0, []byte("hello"))
	add("an empty payload", t0, nil)
	add("a payload of one zero", t0, []byte{0})
	add("a payload of every byte", t0, every)
	for _, size := range []int{15, 16, 23, 24, 25} { // With the 40 bytes before them, these straddle SHA-256's padding and block.
		add(fmt.Sprintf("a payload of %d bytes", size), t0, every[:size])
	}
	for _, timestamp := range []int64{1, 256, 1<<31 - 1, 1 << 31, 1<<32 - 1, 1 << 32, 0x01020304050607, maxInteger} {
		add(fmt.Sprint("timestamp ", timestamp), timestamp, []byte("hello"))
	}
}

func forgeries(s *suite) {
	good, key := rec("alice", 0).Record, keyOf("alice")
	add := func(name string, change func(r *model.Record), rules ...string) {
		r := good
		change(&r)
		s.add("invalid: "+name, verifyStep(r, false, rules...))
	}
	add("another timestamp", func(r *model.Record) { r.Timestamp++ }, "REC-3")
	add("another high half of the timestamp", func(r *model.Record) { r.Timestamp += 1 << 32 }, "REC-3")
	add("another payload", func(r *model.Record) { r.Payload = []byte("alicf") }, "REC-3")
	add("a zero after the payload", func(r *model.Record) { r.Payload = []byte("alice\x00") }, "REC-3")
	add("another author", func(r *model.Record) { r.Author = keyOf("bob")[32:] }, "REC-3")
	add("A negated", func(r *model.Record) { r.Author = flipped(r.Author, 31, 0x80) }, "REC-5")
	add("one bit of R changed", func(r *model.Record) { r.Signature = flipped(r.Signature, 0, 1) }, "REC-5")
	add("one bit of S changed", func(r *model.Record) { r.Signature = flipped(r.Signature, 32, 1) }, "REC-5")
	add("a signature of zeros", func(r *model.Record) { r.Signature = make([]byte, 64) }, "REC-4")

	over := func(what string, signed []byte, rule string) {
		add("a signature over "+what, func(r *model.Record) { r.Signature = ed25519.Sign(key, signed) }, rule)
	}
	hash := func(parts ...[]byte) []byte {
		sum := sha256.Sum256(slices.Concat(parts...))
		return sum[:]
	}
	little, big := binary.LittleEndian.AppendUint64(nil, t0), binary.BigEndian.AppendUint64(nil, t0)
	over("the fields, not their digest", slices.Concat(good.Author, little, good.Payload), "REC-3")
	over("the digest in hex", []byte(hex.EncodeToString(good.Digest())), "REC-3")
	over("a digest with a big-endian timestamp", hash(good.Author, big, good.Payload), "REC-2")
	over("a digest without the author", hash(little, good.Payload), "REC-2")
}
