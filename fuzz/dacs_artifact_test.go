package fuzz

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A dacsKind is a valid artifact, and what it takes to sign and verify its like.
type dacsKind struct {
	name   string
	seed   dacs.Object
	sign   func(dacs.Object) dacs.Object
	verify func(dacs.Object) (signers []string, err error)
	// needed holds members that no valid artifact of the kind can do without.
	needed string
}

var dacsSeller, dacsBuyer = fake.NewAgent("seller"), fake.NewAgent("buyer")

func dacsKinds() []dacsKind {
	job := fake.Job{ID: "job", Buyer: dacsBuyer, Seller: dacsSeller}
	current := dacsSeller.Listing("a")
	revoked, _ := dacs.VerifyListing(current)
	under := func(domain string) func(dacs.Object) dacs.Object {
		return func(o dacs.Object) dacs.Object { return dacsSeller.Sign(domain, o) }
	}
	both := func(o dacs.Object) dacs.Object { return fake.Cosign(o, dacsBuyer, dacsSeller) }
	listing := func(o dacs.Object) ([]string, error) {
		l, err := dacs.VerifyListing(o)
		return []string{l.Signer, l.Seller}, err
	}
	bundle := func(o dacs.Object) ([]string, error) {
		b, err := dacs.VerifyBundle(o)
		return []string{b.Parties[b.Role]}, err
	}
	const bundleMembers = "jobId listingRef parties outcome anchoredByRole phaseSummary finalisedAt vetRecords settlementEvidence"
	return []dacsKind{
		{"listing", current, under("dacs-listing:v1:"), listing, "dacsVersion listingId listingVersion seller offering pipeline pricing terms validity buyerRequirement"},
		{"listing", dacsSeller.LegacyListing("a"), under("dacs-listing:v1:"), listing, "agentId serviceId name description claimRequirements"},
		{"marker", dacsSeller.Marker(current), under("dacs-revocation:v1:"), func(o dacs.Object) ([]string, error) {
			_, err := dacs.VerifyRevocation(o, revoked)
			return []string{revoked.Signer}, err
		}, "listingId listingVersion listingContentHash revokedAt"},
		{"agreement", job.Agreement(), both, func(o dacs.Object) ([]string, error) {
			a, err := dacs.VerifyAgreement(o)
			return []string{a.Buyer, a.Seller}, err
		}, "jobId listingRef parties terms"},
		{"bundle", job.Copy("buyer"), both, bundle, bundleMembers},
		{"bundle", job.Copy("seller", func(o dacs.Object) {
			delete(o, "bundleVersion")
			o["faultBundleVersion"], o["outcome"], o["faultedParty"] = "1", "aborted-by-other", "buyer"
		}), both, bundle, bundleMembers},
		{"binding", dacsSeller.Binding(job.Copy("seller"), fake.Locator("copy")), under("dacs-bundle-binding:v1:"), func(o dacs.Object) ([]string, error) {
			b, err := dacs.VerifyBinding(o)
			return []string{b.Signer}, err
		}, "bindingVersion jobId role signer logicalAddress nativeAddress bundleContentHash"},
	}
}

