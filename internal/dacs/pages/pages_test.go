package pages_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/pages"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/wire/dacs"
)

var (
	seller, buyer, stranger = fake.NewAgent("Seller"), fake.NewAgent("Buyer"), fake.NewAgent("Stranger")
	job                     = fake.Job{ID: "job-1", Buyer: buyer, Seller: seller}
)

type site struct {
	*dacsrig.Rig
	t *testing.T
}

func newSite(t *testing.T, changes ...func(*index.Config)) site {
	r := dacsrig.New(t, t.TempDir(), changes...)
	pages.Mount(r.Handler.(*http.ServeMux), r.Indexer, slog.New(slog.DiscardHandler))
	return site{r, t}
}

var (
	tags   = regexp.MustCompile(`(?s)<style>.*?</style>|<[^>]*>`)
	inline = regexp.MustCompile(`</?(a|bdi)\b[^>]*>`)
	links  = regexp.MustCompile(`(?:href|action)="([^"]*)"`)
)

// visit gets a page, whose visible text must hold each of the texts, or lack
// those that start with "!". It returns the HTML.
func (s site) visit(target string, status int, texts ...string) string {
	s.t.Helper()
	w := s.Do(http.MethodGet, target, "")
	visible := tags.ReplaceAllString(inline.ReplaceAllString(w.Body.String(), ""), " ")
	visible = strings.Join(strings.Fields(html.UnescapeString(visible)), " ")
	if w.Code != status {
		s.t.Fatalf("%s: status %d, want %d: %s", target, w.Code, status, visible)
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(visible, text) == absent {
			s.t.Errorf("%s: shows %q is %v, in: %s", target, text, absent, visible)
		}
	}
	return w.Body.String()
}

func (s site) reads(visit func()) (n int) {
	s.Node.TakeCounts()
	visit()
	reads, _ := s.Node.TakeCounts()
	for _, count := range reads {
		n += count
	}
	return n
}

// crawl visits every page that links lead to, and returns their HTML by address.
func (s site) crawl() map[string]string {
	pages := map[string]string{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if pages[at] != "" {
			continue
		}
		pages[at] = s.visit(at, http.StatusOK)
		base, _ := url.Parse(at)
		for _, m := range links.FindAllStringSubmatch(pages[at], -1) {
			u, err := base.Parse(html.UnescapeString(m[1]))
			switch {
			case err != nil || u.Scheme != "" && u.Scheme != "https" || strings.HasPrefix(m[1], "/"):
				s.t.Errorf("%s links to %q", at, m[1])
			case u.Host == "" && u.Path != "/metrics" && !strings.HasPrefix(u.Path, "/api/"):
				queue = append(queue, u.RequestURI())
			}
		}
	}
	return pages
}

func TestCatalogAndSeller(t *testing.T) {
	s := newSite(t)
	s.visit("/", 200, "The first pass has not finished")
	s.Pass()
	s.visit("/", 200, "no active listing")

	old := seller.Listing("old", fake.Offer("Withdrawn", "Withdrawn", "text"))
	oldAt := s.Node.AnchorListing(seller, old)
	marker := s.Node.Anchor(seller.Owner, "marker", seller.Marker(old))
	s.Node.AnchorListing(seller, seller.Listing("a", fake.Offer("Weather report", "Weather report", "data.weather", "json")))
	s.Node.AnchorListing(stranger, stranger.LegacyListing("Geocode"))
	s.Pass()
	if n := s.reads(func() {
		s.visit("/", 200, "2 active listings", "Weather report", "2 DEM", "Geocode", "No price stated", "!Withdrawn")
		s.visit("/?q=WEATHER&priceMax=", 200, "1 active listing,", "Weather report", "!Geocode")
		s.visit("/?category=data&tag=json", 200, "category: data ×", "tag: json ×", "!Geocode")
		s.visit("/?priceMax=1", 200, "No active listing matches")
		s.visit("/sellers", 200, "1 active listing")
		s.visit("/seller?claim="+seller.Claim, 200, "from this key's signed listing", "1 active, 1 revoked", "Withdrawn", "!Geocode")
		s.visit("/listing?at="+oldAt, 200, "Do not buy", marker)
	}); n != 0 {
		t.Errorf("pages of the catalog made %d storage reads", n)
	}

	renamed := seller.Registration(fake.Set("displayName", "Renamed"))
	s.Merge(renamed)
	s.Pass()
	s.visit("/?q=weather", 200, "!Renamed")
	s.visit("/seller?claim="+stranger.Claim, 200, "has signed no name")
	s.Merge(seller.SignRegistration(renamed, s.Now()))
	s.Pass()
	s.visit("/seller?claim="+seller.Claim, 200, "Renamed", "registered the name")
}

