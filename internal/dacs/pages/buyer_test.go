package pages_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/browser"
	"github.com/signeddir/signeddir/wire/dacs"
)

func demoSite(t *testing.T) site {
	chain, registrations := fake.Demo()
	s := newSite(t, func(c *index.Config) { c.Transport = chain })
	s.Node = chain
	for _, g := range registrations {
		s.Merge(g)
	}
	s.Pass()
	return s
}

// The browser reaches the pages under a prefix, as it would behind a proxy.
func TestInChromium(t *testing.T) {
	s := demoSite(t)
	filler := fake.NewAgent("Filler")
	for i := range 30 {
		s.Node.AnchorListing(filler, filler.Listing(fmt.Sprint("filler-", i), fake.Offer(fmt.Sprint("Filler ", i), "", "other", "a", "b", "c"),
			fake.PaidOn("pay-dem", "pay-dem", "9", "DEM")))
	}
	s.Pass()
	server := httptest.NewServer(http.StripPrefix("/market", s.Handler))
	defer server.Close()
	browser.Run(t, "testdata/buyer.browser.mjs", "URL="+server.URL+"/market/")
}

func TestEveryLinkOfTheDemoLeadsSomewhere(t *testing.T) {
	var all strings.Builder
	for _, page := range demoSite(t).crawl() {
		all.WriteString(page)
	}
	for _, text := range []string{"Key compromised", "Verify result", "Amendment", "not valid until", "version 2 is newer", "Refused listings", "another deal cited its payment first"} {
		if !strings.Contains(all.String(), text) {
			t.Errorf("no page of the demo shows %q", text)
		}
	}
	if strings.Contains(all.String(), "old.translations.example") {
		t.Error("a page shows the endpoint of a revoked listing")
	}
}

func TestAListingInWords(t *testing.T) {
	s := newSite(t)
	band := fake.Set("pricing", dacs.Object{"kind": "negotiable", "bandCenter": fake.Price("0.3"), "minPct": 10, "maxPct": 12.5})
	oneOf := []any{[]any{dacs.Object{"scheme": "lei", "verificationRequired": true}, dacs.Object{"scheme": "domain"}}}
	wanted := map[string]string{}
	for want, edits := range map[string][]fake.Edit{
		"0.3 DEM , negotiable from 0.27 to 0.3375 DEM":          {band, fake.Set("pipeline", fake.Pipeline("rfq"))},
		"0.3375 DEM Agreeing on a price You accept the stated":  {band},
		"USDC on EVM chain 7 evm-erc20:7:USDC":                  {fake.PaidOn("pay-evm-erc20", "evm-erc20:7:USDC", "1", "USDC")},
		"USDC on Solana devnet":                                 {fake.PaidOn("pay-solana-spl", "solana-spl:devnet:USDC", "1", "USDC")},
		"Through a payment provider, with AP2 Our_Shop.eu":      {fake.PaidOn("pay-ap2", "Our_Shop.eu", "1", "EUR")},
		"must show one of lei (verified), domain":               {fake.Set("buyerRequirement", dacs.Object{"oneOf": oneOf})},
		"Deadline after agreeing 90 minutes later {\"a\":1}":    {fake.Set("terms", dacs.Object{"deadlineSecAfterCommit": 5400, "later": dacs.Object{"a": 1}})},
		"Valid until a date out of range":                       {fake.Set("validity", dacs.Object{"notBefore": 0, "notAfter": 9e15})},
		"None. This listing gives no address at which to reach": {},
	} {
		wanted[s.Node.AnchorListing(seller, seller.Listing("x", edits...))] = want
	}
	s.Pass()
	for at, want := range wanted {
		s.visit("/listing?at="+at, 200, want)
	}
}

func TestADealsPageDoesNotBlameAPartyForTheNode(t *testing.T) {
	s := newSite(t)
	refs := s.Node.AnchorDeal(job)
	s.Node.Fail(refs.SellerBinding, http.StatusServiceUnavailable)
	s.Pass()
	s.visit("/deal?bundleRef="+refs.BuyerCopy, 200, "Not checked yet", "says nothing about either party", "!fail", "!Not verified")
	s.visit("/seller?claim="+seller.Claim, 200, "not checked yet", "!Failed")
	s.Node.Heal(refs.SellerBinding)
	s.Advance(time.Minute)
	s.Pass()
	s.visit("/deal?bundleRef="+refs.BuyerCopy, 200, "Completed This record is verified")
}