// FuzzDACSArtifact replaces or removes one value of a valid artifact, at any
// depth. Left unsigned, the change must not be accepted. Signed again, it must
// be accepted only in the signers' names, and only as its own kind (DX-JSON-3,
// DX-JSON-4, DX-ART-1 to DX-ART-8).
func FuzzDACSArtifact(f *testing.F) {
	kinds := dacsKinds()
	registration := dacsSeller.SignRegistration(dacsSeller.Registration(
		fake.Set("listingAnchors", []any{fake.Locator("a"), fake.Locator("b")}),
		fake.Set("deals", []any{fake.Job{ID: "job", Buyer: dacsBuyer, Seller: dacsSeller}.Declared(fake.Locator("c"), "")}),
		fake.Set("bundleBindings", []any{kinds[len(kinds)-1].seed})), fake.Epoch)
	for which := range len(kinds) + 1 {
		for at := range 12 {
			f.Add(uint8(which), uint8(5*at), []byte([]string{``, `null`, `"1"`, `{"a":[1.5]}`, `"` + dacsBuyer.Claim + `"`}[at%5]))
		}
	}
	f.Fuzz(func(t *testing.T, which, at uint8, text []byte) {
		value, err := dacs.Parse(text)
		if err != nil && len(text) > 0 || dacsDepth(value) > 128 {
			return
		}
		whole := false // a wholly new artifact may be of another profile
		edit := func(seed dacs.Object) dacs.Object {
			values := 0
			dacsVisit(seed, func(any) { values++ })
			n := int(at) % values
			whole = n == 0
			edited, _ := dacsReplace(seed, &n, value, len(text) == 0)
			o, _ := edited.(dacs.Object)
			return o
		}
		i := int(which) % (len(kinds) + 1)
		if i == len(kinds) {
			dacsCheckRegistration(t, registration, edit(registration))
			return
		}
		k := kinds[i]
		o := edit(k.seed)
		known := func(claim string) bool { return claim == dacsSeller.Claim || claim == dacsBuyer.Claim }
		signers, err := k.verify(o)
		if !reflect.DeepEqual(o, edit(k.seed)) {
			t.Fatalf("verifying a %s changed it", k.name)
		}
		if err == nil && slices.ContainsFunc(signers, known) && dacsSigned(k, o) != dacsSigned(k, k.seed) {
			t.Fatalf("a changed %s verifies under its old signature: %v", k.name, o)
		}
		if _, err := dacs.Canonical(o); err != nil || o == nil {
			return
		}

		o = k.sign(o)
		signers, err = k.verify(o)
		if err != nil {
			if reflect.DeepEqual(o, k.seed) {
				t.Fatalf("a valid %s is refused: %v", k.name, err)
			}
			// Errors reach pages and logs, so they must not quote the artifact.
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' || r == '<' }) || len(err.Error()) > 200 {
				t.Fatalf("the error holds foreign text: %q", err)
			}
			return
		}
		if slices.ContainsFunc(signers, func(claim string) bool { return !known(claim) }) {
			t.Fatalf("a %s is accepted in the name of %q, who did not sign", k.name, signers)
		}
		for name := range strings.FieldsSeq(k.needed) {
			if o[name] == nil && !whole {
				t.Fatalf("a %s is accepted without %s", k.name, name)
			}
		}
		for _, other := range kinds {
			if _, err := other.verify(o); err == nil && other.name != k.name {
				t.Fatalf("a %s verifies as a %s", k.name, other.name)
			}
		}
		o["unknown"] = []any{o["unknown"]}
		if _, err := k.verify(o); err == nil {
			t.Fatalf("an unknown member of a %s is outside its hash", k.name)
		}
	})
}

// dacsSigned returns the hash of what an artifact's signature covers.
func dacsSigned(k dacsKind, o dacs.Object) string {
	if k.name == "bundle" {
		return fake.Hash(o, "anchoredByRole")
	}
	return fake.Hash(o)
}

// dacsReplace copies v with its nth value, counted depth first, replaced or removed.
func dacsReplace(v any, n *int, with any, remove bool) (_ any, keep bool) {
	if *n--; *n == -1 {
		return with, !remove
	}
	switch v := v.(type) {
	case dacs.Object:
		o := dacs.Object{}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if child, keep := dacsReplace(v[name], n, with, remove); keep {
				o[name] = child
			}
		}
		return o, true
	case []any:
		a := []any{}
		for _, item := range v {
			if child, keep := dacsReplace(item, n, with, remove); keep {
				a = append(a, child)
			}
		}
		return a, true
	}
	return v, true
}

func dacsCheckRegistration(t *testing.T, signed, edited dacs.Object) {
	g, err := dacs.ParseRegistration(edited)
	if err != nil {
		return
	}
	if len(g.Anchors) > 32 || len(g.Deals) > 200 || len(g.Bindings) > 256 || g.DisplayName == "" || dacs.OwnerClaim(g.Claim) != g.Claim ||
		slices.ContainsFunc(g.Anchors, func(a string) bool { return !dacs.IsLocator(a) }) {
		t.Fatalf("a registration is accepted beyond its limits: %+v", g)
	}
	meaning := func(g dacs.Registration) string {
		return fmt.Sprint(g.Claim, g.DisplayName, slices.Sorted(slices.Values(g.Anchors)), g.Deals, g.Bindings, g.SignedAt)
	}
	original, _ := dacs.ParseRegistration(signed)
	if same := meaning(g) == meaning(original); g.OwnerSigned() && !same {
		t.Fatalf("a changed registration counts as signed: %v", edited)
	} else if same && !g.OwnerSigned() && reflect.DeepEqual(edited["ownerSignature"], signed["ownerSignature"]) {
		t.Fatalf("an unchanged registration counts as unsigned: %v", edited)
	}
}
