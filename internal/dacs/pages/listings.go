package pages

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A search is the parameters of the catalog page, less the page's number.
type search url.Values

// With links to the same search, narrowed by one more parameter.
func (s search) With(name, value string) string {
	q := url.Values(s)
	if name != "tag" {
		return "./" + with(q, name, value)
	}
	return "./" + with(q, name, append(slices.DeleteFunc(slices.Clone(q[name]), func(tag string) bool { return tag == value }), value)...)
}

// A filter is a search parameter that has no field in the form.
type filter struct{ Name, Value, Without string }

func (s search) filters() (all []filter) {
	for _, name := range []string{"category", "tag", "rail", "credential", "profile", "primaryClaim", "identityTier"} {
		for i, value := range s[name][:min(len(s[name]), 32)] {
			if value != "" {
				all = append(all, filter{name, value, with(url.Values(s), name, slices.Delete(slices.Clone(s[name]), i, i+1)...)})
			}
		}
	}
	return all
}

// cards is a page of listings. Links in them keep to Search.
type cards struct {
	paged[*index.Listing]
	Search search
	Own    bool // the page is their seller's
}

// An option is one choice of a select element.
type option struct {
	Value, Label string
	Selected     bool
}

// options takes values and labels in turn, and adds the chosen value if it is missing.
func options(chosen string, pairs ...string) (all []option) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, option{pair[0], pair[1], pair[0] == chosen})
	}
	if !slices.ContainsFunc(all, func(o option) bool { return o.Selected }) {
		all = append(all, option{chosen, chosen, true})
	}
	return all
}

func (s *site) catalog(ctx context.Context, q url.Values) (view, error) {
	maps.DeleteFunc(q, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
	number, err := pageNumber(q, "listings")
	if err != nil {
		return view{}, err
	}
	query, err := api.ParseQuery(q)
	if err != nil {
		return view{}, problem{http.StatusBadRequest, err.Error()}
	}
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	if query.PriceMax != nil && query.Currency == "" {
		// The form then shows the currency that the limit is in, and links keep it.
		query.Currency = c.UsualCurrency(query.Rail)
		q.Set("currency", query.Currency)
	}
	matches, err := c.Search(query)
	if err != nil {
		return view{}, err
	}
	q.Del("listings")
	page := cards{Search: search(q)}
	page.Pager = newPager(q, "listings", number, matches.Len())
	page.Items = matches.Page(page.Pager.First-1, pageSize)

	currencies := []string{"", "Any"}
	for _, currency := range c.Currencies() {
		currencies = append(currencies, currency, currency)
	}
	data := map[string]any{
		"Cards": page, "Text": q.Get("q"), "PriceMax": q.Get("priceMax"), "Filters": page.Search.filters(), "Narrowed": len(q) > 0, "GeneratedAt": c.GeneratedAt,
		"Currencies": options(strings.ToUpper(query.Currency), currencies...),
		"Rates":      options(q.Get("minCompletionRate"), "", "Any", "0.5", "50% or more", "0.8", "80% or more", "0.95", "95% or more"),
		"Ratings":    options(q.Get("minRating"), "", "Any", "3", "3 or more", "4", "4 or more", "4.5", "4.5 or more"),
	}
	// What is not on sale has no match, but it does have a page.
	if given := strings.TrimSpace(query.Text); dacs.IsLocator(given) {
		data["Locator"] = given
	} else if seller, ok := c.Seller(given); ok {
		data["Seller"] = seller
	}
	return view{Template: "catalog", Title: "Listings", Data: data}, nil
}

func (s *site) listing(ctx context.Context, q url.Values) (view, error) {
	locator := strings.TrimSpace(q.Get("at"))
	if !dacs.IsLocator(locator) {
		return view{}, problem{http.StatusBadRequest, "a listing's address is stor- and 40 lowercase hex digits"}
	}
	c, err := s.ix.Catalog(ctx)
	if err != nil {
		return view{}, err
	}
	l := c.ListingAt(locator)
	if l == nil {
		return s.explain(ctx, locator)
	}
	seller, _ := c.Seller(l.Seller.Claim)
	return view{Template: "listing", Title: l.Offering.Title, Data: map[string]any{"Listing": l, "Seller": seller}}, nil
}

// explain says what became of a program that has no page of the kind asked for.
func (s *site) explain(ctx context.Context, locator string) (view, error) {
	v, err := s.ix.Explain(ctx, locator)
	page := view{Template: "verdict", Title: "Program " + short(locator), Data: v}
	if v.Kind == "other" {
		page.Status = http.StatusNotFound
	}
	return page, err
}

// service leads from the address that upstream gives a listing's page to ours.
func (s *site) service(w http.ResponseWriter, r *http.Request) {
	s.serve(func(ctx context.Context, _ url.Values) (view, error) {
		c, err := s.ix.Catalog(ctx)
		if err != nil {
			return view{}, err
		}
		l := c.Listing(r.PathValue("claim"), r.PathValue("id"), r.PathValue("version"))
		if l == nil {
			return view{}, problem{http.StatusNotFound, "the catalog has no such listing"}
		}
		return view{Redirect: "listing?at=" + l.Anchor.Locator}, nil
	})(w, r)
}
