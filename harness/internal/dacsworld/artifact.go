package dacsworld

// DACS artifacts in two forms at once: signed JSON for the indexer, and a plain
// statement of what is true of it for the model. That statement comes from how
// the artifact was made, never from verifying it.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

var (
	Buyer, OtherBuyer   = fake.NewAgent("buyer"), fake.NewAgent("other buyer")
	Seller, OtherSeller = fake.NewAgent("seller"), fake.NewAgent("other seller")
	Stranger, Ally      = fake.NewAgent("stranger"), fake.NewAgent("stranger's ally")

	Parties   = Keys{Buyer, Seller, OtherBuyer, OtherSeller}
	Strangers = Keys{Stranger, Ally}
	Everyone  = slices.Concat(Parties, Strangers)
)

type Artifact struct {
	json  any
	Truth any // the model's Program.Data
}

func (a Artifact) object() dacs.Object { return a.json.(dacs.Object) }

var (
	Junk       = Artifact{json.RawMessage(`{"a":1,"a":2}`), dmodel.Rejected}
	Null       = Artifact{json.RawMessage(`null`), nil}
	NoArtifact = Artifact{dacs.Object{"note": "no artifact"}, "other"}
)

// Keys is a writer's key ring. What it signs in any other name is forged.
type Keys []fake.Agent

func (k Keys) Holds(claims ...string) bool {
	for _, claim := range claims {
		if !slices.ContainsFunc(k, func(a fake.Agent) bool { return a.Claim == claim }) {
			return false
		}
	}
	return true
}

func (k Keys) without(a fake.Agent) Keys {
	return slices.DeleteFunc(slices.Clone(k), func(b fake.Agent) bool { return b.Claim == a.Claim })
}

func (k Keys) seal(o dacs.Object) dacs.Object {
	if signature, ok := o["signature"].(dacs.Object); ok && !k.Holds(signature["signer"].(string)) {
		return fake.Forge(o)
	}
	signatures, _ := o["signatures"].([]any)
	for _, s := range signatures {
		if entry := s.(dacs.Object); !k.Holds(entry["party"].(string)) {
			entry["value"] = Stranger.Signature("something else")
		}
	}
	return o
}

// Expiry is when the listing called "brief" expires.
const Expiry = fake.Epoch + 3_600_000

// Listing returns one of the seller's. The one called "shared" also has the
// other seller among its claims, so that either can sign it.
func (k Keys) Listing(seller, signer fake.Agent, id string) Artifact {
	truth := dmodel.Listing{Seller: seller.Claim, Signer: signer.Claim, Category: "services.other"}
	truth.Valid = k.Holds(signer.Claim) && (signer.Claim == seller.Claim || id == "shared" && signer.Claim == OtherSeller.Claim)
	o := signer.Sign("dacs-listing:v1:", seller.Listing(id), func(o dacs.Object) {
		switch identity := o["seller"].(dacs.Object)["identity"].(dacs.Object); id {
		case "brief":
			o["validity"].(dacs.Object)["notAfter"], truth.NotAfter = Expiry, Expiry
		case "data", "data.weather", "database":
			o["offering"].(dacs.Object)["category"], truth.Category = id, id
			if id != "database" {
				o["terms"], truth.Cancellable = dacs.Object{"cancellationPolicy": "pre-commit"}, true
			}
		case "shared":
			identity["claims"] = append(identity["claims"].([]any), dacs.Object{"ref": OtherSeller.Claim})
			proof := seller.Signature("dacs-bundle-presentation:v1:" + fake.Hash(identity, "presentation"))
			identity["presentation"].(dacs.Object)["signatures"] = []any{dacs.Object{"ref": seller.Claim, "signature": proof}}
		}
	})
	truth.Hash = fake.Hash(o)
	return Artifact{k.seal(o), truth}
}

// Marker names the listing's hash, and the given version of it, which is right if it is 1.
func (k Keys) Marker(signer fake.Agent, listing Artifact, version int, reason string) Artifact {
	return Artifact{
		k.seal(signer.Marker(listing.object(), fake.Set("listingVersion", version), fake.Set("reason", reason))),
		dmodel.Marker{
			ListingHash: listing.Truth.(dmodel.Listing).Hash, Signer: signer.Claim,
			Valid: k.Holds(signer.Claim) && version == 1, Rest: fmt.Sprint(k.Holds(signer.Claim), version, reason),
		},
	}
}

func (k Keys) Agreement(j fake.Job, rail string, buyerAlone bool) Artifact {
	o := j.Agreement(fake.Set("terms", dacs.Object{"price": fake.Price("2"), "rail": dacs.Object{"railId": rail}}))
	if buyerAlone {
		o = fake.Cosign(o, j.Buyer)
	}
	valid := k.Holds(j.Buyer.Claim, j.Seller.Claim) && (!buyerAlone || j.Buyer.Claim == j.Seller.Claim)
	return Artifact{k.seal(o), dmodel.Agreement{
		Job: j.ID, Buyer: j.Buyer.Claim, Seller: j.Seller.Claim, Rail: rail, Valid: valid,
		Hash: fake.Hash(o), Listing: listingOf(o), Price: dmodel.Price{Thousandths: 2000, Currency: "DEM"},
	}}
}

