package api_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/wire/dacs"
)

type object = dacs.Object

var (
	seller, other = fake.NewAgent("seller"), fake.NewAgent("other")
	set           = fake.Set
)

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func text(v any) string {
	b, _ := json.Marshal(v)
	return string(b)
}

// shop has the active listings a, b and c, in that order, and the revoked d.
func shop(t *testing.T) *dacsrig.Rig {
	r := dacsrig.New(t, t.TempDir())
	gone := seller.Listing("d")
	r.Node.AnchorListing(seller, gone)
	r.Node.Anchor(seller.Owner, "marker", seller.Marker(gone))
	r.Node.AnchorListing(other, other.LegacyListing("c", set("category", "textiles"), set("tags", []any{"x"})))
	a := r.Node.AnchorListing(seller, seller.Listing("a", set("offering", object{
		"title": "Spell-check", "description": " Fast [github:me]  and <b>good</b> [github:you]", "category": "text.edit", "tags": []any{" x ", "y", "x"}, "deliverable": object{},
	}), set("buyerRequirement", object{"required": []any{7, object{"scheme": "kyc"}}}),
		set("acceptedRails", []any{object{"railId": "pay-dem"}, object{"railId": " "}, object{"railId": "x402:base"}})))
	r.Node.AnchorListing(seller, seller.Listing("b", set("pricing", object{"kind": "metered", "unitPrice": fake.Price("0.5"), "unit": "page", "minTotal": fake.Price("3")})))
	r.Merge(seller.SignRegistration(seller.Registration(set("displayName", "Acme Works"), set("listingAnchors", []any{a})), 0))
	r.Pass()
	return r
}

func TestListingFilters(t *testing.T) {
	r := shop(t)
	for query, want := range map[string]string{
		"": "abc", "category=text": "a", "category=text.edit": "a", "category=tex": "", "tag=x": "ac", "tag=x&tag=y": "a",
		"rail=x402:base": "a", "profile=legacy-sdk-v0.1": "c", "profile=fixture-listing": "", "credential=kyc": "a",
		"primaryClaim=" + strings.ToUpper(other.Claim): "c", "primaryClaim=did:demos": "abc", "primaryClaim=did:demo": "",
		"priceMax=3": "ab", "priceMax=2": "a", "identityTier=self-declared": "abc", "minRating=0": "", "priceMax=0": "", "q=SPELL+check": "a", "q=fixed-price": "abc", "q=metered": "b",
		"q=acme&tag=x": "a", "q=&tag=&priceMax=": "abc", "limit=2": "ab>2", "limit=2&cursor=2": "c", "limit=1&cursor=1": "b>2", "cursor=9": "",
	} {
		_, body := r.Get("/api/dacs/listings?" + query)
		got := ""
		for _, l := range body["listings"].([]any) {
			got += l.(object)["listingId"].(string)
		}
		if cursor, more := body["cursor"].(string); more {
			got += ">" + cursor
		}
		equal(t, query, got, want)
	}
}

func TestSummary(t *testing.T) {
	s := shop(t).Seller(seller)
	o := s.Listings[0].Offering
	equal(t, "offering", []any{o.Description, o.Tags, o.Rails}, []any{"Fast and <b>good</b>", []string{"x", "y"}, []string{"pay-dem", "x402:base"}})
	equal(t, "pricing", s.Listings[1].Pricing, index.Pricing{Kind: "metered", PriceHint: "0.5", Currency: "DEM", Unit: "page", MinTotalHint: "3"})
}

