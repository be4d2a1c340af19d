package index

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/signeddir/signeddir/wire/dacs"
)

// A Query selects among the listings on sale. All of its parts apply together,
// and an empty one keeps everything (DX-SHOW-4).
type Query struct {
	Text                                string
	Category, Rail, Credential, Profile string
	Seller                              string // a claim, or its beginning before a colon
	Tier                                string // of the seller's identity; here all are self-declared
	Tags                                []string
	// Currency keeps the listings that are priced in it. A PriceMax without one
	// is in the currency that Catalog.UsualCurrency gives.
	Currency                               string
	PriceMax, MinCompletionRate, MinRating *float64
}

// MaxWords is the most words that a Query's text may have.
const MaxWords = 32

// TooLong reports whether the text has more than MaxWords.
func (q Query) TooLong() bool { return len(q.Text) > 4096 || len(split(q.Text)) > MaxWords }

// Matches are the listings that a query keeps, in catalog order.
type Matches struct {
	listings []*Listing
	places   *roaring.Bitmap
}

// Len returns the number of matches.
func (m Matches) Len() int { return int(m.places.GetCardinality()) }

// Page returns up to limit matches, after skipping offset.
func (m Matches) Page(offset, limit int) (page []*Listing) {
	first, err := m.places.Select(uint32(offset))
	if err != nil { // there are not so many
		return nil
	}
	places := m.places.Iterator()
	places.AdvanceIfNeeded(first)
	for places.HasNext() && len(page) < limit {
		page = append(page, m.listings[places.Next()])
	}
	return page
}

// Search intersects one set for each part of the query, so neither its count nor
// a late page has to visit the listings.
func (c *Catalog) Search(q Query) (Matches, error) {
	s := c.shelf()
	sets := []*roaring.Bitmap{s.all}
	if q.PriceMax != nil && q.Currency == "" {
		q.Currency = c.UsualCurrency(q.Rail)
	}
	wanted := []facet{
		{"category", q.Category}, {"rail", q.Rail}, {"credential", q.Credential}, {"profile", q.Profile}, {"tier", q.Tier},
		{"seller", strings.ToLower(q.Seller)}, {"currency", strings.ToUpper(q.Currency)},
	}
	for _, tag := range q.Tags {
		wanted = append(wanted, facet{"tag", tag})
	}
	for _, f := range wanted {
		if f.value != "" {
			sets = append(sets, cmp.Or(s.facets[facet{f.name, norm.NFC.String(f.value)}], roaring.New()))
		}
	}
	if q.PriceMax != nil {
		sets = append(sets, s.prices.atMost(*q.PriceMax))
	}
	if q.MinCompletionRate != nil {
		sets = append(sets, s.completion.atMost(-*q.MinCompletionRate))
	}
	if q.MinRating != nil {
		sets = append(sets, s.ratings.atMost(-*q.MinRating))
	}
	if strings.TrimSpace(q.Text) != "" {
		found, err := c.fullText.find(c, split(q.Text))
		if err != nil {
			return Matches{}, err
		}
		if len(found) == 0 { // the text is all punctuation
			found = append(found, roaring.New())
		}
		sets = append(sets, found...)
	}
	return Matches{s.listings, roaring.FastAnd(sets...)}, nil
}

// Currencies returns the currencies of the listings on sale, in capitals, with
// the commonest first. It stops at 32.
func (c *Catalog) Currencies() []string { return c.shelf().currencies }

// UsualCurrency returns the commonest currency of a rail's listings or, with no
// rail, DEM, which is the chain's own.
func (c *Catalog) UsualCurrency(rail string) string { return cmp.Or(c.shelf().usual[rail], "DEM") }

// A shelf holds a catalog's listings on sale, and sets of their places in it.
type shelf struct {
	listings []*Listing
	all      *roaring.Bitmap
	facets   map[facet]*roaring.Bitmap
	// Rates and ratings are negated, so that the best come first.
	prices, completion, ratings ranking

	currencies []string
	usual      map[string]string // the commonest currency, by rail
}

type facet struct{ name, value string }

