// Package report gathers what an indexer knows of one deal. The deal page
// and "dacs-indexer verify" both show a Report, so they cannot disagree.
//
// A report costs one storage read for the delivery attestation. Checks that are
// made afresh add one for each copy that the two parties may bind, and for each
// artifact that it cites.
package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

// ErrUnknown means that no deal in the index holds the bundle.
var ErrUnknown = errors.New("no indexed deal holds this bundle: it may be too new for the last pass, or not stored or bound by a party")

// Query names a deal by one of its bundle copies.
type Query struct {
	BundleRef string
	// A registration can declare a deal with anybody's bundle. Such an entry is
	// reported only when it is asked for by its record and job.
	DeclaredBy, JobID string
	// Fresh makes the checks again, where those of the last pass would do.
	Fresh bool
}

// Report is a deal with its checks, its owners and its delivery attestation.
type Report struct {
	index.Deal
	// Confirmed says that the lookup of owners by this job and bundle gives the
	// deal's parties. Otherwise they are only what somebody claims.
	Confirmed bool
	Fresh     bool // the checks were made for this report
	Delivery  Delivery
}

// Delivery is the seller's word on what it delivered. Nothing verifies it.
type Delivery struct {
	Locator string
	JSON    string // indented; empty if there is none to show
	Absence string // why there is none
}

// Verified reports whether the deal passed its checks and belongs to its parties.
// An imported verdict comes without checks, and does not count.
func (r Report) Verified() bool {
	return r.ReputationEligible && r.Confirmed && len(r.Evidence.Checks) > 0
}

// Undecided reports whether the deal's checks are unfinished, through no fault
// of its parties.
func (r Report) Undecided() bool { return r.Deal.Undecided() || len(r.Evidence.Checks) == 0 }

// Reason says in a few words why the deal is not verified.
func (r Report) Reason() string {
	switch c := r.FirstFailure(); {
	case c != nil:
		return `the check "` + c.Name + `" failed`
	case r.Undecided():
		return "the node has not served all that the checks need"
	}
	return "the bundle is not tied to these parties alone"
}

// Make returns the report, or ErrUnknown. Without a node, or once ctx has ended
// during a read, it reports what the index holds.
func Make(ctx context.Context, ix *index.Indexer, q Query) (r Report, err error) {
	if r.Deal, err = find(ctx, ix, q); err != nil {
		return r, err
	}
	owned, ok, err := ix.DealOwners(ctx, r.JobID, q.BundleRef)
	if err != nil {
		return r, err
	}
	r.Confirmed = ok && owned.Owners == r.Owners && r.Record == r.Owners.Seller

	if q.Fresh || len(r.Evidence.Checks) == 0 || r.RefsVerified && !r.ReputationEligible {
		if d, err := ix.Recheck(ctx, r.Deal, q.Fresh); err == nil {
			r.Deal, r.Fresh = d, true
			// The parties may have bound other copies since the last pass.
			r.Confirmed = r.Confirmed && (q.BundleRef == d.BuyerBundleRef || q.BundleRef == d.SellerBundleRef)
		} else if q.Fresh || ctx.Err() == nil && !errors.Is(err, index.ErrNoNode) && !errors.Is(err, index.ErrOutage) {
			return r, err
		}
	}
	r.Delivery, err = delivery(ctx, ix, r)
	return r, err
}

func find(ctx context.Context, ix *index.Indexer, q Query) (index.Deal, error) {
	var deals []index.Deal
	var err error
	if q.DeclaredBy == "" {
		deals, err = ix.DealsByRef(ctx, q.BundleRef)
	} else if c, failed := ix.Catalog(ctx); failed != nil {
		err = failed
	} else {
		seller, _ := c.Seller(q.DeclaredBy)
		deals = slices.DeleteFunc(slices.Clone(seller.Deals), func(d index.Deal) bool {
			return d.JobID != q.JobID || d.BuyerBundleRef != q.BundleRef || d.SellerFromAgreement != ""
		})
	}
	if err != nil {
		return index.Deal{}, err
	}
	if len(deals) == 0 {
		return index.Deal{}, ErrUnknown
	}
	return deals[0], nil
}

func delivery(ctx context.Context, ix *index.Indexer, r Report) (Delivery, error) {
	if !r.Confirmed {
		return Delivery{Absence: "the seller is not confirmed, so none was looked for"}, nil
	}
	locator, data, code, err := ix.ReadNamed(ctx, r.Owners.Seller, "dacsx:delivery:"+r.JobID)
	switch {
	case errors.Is(err, index.ErrDuplicate):
		return Delivery{Absence: "the seller has several programs of this name, so none of them counts"}, nil
	case errors.Is(err, index.ErrNoNode):
		return Delivery{Absence: "no node was asked"}, nil
	case code.Outage() || err != nil && ctx.Err() != nil:
		return Delivery{Absence: "the node did not answer"}, nil
	case err != nil:
		return Delivery{}, err
	case code == node.NotFound:
		return Delivery{Absence: "the seller has stored none that this indexer knows of"}, nil
	case data == nil:
		return Delivery{Absence: "the seller's program is private, or its content is not acceptable"}, nil
	}
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	if err := e.Encode(data); err != nil || text.Len() > 8<<10 { // Deep nesting, indented, grows a hundredfold.
		return Delivery{Locator: locator, JSON: string(bytes.TrimSpace(text.Bytes()))}, err
	}
	text.Reset()
	e.SetIndent("", "  ")
	err = e.Encode(data)
	return Delivery{Locator: locator, JSON: string(bytes.TrimSpace(text.Bytes()))}, err
}