func TestBadAddresses(t *testing.T) {
	s := newSite(t)
	s.visit("/?priceMax=cheap", 400, "priceMax must be a number")
	s.visit("/?minRating=6", 400, "from 0 to 5")
	s.visit("/listing?at=x", 400, "40 lowercase hex digits")
	s.visit("/service/a/b/1", 404, "no such listing")
	s.visit("/?listings=0", 400, "number of a page")
	s.visit("/?q=%zz", 400, "malformed")
	s.visit("/seller?claim=nobody", 404, "no seller")
	s.visit("/deal?bundleRef=job-1", 404, "40 lowercase hex digits")
	s.visit("/deal?bundleRef="+fake.Locator("x"), 404, "STORAGE_NOT_FOUND")
	s.visit("/status?locator=x", 400)
	if page := s.visit("/a/b/c", 404, "no page"); !strings.Contains(page, `href="./../../status"`) {
		t.Error("the links of a page at a deep address do not lead back")
	}
	if w := s.Do(http.MethodPost, "/", ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST / gives %d", w.Code)
	}
	if status, _ := s.Get("/api/nothing"); status != http.StatusNotFound {
		t.Errorf("an unknown route gives %d", status)
	}
}

func TestLongListsArePaged(t *testing.T) {
	s := newSite(t)
	var wanted []string
	for i := range 30 {
		id, other := fmt.Sprintf("item-%02d", i), fake.NewAgent(fmt.Sprint(i))
		s.Node.AnchorListing(seller, seller.Listing(id))
		s.Node.AnchorDeal(fake.Job{ID: "job-" + id, Buyer: buyer, Seller: seller})
		s.Node.Mention(fake.Locator(id))
		s.Merge(other.Registration())
		wanted = append(wanted, ">"+id+"</a></h3>", "Deal <bdi>job-"+id, fake.Locator(id), ">"+other.Claim+"<")
	}
	s.Pass()
	var all strings.Builder
	for at, page := range s.crawl() {
		all.WriteString(page)
		if strings.Count(page, "<article") > 24 || strings.Count(page, "<li>") > 24 {
			t.Errorf("%s is not paged", at)
		}
	}
	for _, text := range wanted {
		if !strings.Contains(all.String(), text) {
			t.Errorf("no link leads to %s", text)
		}
	}
	s.visit("/?q=item&listings=99", 200, "25 to 30 of 30", "!Next")
}

func TestDeal(t *testing.T) {
	s := newSite(t)
	refs := s.Node.AnchorDeal(job)
	// A stranger reuses the jobId, with a delivery of his own at the seller's derived address.
	s.Node.AnchorDeal(fake.Job{ID: job.ID, Buyer: stranger, Seller: fake.NewAgent("Accomplice")})
	s.Node.AnchorAt(fake.LegacyAddress(seller.Owner, "dacsx:delivery:job-1"), stranger.Owner, "dacsx:delivery:job-1", dacs.Object{"note": "planted"})
	s.Pass()
	page := "/deal?bundleRef=" + refs.BuyerCopy
	s.visit(page, 200, "None: the seller has stored none", "!planted")

	delivery := s.Node.Anchor(seller.Owner, "dacsx:delivery:job-1", dacs.Object{"note": "delivered"})
	s.Pass()
	texts := []string{"Completed This record is verified", "Parties confirmed", buyer.Claim, seller.Claim, "!" + stranger.Claim, "attestation unverified", `"note": "delivered"`}
	for _, c := range s.Seller(seller).Deals[0].Evidence.Checks {
		texts = append(texts, c.Name+" pass")
	}
	for _, ref := range []string{refs.BuyerCopy, refs.SellerCopy} {
		if n := s.reads(func() { s.visit("/deal?bundleRef="+ref, 200, texts...) }); n > 1 {
			t.Errorf("the deal page made %d storage reads", n)
		}
	}

	s.Advance(time.Minute)
	s.Node.Fail(delivery, http.StatusServiceUnavailable)
	s.visit(page, 200, "is verified", "None: the node did not answer")
	s.Node.Heal(delivery)
	s.Node.Anchor(seller.Owner, "dacsx%3Adelivery%3Ajob-1", dacs.Object{"note": "again"})
	s.Pass()
	if n := s.reads(func() { s.visit(page, 200, "None: the seller has several", "!delivered", "!again") }); n != 0 {
		t.Errorf("DX-DUP-2: a duplicate delivery cost %d reads", n)
	}
}

