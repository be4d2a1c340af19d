package dacs

import "crypto/ed25519"

// VerifyBundleWith takes the keys of claims that hold none.
func VerifyBundleWith(o Object, keys func(string) ed25519.PublicKey) (Bundle, error) {
	return verifyBundle(o, keys)
}

func BundleHash(o Object) (string, error) {
	return hashWithout(o, "signature", "signatures", "anchoredByRole")
}

func AddressFits(o Object) bool {
	return Binding{JobID: str(o["jobId"]), Role: str(o["role"]), logicalAddress: str(o["logicalAddress"])}.addressFits()
}

var (
	CF4              = cf4.Replace
	LenientSignature = lenientSignature
)
