package main

import (
	"bytes"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"

	"filippo.io/edwards25519"

	"github.com/signeddir/signeddir/model"
)

// This file constructs the signatures on which Ed25519 libraries disagree.
//
// Let T be a point of order 8, A = [a]B + [i]T, R = [r]B + [j]T and S = r + ka.
// The cofactored equation then always holds, and the cofactorless one of REC-5
// holds exactly when j + ki = 0 mod 8. Trying payloads steers k.

var (
	fieldOrder = new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 255), big.NewInt(19))
	groupOrder = new(big.Int).Add(littleEndian(negated(scalarOne).Bytes()), big.NewInt(1))
	scalarOne  = must(edwards25519.NewScalar().SetCanonicalBytes(toBytes(big.NewInt(1))))
	orderEight = must(new(edwards25519.Point).SetBytes(must(hex.DecodeString(
		"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"))))
)

func negated(s *edwards25519.Scalar) *edwards25519.Scalar { return edwards25519.NewScalar().Negate(s) }

func littleEndian(b []byte) *big.Int {
	b = bytes.Clone(b)
	slices.Reverse(b)
	return new(big.Int).SetBytes(b)
}

func toBytes(n *big.Int) []byte {
	b := n.FillBytes(make([]byte, 32))
	slices.Reverse(b)
	return b
}

func scalarOf(name string) *edwards25519.Scalar {
	sum := sha512.Sum512([]byte("signeddir vectors: " + name))
	return must(edwards25519.NewScalar().SetUniformBytes(sum[:]))
}

// A point is [scalar]B + [torsion]T in one of its encodings.
type point struct {
	scalar   *edwards25519.Scalar
	torsion  int
	encoding []byte
}

func pointOf(scalar *edwards25519.Scalar, torsion int) point {
	p := new(edwards25519.Point).ScalarBaseMult(scalar)
	for range torsion {
		p.Add(p, orderEight)
	}
	return point{scalar, torsion, p.Bytes()}
}

// smallPoints returns all 14 encodings of the eight points of small order: also
// those with y+p in place of y, and with a sign on an x of zero.
func smallPoints() (all []point) {
	for i := range 8 {
		p := pointOf(edwards25519.NewScalar(), i)
		forms := [][]byte{p.encoding}
		sign := p.encoding[31] & 0x80
		if y := littleEndian(flipped(p.encoding, 31, sign)); y.Cmp(big.NewInt(19)) < 0 {
			forms = append(forms, flipped(toBytes(y.Add(y, fieldOrder)), 31, sign))
		}
		for _, form := range forms {
			all = append(all, point{p.scalar, i, form})
			if i%4 == 0 {
				all = append(all, point{p.scalar, i, flipped(form, 31, 0x80)})
			}
		}
	}
	return all
}

// signWith signs r with the key a and the nonce n. It also says whether the
// cofactorless equation holds, with k reduced as REC-5 asks and with k unreduced.
func signWith(a, n point, r model.Record) (_ model.Record, holds, holdsUnreduced bool) {
	r.Author = a.encoding
	sum := sha512.Sum512(slices.Concat(n.encoding, a.encoding, r.Digest()))
	k := must(edwards25519.NewScalar().SetUniformBytes(sum[:]))
	r.Signature = slices.Concat(n.encoding, edwards25519.NewScalar().MultiplyAdd(k, a.scalar, n.scalar).Bytes())
	cancels := func(k byte) bool { return (n.torsion+int(k)*a.torsion)%8 == 0 }
	return r, cancels(k.Bytes()[0]), cancels(sum[0])
}

// steer returns the first record signed by a and n whose equations suit want.
func steer(a, n point, want func(holds, holdsUnreduced bool) bool) model.Record {
	for i := range 10000 {
		if r, holds, unreduced := signWith(a, n, model.Record{Timestamp: t0, Payload: fmt.Append(nil, i)}); want(holds, unreduced) {
			return r
		}
	}
	panic("no payload gives the wanted equations")
}

func holding(holds, _ bool) bool { return holds }
func failing(holds, _ bool) bool { return !holds }

func keyPoint(torsion int) point   { return pointOf(scalarOf("key"), torsion) }
func noncePoint(torsion int) point { return pointOf(scalarOf("nonce"), torsion) }

