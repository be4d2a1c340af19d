package dacs

import (
	"fmt"
	"strings"
)

// MarkerTarget reports whether o has the shape of a revocation marker, and for
// which listing's content hash. Anyone can write one: it revokes nothing until
// [VerifyRevocation] accepts it.
func MarkerTarget(o Object) (listingHash string, ok bool) {
	hash, signature := strings.ToLower(str(o["listingContentHash"])), obj(o["signature"])
	if isHex(hash, 64) && listingIDPattern.MatchString(str(o["listingId"])) && isInteger(o["listingVersion"], 1) &&
		isInteger(o["revokedAt"], 0) && (!has(o, "reason") || is[string](o["reason"])) &&
		allStrings(signature, "signer", "value") && oneOf(signature["algorithm"], "ed25519", "ecdsa-secp256k1", "sr1-aggregate") {
		return hash, true
	}
	return "", false
}

// VerifyRevocation checks that the marker revokes the listing (rule RB-4), and
// returns the marker's content hash. Who stored the marker does not matter.
func VerifyRevocation(marker Object, l Listing) (markerHash string, err error) {
	r := &rules{kind: "revocation marker"}
	signature := obj(marker["signature"])
	r.need(marker["listingId"] == l.ID && marker["listingVersion"] == float64(l.Version) &&
		strings.ToLower(str(marker["listingContentHash"])) == l.Hash, "it names another listing")
	r.need(is[float64](marker["revokedAt"]), "revokedAt is not a number")
	if !r.need(claimOf(signature["signer"]) == l.Signer, "its signer did not sign the listing") {
		return "", r.err
	}
	hash := r.hash(marker)
	if !r.need(verifyEntry(embeddedKey(l.Signer), "dacs-revocation:v1:"+hash, signature), "the signature does not verify") {
		return "", r.err
	}
	return hash, nil
}

// RevocationAddress returns the logical address of the listing's marker (RB-1).
func (l Listing) RevocationAddress() string {
	return fmt.Sprintf("dacs1-revoked:%s:%s:v%d", cf4.Replace(l.Seller), l.ID, l.Version)
}
