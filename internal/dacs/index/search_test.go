package index_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// found returns the sorted ids of the listings that a query keeps.
func found(t *testing.T, r *dacsrig.Rig, query string) string {
	t.Helper()
	status, body := r.Get("/api/dacs/listings?" + query)
	equal(t, query+": status", status, 200)
	var ids []string
	for _, l := range body["listings"].([]any) {
		ids = append(ids, l.(object)["listingId"].(string))
	}
	equal(t, query+": total", body["total"], float64(len(ids)))
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// DX-SHOW-4
func TestSearchFindsWords(t *testing.T) {
	r := newRig(t)
	acme := fake.NewAgent("Acmé Scans")
	ocr := acme.Listing("ocr.v2_fast", fake.Offer("OCR for scanned invoices", "Reads a PDF.", "services.documents"), fake.PaidOn("pay-evm-erc20", "evm-erc20:8453:USDC", "1", "USDC"))
	at := r.Node.AnchorListing(acme, ocr)
	r.Node.AnchorListing(seller, seller.Listing("bill", fake.Offer("One invoice, in C++", "日本語の請求書 🌦️ Straße", "office")))
	r.Pass()
	const theirs = "ocr.v2_fast"
	for q, want := range map[string]string{
		"OCR invoices": theirs, "invoices ocr": theirs, "invoices": "bill " + theirs, "INVO": "bill " + theirs, "OCR weather": "",
		"ocr.v2_fast": theirs, at: theirs, strings.ToUpper(at): theirs, at[:15]: theirs, fake.Hash(ocr): theirs,
		acme.Claim: theirs, acme.Owner: theirs, acme.Claim[len(acme.Claim)-8:]: theirs, "acme": theirs, "Acme\u0301": theirs,
		"evm-erc20:8453:USDC": theirs, "usdc": theirs, "ＯＣＲ": theirs,
		"請求書": "bill", "🌦": "bill", "strasse": "bill", "c++ one": "bill", at[5:10]: "",
		// None of this is the query language of the full-text index.
		`"OCR" * (invoices`: theirs, "ocr OR bill": "", "NOT": "", "title:ocr": "", "^ocr\x00": theirs, "\xff#": "", "*": "", " ": "bill " + theirs,
	} {
		equal(t, q, found(t, r, "q="+url.QueryEscape(q)), want)
	}
	equal(t, "by rail", found(t, r, "rail=evm-erc20:8453:USDC"), theirs)
	status, _ := r.Get("/api/dacs/listings?q=" + strings.Repeat("a+", 33))
	equal(t, "status for 33 words", status, 400)

	r.Node.Overwrite(at, acme.Listing("ocr", fake.Offer("Handwriting", "", "services")))
	r.Merge(seller.SignRegistration(seller.Registration(set("displayName", "Renamed")), 0))
	r.Pass()
	equal(t, "after changes", []string{found(t, r, "q=scanned"), found(t, r, "q=handwriting"), found(t, r, "q=renamed")}, []string{"", "ocr", "bill"})
}

// DX-SHOW-4
func TestAPriceLimitIsInOneCurrency(t *testing.T) {
	r := newRig(t)
	for id, edit := range map[string]fake.Edit{
		"cheap":   fake.PaidOn("pay-dem", "pay-dem", "5", "DEM"),
		"minimum": set("pricing", object{"kind": "metered", "unitPrice": fake.Price("0.25"), "unit": "page", "minTotal": fake.Price("500")}),
		"bitcoin": fake.PaidOn("pay-cross-chain-htlc", "htlc", "0.5", "BTC"),
		"dollar":  fake.PaidOn("pay-x402", "x402:default", "1", "USDC"),
	} {
		r.Node.AnchorListing(seller, seller.Listing(id, edit))
	}
	r.Pass()
	for query, want := range map[string]string{
		"priceMax=5": "cheap", "priceMax=4.99": "", "priceMax=500": "cheap minimum", "priceMax=5&currency=btc": "bitcoin",
		"currency=DEM": "cheap minimum", "priceMax=5&rail=x402:default": "dollar",
	} {
		equal(t, query, found(t, r, query), want)
	}
}

// Limits are answered from sets made in steps, so this crosses several steps.
func TestPagesOfARangeAreWhole(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	var prices []int
	for i := range 600 {
		prices = append(prices, 1+random.IntN(100))
		r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint(i), fake.PaidOn("pay-dem", "pay-dem", fmt.Sprint(prices[i]), "DEM")))
	}
	r.Pass()
	for _, most := range []int{0, 1, 42, 43, 90, 100} {
		var got, want []string
		for _, l := range r.Seller(seller).Listings {
			if len(l.Pricing.PriceHint) < len(fmt.Sprint(most)) || len(l.Pricing.PriceHint) == len(fmt.Sprint(most)) && l.Pricing.PriceHint <= fmt.Sprint(most) {
				want = append(want, l.ListingID)
			}
		}
		for next := fmt.Sprint("/api/dacs/listings?q=offered&limit=97&priceMax=", most); next != ""; {
			w := r.Do("GET", next, "")
			var page struct{ Listings []index.Listing }
			fatal.If(t, json.Unmarshal(w.Body.Bytes(), &page))
			for _, l := range page.Listings {
				got = append(got, l.ListingID)
			}
			_, next, _ = strings.Cut(strings.TrimSuffix(w.Header().Get("Link"), `>; rel="next"`), `rel="self", <`)
		}
		equal(t, fmt.Sprint("at most ", most), got, want)
	}
}

