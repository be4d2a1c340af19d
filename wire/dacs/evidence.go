package dacs

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// The kinds of artifact in a [Graph].
const (
	KindAgreement    = "agreement"
	KindEvidence     = "evidence"
	KindAmendment    = "amendment"
	KindVetting      = "vetting record"
	KindVerifyResult = "verify result"
	KindRating       = "rating"
	KindAttestation  = "attestation"
)

const maxArtifactBytes = 65536

// A Reference cites an artifact by its place and its content hash.
type Reference struct {
	// Address is a locator if [IsLocator] says so. Otherwise it is a logical
	// address, such as "dacs3:agreement:JOB", which no node can read directly.
	Address string
	Hash    string
}

var referenceHash = regexp.MustCompile(`^(?i:sha256[:-])?([0-9a-fA-F]{64})$`)

func parseReference(v any) (ref Reference, ok bool) {
	anchor, hash := obj(obj(v)["anchor"]), referenceHash.FindStringSubmatch(str(obj(v)["contentHash"]))
	if anchor["kind"] != "storage-program" || str(anchor["locator"]) == "" || hash == nil {
		return Reference{}, false
	}
	return Reference{str(anchor["locator"]), strings.ToLower(hash[1])}, true
}

func isDecision(v any) bool { return oneOf(v, "pass", "fail", "indeterminate", "error") }

// signedKinds has the domain and the shape of each kind that one claim signs.
var signedKinds = map[string]struct {
	domain string
	fits   func(Object) bool
}{
	KindEvidence: {"dacs-evidence:v1:", func(o Object) bool {
		return o["evidenceVersion"] == "1" && allStrings(o, "jobId", "phase") && oneOf(o["outcome"], "success", "failure") &&
			is[float64](o["observedAt"]) && (!has(o, "amendmentRefs") || is[[]any](o["amendmentRefs"]))
	}},
	KindAmendment: {"dacs-amendment:v1:", func(o Object) bool {
		refund := oneOf(o["amendmentType"], "refund", "partial-refund") && isPrice(o["refundAmount"])
		correction := o["amendmentType"] == "correction" && !has(o, "refundAmount")
		return o["amendmentVersion"] == "1" && allStrings(o, "jobId", "reason") && (refund || correction) &&
			is[float64](o["observedAt"]) && has(o, "amendsEvidenceRef")
	}},
	KindVetting: {"dacs-composite:v1:", func(o Object) bool {
		return o["recordVersion"] == "1" && allStrings(o, "jobId", "evaluatedParty") && isDecision(o["overallDecision"]) &&
			is[[]any](o["freshness"]) && is[[]any](o["dealSpecific"]) && every(o["supplementary"], isSignal)
	}},
	KindVerifyResult: {"dacs-verifyresult:v1:", func(o Object) bool {
		return o["resultVersion"] == "1" && allStrings(o, "scheme", "identifier") && is[float64](o["verifiedAt"]) &&
			isDecision(o["decision"]) && has(o, "attestation")
	}},
	KindRating: {"dacs-rating:v1:", func(o Object) bool {
		return o["ratingVersion"] == "1" && allStrings(o, "jobId", "rater", "target") && oneOf(o["targetRole"], "buyer", "seller") &&
			isInteger(o["value"], 1) && num(o["value"]) <= 5 && is[float64](o["ratedAt"]) &&
			(!is[string](o["freeText"]) || isText(o["freeText"], 0, 1000))
	}},
}

func isSignal(v any) bool {
	s := obj(v)
	return allStrings(s, "source", "signalType") && (is[float64](s["value"]) || is[string](s["value"])) &&
		is[float64](s["observedAt"]) && (s["source"] != "external" || has(s, "attestation"))
}

// verifySigned checks an artifact of one of signedKinds, whose content hash is
// known, and returns its signer.
func verifySigned(kind string, o Object, hash string) (signer string, err error) {
	r, signature := &rules{kind: kind}, obj(o["signature"])
	signer = claimOf(signature["signer"])
	if r.need(signedKinds[kind].fits(o), "a member is missing or malformed") && r.need(!has(o, "signatures"), "it has a signatures member") {
		r.need(verifyEntry(embeddedKey(signer), signedKinds[kind].domain+hash, signature), "the signature does not verify")
	}
	return signer, r.err
}

// A Rating is one party's opinion of another, from 1 to 5.
type Rating struct {
	Rater      string  `json:"rater"`
	Target     string  `json:"target"`
	TargetRole string  `json:"targetRole"`
	Value      int     `json:"value"`
	RatedAt    float64 `json:"ratedAt"`
	Hash       string  `json:"contentHash"`
}

// A Payment is a transaction that evidence names. Nobody has asked its network
// whether it happened.
type Payment struct {
	ID         string  `json:"id"`
	ObservedAt float64 `json:"observedAt"`
	PhaseIndex float64 `json:"phaseIndex"`
}

// derivedID names the transaction that an entry of paymentTxRefs describes, in
// one way however the entry spells its hash, or returns "".
func derivedID(o Object) string {
	var tx string
	for _, name := range []string{
		"txHash", "settlementTxHash", "lockTxHash", "revealTxHash", "claimTxHash", "refundTxHash", "writeTxHash",
		"signature", "providerRef", "paymentReceiptHash",
	} {
		if tx = str(o[name]); tx == "" {
			continue
		}
		if strings.HasSuffix(name, "Hash") {
			tx = strings.TrimPrefix(strings.ToLower(tx), "0x")
		}
		break
	}
	if tx == "" {
		return ""
	}
	integer := func(name string) string {
		if !isInteger(o[name], 0) {
			return ""
		}
		return ":" + strconv.FormatInt(int64(num(o[name])), 10)
	}
	network := cmp.Or(str(o["kind"]), "tx")
	if chain := cmp.Or(integer("chainId"), integer("sourceChainId")); chain != "" {
		network = "evm" + chain
	} else if is[string](o["cluster"]) {
		network = "solana:" + str(o["cluster"])
	}
	return network + ":" + tx + cmp.Or(integer("logIndex"), integer("instructionIndex"))
}
