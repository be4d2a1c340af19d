package pages

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/report"
	"github.com/signeddir/signeddir/wire/dacs"
)

// deal shows the deal that holds a bundle, or lists those that share a job id.
func (s *site) deal(ctx context.Context, q url.Values) (view, error) {
	given := strings.TrimSpace(cmp.Or(q.Get("bundleRef"), q.Get("q"), q.Get("jobId")))
	if given == "" {
		return view{Template: "lookup", Title: "Check a deal", Data: map[string]any{"Given": ""}}, nil
	}
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	if !dacs.IsLocator(given) || q.Get("bundleRef")+q.Get("q") == "" {
		return s.job(ctx, c, q, given)
	}
	r, err := report.Make(ctx, s.ix, report.Query{BundleRef: given, DeclaredBy: q.Get("declaredBy"), JobID: q.Get("jobId")})
	if errors.Is(err, report.ErrUnknown) {
		return s.explain(ctx, given)
	}
	seller, _ := c.Seller(r.Owners.Seller)
	return view{Template: "deal", Title: "Deal " + r.JobID, Data: map[string]any{
		"Report": r, "SellerName": seller.DisplayName, "Listing": c.ListingAt(r.Evidence.Listing),
	}}, err
}

func (s *site) job(ctx context.Context, c *index.Catalog, q url.Values, jobID string) (view, error) {
	deals, err := s.ix.DealsByJob(ctx, jobID)
	if err != nil {
		return view{}, err
	}
	page, err := paginate(q, "deals", deals)
	names := map[string]string{}
	for _, d := range page.Items {
		seller, _ := c.Seller(d.Owners.Seller)
		names[d.Owners.Seller] = seller.DisplayName
	}
	v := view{Template: "lookup", Title: "Job " + jobID, Data: map[string]any{"Given": jobID, "Deals": page, "Names": names}}
	if len(deals) == 0 {
		v.Status = http.StatusNotFound
	}
	return v, err
}

func dealLink(d index.Deal) string {
	q := url.Values{"bundleRef": {d.BuyerBundleRef}}
	if d.SellerFromAgreement == "" && d.Record != "" {
		q.Set("declaredBy", d.Record)
		q.Set("jobId", d.JobID)
	}
	return "deal?" + q.Encode()
}

// A standing is a deal in a word or two. Its tone is a class of the style sheet,
// and is good only for a deal that is both verified and completed.
type standing struct{ Tone, Label string }

func standingOf(d index.Deal) standing {
	switch {
	case !d.ReputationEligible && d.Undecided():
		return standing{"", "not checked yet"}
	case !d.ReputationEligible:
		return standing{"warn", "not verified"}
	case d.SellerOutcome == "completed":
		return standing{"good", "completed"}
	case d.Cancelled():
		return standing{"", "cancelled"}
	case strings.HasPrefix(d.SellerOutcome, "aborted"):
		return standing{"bad", "abandoned"}
	}
	return standing{"bad", "failed"}
}

// A branch is an artifact with those that it was first to cite.
type branch struct {
	index.Cited
	Branches []branch
}

// branches returns what the artifact at an index cites, or for -1 the copy.
func branches(graph []index.Cited, parent int) (all []branch) {
	for i := parent + 1; i < len(graph); i++ {
		if graph[i].CitedBy == parent {
			all = append(all, branch{graph[i], branches(graph, i)})
		}
	}
	return all
}
