package dacs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// maxGraph is the most artifacts that one copy may cite, and so the most reads
// that it can cause.
const maxGraph = 63

// A Graph is everything that one copy of a bundle cites, directly or not.
type Graph struct {
	Artifacts []Artifact // in the order in which they were read
	Agreement *Agreement // nil for an abort that cites none
	Ratings   []Rating
	// Payments are those that evidence names by an id. Derived are those that it
	// describes, by a hash and a network, and whose ids are made from that.
	Payments, Derived []Payment
}

// An Artifact is a member of a [Graph].
type Artifact struct {
	Kind string
	Reference
	Locator string // where it was found
	CitedBy int    // the index of the artifact that first cited it, or -1 for the copy
	Signer  string // empty for an agreement or an attestation
	Data    Object
}

// A ReadFunc returns the artifact that a reference cites, and its locator. It
// need check nothing. For a logical address it may look wherever it likes, since
// the hash decides.
type ReadFunc func(Reference) (locator string, data Object, err error)

// Resolve reads and checks all that the copy cites, with at most 63 calls of
// read, and stops at the first fault. An error from read is wrapped, so that the
// caller can tell its own outage from a fault of the copy. With an error, the
// graph holds what had resolved until then.
//
// The listing is not read. Find the one that b.Listing names, and give its
// [Pipeline] to [Agreement.Follows].
func (b Bundle) Resolve(read ReadFunc) (Graph, error) {
	w := &walk{bundle: b, read: read}
	for _, step := range []func() error{w.lists, w.nested, w.phases, w.agreed} {
		if err := step(); err != nil {
			return w.Graph, err
		}
	}
	return w.Graph, nil
}

type walk struct {
	Graph
	bundle Bundle
	read   ReadFunc
}

// A citation is a reference as it stands in its artifact, not yet checked.
type citation struct {
	kind, member string
	value        any
}

// cites returns the citation in a member, if the member is there.
func cites(kind string, o Object, member string) []citation {
	if !has(o, member) {
		return nil
	}
	return []citation{{kind, member, o[member]}}
}

// citesAll returns the citations in a member that is an array.
func citesAll(kind string, o Object, member string) (all []citation) {
	for i, v := range arr(o[member]) {
		all = append(all, citation{kind, fmt.Sprintf("%s[%d]", member, i), v})
	}
	return all
}

var errNoReference = errors.New("it is not a reference to a storage program with a content hash")

// lists resolves what the copy itself cites.
func (w *walk) lists() error {
	o := w.bundle.data
	if !has(o, "agreementRef") && !isAbort(w.bundle.Outcome) {
		return errors.New("agreementRef is missing, and only an abort needs none")
	}
	for _, c := range slices.Concat(cites(KindAgreement, o, "agreementRef"), citesAll(KindEvidence, o, "settlementEvidence"),
		citesAll(KindVetting, o, "vetRecords"), citesAll(KindRating, o, "ratingRefs"), citesAll(KindAmendment, o, "amendments")) {
		if err := w.listed(c); err != nil {
			return fmt.Errorf("%s: %w", c.member, err)
		}
	}
	return nil
}

func (w *walk) listed(c citation) error {
	ref, ok := parseReference(c.value)
	if !ok {
		return errNoReference
	}
	for _, a := range w.Artifacts {
		switch {
		case a.Kind == KindRating && c.kind == KindRating && a.Reference == ref:
			return nil
		case a.Address == ref.Address, a.Hash == ref.Hash && a.Kind != KindRating && c.kind != KindRating:
			return errors.New("it repeats an earlier reference")
		}
	}
	return w.add(c.kind, ref, -1)
}

// nested resolves what the artifacts cite in turn, those that it adds included.
func (w *walk) nested() error {
	for i := 0; i < len(w.Artifacts); i++ {
		for _, c := range w.Artifacts[i].citations() {
			if err := w.follow(c, i); err != nil {
				return fmt.Errorf("%s of the %s at %s: %w", c.member, w.Artifacts[i].Kind, w.Artifacts[i].Locator, err)
			}
		}
	}
	return nil
}

func (a Artifact) citations() []citation {
	switch o := a.Data; a.Kind {
	case KindVetting:
		all := slices.Concat(citesAll(KindVerifyResult, o, "freshness"), citesAll(KindVerifyResult, o, "dealSpecific"))
		for _, signal := range arr(o["supplementary"]) {
			all = append(all, cites(KindAttestation, obj(signal), "attestation")...)
		}
		return all
	case KindEvidence:
		return slices.Concat(cites(KindAttestation, o, "attestationRef"), citesAll(KindAmendment, o, "amendmentRefs"),
			cites(KindEvidence, o, "supersedesEvidenceRef"), cites(KindEvidence, o, "amendsEvidenceRef"))
	case KindAmendment:
		return cites(KindEvidence, o, "amendsEvidenceRef")
	case KindVerifyResult:
		return cites(KindAttestation, o, "attestation")
	}
	return nil
}

func (w *walk) follow(c citation, citedBy int) error {
	ref, ok := parseReference(c.value)
	if !ok {
		return errNoReference
	}
	for _, a := range w.Artifacts {
		if a.Address != ref.Address || a.Kind != c.kind && (c.kind != KindAmendment || a.Kind != KindEvidence) {
			continue
		}
		if a.Hash != ref.Hash {
			return errors.New("an earlier reference gives that address another hash")
		}
		return nil
	}
	return w.add(c.kind, ref, citedBy)
}

