package dacs_test

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

var (
	buyer, seller, stranger = fake.NewAgent("buyer"), fake.NewAgent("seller"), fake.NewAgent("stranger")
	job                     = fake.Job{ID: "job", Buyer: buyer, Seller: seller}
	set                     = fake.Set
)

func in(member, name string, value any) fake.Edit {
	return func(o object) { o[member].(object)[name] = value }
}

func drop(name string) fake.Edit { return func(o object) { delete(o, name) } }

// verdict pairs an artifact with part of its error, or "" if it is valid.
type verdict struct {
	o    object
	want string
}

func judge[T any](t *testing.T, verify func(object) (T, error), verdicts []verdict) {
	t.Helper()
	for i, v := range verdicts {
		if _, err := verify(v.o); (err == nil) != (v.want == "") || err != nil && !strings.Contains(err.Error(), v.want) {
			t.Errorf("case %d: error %v, want %q", i, err, v.want)
		}
	}
}

// DX-ART-1, DX-ART-2, DX-JSON-5
func TestListingRules(t *testing.T) {
	l := func(edits ...fake.Edit) object { return seller.Listing("x", edits...) }
	priced := func(pattern string, pricing object) object {
		return l(set("pipeline", fake.Pipeline(pattern)), set("pricing", pricing))
	}
	respelled := func(spell func([]byte) string) object {
		o := l()
		return fake.Clone(o, in("signature", "value", spell(dacs.LenientSignature(o["signature"].(object)["value"]))))
	}
	steps, one := fake.Pipeline("fixed-price"), fake.Price("1")
	judge(t, dacs.VerifyListing, []verdict{
		{l(), ""},
		{respelled(base64.StdEncoding.EncodeToString), ""},
		{respelled(func(b []byte) string { return "0X0x" + strings.ToUpper(hex.EncodeToString(b)) }), ""},
		{fake.Clone(l(), in("signature", "signer", "DID"+seller.Claim[3:])), ""},
		{fake.Clone(l(), in("signature", "algorithm", "ecdsa-secp256k1")), "does not verify"},
		{stranger.Sign("dacs-listing:v1:", l()), "signer is not among"},
		{l(set("signatures", []any{})), "signatures member"},
		{l(set("listingVersion", 1.5)), "listingVersion"},
		{l(set("listingId", "a/b")), "listingId"},
		{l(set("listingId", "a\n")), "listingId"},
		{l(set("padding", strings.Repeat("x", 16384))), "16384 bytes"},
		{l(in("offering", "title", strings.Repeat("😀", 100))), ""},
		{l(in("offering", "title", strings.Repeat("😀", 100)+"x")), "title"},
		{l(in("offering", "category", "Data.Météo")), ""},
		{l(in("offering", "category", "Data..Weather")), "category"},
		{l(in("offering", "tags", slices.Repeat([]any{"t"}, 17))), "tags"},
		{l(in("seller", "publicEndpoint", "https://example.org/a")), ""},
		{l(in("seller", "publicEndpoint", "http://example.org")), "publicEndpoint"},
		{l(in("seller", "publicEndpoint", "https://me:pw@example.org")), "publicEndpoint"},
		{l(in("validity", "notAfter", 0)), "notAfter"},
		{l(drop("terms")), "terms"},
		{l(set("acceptedRails", []any{})), "acceptedRails"},
		{l(set("pipeline", []any{steps[1], steps[0]})), "directly followed"},
		{l(set("pipeline", append(fake.Pipeline("fixed-price"), steps[1]))), "directly followed"},
		{l(set("pipeline", append(fake.Pipeline("fixed-price"), object{"kind": "pay-later"}))), "unknown kind"},
		{l(in("pricing", "price", fake.Price("0"))), "pricing"},
		{priced("rfq", object{"kind": "negotiable", "bandCenter": one, "minPct": 100, "maxPct": 0}), "pricing"},
		{priced("fixed-price", object{"kind": "negotiable", "bandCenter": one, "minPct": 10, "maxPct": 0}), ""},
		{priced("sealed-envelope-procurement", object{"kind": "auction", "selectionRule": "lowest-price"}), ""},
		{priced("sealed-envelope-procurement", object{"kind": "fixed", "price": one}), "pricing"},
		{priced("sealed-envelope", object{"kind": "auction", "selectionRule": "lowest"}), ""},
		{priced("rfq", object{"kind": "auction", "selectionRule": "lowest"}), "pricing"},
		{priced("rfq", object{"kind": "metered", "unitPrice": one, "unit": "page", "minTotal": one}), ""},
		{priced("rfq", object{"kind": "metered", "unitPrice": one, "unit": "page", "minTotal": object{"amount": "1", "currency": "EUR"}}), "pricing"},
		{seller.LegacyListing("x"), ""},
		{seller.LegacyListing("x", set("supportedDelivery", []any{1})), "legacy profile"},
		{seller.LegacyListing("my service"), "its id"},
		{stranger.Sign("dacs-listing:v1:", seller.LegacyListing("x")), "not agentId"},
		{nil, "invalid listing"},
	})
}