// listingOf returns the hash of the listing that an agreement or a copy was made to name.
func listingOf(o dacs.Object) string { return o["listingRef"].(dacs.Object)["contentHash"].(string) }

func holderOf(j fake.Job, role string) fake.Agent {
	if role == "seller" {
		return j.Seller
	}
	return j.Buyer
}

// Copy returns a copy whose one phase ended as the story says, "ok" or "fail".
func (k Keys) Copy(j fake.Job, role, outcome, story string, alone bool) Artifact {
	o := j.Copy(role, fake.Set("outcome", outcome), fake.Set("phaseSummary", []any{dacs.Object{"index": 0, "kind": "pay-dem", "outcome": story}}))
	valid := k.Holds(j.Buyer.Claim, j.Seller.Claim)
	if alone {
		o, valid = fake.Cosign(o, holderOf(j, role)), k.Holds(holderOf(j, role).Claim) && strings.HasPrefix(outcome, "aborted")
	}
	return Artifact{k.seal(o), dmodel.Copy{
		Job: j.ID, Role: role, Buyer: j.Buyer.Claim, Seller: j.Seller.Claim, Hash: fake.Hash(o, "anchoredByRole"),
		Outcome: outcome, Story: story, Valid: valid && j.Buyer.Claim != j.Seller.Claim, SignedByAll: !alone,
		Contents: &dmodel.Contents{Listing: listingOf(o), FinalisedAt: fake.Epoch, Cites: []dmodel.Citation{
			{Kind: "agreement", Ref: dmodel.Ref{Address: j.AgreementName(), Hash: o["agreementRef"].(dacs.Object)["contentHash"].(string), Logical: true}},
		}},
	}}
}

var bindingFlaws = []string{"other hash", "other role", "other job", "wrong address", "signed by another", "anchorTx 1", "anchorTx 2", "anchorTx 3"}

// Binding binds a copy to a locator. The flaw is empty or one of bindingFlaws.
func (k Keys) Binding(signer fake.Agent, bundle Artifact, locator, flaw string) Artifact {
	c := bundle.Truth.(dmodel.Copy)
	truth := dmodel.Binding{Job: c.Job, Role: c.Role, Signer: signer.Claim, BundleHash: c.Hash, Locator: locator, Valid: k.Holds(signer.Claim)}
	var edits []fake.Edit
	switch flaw {
	case "":
	case "other hash":
		truth.BundleHash = strings.Repeat("7", 64)
	case "other role":
		truth.Role = map[string]string{"buyer": "seller", "seller": "buyer"}[c.Role]
	case "other job":
		truth.Job = map[bool]string{true: "job 2", false: "job 1"}[c.Job == "job 1"]
	case "wrong address":
		truth.WrongAddress, edits = true, append(edits, fake.Set("logicalAddress", "stor-"+c.Hash))
	case "signed by another":
		truth.Valid, edits = false, append(edits, fake.Set("signer", signer.Claim))
		signer = map[bool]fake.Agent{true: Ally, false: Stranger}[signer.Claim == Stranger.Claim]
	default:
		edits = append(edits, fake.Set("anchorTx", flaw))
	}
	o := signer.Binding(dacs.Object{"jobId": truth.Job, "anchoredByRole": truth.Role}, locator, append(edits, fake.Set("bundleContentHash", truth.BundleHash))...)
	truth.Hash = fake.Hash(o)
	return Artifact{k.seal(o), truth}
}

// A Registration is signed, if at all, when it is submitted.
type Registration struct {
	Seller   fake.Agent
	Signed   bool
	anchors  []string
	Deals    []dacs.Deal
	Bindings []Artifact
}

func (g Registration) Forms(now int64) (dacs.Object, dmodel.Registration) {
	truth := dmodel.Registration{Claim: g.Seller.Claim, OwnerSigned: g.Signed, Anchors: g.anchors}
	bindings := []any{}
	for _, b := range g.Bindings {
		bindings, truth.Bindings = append(bindings, b.json), append(truth.Bindings, b.Truth.(dmodel.Binding))
	}
	for _, d := range g.Deals {
		truth.Deals = append(truth.Deals, modelDeal(d))
	}
	o := g.Seller.Registration(fake.Set("listingAnchors", append([]string{}, g.anchors...)),
		fake.Set("deals", append([]dacs.Deal{}, g.Deals...)), fake.Set("bundleBindings", bindings))
	if g.Signed {
		o = g.Seller.SignRegistration(o, now)
	}
	return o, truth
}

func modelDeal(d dacs.Deal) dmodel.Deal {
	return dmodel.Deal{Job: d.JobID, Rail: d.Rail, Buyer: d.Owners.Buyer, Seller: d.Owners.Seller, BuyerRef: d.BuyerBundleRef, SellerRef: d.SellerBundleRef}
}
