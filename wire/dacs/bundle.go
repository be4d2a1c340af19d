package dacs

import (
	"errors"
	"maps"
	"regexp"
)

var roles = []string{"buyer", "seller", "orchestrator"}

// opposite maps each outcome to the same one as the other party tells it.
var opposite = map[string]string{
	"completed": "completed", "failed-substrate": "failed-substrate",
	"failed-perm": "failed-counterparty", "failed-counterparty": "failed-perm",
	"aborted-by-self": "aborted-by-other", "aborted-by-other": "aborted-by-self",
}

var partyHashPattern = regexp.MustCompile(`^(sha256[:-])?[0-9a-fA-F]{64}$`)

// Bundle is one party's verified copy of a deal's attestation bundle.
type Bundle struct {
	JobID       string
	Hash        string            // the bundle hash, which leaves out anchoredByRole
	Role        string            // of the party that anchored this copy
	Outcome     string            // from that party's side
	Parties     map[string]string // claims, by role
	SignedByAll bool              // false for an abort that only the anchoring party signed
	FinalisedAt float64           // Unix milliseconds

	faultedParty string // empty unless this is a fault bundle
	phases       map[float64]phase
}

type phase struct{ kind, outcome, errorClass string }

// VerifyBundle checks the shape, parties, roles and signatures of one copy.
func VerifyBundle(o Object) (Bundle, error) { return verifyBundle(o, embeddedKey) }

func verifyBundle(o Object, keys keyring) (Bundle, error) {
	r := &rules{kind: "bundle"}
	if !r.need(fits(o, 65536), "it is over 65536 bytes") {
		return Bundle{}, r.err
	}
	b := Bundle{
		JobID: str(o["jobId"]), Hash: r.hash(o, "anchoredByRole"), Role: str(o["anchoredByRole"]),
		Outcome: str(o["outcome"]), FinalisedAt: num(o["finalisedAt"]), faultedParty: str(o["faultedParty"]),
	}
	fault, listing := has(o, "faultBundleVersion"), obj(o["listingRef"])
	r.need(!has(o, "signature"), "it has a signature member")
	r.need(fault != has(o, "bundleVersion") && (o["bundleVersion"] == "1" || o["faultBundleVersion"] == "1"),
		`it needs exactly one of bundleVersion and faultBundleVersion, equal to "1"`)
	r.need(is[string](o["jobId"]), "jobId is not a string")
	r.need(allStrings(listing, "listingId", "contentHash") && is[float64](listing["version"]), "listingRef is malformed")
	r.need(is[[]any](o["vetRecords"]) && is[[]any](o["settlementEvidence"]) && (!has(o, "ratingRefs") || is[[]any](o["ratingRefs"])),
		"vetRecords, settlementEvidence and ratingRefs must be arrays")
	r.need(!has(o, "amendments") || is[[]any](o["amendments"]) && len(arr(o["amendments"])) == 0, "it has amendments")
	r.need(isInteger(o["recipeRegistryVersion"], 1) && isInteger(o["railRegistryVersion"], 1), "a registry version is not a positive integer")
	r.need(is[float64](o["finalisedAt"]), "finalisedAt is not a number")
	r.need(opposite[b.Outcome] != "", "the outcome is unknown")
	b.readPhases(r, o["phaseSummary"])
	b.readParties(r, o["parties"])

	domain := "dacs-bundle:v1:"
	if fault {
		domain = "dacs-fault-bundle:v1:"
		r.need(b.faultFits(), "faultedParty does not suit the outcome")
	} else {
		r.need(!has(o, "faultedParty"), "only a fault bundle has faultedParty")
	}

	parties, signed := map[string]bool{}, map[string]bool{}
	for _, claim := range b.Parties {
		parties[claim] = true
	}
	for _, v := range arr(o["signatures"]) {
		signer := claimOf(obj(v)["party"])
		signed[signer] = r.need(parties[signer], "a signature is not by a party") &&
			r.need(verifyEntry(keys(signer), domain+b.Hash, obj(v)), "a signature does not verify")
	}
	b.SignedByAll = len(signed) == len(parties)
	abort := b.Outcome == "aborted-by-self" || b.Outcome == "aborted-by-other"
	if !r.need(b.SignedByAll || abort && len(signed) == 1 && signed[b.Parties[b.Role]], "a party has not signed") {
		return Bundle{}, r.err
	}
	return b, nil
}

func (b *Bundle) readPhases(r *rules, summary any) {
	b.phases = map[float64]phase{}
	r.need(every(summary, func(v any) bool {
		p := obj(v)
		_, repeated := b.phases[num(p["index"])]
		b.phases[num(p["index"])] = phase{str(p["kind"]), str(p["outcome"]), str(p["errorClass"])}
		return !repeated && isInteger(p["index"], 0) && is[string](p["kind"]) && oneOf(p["outcome"], "ok", "fail") &&
			(!has(p, "errorClass") || oneOf(p["errorClass"], "permanent", "transient", "counterparty", "substrate", "settlement-atomicity"))
	}), "phaseSummary is malformed")
}

func (b *Bundle) readParties(r *rules, parties any) {
	b.Parties = map[string]string{}
	r.need(every(parties, func(v any) bool {
		p := obj(v)
		_, repeated := b.Parties[str(p["role"])]
		b.Parties[str(p["role"])] = claimOf(p["primaryClaim"])
		return !repeated && oneOf(p["role"], roles...) && str(p["primaryClaim"]) != "" && partyHashPattern.MatchString(str(p["bundleHash"]))
	}), "parties is malformed")
	buyer, seller := b.Parties["buyer"], b.Parties["seller"]
	r.need(buyer != "" && seller != "" && buyer != seller, "it needs a buyer and a different seller")
	r.need(b.Parties[b.Role] != "", "anchoredByRole is not a party's role")
}

func (b *Bundle) faultFits() bool {
	switch b.Outcome {
	case "completed", "failed-substrate":
		return b.faultedParty == "none"
	case "failed-perm", "aborted-by-self":
		return b.faultedParty == b.Role
	}
	return b.faultedParty != b.Role && b.Parties[b.faultedParty] != ""
}

// Reconcile returns nil if b and the other party's copy tell the same story,
// and otherwise says where they differ.
func (b Bundle) Reconcile(other Bundle) error {
	switch {
	case b.faultedParty != other.faultedParty:
		return errors.New("the copies differ in type or in faultedParty")
	case !maps.Equal(b.phases, other.phases):
		return errors.New("the copies differ in their phases")
	case b.Outcome != opposite[other.Outcome]:
		return errors.New("the copies differ in their outcome")
	}
	return nil
}