// DX-ART-4
func TestAgreementRules(t *testing.T) {
	legacy := fake.Clone(object{
		"jobId": "job", "pattern": "fixed", "buyer": buyer.Claim, "seller": seller.Claim, "listingRef": "x", "expiresAt": "soon",
		"price": object{"amount": "1", "asset": "DEM", "decimals": 0, "rail": "pay-x402"}, "delivery": object{"phase": "p", "format": "f"},
	})
	payee := func(bindings any) object {
		return job.Agreement(drop("agreementVersion"), set("payeeBoundAgreementVersion", "1"), in("terms", "payoutBindings", bindings))
	}
	judge(t, dacs.VerifyAgreement, []verdict{
		{job.Agreement(), ""},
		{payee([]any{object{"railId": "r", "phaseIndex": 0, "payeeAddress": "a"}}), ""},
		{payee([]any{object{"railId": "", "phaseIndex": 0, "payeeAddress": "a"}}), "payoutBindings"},
		{job.Agreement(in("terms", "payoutBindings", []any{})), "payoutBindings"},
		{job.Agreement(set("agreementVersion", "2")), "version"},
		{job.Agreement(set("signature", "")), "signature member"},
		{job.Agreement(func(o object) { o["parties"] = slices.Repeat(o["parties"].([]any), 2) }), "exactly one buyer"},
		{fake.Clone(job.Agreement(), func(o object) { o["signatures"] = append(o["signatures"].([]any), nil) }), "does not verify"},
		{buyer.Sign("dacs-agreement:v1:", legacy), "signature member"},
	})
	a := fatal.Must(dacs.VerifyAgreement(fake.Cosign(legacy, buyer, seller)))
	equal(t, []string{a.JobID, a.Buyer, a.Seller, a.Rail}, []string{"job", buyer.Claim, seller.Claim, "pay-x402"})
}

func faulty(outcome, party string) fake.Edit {
	return func(o object) {
		delete(o, "bundleVersion")
		o["faultBundleVersion"], o["outcome"], o["faultedParty"] = "1", outcome, party
	}
}

// DX-ART-5
func TestBundleRules(t *testing.T) {
	b := func(edits ...fake.Edit) object { return job.Copy("buyer", edits...) }
	phase := object{"index": 0, "kind": "k", "outcome": "ok"}
	third := func(o object) {
		o["parties"] = append(o["parties"].([]any), object{"role": "orchestrator", "primaryClaim": stranger.Claim, "bundleHash": "sha256:" + strings.Repeat("A", 64)})
	}
	judge(t, dacs.VerifyBundle, []verdict{
		{b(), ""},
		{fake.Cosign(b(set("outcome", "aborted-by-self")), buyer), ""},
		{fake.Cosign(b(set("outcome", "failed-perm")), buyer), "has not signed"},
		{fake.Cosign(b(), buyer, buyer), "has not signed"},
		{b(third), "has not signed"},
		{fake.Cosign(b(third), buyer, seller, stranger), ""},
		{fake.Cosign(b(third, set("outcome", "aborted-by-self")), buyer, seller), "has not signed"},
		{b(faulty("failed-perm", "buyer")), ""},
		{b(faulty("failed-perm", "seller")), "faultedParty"},
		{b(faulty("completed", "seller")), "faultedParty"},
		{b(faulty("aborted-by-other", "orchestrator")), "faultedParty"},
		{b(set("faultedParty", "none")), "faultedParty"},
		{b(set("faultBundleVersion", "1")), "exactly one"},
		{b(set("amendments", []any{1})), ""},
		{b(set("amendments", nil)), "amendments"},
		{b(drop("bundleVersion"), set("evidenceBoundFaultBundleVersion", "1")), "not supported"},
		{b(set("outcome", "fine")), "outcome"},
		{b(set("phaseSummary", []any{phase, phase})), "phaseSummary"},
		{b(set("anchoredByRole", "orchestrator")), "anchoredByRole"},
		{b(set("padding", strings.Repeat("x", 65536))), "65536 bytes"},
		{fake.Job{ID: "j", Buyer: buyer, Seller: buyer}.Copy("buyer"), "different seller"},
	})
}

