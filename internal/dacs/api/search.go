package api

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

// maxPageBytes ends a page early, since the SDK's client refuses one over 2 MiB
// and 200 large listings would be more.
const maxPageBytes = 1 << 20

func (s *server) listings(w http.ResponseWriter, r *http.Request) error {
	q := r.URL.Query()
	limit, err := integer(q, "limit", 50, 1, 200)
	if err != nil {
		return err
	}
	offset := 0
	if q.Get("cursor") != "" {
		if offset, err = integer(q, "cursor", 0, 0, math.MaxInt32); err != nil {
			return err
		}
	}
	query, err := ParseQuery(q)
	if err != nil {
		return err
	}
	c, err := s.ix.Catalog(r.Context())
	if err != nil {
		return err
	}
	matches, err := c.Search(query)
	if err != nil {
		return err
	}

	page := struct {
		Listings []json.RawMessage `json:"listings"`
		Cursor   string            `json:"cursor,omitempty"`
		Total    int               `json:"total"`
	}{Listings: []json.RawMessage{}, Total: matches.Len()}
	size := 0
	for _, l := range matches.Page(offset, limit) {
		summary, err := encode(struct {
			*index.Listing
			Inspection members `json:"inspection"`
		}{l, members{"artifactType": profileKind, "maturity": "listed", "href": listingPath("inspect-service", l)}})
		if err != nil {
			return err
		}
		page.Listings = append(page.Listings, summary)
		if size += len(summary); size > maxPageBytes {
			break
		}
	}
	link := fmt.Sprintf(`<%s>; rel="self"`, address(r, q))
	if next := offset + len(page.Listings); next < page.Total {
		page.Cursor = strconv.Itoa(next)
		q.Set("cursor", page.Cursor)
		link += fmt.Sprintf(`, <%s>; rel="next"`, address(r, q))
	}
	w.Header().Set("Link", link)
	return replyCacheable(w, r, c.GeneratedAt, page)
}

// ParseQuery reads the filters of /api/dacs/listings. It ignores empty ones,
// which is what a blank form field sends. Its error is the client's mistake, in
// words for the client.
func ParseQuery(v url.Values) (q index.Query, err error) {
	q = index.Query{
		Text: v.Get("q"), Category: v.Get("category"), Tags: v["tag"], Rail: v.Get("rail"), Credential: v.Get("credential"),
		Profile: v.Get("profile"), Seller: v.Get("primaryClaim"), Currency: strings.TrimSpace(v.Get("currency")), Tier: v.Get("identityTier"),
	}
	switch {
	case q.TooLong():
		return q, refuse(http.StatusBadRequest, "q must have at most %d words", index.MaxWords)
	case len(q.Tags) > 32:
		return q, refuse(http.StatusBadRequest, "tag can be given at most 32 times")
	case !slices.Contains([]string{"", dacs.ProfileCurrent, dacs.ProfileLegacy, "fixture-listing"}, q.Profile):
		return q, refuse(http.StatusBadRequest, "profile must be %s, %s or fixture-listing", dacs.ProfileCurrent, dacs.ProfileLegacy)
	case !slices.Contains([]string{"", "institutional", "verified", "self-declared"}, q.Tier):
		return q, refuse(http.StatusBadRequest, "identityTier must be institutional, verified or self-declared")
	}
	for _, limit := range []struct {
		name, allowed string
		most          float64
		to            **float64
	}{
		{"priceMax", "0 or above", math.MaxFloat64, &q.PriceMax},
		{"minCompletionRate", "from 0 to 1", 1, &q.MinCompletionRate},
		{"minRating", "from 0 to 5", 5, &q.MinRating},
	} {
		if v.Get(limit.name) == "" {
			continue
		}
		n, err := strconv.ParseFloat(strings.TrimSpace(v.Get(limit.name)), 64)
		if err != nil || math.IsNaN(n) || n < 0 || n > limit.most {
			return q, refuse(http.StatusBadRequest, "%s must be a number, %s", limit.name, limit.allowed)
		}
		*limit.to = &n
	}
	return q, nil
}