func TestUnverifiedDeals(t *testing.T) {
	s := newSite(t)
	disputed := s.Node.AnchorDeal(job, fake.Set("outcome", "failed-perm"))
	alone := fake.Job{ID: "alone", Buyer: buyer, Seller: seller}
	ref := s.Node.Anchor(buyer.Owner, alone.CopyName("buyer"), alone.Copy("buyer"))
	for i := range 8 {
		s.Node.Anchor(buyer.Owner, fmt.Sprint("binding ", i), buyer.Binding(alone.Copy("buyer"), fake.Locator(fmt.Sprint(i))))
	}
	// Someone declares that the stranger sold this job, and points at real copies.
	s.Merge(stranger.SignRegistration(stranger.Registration(fake.Set("deals", []any{fake.Job{ID: job.ID, Buyer: buyer, Seller: stranger}.Declared(disputed.BuyerCopy, disputed.SellerCopy)})), 0))
	s.Node.Anchor(stranger.Owner, "dacsx:delivery:job-1", dacs.Object{"note": "planted"})
	s.Pass()

	s.visit("/seller?claim="+seller.Claim, 200, "0 verified, 1 not verified", "Failed the check “copies agree”", "!fault")
	s.visit("/deal?bundleRef="+disputed.BuyerCopy, 200, "Not verified", "The copies differ in their outcome. fail", "Parties confirmed", "!"+stranger.Claim,
		"Buyer's copy Says: Completed", "Seller's copy Says: Failed through the fault of the seller")
	s.visit("/deal?"+url.Values{"bundleRef": {disputed.BuyerCopy}, "declaredBy": {stranger.Claim}, "jobId": {job.ID}}.Encode(), 200,
		"Not verified", "Parties not confirmed", "!planted")
	if n := s.reads(func() { s.visit("/deal?bundleRef="+ref, 200, "Not verified", "made just now", "Seller Unknown") }); n != 8 {
		t.Errorf("checking a side with 8 addresses took %d reads", n)
	}
}

func TestStatus(t *testing.T) {
	s := newSite(t, func(c *index.Config) { c.MaxTxs = 2 })
	s.visit("/status", 200, "No catalog yet", "None has started")
	lost := fake.Locator("lost")
	s.Node.Mention(lost)
	copied := s.Node.AnchorListing(stranger, seller.Listing("a"))
	s.Node.Pad(1)
	s.Pass()
	s.visit("/status", 200, "Catching up", "transaction 2 of 3")
	s.Pass()
	s.visit("/status", 200, "Running", lost, "STORAGE_NOT_FOUND", copied, "SELLER_CLAIM_BINDING")
	s.visit("/status?locator="+copied, 200, "!"+lost, copied, "not among them")
	s.Node.SetDown(true)
	s.Advance(time.Minute)
	s.visit("/status", 200, "The node does not answer", "Newest transaction unknown", "Age of the catalog 1m0s")
	if _, err := s.Indexer.Pass(t.Context()); err == nil {
		t.Fatal("a pass without a node succeeded")
	}
	s.Node.SetDown(false)
	s.visit("/status", 200, "The last pass failed", "!fake node")
}

// hostile fits the shortest field of free text, a tag.
const hostile = "\"'><img src=x>\x1b[2J\u202e\x00&lt;{{.}}"

