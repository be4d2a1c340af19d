package index_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func jsonText(v any) string { return string(fatal.Must(json.Marshal(v))) }

// An offer is what this test knows of a listing, without the indexer's help.
type offer struct {
	id, at, word, category, tag, rail, currency string
	price                                       int
	seller                                      fake.Agent
	signed                                      object
}

// An ending is likewise what it knows of a deal.
type ending struct {
	offer
	completed bool
	stars     int
}

// matches is DX-SHOW-4 and DX-REP-5, one listing at a time.
func (o offer) matches(q url.Values, deals []ending) bool {
	under := func(category, scope string) bool { return strings.HasPrefix(category+".", scope+".") }
	var n, completed, stars float64
	for _, d := range deals {
		if d.seller.Claim == o.seller.Claim && under(d.category, o.category) {
			n, stars = n+1, stars+float64(d.stars)
			if d.completed {
				completed++
			}
		}
	}
	for name, values := range q {
		v := values[0]
		number, _ := strconv.ParseFloat(v, 64)
		if !map[string]bool{
			"q": strings.HasPrefix(o.word, v), "category": under(o.category, v), "tag": o.tag == v, "rail": o.rail == v,
			"currency": strings.EqualFold(o.currency, v), "primaryClaim": o.seller.Claim == v, "priceMax": float64(o.price) <= number,
			"minCompletionRate": completed/n >= number, "minRating": stars/n >= number,
		}[name] {
			return false
		}
	}
	return true
}

// DX-CAT-1, DX-SHOW-4, DX-REP-5. The numbers of registrations, sides, listings and
// matches of a word all pass the sizes at which the indexer takes them in batches
// or keeps them. The catalog is then changed, so that nothing kept may be stale.
func TestALargeCatalogAgreesWithAPlainCount(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(3, 4))
	pick := func(words string) string { all := strings.Fields(words); return all[random.IntN(len(all))] }
	const words, categories, tags, rails = "zebra zebu quokka", "a a.b a.b.c ab", "t u", "r s"
	var agents []fake.Agent
	for i := range 130 {
		agents = append(agents, fake.NewAgent(fmt.Sprint("agent ", i)))
		r.Merge(signed(r, agents[i]))
	}
	var offers []offer
	var deals []ending
	add := func() {
		o := offer{fmt.Sprint(r.Node.Tip()), "", pick(words), pick(categories), pick(tags), pick(rails), pick("DEM DEM EUR"), 1 + random.IntN(40), agents[32*random.IntN(5)], nil}
		o.signed = o.seller.Listing(o.id, fake.Offer(o.word, "", o.category, o.tag), fake.PaidOn("pay-dem", o.rail, fmt.Sprint(o.price), o.currency))
		o.at = r.Node.AnchorListing(o.seller, o.signed)
		offers = append(offers, o)
	}
	for range 512 {
		add()
	}
	for _, o := range offers[:130] {
		j, d := fake.Job{ID: o.id, Buyer: buyer, Seller: o.seller}, ending{o, random.IntN(3) > 0, 1 + random.IntN(5)}
		edits := []fake.Edit{set("ratingRefs", []any{r.Node.Cite(buyer, j.Rating(buyer, d.stars))})}
		if !d.completed {
			edits = append(edits, fake.Ends("failed-counterparty", "failed-perm"))
		}
		r.Node.AnchorDealUnder(j, o.signed, nil, edits...)
		deals = append(deals, d)
	}

	for round := range 2 {
		r.Pass()
		var names, want []string
		counted := 0
		for i, s := range r.Catalog().Sellers {
			names, want, counted = append(names, s.DisplayName), append(want, agents[i].Name), counted+s.Reputation.Deals
		}
		equal(t, "records, and deals that count", []any{len(names), names, counted}, []any{130, want, 130})

		for i := range 150 {
			q := url.Values{}
			for _, filter := range [][2]string{
				{"q", words + " zeb"}, {"category", categories}, {"tag", tags}, {"rail", rails}, {"currency", "DEM eur"}, {"primaryClaim", agents[0].Claim + " " + agents[128].Claim},
				{"priceMax", "0 1 19.5 20 21 39 40 1e308"}, {"minCompletionRate", "0 0.5 0.7 1"}, {"minRating", "0 2.5 3 3.2 5"},
			} {
				if i > 0 && random.IntN(4) == 0 {
					q.Set(filter[0], pick(filter[1]))
				}
			}
			if q.Has("priceMax") && !q.Has("currency") {
				q.Set("currency", "DEM")
			}
			var want, got []string
			for _, o := range offers {
				if o.matches(q, deals) {
					want = append(want, o.id)
				}
			}
			limit := 50
			if i%10 > 0 {
				limit = 200
				q.Set("limit", "200")
			}
			for more := true; more; more = q.Get("cursor") != "" {
				var page struct {
					Listings []struct{ ListingID string }
					Cursor   string
					Total    int
				}
				fatal.Must(0, json.Unmarshal(r.Do("GET", "/api/dacs/listings?"+q.Encode(), "").Body.Bytes(), &page))
				equal(t, q.Encode()+": total and length", []int{page.Total, len(page.Listings)}, []int{len(want), min(limit, len(want)-len(got))})
				for _, l := range page.Listings {
					got = append(got, l.ListingID)
				}
				q.Set("cursor", page.Cursor)
			}
			equal(t, fmt.Sprint("round ", round, ": ", q.Encode()), slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
		}

		for _, o := range offers[130:160] {
			r.Node.Anchor(o.seller.Owner, o.id, o.seller.Marker(o.signed))
		}
		for _, o := range offers[160:190] {
			r.Node.Delete(o.at)
		}
		offers = slices.Delete(offers, 130, 190)
		for range 70 {
			add()
		}
	}
}

// From 5,000 listings on, a catalog is loaded in another way.
func TestAVeryLargeCatalogIsReplaced(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(seller, listing)
	r.Pass()
	r.Query(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
		INSERT INTO catalog_listings SELECT generation, position + i, record, i, signer, not_after, json_set(json, '$.anchor.locator', '' || i), '' FROM catalog_listings, n`)
	total := func() any { _, page := r.Get("/api/dacs/listings?q=offered&priceMax=2"); return page["total"] }
	equal(t, "before", total(), 5001.0)
	r.Pass()
	equal(t, "after", total(), 1.0)
}
