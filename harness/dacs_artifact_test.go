package harness

// DACS artifacts in two forms at once: signed JSON for the indexer, and a plain
// statement of what is true of it for the model. That statement comes from how
// the artifact was made, never from verifying it.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

var (
	dacsBuyer, dacsOtherBuyer   = fake.NewAgent("buyer"), fake.NewAgent("other buyer")
	dacsSeller, dacsOtherSeller = fake.NewAgent("seller"), fake.NewAgent("other seller")
	dacsStranger, dacsAlly      = fake.NewAgent("stranger"), fake.NewAgent("stranger's ally")

	dacsParties   = dacsKeys{dacsBuyer, dacsSeller, dacsOtherBuyer, dacsOtherSeller}
	dacsStrangers = dacsKeys{dacsStranger, dacsAlly}
	dacsEveryone  = slices.Concat(dacsParties, dacsStrangers)
)

type dacsArtifact struct {
	json  any
	truth any // the model's Program.Data
}

func (a dacsArtifact) object() dacs.Object { return a.json.(dacs.Object) }

var (
	dacsJunk  = dacsArtifact{json.RawMessage(`{"a":1,"a":2}`), dmodel.Rejected}
	dacsNull  = dacsArtifact{json.RawMessage(`null`), nil}
	dacsOther = dacsArtifact{dacs.Object{"note": "no artifact"}, "other"}
)

// dacsKeys is a writer's key ring. What it signs in any other name is forged.
type dacsKeys []fake.Agent

func (k dacsKeys) holds(claims ...string) bool {
	for _, claim := range claims {
		if !slices.ContainsFunc(k, func(a fake.Agent) bool { return a.Claim == claim }) {
			return false
		}
	}
	return true
}

func (k dacsKeys) without(a fake.Agent) dacsKeys {
	return slices.DeleteFunc(slices.Clone(k), func(b fake.Agent) bool { return b.Claim == a.Claim })
}

func (k dacsKeys) seal(o dacs.Object) dacs.Object {
	if signature, ok := o["signature"].(dacs.Object); ok && !k.holds(signature["signer"].(string)) {
		return fake.Forge(o)
	}
	signatures, _ := o["signatures"].([]any)
	for _, s := range signatures {
		if entry := s.(dacs.Object); !k.holds(entry["party"].(string)) {
			entry["value"] = dacsStranger.Signature("something else")
		}
	}
	return o
}

// dacsExpiry is when the listing called "brief" expires.
const dacsExpiry = fake.Epoch + 3_600_000

// listing returns one of the seller's. The one called "shared" also has the
// other seller among its claims, so that either can sign it.
func (k dacsKeys) listing(seller, signer fake.Agent, id string) dacsArtifact {
	truth := dmodel.Listing{Seller: seller.Claim, Signer: signer.Claim}
	truth.Valid = k.holds(signer.Claim) && (signer.Claim == seller.Claim || id == "shared" && signer.Claim == dacsOtherSeller.Claim)
	o := signer.Sign("dacs-listing:v1:", seller.Listing(id), func(o dacs.Object) {
		switch identity := o["seller"].(dacs.Object)["identity"].(dacs.Object); id {
		case "brief":
			o["validity"].(dacs.Object)["notAfter"], truth.NotAfter = dacsExpiry, dacsExpiry
		case "shared":
			identity["claims"] = append(identity["claims"].([]any), dacs.Object{"ref": dacsOtherSeller.Claim})
			proof := seller.Signature("dacs-bundle-presentation:v1:" + fake.Hash(identity, "presentation"))
			identity["presentation"].(dacs.Object)["signatures"] = []any{dacs.Object{"ref": seller.Claim, "signature": proof}}
		}
	})
	truth.Hash = fake.Hash(o)
	return dacsArtifact{k.seal(o), truth}
}

// marker names the listing's hash, and the given version of it, which is right if it is 1.
func (k dacsKeys) marker(signer fake.Agent, listing dacsArtifact, version int, reason string) dacsArtifact {
	return dacsArtifact{
		k.seal(signer.Marker(listing.object(), fake.Set("listingVersion", version), fake.Set("reason", reason))),
		dmodel.Marker{
			ListingHash: listing.truth.(dmodel.Listing).Hash, Signer: signer.Claim,
			Valid: k.holds(signer.Claim) && version == 1, Rest: fmt.Sprint(k.holds(signer.Claim), version, reason),
		},
	}
}