func TestRefusals(t *testing.T) {
	r := shop(t)
	for path, want := range map[string]string{
		"listings?limit=201": "400 limit", "listings?limit=1.5": "400 limit", "listings?cursor=-1": "400 cursor",
		"listings?priceMax=-1": "400 priceMax", "listings?priceMax=NaN": "400 priceMax", "listings?profile=x": "400 profile", "listings?q=%zz": "400 the query",
		"listings?identityTier=gold": "400 identityTier", "listings?minRating=5.1": "400 minRating", "verdict?locator=x": "400 locator",
		"listings?minCompletionRate=90": "400 minCompletionRate", "inspect-service/a/1": "400 seller", "inspect-service/z/1?seller=" + seller.Claim: "404",
		"listings/a/2": "404", "listings/a/1?seller=" + other.Claim: "404", "sellers/nobody": "404", "bundles/" + strings.Repeat("j", 161): "400",
		"artifact?owner=x": "400", "deal-owners?jobId=+": "400", "status?deadLetterLimit=101": "400", "status?locator=x": "400",
		"register": "405", "nothing": "404",
	} {
		status, body := r.Get("/api/dacs/" + path)
		if got := fmt.Sprintf("%d %s", status, body["error"].(string)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestCaching(t *testing.T) {
	r := shop(t)
	for _, path := range []string{"/api/dacs/listings", "/api/dacs/listings/d/1", "/api/dacs/sellers/" + url.QueryEscape(other.Claim)} {
		w := r.Do("GET", path, "")
		sum := sha256.Sum256(w.Body.Bytes())
		etag := `"` + base64.RawURLEncoding.EncodeToString(sum[:]) + `"`
		equal(t, path, []string{w.Header().Get("ETag"), w.Header().Get("Last-Modified"), w.Header().Get("Cache-Control")},
			[]string{etag, "Mon, 21 Sep 2026 14:13:20 GMT", "public, max-age=30, stale-while-revalidate=300"})
		again := r.Do("GET", path, "", "If-None-Match", `"x", W/`+etag)
		equal(t, path, []int{again.Code, again.Body.Len(), r.Do("GET", path, "", "If-None-Match", `"x"`).Code}, []int{304, 0, 200})
	}
}

func TestSignedListingIsTheIndexedOne(t *testing.T) {
	r := shop(t)
	const path = "/api/dacs/listings/d/1"
	_, body := r.Get(path + "?seller=" + seller.Claim)
	equal(t, "listing", body, seller.Listing("d"))
	r.Node.SetDown(true)
	_, body = r.Get(path)
	equal(t, "listing while the node is down", body, seller.Listing("d"))
	_, body = r.Get("/api/dacs/sellers/" + other.Claim)
	equal(t, "legacy identity", body["identity"].(object)["assurance"], "signing-key-only")
}

// DX-DUP-2
func TestArtifact(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	value := object{"v": "1"}
	one := r.Node.Anchor(seller.Owner, "a%3Ab", value)
	r.Node.Anchor(other.Owner, "a:b", value)
	r.Node.Anchor(other.Owner, "a%3Ab", value)
	r.Node.Put(fake.LegacyAddress(other.Owner, "a:b"), other.Owner, "a:b", value)
	derived := fake.LegacyAddress(seller.Owner, "c%3Ad")
	r.Node.Put(derived, seller.Owner, "c%3Ad", value)
	r.Pass()
	r.Node.TakeCounts()
	equal(t, "duplicate", r.Do("GET", "/api/dacs/artifact?name=a:b&owner="+other.Claim, "").Code, 409)
	reads, _ := r.Node.TakeCounts()
	equal(t, "reads for a duplicate", len(reads), 0)
	for query, want := range map[string]object{
		"ref=" + one:                         {"ref": one, "value": value},
		"ref=../admin":                       {"ref": "../admin", "value": nil},
		"name=a:b&owner=" + seller.Claim:     {"ref": one, "value": value},
		"name=c%253Ad&owner=" + seller.Owner: {"ref": derived, "value": value},
		"name=c:d&owner=" + seller.Owner:     {"ref": fake.LegacyAddress(seller.Owner, "c:d"), "value": nil},
	} {
		_, body := r.Get("/api/dacs/artifact?" + query)
		equal(t, query, body, want)
	}
}

// DX-CAT-4
func TestRegister(t *testing.T) {
	r := dacsrig.New(t, t.TempDir(), func(c *index.Config) { c.Registrations, c.Unsigned = 3, 1 })
	signed := func(a fake.Agent, age time.Duration) string {
		return text(a.SignRegistration(a.Registration(set("displayName", "signed")), r.Now()-age.Milliseconds()))
	}
	binding := seller.Binding(fake.Job{ID: "j", Buyer: other, Seller: seller}.Copy("seller"), fake.Locator("a"))
	for i, c := range []struct {
		body string
		want int
	}{
		{"{", 400}, {"[]", 400}, {`{"a":1,"a":1}`, 400}, {"{}", 400}, {strings.Repeat(" ", 65537), 413},
		{text(seller.Registration(set("bundleBindings", []any{fake.Forge(binding)}))), 400},
		{text(other.SignRegistration(seller.Registration(), r.Now())), 400},
		{signed(seller, 11*time.Minute), 400}, {signed(seller, -11*time.Minute), 400},
		{text(seller.Registration(set("bundleBindings", []any{binding}))), 200},
		{text(seller.Registration()), 403},
		{text(other.Registration()), 507},
		{signed(seller, 10*time.Minute), 200},
		{text(other.Registration()), 200},
		{signed(fake.NewAgent("third"), 0), 200},
		{signed(fake.NewAgent("fourth"), 0), 507},
		{signed(seller, 0), 200},
	} {
		r.Restart() // which renews the quota
		w := r.Do("POST", "/api/dacs/register", c.body)
		equal(t, fmt.Sprint("case ", i, " ", w.Body), w.Code, c.want)
		equal(t, fmt.Sprint("case ", i), strings.Contains(w.Body.String(), `"ownerVerified":true`), c.want == 200 && strings.Contains(c.body, "signedAt"))
	}
	r.Advance(time.Hour)
	r.Restart()
	equal(t, "sellers", r.Pass().Sellers, 3)
	first := r.Catalog().Sellers[0]
	equal(t, "first record", []any{first.Claim, first.DisplayName, first.OwnerRegistered}, []any{seller.Claim, "signed", true})
}

func TestRegistrationsAreLimitedBehindAProxy(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	r.Handler = api.New(r.Indexer, api.Options{TrustProxy: true})
	post := func(forwarded string) string {
		w := r.Do("POST", "/api/dacs/register", "{}", "X-Forwarded-For", forwarded)
		return strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After")))
	}
	for i := range 10 {
		equal(t, "within the quota", post(fmt.Sprintf("192.0.2.%d, 2001:db8::%d", i, i)), "400")
	}
	r.Advance(9 * time.Minute)
	equal(t, "same network", post("2001:db8::ff"), "429 60")
	equal(t, "another client", post("192.0.2.1"), "400")
	r.Advance(time.Minute)
	equal(t, "later", post("2001:db8::ff"), "400")
}

func TestReindex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := dacsrig.New(t, t.TempDir())
		post := func(token string) string {
			w := r.Do("POST", "/api/dacs/reindex", "", "Authorization", "Bearer "+token)
			return fmt.Sprint(w.Code, " ", w.Body)
		}
		r.Node.AnchorListing(seller, seller.Listing("a"))
		equal(t, "wrong token", post("guess")[:3], "401")

		release := make(chan struct{})
		r.Hook = func(index.Event) error { <-release; return nil }
		var wg sync.WaitGroup
		for _, joined := range []bool{false, true} {
			wg.Go(func() {
				equal(t, "answer", post(dacsrig.AdminToken), fmt.Sprintf(`200 {"cursor":1,"joined":%v,"newTxs":1,"ok":true,"sellers":1}`, joined))
			})
			synctest.Wait()
		}
		close(release)
		wg.Wait()

		r.Node.SetDown(true)
		equal(t, "node down", post(dacsrig.AdminToken), `500 {"error":"the pass failed; the indexer's log says why","ok":false}`)
		r.Handler = api.New(r.Indexer, api.Options{})
		equal(t, "no token configured", post("")[:3], "503")
	})
}

