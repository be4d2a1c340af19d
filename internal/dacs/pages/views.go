package pages

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/report"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A card is a listing, with its seller unless the page is the seller's own.
type card struct {
	*index.Listing
	By *index.Seller
}

// A filter is a search parameter that has no field in the form.
type filter struct{ Name, Value, Without string }

func (s *site) catalog(ctx context.Context, q url.Values) (view, error) {
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	number, err := pageNumber(q, "listings")
	if err != nil {
		return view{}, err
	}
	search := func(first int) (api.Page, error) {
		query := maps.Clone(q)
		query.Set("limit", strconv.Itoa(pageSize))
		query.Set("cursor", strconv.Itoa(first-1))
		return api.Search(c, query)
	}
	first := (number-1)*pageSize + 1
	found, err := search(first)
	cards := paged[card]{Pager: newPager(q, "listings", number, found.Total)}
	if err == nil && cards.Pager.First != first {
		found, err = search(cards.Pager.First)
	}
	if err != nil {
		return view{}, problem{http.StatusBadRequest, err.Error()}
	}
	for _, l := range found.Listings {
		seller, _ := c.Seller(l.Seller.Claim)
		cards.Items = append(cards.Items, card{l, &seller})
	}

	q.Del("listings")
	var filters []filter
	for _, name := range []string{"category", "tag", "rail", "credential", "profile", "primaryClaim"} {
		for i, value := range q[name][:min(len(q[name]), 16)] {
			if value != "" {
				filters = append(filters, filter{name, value, with(q, name, slices.Delete(slices.Clone(q[name]), i, i+1)...)})
			}
		}
	}
	return view{Template: "catalog", Title: "Listings", Data: map[string]any{
		"Cards": cards, "Text": q.Get("q"), "PriceMax": q.Get("priceMax"), "Filters": filters, "GeneratedAt": c.GeneratedAt,
	}}, nil
}

func (s *site) sellers(ctx context.Context, q url.Values) (view, error) {
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	sellers, err := paginate(q, "sellers", c.Sellers)
	return view{Template: "sellers", Title: "Sellers", Data: sellers}, err
}

func (s *site) seller(ctx context.Context, q url.Values) (view, error) {
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	seller, ok := c.Seller(strings.TrimSpace(q.Get("claim")))
	if !ok {
		return view{}, problem{http.StatusNotFound, "the catalog has no seller with this claim"}
	}
	listings, err := paginate(q, "listings", seller.Listings)
	if err != nil {
		return view{}, err
	}
	cards := paged[card]{Pager: listings.Pager}
	for i := range listings.Items {
		cards.Items = append(cards.Items, card{Listing: &listings.Items[i]})
	}
	// Anyone can declare deals for an unregistered seller, so those go last.
	deals := slices.Clone(seller.Deals)
	slices.SortStableFunc(deals, func(a, b index.Deal) int { return standing(a) - standing(b) })
	page, err := paginate(q, "deals", deals)
	return view{Template: "seller", Title: seller.DisplayName, Data: map[string]any{"Seller": seller, "Cards": cards, "Deals": page}}, err
}

func standing(d index.Deal) int {
	switch {
	case d.RefsVerified:
		return 0
	case d.SellerFromAgreement != "":
		return 1
	}
	return 2
}

func (s *site) deal(ctx context.Context, q url.Values) (view, error) {
	ref := strings.TrimSpace(q.Get("bundleRef"))
	if ref == "" {
		return view{Template: "lookup", Title: "Check a deal"}, nil
	}
	if !dacs.IsLocator(ref) {
		return view{}, problem{http.StatusBadRequest, "a bundle's address is stor- and 40 lowercase hex digits"}
	}
	r, err := report.Make(ctx, s.ix, report.Query{BundleRef: ref, DeclaredBy: q.Get("declaredBy"), JobID: q.Get("jobId")})
	if errors.Is(err, report.ErrUnknown) {
		err = problem{http.StatusNotFound, err.Error()}
	}
	return view{Template: "deal", Title: "Deal " + r.JobID, Data: r}, err
}