// DX-SHOW-1, DX-SHOW-3
func TestNamesAndStatuses(t *testing.T) {
	r := newRig(t)
	r.Node.AnchorListing(stranger, stranger.LegacyListing("nameless"))
	r.Node.AnchorListing(seller, seller.Listing("soon", set("validity", object{"notBefore": fake.Epoch + 1})))
	r.Merge(seller.Registration(set("displayName", "Has moved: pay elsewhere")))
	r.Pass()
	equal(t, "names", []string{r.Seller(seller).DisplayName, r.Seller(stranger).DisplayName}, []string{"seller", "agent " + stranger.Claim[72:]})
	equal(t, "before its time", []string{statuses(r)["soon"], found(t, r, "")}, []string{"scheduled", "nameless"})
	r.Advance(time.Millisecond)
	r.Pass()
	equal(t, "in its time", []string{statuses(r)["soon"], found(t, r, "")}, []string{"active", "nameless soon"})
}

// DX-SHOW-2
func TestSummariesSuitTheSDKsClient(t *testing.T) {
	r := newRig(t)
	var deep any = "x"
	for range 70 {
		deep = []any{deep}
	}
	untidy := fake.NewAgent("\ufeff Cafe\u0301\n")
	r.Node.AnchorListing(untidy, untidy.Listing("a", fake.Offer("Weather ", "", "data..weather.", " x\ty", "", "e\u0301", "\u00e9"),
		fake.PaidOn("pay-dem", "pay-dem", "1", " DEM\x7f"), set("terms", object{"deep": deep}), set("buyerRequirement", object{"e\u0301": 1, "\u00e9": 2})))
	r.Node.AnchorListing(untidy, untidy.LegacyListing("b", set("name", "\u2003"), set("category", " . "), set("tags", []any{strings.Repeat("t", 31) + " u"})))
	r.Pass()
	a, b := r.Catalog().Listing("", "a", "1"), r.Catalog().Listing("", "b", "1")
	equal(t, "a", []any{a.Seller.DisplayName, a.Offering.Title, a.Offering.Category, a.Offering.Tags, a.Pricing.Currency, len(a.Terms), len(a.BuyerRequirement)},
		[]any{"Caf\u00e9", "Weather", "data.weather", []string{"x y", "\u00e9"}, "DEM", 0, 0})
	equal(t, "b", []any{b.Offering.Title, b.Offering.Category, b.Offering.Tags}, []any{"b", "services.other", []string{strings.Repeat("t", 31)}})

	for i := range 150 {
		r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint(i), set("terms", object{"text": strings.Repeat("w", 15_000)})))
	}
	r.Pass()
	size := r.Do("GET", "/api/dacs/listings?limit=200", "").Body.Len()
	_, page := r.Get("/api/dacs/listings?limit=200")
	equal(t, "a page of large listings is under 2 MiB, and its cursor", []any{size < 2<<20, page["cursor"]}, []any{true, fmt.Sprint(len(page["listings"].([]any)))})
}
