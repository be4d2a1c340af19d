package dacs

import (
	"errors"
	"strings"
)

const maxBindingBytes = 16384

// Binding is a verified BundleBinding: a signer's word on where its copy of a
// deal's bundle is stored. Anyone can sign one for any job, so use it only if
// Signer holds Role in the deal.
type Binding struct {
	JobID      string
	Role       string
	Signer     string
	Locator    string // nativeAddress
	BundleHash string
	Hash       string // the binding's own content hash

	logicalAddress string
}

// VerifyBinding checks a binding's shape and signature (rule BB-4).
func VerifyBinding(o Object) (Binding, error) {
	r := &rules{kind: "binding"}
	if !r.need(o["bindingVersion"] == "1", `bindingVersion is not "1"`) || !r.need(fits(o, maxBindingBytes), "it is over 16384 bytes") {
		return Binding{}, r.err
	}
	b := Binding{
		JobID: str(o["jobId"]), Role: str(o["role"]), Signer: claimOf(o["signer"]), Locator: str(o["nativeAddress"]),
		BundleHash: str(o["bundleContentHash"]), Hash: r.hash(o), logicalAddress: str(o["logicalAddress"]),
	}
	signature := obj(o["signature"])
	r.need(isText(o["jobId"], 1, 160), "jobId is not 1 to 160 characters")
	r.need(oneOf(o["role"], roles...), "the role is unknown")
	r.need(strings.HasPrefix(b.logicalAddress, "stor-") && isHex(b.logicalAddress[5:], 64), "logicalAddress is malformed")
	r.need(IsLocator(b.Locator), "nativeAddress is not a locator")
	r.need(isHex(b.BundleHash, 64), "bundleContentHash is not a hash")
	r.need(!has(o, "anchorTx") || isText(o["anchorTx"], 0, 256), "anchorTx is not a string of at most 256 characters")
	if !r.need(claimOf(signature["signer"]) == b.Signer, "its two signers differ") ||
		!r.need(signature["algorithm"] == "ed25519" &&
			verify(embeddedKey(b.Signer), "dacs-bundle-binding:v1:"+b.Hash, strictSignature(signature["value"])), "the signature does not verify") {
		return Binding{}, r.err
	}
	return b, nil
}

func (b Binding) addressFits() bool {
	return b.logicalAddress == "stor-"+sha256Hex([]byte(b.JobID+"-bundle-"+b.Role))
}

// Accept returns nil if c, read from b.Locator, is the copy that b promises
// (rule BB-5).
func (b Binding) Accept(c Bundle) error {
	switch {
	case !b.addressFits():
		return errors.New("the binding's logicalAddress is not that of its job and role")
	case c.JobID != b.JobID:
		return errors.New("the copy is for another job")
	case c.Role != b.Role:
		return errors.New("the copy was anchored in another role")
	case c.Parties[b.Role] != b.Signer:
		return errors.New("the binding's signer does not hold that role in the copy")
	case c.Hash != b.BundleHash:
		return errors.New("the copy's hash is not the one in the binding")
	}
	return nil
}