// DX-ART-6
func TestReconcile(t *testing.T) {
	ours := fatal.Must(dacs.VerifyBundle(job.Copy("buyer", set("outcome", "failed-perm"))))
	judge(t, func(o object) (any, error) { return nil, ours.Reconcile(fatal.Must(dacs.VerifyBundle(o))) }, []verdict{
		{job.Copy("seller", set("outcome", "failed-counterparty")), ""},
		{job.Copy("seller", set("outcome", "failed-perm")), "outcome"},
		{job.Copy("seller", set("outcome", "failed-counterparty"), set("phaseSummary", []any{})), "phases"},
		{job.Copy("seller", faulty("failed-counterparty", "buyer")), ""},
		{job.Copy("seller", faulty("failed-perm", "seller")), "at fault"},
		{job.Copy("seller", faulty("aborted-by-other", "buyer")), "outcome"},
	})
}

// DX-ART-7, DX-BIND-3
func TestBindingRules(t *testing.T) {
	c, at := job.Copy("buyer"), fake.Locator("copy")
	judge(t, func(o object) (any, error) {
		b, err := dacs.VerifyBinding(o)
		if err != nil {
			return nil, err
		}
		return nil, b.Accept(fatal.Must(dacs.VerifyBundle(c)))
	}, []verdict{
		{buyer.Binding(c, at), ""},
		{fake.Forge(buyer.Binding(c, at)), "does not verify"},
		{stranger.Binding(c, at, set("signer", buyer.Claim)), "signers differ"},
		{buyer.Binding(c, "nowhere"), "nativeAddress"},
		{buyer.Binding(c, at, set("jobId", strings.Repeat("j", 161))), "jobId"},
		{stranger.Binding(c, at), "does not hold that role"},
		{seller.Binding(job.Copy("seller"), at), "another role"},
		{buyer.Binding(job.Copy("buyer", set("jobId", "other")), at), "another job"},
		{buyer.Binding(job.Copy("buyer", set("finalisedAt", 1)), at), "hash"},
		{buyer.Binding(c, at, set("logicalAddress", "stor-"+strings.Repeat("0", 64))), "logicalAddress"},
	})
}

// DX-ART-8
func TestRegistrationRules(t *testing.T) {
	at := fake.Locator("a")
	many := func(name string, v any, n int) object {
		return seller.Registration(set(name, slices.Repeat([]any{v}, n)))
	}
	judge(t, dacs.ParseRegistration, []verdict{
		{many("listingAnchors", at, 32), ""},
		{many("listingAnchors", at, 33), "listingAnchors"},
		{many("deals", job.Declared(at, ""), 200), ""},
		{many("deals", job.Declared(at, ""), 201), "deals"},
		{many("deals", job.Declared(at, "x"), 1), "deals[0]"},
		{many("bundleBindings", object{}, 256), ""},
		{many("bundleBindings", object{}, 257), "bundleBindings"},
		{seller.Registration(set("displayName", " \ufeff")), "displayName"},
		{seller.Registration(set("primaryClaim", "DID"+seller.Claim[3:])), "primaryClaim"},
		{seller.Registration(set("ownerSignature", object{})), "ownerSignature"},
	})
	signed := seller.SignRegistration(seller.Registration(), 1)
	equal(t, fatal.Must(dacs.ParseRegistration(signed)).OwnerSigned(), true)
	equal(t, fatal.Must(dacs.ParseRegistration(fake.Clone(signed, set("bundleBindings", []any{})))).OwnerSigned(), false)
}
