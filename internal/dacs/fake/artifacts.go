package fake

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Epoch is the time, in Unix milliseconds, that generated artifacts carry.
const Epoch = 1_790_000_000_000

// Agent is a seller, a buyer or a stranger. Its key is no secret.
type Agent struct {
	Name  string
	Claim string
	Owner string // as the node reports it
	key   ed25519.PrivateKey
}

// NewAgent derives an agent from its name.
func NewAgent(name string) Agent {
	seed := sha256.Sum256([]byte("dacsfake " + name))
	key := ed25519.NewKeyFromSeed(seed[:])
	digits := hex.EncodeToString(key[32:])
	return Agent{name, "did:demos:agent:" + digits, "0x" + digits, key}
}

// An Edit changes an artifact before it is signed.
type Edit func(dacs.Object)

// Set returns an Edit that sets a top-level member.
func Set(name string, value any) Edit { return func(o dacs.Object) { o[name] = value } }

// Clone returns a deep copy of o in which every value is of a type that
// dacs.Parse returns, so that edits may use ints, typed slices and structs.
func Clone(o dacs.Object, edits ...Edit) dacs.Object {
	var v dacs.Object
	if err := json.Unmarshal(encode(o), &v); err != nil {
		panic(err)
	}
	for _, edit := range edits {
		edit(v)
		v = Clone(v)
	}
	return v
}

// Hash returns the content hash of o without the named members.
func Hash(o dacs.Object, without ...string) string {
	o = maps.Clone(o)
	for _, name := range append(without, "signature", "signatures") {
		delete(o, name)
	}
	return digest(Clone(o))
}

// Signature returns the agent's signature of a message, in unpadded base64url.
func (a Agent) Signature(message string) string {
	return base64.RawURLEncoding.EncodeToString(ed25519.Sign(a.key, []byte(message)))
}

// Sign returns o, edited, with the agent's signature under the domain.
func (a Agent) Sign(domain string, o dacs.Object, edits ...Edit) dacs.Object {
	o = Clone(o, edits...)
	o["signature"] = dacs.Object{"algorithm": "ed25519", "signer": a.Claim, "value": a.Signature(domain + Hash(o))}
	return o
}

// Cosign replaces the signatures of an agreement or a bundle, and returns it.
func Cosign(o dacs.Object, signers ...Agent) dacs.Object {
	domain := "dacs-agreement:v1:"
	switch {
	case o["payeeBoundAgreementVersion"] != nil:
		domain = "dacs-payee-bound-agreement:v1:"
	case o["faultBundleVersion"] != nil:
		domain = "dacs-fault-bundle:v1:"
	case o["bundleVersion"] != nil:
		domain = "dacs-bundle:v1:"
	}
	signatures := []any{}
	for _, a := range signers {
		signatures = append(signatures, dacs.Object{"party": a.Claim, "algorithm": "ed25519", "value": a.Signature(domain + Hash(o, "anchoredByRole"))})
	}
	o["signatures"] = signatures
	return o
}

// Forge returns a copy of an artifact whose signature value alone is wrong.
func Forge(o dacs.Object) dacs.Object {
	return Clone(o, func(o dacs.Object) { o["signature"].(dacs.Object)["value"] = NewAgent("forger").Signature("") })
}

// Listing returns a listing of the current profile, at a fixed price.
func (a Agent) Listing(id string, edits ...Edit) dacs.Object {
	identity := Clone(dacs.Object{"bundleVersion": "1", "presentedBy": a.Claim, "presentedAt": Epoch, "claims": []any{dacs.Object{"ref": a.Claim}}})
	identity["presentation"] = dacs.Object{"kind": "per-claim", "signatures": []any{
		dacs.Object{"ref": a.Claim, "signature": a.Signature("dacs-bundle-presentation:v1:" + Hash(identity))},
	}}
	return a.Sign("dacs-listing:v1:", dacs.Object{
		"dacsVersion": "1", "listingId": id, "listingVersion": 1,
		"seller": dacs.Object{"displayName": a.Name, "identity": identity},
		"offering": dacs.Object{
			"title": id, "description": "Offered by " + a.Name, "category": "services.other", "tags": []any{},
			"deliverable": dacs.Object{"kind": "storage-program"},
		},
		"buyerRequirement": dacs.Object{"required": []any{}},
		"pipeline":         Pipeline("fixed-price"),
		"pricing":          dacs.Object{"kind": "fixed", "price": Price("2")},
		"acceptedRails":    []any{dacs.Object{"railId": "pay-dem"}},
		"terms":            dacs.Object{},
		"validity":         dacs.Object{"notBefore": Epoch},
	}, edits...)
}

