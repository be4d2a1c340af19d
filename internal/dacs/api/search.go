package api

import (
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

// Page is a page of active listings.
type Page struct {
	Listings []*index.Listing `json:"listings"`
	Cursor   string           `json:"cursor,omitempty"` // of the next page, if there is one
	Total    int              `json:"total"`
}

// Search applies the query of /api/dacs/listings to a catalog. Its error is the
// client's mistake, in words for the client.
func Search(c *index.Catalog, q url.Values) (Page, error) {
	limit, err := integer(q, "limit", 50, 1, 200)
	if err != nil {
		return Page{}, err
	}
	offset := 0
	if q.Get("cursor") != "" {
		if offset, err = integer(q, "cursor", 0, 0, math.MaxInt32); err != nil {
			return Page{}, err
		}
	}
	filters, err := parseFilters(q)
	if err != nil {
		return Page{}, err
	}
	page := Page{Listings: []*index.Listing{}}
	for _, s := range c.Sellers {
		for i := range s.Listings {
			l := &s.Listings[i]
			if l.Status != "active" || slices.ContainsFunc(filters, func(f filter) bool { return !f(l) }) {
				continue
			}
			if page.Total++; page.Total > offset && len(page.Listings) < limit {
				page.Listings = append(page.Listings, l)
			}
		}
	}
	if page.Total-offset > limit {
		page.Cursor = strconv.Itoa(offset + limit)
	}
	return page, nil
}

type (
	listing = index.Listing
	filter  func(*listing) bool
)

// parseFilters ignores empty parameters, which is what a blank form field sends.
func parseFilters(q url.Values) (filters []filter, err error) {
	for _, name := range []string{"identityTier", "minCompletionRate", "minRating"} {
		if q.Get(name) != "" {
			return nil, refuse(http.StatusBadRequest, "%s is not supported: this indexer derives neither identity tiers nor reputation", name)
		}
	}
	add := func(value string, match func(*listing, string) bool) {
		if value != "" {
			filters = append(filters, func(l *listing) bool { return match(l, value) })
		}
	}
	under := func(s, prefix, separator string) bool { return s == prefix || strings.HasPrefix(s, prefix+separator) }

	if !slices.Contains([]string{"", dacs.ProfileCurrent, dacs.ProfileLegacy, "fixture-listing"}, q.Get("profile")) {
		return nil, refuse(http.StatusBadRequest, "profile must be %s, %s or fixture-listing", dacs.ProfileCurrent, dacs.ProfileLegacy)
	}
	add(q.Get("profile"), func(l *listing, v string) bool { return l.Profile == v })
	add(q.Get("category"), func(l *listing, v string) bool { return under(l.Offering.Category, v, ".") })
	for _, tag := range q["tag"] {
		add(tag, func(l *listing, v string) bool { return slices.Contains(l.Offering.Tags, v) })
	}
	add(q.Get("rail"), func(l *listing, v string) bool { return slices.Contains(l.Offering.Rails, v) })
	add(strings.ToLower(q.Get("primaryClaim")), func(l *listing, v string) bool { return under(strings.ToLower(l.Seller.Claim), v, ":") })
	if v := q.Get("priceMax"); v != "" {
		most, err := strconv.ParseFloat(strings.TrimSpace(v), 64)
		if err != nil || !(most >= 0) || math.IsInf(most, 0) {
			return nil, refuse(http.StatusBadRequest, "priceMax must be a number, 0 or above")
		}
		filters = append(filters, func(l *listing) bool {
			price, err := strconv.ParseFloat(l.Pricing.PriceHint, 64)
			return err == nil && price <= most
		})
	}
	add(q.Get("credential"), requires)
	add(fold(strings.TrimSpace(q.Get("q"))), func(l *listing, v string) bool {
		o := &l.Offering
		words := slices.Concat([]string{o.Title, o.Description, o.Category}, o.Tags, o.Rails, o.Delivery, o.Negotiation, []string{l.Pricing.Kind, l.Seller.DisplayName})
		return strings.Contains(fold(strings.Join(words, " ")), v)
	})
	return filters, nil
}

func fold(s string) string { return strings.ReplaceAll(strings.ToLower(s), "-", " ") }

func requires(l *listing, scheme string) bool {
	var requirement dacs.Object
	if json.Unmarshal(l.BuyerRequirement, &requirement) != nil {
		return false
	}
	required, _ := requirement["required"].([]any)
	return slices.ContainsFunc(required, func(v any) bool {
		o, _ := v.(dacs.Object)
		return o["scheme"] == scheme
	})
}