func newShelf(sellers []Seller) *shelf {
	s := &shelf{all: roaring.New(), facets: map[facet]*roaring.Bitmap{}, usual: map[string]string{}}
	currencies, byRail := map[string]int{}, map[string]map[string]int{}
	for _, seller := range sellers {
		for i := range seller.Listings {
			l := &seller.Listings[i]
			if l.Status != Active {
				continue
			}
			s.add(l)
			if currency := strings.ToUpper(l.Pricing.Currency); currency != "" {
				currencies[currency]++
				for _, rail := range l.Offering.Rails {
					if byRail[rail] == nil {
						byRail[rail] = map[string]int{}
					}
					byRail[rail][currency]++
				}
			}
		}
	}
	s.all.AddRange(0, uint64(len(s.listings)))
	for _, set := range s.facets {
		set.RunOptimize()
	}
	for _, r := range []*ranking{&s.prices, &s.completion, &s.ratings} {
		r.finish()
	}
	s.currencies = commonest(currencies, 32)
	for rail, counts := range byRail {
		s.usual[rail] = commonest(counts, 1)[0]
	}
	return s
}

func commonest(counts map[string]int, n int) []string {
	all := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return all[:min(n, len(all))]
}

func (s *shelf) add(l *Listing) {
	place := uint32(len(s.listings))
	s.listings = append(s.listings, l)
	has := func(name string, values ...string) {
		for _, value := range values {
			f := facet{name, value}
			if s.facets[f] == nil {
				s.facets[f] = roaring.New()
			}
			s.facets[f].Add(place)
		}
	}
	has("category", slices.Collect(scopes(l.Offering.Category))...)
	has("tag", l.Offering.Tags...)
	has("rail", l.Offering.Rails...)
	has("profile", l.Profile)
	has("tier", "self-declared")
	has("currency", strings.ToUpper(l.Pricing.Currency))
	parts := strings.Split(strings.ToLower(l.Seller.Claim), ":")
	for i := range parts {
		has("seller", strings.Join(parts[:i+1], ":"))
	}
	requirement, _ := dacs.Parse(l.BuyerRequirement)
	for _, scheme := range column(object(requirement)["required"], "scheme") {
		has("credential", text(scheme))
	}

	// Nobody can buy one unit for less than the minimum total.
	if price, err := strconv.ParseFloat(l.Pricing.PriceHint, 64); err == nil {
		least, _ := strconv.ParseFloat(l.Pricing.MinTotalHint, 64)
		s.prices.add(max(price, least), place)
	}
	if rate := l.Hint.CompletionRate; rate != nil {
		s.completion.add(-*rate, place)
	}
	if rating := l.Hint.AverageRating; rating != nil {
		s.ratings.add(-*rating, place)
	}
}

// A ranking orders places by a value. It keeps the set of all places up to each
// of 128 steps, so that a limit costs at most one step's worth of additions.
type ranking struct {
	entries []ranked
	steps   []*roaring.Bitmap
}

type ranked struct {
	value float64
	place uint32
}

func (r *ranking) add(value float64, place uint32) {
	r.entries = append(r.entries, ranked{value, place})
}

func (r *ranking) stride() int { return max(256, len(r.entries)/128) }

func (r *ranking) finish() {
	slices.SortStableFunc(r.entries, func(a, b ranked) int { return cmp.Compare(a.value, b.value) })
	r.steps = []*roaring.Bitmap{roaring.New()}
	for n := r.stride(); n <= len(r.entries); n += r.stride() {
		r.steps = append(r.steps, r.extend(len(r.steps)-1, n))
	}
}

// extend returns the places of the first n entries, starting from a step.
func (r *ranking) extend(step, n int) *roaring.Bitmap {
	set := r.steps[step].Clone()
	for _, e := range r.entries[step*r.stride() : n] {
		set.Add(e.place)
	}
	return set
}

func (r *ranking) atMost(value float64) *roaring.Bitmap {
	n := sort.Search(len(r.entries), func(i int) bool { return r.entries[i].value > value })
	return r.extend(n/r.stride(), n)
}