// Price returns an amount in DEM.
func Price(amount string) dacs.Object { return dacs.Object{"amount": amount, "currency": "DEM"} }

// Pipeline returns a listing's pipeline for a pattern of negotiation.
func Pipeline(pattern string) []any {
	return []any{
		dacs.Object{"kind": "negotiate-" + pattern}, dacs.Object{"kind": "commit-agreement"},
		dacs.Object{"kind": "pay-dem", "parameters": dacs.Object{"rail": "pay-dem"}}, dacs.Object{"kind": "deliver-storage-program"},
	}
}

// LegacyListing returns a listing of the legacy profile. Only its program name,
// "dacs1:listing:...", tells a scan what it is.
func (a Agent) LegacyListing(id string, edits ...Edit) dacs.Object {
	return a.Sign("dacs-listing:v1:", dacs.Object{
		"agentId": a.Claim, "serviceId": id, "name": id, "description": "Offered by " + a.Name, "claimRequirements": []any{},
		"supportedNegotiation": []any{"negotiate-fixed-price"}, "supportedPaymentRails": []any{"pay-dem"}, "supportedDelivery": []any{"deliver-storage-program"},
	}, edits...)
}

// Marker returns a revocation marker, which is valid if a signed the listing.
func (a Agent) Marker(listing dacs.Object, edits ...Edit) dacs.Object {
	id, version := listing["listingId"], listing["listingVersion"]
	if id == nil {
		id, version = listing["serviceId"], 1
	}
	return a.Sign("dacs-revocation:v1:", dacs.Object{"listingId": id, "listingVersion": version, "listingContentHash": Hash(listing), "revokedAt": Epoch}, edits...)
}

// Binding returns the agent's binding of a bundle copy to a locator, for the
// copy's job and role.
func (a Agent) Binding(bundle dacs.Object, locator string, edits ...Edit) dacs.Object {
	job, role := bundle["jobId"], bundle["anchoredByRole"]
	return a.Sign("dacs-bundle-binding:v1:", dacs.Object{
		"bindingVersion": "1", "jobId": job, "role": role, "signer": a.Claim, "nativeAddress": locator,
		"logicalAddress":    fmt.Sprintf("stor-%x", sha256.Sum256(fmt.Appendf(nil, "%s-bundle-%s", job, role))),
		"bundleContentHash": Hash(bundle, "anchoredByRole"),
	}, edits...)
}

// Registration returns an unsigned registration of the agent, as anyone could
// write it. Edits can set "listingAnchors", "deals" and "bundleBindings".
func (a Agent) Registration(edits ...Edit) dacs.Object {
	return Clone(dacs.Object{"primaryClaim": a.Claim, "displayName": a.Name, "listingAnchors": []any{}}, edits...)
}

// SignRegistration returns a well-formed registration with the agent's
// signature, dated in Unix milliseconds.
func (a Agent) SignRegistration(o dacs.Object, at int64) dacs.Object {
	o = Clone(o)
	list := func(name string) []any { a, _ := o[name].([]any); return a }
	anchors := slices.SortedFunc(slices.Values(list("listingAnchors")), func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
	message := fmt.Sprintf("dacs-directory registration\nclaim:%s\nname:%s\nanchors:%s\ndeals:%s\n",
		o["primaryClaim"], strings.TrimSpace(o["displayName"].(string)), digest(slices.Compact(anchors)), digest(list("deals")))
	if o["bundleBindings"] != nil {
		message += "bundle-bindings:" + digest(list("bundleBindings")) + "\n"
	}
	message += fmt.Sprint("at:", at)
	return Clone(o, Set("ownerSignature", dacs.Object{"message": message, "signature": a.Signature(message), "signedAt": at}))
}