func TestStatus(t *testing.T) {
	r := dacsrig.New(t, t.TempDir(), func(c *index.Config) { c.FinalityDepth = 2 })
	r.Node.Mention(fake.Locator("a"), fake.Locator("b"))
	r.Node.Pad(2)
	r.Pass()
	stalled := func() any {
		r.Advance(30 * time.Second) // for as long as the tip is kept
		_, status := r.Get("/api/dacs/status")
		return status["cursorStalled"]
	}
	r.Advance(30 * time.Minute)
	equal(t, "an idle chain", stalled(), false)
	r.Node.Pad(1)
	equal(t, "a moving chain", stalled(), true)
	r.Node.SetDown(true)
	equal(t, "node down", stalled(), nil)

	for query, want := range map[string][]any{"deadLetterLimit=1": {2.0, 1.0, true}, "locator=" + fake.Locator("b"): {2.0, 1.0, false}} {
		_, status := r.Get("/api/dacs/status?" + query)
		d := status["indexer"].(object)["deadLetterDiagnostics"].(object)
		equal(t, query, []any{d["total"], d["returned"], d["hasMore"]}, want)
	}

	r.Indexer.Close()
	code, health := r.Get("/api/health")
	equal(t, "health without a database", []any{code, health["ok"]}, []any{503, false})
}

func TestMetrics(t *testing.T) {
	body := shop(t).Do("GET", "/metrics", "").Body.String()
	for _, line := range []string{
		`dacs_passes_total{result="complete"} 1`, `dacs_listings{status="active"} 3`, `dacs_listings{status="revoked"} 1`,
		`dacs_revocation_candidates{state="verified"} 1`, `dacs_verifications_total{kind="listing"} 4`, `dacs_cursor 5`,
	} {
		if !strings.Contains(body, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}
