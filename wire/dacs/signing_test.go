package dacs_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-JSON-3
func TestContentHashLeavesOutOnlyTopLevelSignatures(t *testing.T) {
	o := object{"signature": "a", "signatures": []any{"b"}, "unknown": object{"signature": "c"}, "anchoredByRole": "buyer"}
	equal(t, fatal.Must(dacs.ContentHash(o)), fmt.Sprintf("%x", sha256.Sum256([]byte(`{"anchoredByRole":"buyer","unknown":{"signature":"c"}}`))))
}

// DX-JSON-4, DX-JSON-5. The key and the signed bytes are built here, from the rule.
func TestBindingIsSignedUnderItsDomainAndSpelledOneWay(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	claim := "did:demos:agent:" + hex.EncodeToString(key[32:])
	signed := func(domain, algorithm string, spell func([]byte) string) object {
		o := buyer.Binding(job.Copy("buyer"), fake.Locator("copy"), set("signer", claim))
		o["signature"] = object{"algorithm": algorithm, "signer": claim, "value": spell(ed25519.Sign(key, []byte(domain+fake.Hash(o))))}
		return o
	}
	const domain = "dacs-bundle-binding:v1:"
	strict := base64.RawURLEncoding.EncodeToString
	// The last character has four bits to spare, which must be zero.
	spareBit := func(b []byte) string { return strict(b)[:85] + string(strict(b)[85]+1) }
	judge(t, dacs.VerifyBinding, []verdict{
		{signed(domain, "ed25519", strict), ""},
		{signed("dacs-bundle:v1:", "ed25519", strict), "does not verify"},
		{signed("", "ed25519", strict), "does not verify"},
		{signed(domain, "Ed25519", strict), "does not verify"},
		{signed(domain, "ed25519", hex.EncodeToString), "does not verify"},
		{signed(domain, "ed25519", base64.URLEncoding.EncodeToString), "does not verify"},
		{signed(domain, "ed25519", spareBit), "does not verify"},
	})
}

// DX-JSON-6
func TestOnlyAClaimYieldsAKey(t *testing.T) {
	digits := seller.Owner[2:]
	for spelling, isClaim := range map[string]bool{
		seller.Claim: true, "DiD:demos:agent:" + digits: true,
		"did:DEMOS:agent:" + digits: false, "did:demos:agent:" + strings.ToUpper(digits): false, seller.Owner: false, "demos:0x" + digits: false,
	} {
		_, err := dacs.VerifyListing(fake.Clone(seller.LegacyListing("x", set("agentId", spelling)), in("signature", "signer", spelling)))
		equal(t, err == nil, isClaim)
		equal(t, dacs.CanonOwner(spelling), seller.Owner)
	}
}

// DX-ART-3
func TestMarkerRules(t *testing.T) {
	listing := seller.Listing("x")
	verified := fatal.Must(dacs.VerifyListing(listing))
	judge(t, func(o object) (string, error) {
		if hash, ok := dacs.MarkerTarget(o); !ok || hash != verified.Hash {
			return "", fmt.Errorf("no candidate for the listing: %q", hash)
		}
		return dacs.VerifyRevocation(o, verified)
	}, []verdict{
		{seller.Marker(listing, set("reason", "sold out")), ""},
		{seller.Marker(listing, set("listingContentHash", strings.ToUpper(verified.Hash))), ""},
		{seller.Marker(listing, set("reason", 1)), "no candidate"},
		{seller.Marker(listing, set("revokedAt", -1)), "no candidate"},
		{seller.Marker(listing, set("listingId", "a b")), "no candidate"},
		{fake.Clone(seller.Marker(listing), in("signature", "algorithm", "rsa")), "no candidate"},
		{fake.Clone(seller.Marker(listing), in("signature", "algorithm", "sr1-aggregate")), "does not verify"},
		{seller.Marker(listing, set("listingId", "y")), "another listing"},
		{seller.Marker(listing, set("listingVersion", 2)), "another listing"},
		{stranger.Marker(listing), "did not sign the listing"},
		{fake.Forge(seller.Marker(listing)), "does not verify"},
	})
}
