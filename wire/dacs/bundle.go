package dacs

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"strings"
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
	Listing     ListingRef
	Agreement   Reference // zero unless agreementRef is well formed

	// Cancellation is the policy that the copy claims to have been cancelled
	// under, or nil. Committed says that a commit phase ended well.
	Cancellation *string
	Committed    bool

	data         Object
	faultedParty string // empty unless this is a fault bundle
	phases       map[float64]phase
}

// A ListingRef names the listing that a deal was made under.
type ListingRef struct {
	ID      string
	Version float64
	Hash    string // in lowercase, without a prefix
}

func isAbort(outcome string) bool { return strings.HasPrefix(outcome, "aborted-") }

type phase struct{ kind, outcome, errorClass string }

// VerifyBundle checks the shape, parties, roles and signatures of one copy.
func VerifyBundle(o Object) (Bundle, error) { return verifyBundle(o, embeddedKey) }

func verifyBundle(o Object, keys keyring) (Bundle, error) {
	r := &rules{kind: "bundle"}
	if !r.need(fits(o, maxArtifactBytes), "it is over 65536 bytes") {
		return Bundle{}, r.err
	}
	b := Bundle{
		JobID: str(o["jobId"]), Hash: r.hash(o, "anchoredByRole"), Role: str(o["anchoredByRole"]),
		Outcome: str(o["outcome"]), FinalisedAt: num(o["finalisedAt"]), faultedParty: str(o["faultedParty"]), data: o,
	}
	fault, listing := has(o, "faultBundleVersion"), obj(o["listingRef"])
	b.Listing = ListingRef{str(listing["listingId"]), num(listing["version"]), strings.ToLower(strings.TrimPrefix(str(listing["contentHash"]), "sha256:"))}
	b.Agreement, _ = parseReference(o["agreementRef"])
	if is[Object](o["cancellation"]) {
		b.Cancellation = new(str(obj(o["cancellation"])["claimedPolicy"]))
	}
	r.need(!has(o, "signature"), "it has a signature member")
	r.need(!has(o, "evidenceBoundFaultBundleVersion"), "evidence-bound fault bundles are not supported")
	r.need(fault != has(o, "bundleVersion") && (o["bundleVersion"] == "1" || o["faultBundleVersion"] == "1"),
		`it needs exactly one of bundleVersion and faultBundleVersion, equal to "1"`)
	r.need(is[string](o["jobId"]), "jobId is not a string")
	r.need(allStrings(listing, "listingId", "contentHash") && is[float64](listing["version"]), "listingRef is malformed")
	r.need(is[[]any](o["vetRecords"]) && is[[]any](o["settlementEvidence"]) && (!has(o, "ratingRefs") || is[[]any](o["ratingRefs"])),
		"vetRecords, settlementEvidence and ratingRefs must be arrays")
	r.need(!has(o, "amendments") || is[[]any](o["amendments"]), "amendments is not an array")
	r.need(isInteger(o["recipeRegistryVersion"], 0) && isInteger(o["railRegistryVersion"], 0), "a registry version is not an integer from 0")
	r.need(is[float64](o["finalisedAt"]), "finalisedAt is not a number")
	r.need(opposite[b.Outcome] != "", "the outcome is unknown")
	b.readPhases(r, o["phaseSummary"])
	b.readParties(r, o["parties"])

	domain := "dacs-bundle:v1:"
	if fault {
		domain = "dacs-fault-bundle:v1:"
		r.need(b.mayBlame(b.faultedParty), "faultedParty does not suit the outcome")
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
			r.need(keys(signer) != nil, "a party's claim is not did:demos:agent: and a key") &&
			r.need(verifyEntry(keys(signer), domain+b.Hash, obj(v)), "a signature does not verify")
	}
	b.SignedByAll = len(signed) == len(parties)
	abort := isAbort(b.Outcome)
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
		b.Committed = b.Committed || oneOf(p["kind"], commitPlain, commitPayeeBound) && p["outcome"] == "ok"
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

// roleOf returns the role of the first party with a claim, or "".
func (b Bundle) roleOf(claim string) string {
	for _, p := range arr(b.data["parties"]) {
		if claimOf(obj(p)["primaryClaim"]) == claim {
			return str(obj(p)["role"])
		}
	}
	return ""
}

// mayBlame reports whether the copy's outcome fits a fault of that role, or of "none".
func (b Bundle) mayBlame(role string) bool {
	switch b.Outcome {
	case "completed", "failed-substrate":
		return role == "none"
	case "failed-perm", "aborted-by-self":
		return role == b.Role
	}
	return role != b.Role && b.Parties[role] != ""
}

// OutcomeFor returns the outcome as the "buyer" or the "seller" would tell it,
// from the copy of either.
func (b Bundle) OutcomeFor(role string) string {
	if role == b.Role || b.faultedParty == "orchestrator" {
		return b.Outcome
	}
	return opposite[b.Outcome]
}

// Reconcile returns nil if b and the other party's copy tell the same story,
// and otherwise says where they differ.
func (b Bundle) Reconcile(other Bundle) error {
	switch blamed := cmp.Or(b.faultedParty, other.faultedParty); {
	case !maps.Equal(b.phases, other.phases):
		return errors.New("the copies differ in their phases")
	case b.Outcome != opposite[other.Outcome] && (blamed == "" || b.Outcome != other.Outcome):
		return errors.New("the copies differ in their outcome")
	case blamed != "" && (cmp.Or(other.faultedParty, blamed) != blamed || !b.mayBlame(blamed) || !other.mayBlame(blamed)):
		return errors.New("the copies differ in who is at fault")
	}
	return nil
}
