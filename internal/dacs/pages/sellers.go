package pages

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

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
	own := cards{Search: search{}, Own: true}
	own.Pager = listings.Pager
	for i := range listings.Items {
		own.Items = append(own.Items, &listings.Items[i])
	}
	deals, err := paginate(q, "deals", seller.DealsByStanding)
	if err != nil {
		return view{}, err
	}
	refused, err := s.ix.RefusedListings(ctx, seller.Claim, pageSize)
	return view{Template: "seller", Title: seller.DisplayName, Data: map[string]any{"Seller": seller, "Cards": own, "Deals": deals, "Refused": refused, "Now": c.GeneratedAt}}, err
}