func (k dacsKeys) agreement(j fake.Job, rail string, buyerAlone bool) dacsArtifact {
	o := j.Agreement(fake.Set("terms", dacs.Object{"price": fake.Price("2"), "rail": dacs.Object{"railId": rail}}))
	if buyerAlone {
		o = fake.Cosign(o, j.Buyer)
	}
	valid := k.holds(j.Buyer.Claim, j.Seller.Claim) && (!buyerAlone || j.Buyer.Claim == j.Seller.Claim)
	return dacsArtifact{k.seal(o), dmodel.Agreement{Job: j.ID, Buyer: j.Buyer.Claim, Seller: j.Seller.Claim, Rail: rail, Valid: valid}}
}

func dacsHolder(j fake.Job, role string) fake.Agent {
	if role == "seller" {
		return j.Seller
	}
	return j.Buyer
}

// copy returns a copy whose one phase ended as the story says, "ok" or "fail".
func (k dacsKeys) copy(j fake.Job, role, outcome, story string, alone bool) dacsArtifact {
	o := j.Copy(role, fake.Set("outcome", outcome), fake.Set("phaseSummary", []any{dacs.Object{"index": 0, "kind": "pay-dem", "outcome": story}}))
	valid := k.holds(j.Buyer.Claim, j.Seller.Claim)
	if alone {
		o, valid = fake.Cosign(o, dacsHolder(j, role)), k.holds(dacsHolder(j, role).Claim) && strings.HasPrefix(outcome, "aborted")
	}
	return dacsArtifact{k.seal(o), dmodel.Copy{
		Job: j.ID, Role: role, Buyer: j.Buyer.Claim, Seller: j.Seller.Claim, Hash: fake.Hash(o, "anchoredByRole"),
		Outcome: outcome, Story: story, Valid: valid && j.Buyer.Claim != j.Seller.Claim, SignedByAll: !alone,
	}}
}

var dacsBindingFlaws = []string{"other hash", "other role", "other job", "wrong address", "signed by another", "anchorTx 1", "anchorTx 2", "anchorTx 3"}

// binding binds a copy to a locator. The flaw is empty or one of dacsBindingFlaws.
func (k dacsKeys) binding(signer fake.Agent, bundle dacsArtifact, locator, flaw string) dacsArtifact {
	c := bundle.truth.(dmodel.Copy)
	truth := dmodel.Binding{Job: c.Job, Role: c.Role, Signer: signer.Claim, BundleHash: c.Hash, Locator: locator, Valid: k.holds(signer.Claim)}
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
		signer = map[bool]fake.Agent{true: dacsAlly, false: dacsStranger}[signer.Claim == dacsStranger.Claim]
	default:
		edits = append(edits, fake.Set("anchorTx", flaw))
	}
	o := signer.Binding(dacs.Object{"jobId": truth.Job, "anchoredByRole": truth.Role}, locator, append(edits, fake.Set("bundleContentHash", truth.BundleHash))...)
	truth.Hash = fake.Hash(o)
	return dacsArtifact{k.seal(o), truth}
}

// A dacsRegistration is signed, if at all, when it is submitted.
type dacsRegistration struct {
	seller   fake.Agent
	signed   bool
	anchors  []string
	deals    []dacs.Deal
	bindings []dacsArtifact
}

func (g dacsRegistration) forms(now int64) (dacs.Object, dmodel.Registration) {
	truth := dmodel.Registration{Claim: g.seller.Claim, OwnerSigned: g.signed, Anchors: g.anchors}
	bindings := []any{}
	for _, b := range g.bindings {
		bindings, truth.Bindings = append(bindings, b.json), append(truth.Bindings, b.truth.(dmodel.Binding))
	}
	for _, d := range g.deals {
		truth.Deals = append(truth.Deals, dacsModelDeal(d))
	}
	o := g.seller.Registration(fake.Set("listingAnchors", append([]string{}, g.anchors...)),
		fake.Set("deals", append([]dacs.Deal{}, g.deals...)), fake.Set("bundleBindings", bindings))
	if g.signed {
		o = g.seller.SignRegistration(o, now)
	}
	return o, truth
}

func dacsModelDeal(d dacs.Deal) dmodel.Deal {
	return dmodel.Deal{Job: d.JobID, Rail: d.Rail, Buyer: d.Owners.Buyer, Seller: d.Owners.Seller, BuyerRef: d.BuyerBundleRef, SellerRef: d.SellerBundleRef}
}
