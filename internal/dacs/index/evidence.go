package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Evidence says how a deal came by its verdict. It is stored as JSON.
type Evidence struct {
	Checks []Check `json:"checks"` // empty for an imported deal
	// The copy that each party's bindings lead to, even if the other's do not.
	BuyerCopy  string `json:"buyerCopy,omitempty"`
	SellerCopy string `json:"sellerCopy,omitempty"`
	// Copies describes, for each side that has one, the copy that it resolved to,
	// or else its first that is valid and as bound.
	Copies  []Copy `json:"copies,omitempty"`
	Listing string `json:"listing,omitempty"` // the locator of the one that the deal was made under
	// What resolving the two sides took.
	Reads    int64 `json:"reads"`
	Bindings int64 `json:"bindings"`
}

// Copy is what one party's copy says and cites.
type Copy struct {
	Role    string  `json:"role"`
	Ending  string  `json:"ending"` // its outcome, in words
	Cites   []Cited `json:"cites,omitempty"`
	Refusal string  `json:"refusal,omitempty"` // why Cites stops short, or the listing does not fit
	Shared  bool    `json:"shared,omitempty"`  // both cite the same, so the second has no Cites of its own
}

// Cited is an artifact of a copy's evidence graph.
type Cited struct {
	Kind    string `json:"kind"`
	Locator string `json:"locator"`
	CitedBy int    `json:"citedBy"`          // an index in the graph, or -1 for the copy
	Signer  string `json:"signer,omitempty"` // a party's role, or another's claim
	Says    string `json:"says,omitempty"`   // its gist, with free text from the chain
}

// Copy returns the copy of the "buyer" or the "seller", or nil.
func (e Evidence) Copy(role string) *Copy {
	if i := slices.IndexFunc(e.Copies, func(c Copy) bool { return c.Role == role }); i >= 0 {
		return &e.Copies[i]
	}
	return nil
}

// Trees returns the copies, less one that cites the same as the other.
func (e Evidence) Trees() []Copy {
	if len(e.Copies) == 2 && e.Copies[0].Shared {
		return e.Copies[:1]
	}
	return e.Copies
}

func describeCopies(incomplete bool, sides ...resolution) (all []Copy) {
	for _, s := range sides {
		if s.shown == nil {
			continue
		}
		c := Copy{Role: s.shown.Role, Ending: ending(s.shown.Bundle), Cites: s.shown.cites}
		if s.why != nil && !s.excused(incomplete) {
			c.Refusal = s.why.Error()
		}
		all = append(all, c)
	}
	if len(all) == 2 && all[0].Refusal == all[1].Refusal && slices.Equal(all[0].Cites, all[1].Cites) {
		all[0].Shared, all[1].Shared, all[1].Cites = true, true, nil
	}
	return all
}

// ending tells a copy's outcome so that it reads the same from either side.
func ending(b dacs.Bundle) string {
	other := map[string]string{"buyer": "the seller", "seller": "the buyer"}[b.Role]
	if b.Parties["orchestrator"] != "" {
		other += " or the orchestrator"
	}
	return map[string]string{
		"completed": "Completed", "failed-substrate": "Failed through a fault of the network",
		"failed-perm": "Failed through the fault of the " + b.Role, "failed-counterparty": "Failed through the fault of " + other,
		"aborted-by-self": "Abandoned by the " + b.Role, "aborted-by-other": "Abandoned by " + other,
	}[b.Outcome]
}

var (
	errOutage    = errors.New("the node has not served it")
	errNotStored = errors.New("no party is known to store an artifact with the hash that is cited")
)

// data reads a program that should hold an artifact.
func (r *reader) data(locator string) (dacs.Object, error) {
	switch program, code := r.read(locator); {
	case code.Outage():
		return nil, fmt.Errorf("%s: %w", locator, errOutage)
	case program.Data == nil:
		return nil, fmt.Errorf("%s: unreadable (%s)", locator, cmp.Or(code, "not an object"))
	default:
		return program.Data, nil
	}
}

// follow reads what a reference in a copy stands for (DX-EV-2). A logical address
// is looked up under the parties' keys alone, so strangers have no part in it.
func (r *reader) follow(b dacs.Bundle, ref dacs.Reference) (locator string, data dacs.Object, err error) {
	locator = ref.Address
	if !dacs.IsLocator(locator) {
		r.query(func(t *txn) { locator = t.logical(b, ref) })
	}
	if locator == "" {
		return "", nil, errNotStored
	}
	data, err = r.data(locator)
	return locator, data, err
}

// logical returns the locator that a logical address stands for, or "".
func (t *txn) logical(b dacs.Bundle, ref dacs.Reference) (locator string) {
	var named string
	for _, role := range []string{"buyer", "seller", "orchestrator"} {
		party := b.Parties[role]
		if party == "" {
			continue
		}
		if t.get(into{&locator}, `SELECT locator FROM artifacts INDEXED BY artifacts_by_content WHERE owner = ? AND content_hash = ? AND kind = 'other'
			ORDER BY locator LIMIT 1`, dacs.CanonOwner(party), ref.Hash) {
			return locator
		}
		if named == "" {
			at, _ := t.program(party, ref.Address)
			t.get(into{&named}, `SELECT locator FROM artifacts WHERE locator = ? AND owner = ?`, at, dacs.CanonOwner(party))
		}
	}
	return named
}

// walk resolves a copy's graph, and keeps of it only what is served.
func (r *reader) walk(c *bundleCopy) (reads int64) {
	g, err := c.Resolve(func(ref dacs.Reference) (string, dacs.Object, error) {
		reads++
		return r.follow(c.Bundle, ref)
	})
	for _, a := range g.Artifacts {
		if a.Kind == dacs.KindAgreement {
			c.rail = text(object(object(a.Data["terms"])["rail"])["railId"])
		}
		signer := a.Signer
		for _, role := range []string{"orchestrator", "seller", "buyer"} {
			if a.Signer != "" && c.Parties[role] == a.Signer {
				signer = role
			}
		}
		c.cites = append(c.cites, Cited{a.Kind, a.Locator, a.CitedBy, signer, cut(gist(a), 400)})
	}
	g.Artifacts = nil
	c.graph, c.fault = g, err
	return reads
}

func gist(a dacs.Artifact) string {
	o := a.Data
	money := func(v any) string {
		return strings.TrimSpace(text(object(v)["amount"]) + " " + text(object(v)["currency"]))
	}
	var parts []string
	switch a.Kind {
	case dacs.KindAgreement:
		parts = []string{money(object(o["terms"])["price"]), "signed by the buyer and the seller"}
	case dacs.KindEvidence:
		parts = []string{text(o["phase"]), text(o["outcome"]), money(o["paymentAmount"]), text(o["reason"])}
	case dacs.KindAmendment:
		parts = []string{text(o["amendmentType"]), money(o["refundAmount"]), text(o["reason"])}
	case dacs.KindVetting:
		parts = []string{"of the key that ends in " + tail(text(o["evaluatedParty"])), text(o["overallDecision"])}
	case dacs.KindVerifyResult:
		parts = []string{text(o["scheme"]), text(o["identifier"]), text(o["decision"])}
	case dacs.KindRating:
		parts = []string{strconv.Itoa(int(*number(o["value"]))) + " of 5 for the " + text(o["targetRole"]), text(o["freeText"])}
	}
	return strings.ToValidUTF8(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; "), "")
}