func edgePoints(s *suite) {
	for _, p := range smallPoints() {
		s.add(fmt.Sprintf("invalid: A is %x, of small order, and the equation holds", p.encoding),
			verifyStep(steer(p, noncePoint(0), holding), false, "REC-4"))
		s.add(fmt.Sprintf("invalid: R is %x, of small order, and the equation holds", p.encoding),
			verifyStep(steer(keyPoint(1), p, holding), false, "REC-4"))
	}
	identity := smallPoints()[0]
	s.add("invalid: R is the identity, and A has prime order", verifyStep(steer(keyPoint(0), identity, holding), false, "REC-4"))
	s.add("invalid: A and R are the identity, and S is zero", verifyStep(steer(identity, identity, holding), false, "REC-4"))

	for i := 1; i < 8; i++ {
		mixed := func(name string, a, n point, want func(bool, bool) bool, valid bool) {
			s.add(fmt.Sprintf("%s (torsion %d)", name, i), verifyStep(steer(a, n, want), valid, "REC-5"))
		}
		mixed("valid: A has mixed order", keyPoint(i), noncePoint(0), holding, true)
		mixed("valid: A and R have mixed order", keyPoint(1), noncePoint(i), holding, true)
		mixed("invalid: A has mixed order, and only the cofactored equation holds", keyPoint(i), noncePoint(0), failing, false)
		mixed("invalid: R has mixed order, and only the cofactored equation holds", keyPoint(0), noncePoint(i), failing, false)
	}
	s.add("valid: the equation holds only with k reduced",
		verifyStep(steer(keyPoint(1), noncePoint(0), func(holds, unreduced bool) bool { return holds && !unreduced }), true, "REC-5"))
	s.add("invalid: the equation holds only with k unreduced",
		verifyStep(steer(keyPoint(1), noncePoint(0), func(holds, unreduced bool) bool { return !holds && unreduced }), false, "REC-5"))

	// Nobody knows the logarithms of these points, so no equation can hold.
	unknown := func(what string, y *big.Int, rule string) {
		p := point{scalarOne, 0, toBytes(y)}
		s.add("invalid: A "+what, verifyStep(steer(p, noncePoint(0), holding), false, rule))
		s.add("invalid: R "+what, verifyStep(steer(keyPoint(0), p, holding), false, rule))
	}
	unknown("is not on the curve", big.NewInt(2), "REC-5")
	unknown("has y = p+3, on the curve but not canonical", new(big.Int).Add(fieldOrder, big.NewInt(3)), "REC-4")
	unknown("has y = 2^255-1", new(big.Int).Add(fieldOrder, big.NewInt(18)), "REC-4")

	lookalike := pointOf(scalarOf("lookalike"), 0)
	for lookalike.encoding[0] < 0xed || lookalike.encoding[31]&0x7f != 0x7f {
		lookalike = pointOf(edwards25519.NewScalar().Add(lookalike.scalar, scalarOne), 0)
	}
	s.add("valid: the first and last bytes of A are those of a y above p", verifyStep(steer(lookalike, noncePoint(0), holding), true, "REC-4"))
	s.add("valid: the first and last bytes of R are those of a y above p", verifyStep(steer(keyPoint(0), lookalike, holding), true, "REC-4"))

	wrongSign := noncePoint(0)
	wrongSign.encoding = flipped(wrongSign.encoding, 31, 0x80)
	s.add("invalid: R has the right y and the wrong sign", verifyStep(steer(keyPoint(0), wrongSign, holding), false, "REC-5"))
}

// addToS returns r with n added to the S of its signature.
func addToS(r model.Record, n *big.Int) model.Record {
	r.Signature = slices.Concat(r.Signature[:32], toBytes(new(big.Int).Add(littleEndian(r.Signature[32:]), n)))
	return r
}

func edgeScalars(s *suite) {
	r := steer(keyPoint(0), noncePoint(0), holding)
	s.add("valid: a nonce that RFC 8032 would not have chosen", verifyStep(r, true, "REC-5"))
	for _, times := range []int64{1, 2, 8, 14} {
		s.add(fmt.Sprintf("invalid: S is too high by %d L", times),
			verifyStep(addToS(r, new(big.Int).Mul(groupOrder, big.NewInt(times))), false, "REC-5"))
	}
	for _, bit := range []uint{253, 254, 255} {
		s.add(fmt.Sprintf("invalid: bit %d of S is set", bit), verifyStep(addToS(r, new(big.Int).Lsh(big.NewInt(1), bit)), false, "REC-5"))
	}
	r.Signature = slices.Concat(r.Signature[:32], make([]byte, 32))
	s.add("invalid: S is zero", verifyStep(r, false, "REC-5"))
	s.add("invalid: S is L", verifyStep(addToS(r, groupOrder), false, "REC-5"))
}
