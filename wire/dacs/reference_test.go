package dacs_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire/dacs"
)

type object = dacs.Object

func reference[T any](t *testing.T, name string) (v T) {
	t.Helper()
	text, err := os.ReadFile(need.Shared(t, "dacs/data/"+name))
	if err == nil {
		err = json.Unmarshal(text, &v)
	}
	fatal.If(t, err)
	return v
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func listingFacts(o object) object {
	facts := object{"contentHash": fatal.Must(dacs.ContentHash(o)), "valid": false}
	if l, err := dacs.VerifyListing(o); err == nil {
		facts["valid"], facts["profile"], facts["sellerClaim"], facts["contentHash"] = true, l.Profile, l.Seller, l.Hash
	}
	return facts
}

func bundleFacts(o object) object {
	b, err := dacs.VerifyBundle(o)
	if err != nil {
		b.Hash = fatal.Must(dacs.BundleHash(o))
	}
	return object{"bundleHash": b.Hash, "valid": err == nil}
}

func registrationFacts(o object) object {
	g, err := dacs.ParseRegistration(o)
	return object{"wellFormed": err == nil, "ownerSignatureValid": g.OwnerSigned()}
}

type referenceCase struct {
	ID, Kind, JSON, Locator string
	Artifact, Listing       object
}

func (c referenceCase) facts() object {
	o := c.Artifact
	switch c.Kind {
	case "canonical":
		v, err := dacs.Parse([]byte(c.JSON))
		text, noForm := dacs.Canonical(v)
		if err != nil || noForm != nil {
			return object{"canonical": nil, "sha256": nil}
		}
		return object{"canonical": string(text), "sha256": fmt.Sprintf("%x", sha256.Sum256(text))}
	case "listing":
		return listingFacts(o)
	case "revocation":
		l := fatal.Must(dacs.VerifyListing(c.Listing))
		hash, err := dacs.VerifyRevocation(o, l)
		facts := object{"contentHash": fatal.Must(dacs.ContentHash(o)), "valid": err == nil}
		if err == nil {
			facts["binding"] = object{
				"sellerPrimaryClaim": l.Seller, "listingId": l.ID, "listingVersion": float64(l.Version), "listingContentHash": l.Hash,
				"logicalAddress": l.RevocationAddress(), "markerContentHash": hash, "markerAnchor": object{"kind": "storage-program", "locator": c.Locator},
			}
		}
		return facts
	case "agreement":
		_, err := dacs.VerifyAgreement(o)
		return object{"contentHash": fatal.Must(dacs.ContentHash(o)), "valid": err == nil}
	case "bundle":
		return bundleFacts(o)
	case "binding":
		_, err := dacs.VerifyBinding(o)
		return object{"contentHash": fatal.Must(dacs.ContentHash(o)), "valid": err == nil, "logicalAddressMatches": dacs.AddressFits(o)}
	}
	return registrationFacts(o)
}

func TestReferenceCases(t *testing.T) {
	want := reference[object](t, "expected.json")["generated/cases.json"].(object)
	cases := reference[[]referenceCase](t, "generated/cases.json")
	equal(t, len(cases), len(want))
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			delete(want[c.ID].(object), "earlySdkAgrees") // a fact about another program
			equal(t, c.facts(), want[c.ID])
		})
	}
}

func TestReferenceFiles(t *testing.T) {
	for name, want := range reference[object](t, "expected.json") {
		t.Run(name, func(t *testing.T) {
			switch name {
			case "generated/cases.json", "generated/chain.json":
				// TestReferenceCases and the indexer's TestRecordedChain have these.
			case "real/registrations-reviewbot.json":
				equal(t, []any{registrationFacts(reference[[]object](t, name)[0])}, want)
			case "real/storage-read-reviewbot-listing.json":
				read := reference[object](t, name)
				facts, l := listingFacts(read["data"].(object)), fatal.Must(dacs.VerifyListing(read["data"].(object)))
				facts["listingId"], facts["version"] = l.ID, float64(l.Version)
				// The indexer's TestRecordedListing has these two.
				delete(want.(object), "legacyDerivedAddress")
				delete(want.(object), "kind")
				equal(t, facts, want)
			case "standard/listing-public-storage.json":
				equal(t, listingFacts(reference[object](t, name)["listing"].(object)), want)
			case "standard/golden-excerpt.json":
				golden := reference[object](t, name)
				s, cf4 := golden["signing"].(object), golden["addressing"].(object)["cf4"].(object)
				hash := fatal.Must(dacs.ContentHash(s["doc"].(object)))
				valid := ed25519.Verify(fatal.Must(hex.DecodeString(s["publicKeyHex"].(string))), []byte(s["separator"].(string)+hash), dacs.LenientSignature(s["signature"]))
				equal(t, object{"signingDocHash": hash, "signatureValid": valid}, want)
				equal(t, dacs.CF4(cf4["input"].(string)), cf4["encoded"])
			default:
				o, keys := reference[object](t, name), want.(object)["keysHex"].(object)
				_, err := dacs.VerifyBundleWith(o, func(claim string) ed25519.PublicKey { return fatal.Must(hex.DecodeString(keys[claim].(string))) })
				facts := bundleFacts(o)
				facts["validWithSuppliedKeys"], facts["keysHex"] = err == nil, keys
				if want.(object)["contentHash"] != nil {
					facts["contentHash"] = fatal.Must(dacs.ContentHash(o))
				}
				equal(t, facts, want)
			}
		})
	}
}

func TestReferenceClaims(t *testing.T) {
	cases := reference[struct {
		Cases []struct {
			Input    string
			Expected struct {
				Accepted  bool
				Canonical string
			}
		}
	}](t, "standard/demos-agent-claim-reference.json").Cases
	equal(t, len(cases), 4)
	for _, c := range cases {
		claim, ok := dacs.ParseClaim(c.Input)
		equal(t, []any{claim, ok}, []any{c.Expected.Canonical, c.Expected.Accepted})
	}
}