// add makes the one read that an artifact costs.
func (w *walk) add(kind string, ref Reference, citedBy int) error {
	if len(w.Artifacts) == maxGraph {
		return fmt.Errorf("the copy cites more than %d artifacts", maxGraph)
	}
	locator, o, err := w.read(ref)
	if err != nil {
		return err
	}
	// Before the standard had amendments, evidence stood in their place.
	if kind == KindAmendment && !has(o, "amendmentVersion") {
		kind = KindEvidence
	}
	a := Artifact{Kind: kind, Reference: ref, Locator: locator, CitedBy: citedBy, Data: o}
	if err := w.check(&a); err != nil {
		return fmt.Errorf("%s: %w", locator, err)
	}
	w.Artifacts = append(w.Artifacts, a)
	switch kind {
	case KindRating:
		w.Ratings = append(w.Ratings, Rating{a.Signer, claimOf(o["target"]), str(o["targetRole"]), int(num(o["value"])), num(o["ratedAt"]), a.Hash})
	case KindEvidence:
		for _, v := range arr(o["paymentTxRefs"]) {
			p := Payment{cmp.Or(str(v), str(obj(v)["txId"]), str(obj(v)["id"])), num(o["observedAt"]), num(o["phaseIndex"])}
			if p.ID != "" {
				w.Payments = append(w.Payments, p)
			} else if p.ID = derivedID(obj(v)); p.ID != "" {
				w.Derived = append(w.Derived, p)
			}
		}
	}
	return nil
}

// check verifies an artifact as its kind, and sets its signer.
func (w *walk) check(a *Artifact) (err error) {
	o, r := a.Data, &rules{kind: a.Kind}
	if !r.need(o != nil && fits(o, maxArtifactBytes), "it is not an object of at most 65536 bytes") {
		return r.err
	}
	if a.Kind == KindAttestation {
		// The SDK cites a signed attestation by the hash of all of it.
		whole, _ := hashOf(o)
		r.need(whole == a.Hash || r.hash(o) == a.Hash, "its hash is not the one cited")
		return r.err
	}
	if !r.need(r.hash(o) == a.Hash, "its hash is not the one cited") {
		return r.err
	}
	if a.Kind == KindAgreement {
		agreement, err := VerifyAgreement(o)
		if err != nil {
			return err
		}
		r.need(is[Object](o["listingRef"]), "it is of the legacy form")
		w.Agreement = &agreement
	} else if a.Signer, err = verifySigned(a.Kind, o, a.Hash); err != nil {
		return err
	}
	r.need(a.Kind == KindVerifyResult || o["jobId"] == w.bundle.JobID, "it is for another job")
	switch a.Kind {
	case KindEvidence, KindAmendment:
		r.need(w.bundle.roleOf(a.Signer) != "", "its signer is not a party")
	case KindRating:
		r.need(claimOf(o["rater"]) == a.Signer, "its rater did not sign it")
		r.need(w.bundle.roleOf(a.Signer) != "", "its rater is not a party")
		r.need(w.bundle.roleOf(claimOf(o["target"])) == o["targetRole"], "its target does not hold the role that it names")
	}
	return r.err
}

// phases checks that the phases cite nothing beyond the graph.
func (w *walk) phases() error {
	for i, p := range arr(w.bundle.data["phaseSummary"]) {
		ref, _ := parseReference(obj(p)["attestationRef"])
		if has(obj(p), "attestationRef") && !slices.ContainsFunc(w.Artifacts, func(a Artifact) bool {
			return a.Reference == ref && oneOf(a.Kind, KindEvidence, KindVetting, KindVerifyResult)
		}) {
			return fmt.Errorf("phaseSummary[%d].attestationRef is not the copy's evidence, vetting record or verify result", i)
		}
	}
	return nil
}

func (w *walk) agreed() error {
	switch a := w.Agreement; {
	case a == nil:
	case !reflect.DeepEqual(w.Artifacts[0].Data["listingRef"], w.bundle.data["listingRef"]):
		return errors.New("the agreement names another listing than the copy does")
	case a.Buyer != w.bundle.Parties["buyer"] || a.Seller != w.bundle.Parties["seller"]:
		return errors.New("the agreement is between other parties")
	}
	return nil
}

// A Pipeline is the part of a listing that its agreements must follow.
type Pipeline struct {
	Commit string         // the kind of its commit step; empty for a legacy listing
	Rails  map[int]string // of its pay steps, by their position from 0
}

// PipelineOf returns the pipeline of a listing that [VerifyListing] took as l.
func PipelineOf(o Object, l Listing) Pipeline {
	if l.Profile != ProfileCurrent {
		return Pipeline{}
	}
	p := Pipeline{Rails: map[int]string{}}
	for i, step := range arr(o["pipeline"]) {
		switch kind := str(obj(step)["kind"]); {
		case strings.HasPrefix(kind, "commit-"):
			p.Commit = kind
		case strings.HasPrefix(kind, "pay-"):
			p.Rails[i] = str(obj(obj(step)["parameters"])["rail"])
		}
	}
	return p
}

// Follows returns nil if the agreement is of the type that the listing's
// pipeline commits to and, if payee-bound, binds a payee for each pay step.
func (a Agreement) Follows(p Pipeline) error {
	if a.commit == "" || a.commit != p.Commit {
		return errors.New("the agreement is not of the type that the listing's commit step names")
	}
	rails := map[int]string{}
	for _, payout := range a.payouts {
		rails[int(num(obj(payout)["phaseIndex"]))] = str(obj(payout)["railId"])
	}
	if a.commit == commitPayeeBound && (len(rails) != len(a.payouts) || !maps.Equal(rails, p.Rails)) {
		return errors.New("the agreement's payout bindings are not the listing's pay steps")
	}
	return nil
}