func TestTextStaysText(t *testing.T) {
	s := newSite(t)
	evil := seller
	evil.Name = "</title><script>alert(1)</script>" + hostile
	price := dacs.Object{"amount": "1", "currency": hostile}
	s.Node.AnchorListing(evil, evil.Listing("a", fake.Offer(evil.Name, evil.Name, "a", hostile, "javascript:alert(1)"),
		fake.Set("pricing", dacs.Object{"kind": "metered", "unitPrice": price, "unit": hostile}),
		func(o dacs.Object) {
			o["seller"].(dacs.Object)["publicEndpoint"] = `https://example.org/"onclick="alert(1)`
		}))
	long := hostile + strings.Repeat("W", 20_000)
	s.Node.AnchorListing(evil, evil.LegacyListing("b", fake.Set("name", long), fake.Set("category", "javascript:alert(1)//"+hostile), fake.Set("tags", []any{long}),
		fake.Set("supportedDelivery", []any{long}), fake.Set("supportedNegotiation", []any{long})))
	deal := fake.Job{ID: "../javascript:alert(1)#" + hostile, Buyer: buyer, Seller: evil}
	under := evil.Listing("c", fake.PaidOn("pay-dem", hostile, "1", hostile), fake.Set("terms", dacs.Object{hostile: hostile, "url": "javascript:alert(1)"}),
		fake.Set("buyerRequirement", dacs.Object{"required": []any{dacs.Object{"scheme": hostile}}}))
	s.Node.AnchorListing(evil, under)
	s.Node.Anchor(evil.Owner, "marker", evil.Marker(under, fake.Set("reason", long)))
	refs := s.Node.AnchorDealUnder(deal, under, fake.Set("terms", dacs.Object{"price": price, "rail": dacs.Object{"railId": hostile}}),
		fake.Set("ratingRefs", []any{s.Node.Cite(buyer, deal.Rating(buyer, 1, fake.Set("freeText", hostile)))}))
	s.Node.Anchor(evil.Owner, "dacsx:delivery:"+deal.ID, dacs.Object{hostile: "</pre><script>alert(1)</script>\u009b", "url": "javascript:alert(1)"})
	declared := fake.Job{ID: hostile, Buyer: stranger, Seller: evil}.Declared(refs.BuyerCopy, "")
	declared.Rail = hostile
	s.Merge(evil.Registration(fake.Set("deals", []any{declared})))
	s.Pass()

	// No pass lets such an endpoint in, but an imported catalog may hold one.
	endpoint, _ := json.Marshal("javascript:alert(1)//" + hostile)
	s.Query(`UPDATE catalog_listings SET json = json_set(json, '$.publicEndpoint', json(?))
		WHERE json ->> 'publicEndpoint' IS NULL`, string(endpoint))

	const shown, tidied = `"'><img src=x>\x1b[2J\u202e\x00&lt;{{.}}`, `"'><img src=x> [2J\u202e &lt;{{.}}`
	s.visit("/", 200, "2 active", "<script>alert(1)</script>"+tidied, "1 "+tidied+" per "+shown)
	s.visit("/deal?bundleRef="+refs.BuyerCopy, 200, "is verified", "#"+shown, "Payment rail "+shown, "for the seller; "+shown, `</pre><script>alert(1)</script>\u009b`)

	pages := s.crawl()
	for at, status := range map[string]int{"/?q=": 200, "/?currency=": 200, "/deal?q=": 404, "/?tag=": 200, "/?priceMax=": 400, "/seller?claim=": 404, "/status?locator=": 400, "/": 404} {
		pages[at+"hostile"] = s.visit(at+url.QueryEscape(hostile), status)
	}
	const elements = `!doctype|html|head|meta|title|style|body|header|nav|main|footer|a|p|h[123]|div|span|bdi|strong|br|ul|ol|li|dl|dt|dd|pre|article|section|form|label|input|select|option|button`
	const attributes = `html|lang|charset|name|content|class|id|href|rel|title|dir|role|aria-\w+|action|type|value|placeholder|min|step|required|pattern|auto\w+|spellcheck|tabindex|selected`
	ours := regexp.MustCompile(`</?(` + elements + `)( (` + attributes + `)(="[^"<>]*")?)*>`)
	for at, page := range pages {
		if rest := ours.ReplaceAllString(page, ""); strings.ContainsAny(rest, "<\x1b\x00\u202e\u009b") || strings.ContainsAny(page, "\x1b\u202e") {
			t.Errorf("%s holds foreign markup or a control character:\n%s", at, rest)
		}
		if len(page) > 30_000 {
			t.Errorf("%s has grown to %d bytes", at, len(page))
		}
	}
}

func TestPolicyAllowsOnlyTheStyleSheet(t *testing.T) {
	for _, target := range []string{"/", "/nothing"} {
		w := newSite(t).Do(http.MethodGet, target, "")
		sum := sha256.Sum256(regexp.MustCompile(`(?s)<style>(.+)</style>`).FindSubmatch(w.Body.Bytes())[1])
		want := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "';"
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, want) {
			t.Errorf("%s: the policy is %s, want it to start with %s", target, got, want)
		}
	}
}
