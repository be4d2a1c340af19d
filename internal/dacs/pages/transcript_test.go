package pages_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

var update = flag.Bool("update", false, "write testdata/transcript.txt")

// oddities adds what the demo lacks, and returns the addresses that show it.
func oddities(s site) (targets []string) {
	type object = dacs.Object
	n, set, one := s.Node, fake.Set, fake.Price("1.5")
	auction := seller.Listing("auction", set("pipeline", fake.Pipeline("sealed-envelope")), set("pricing", object{"kind": "auction", "selectionRule": "highest", "reservePrice": one}),
		set("validity", object{"notBefore": 0, "notAfter": 1<<53 - 1}),
		set("terms", object{"cancellationPolicy": "pre-commit", "deadlineSecAfterCommit": 7200, "retentionYears": 7}),
		set("buyerRequirement", object{"oneOf": []any{[]any{object{"scheme": "lei"}, object{"scheme": "domain", "verificationRequired": true}}}}))
	for _, l := range []object{
		auction,
		seller.Listing("band", fake.PaidOn("pay-solana-spl", "solana-spl:devnet:USDC", "1", "USDC"), set("terms", object{"deadlineSecAfterCommit": 61}),
			set("pricing", object{"kind": "negotiable", "bandCenter": one, "minPct": json.RawMessage("-0"), "maxPct": 12.5})),
		seller.LegacyListing("legacy", set("version", 3), set("claimRequirements", []any{object{"claimRef": "kyc", "required": true}, object{"claimRef": "age", "required": false}})),
	} {
		targets = append(targets, "/listing?at="+n.AnchorListing(seller, l))
	}

	deal := func(id string, edits ...fake.Edit) fake.Refs {
		refs := n.AnchorDealUnder(fake.Job{ID: id, Buyer: buyer, Seller: seller}, auction, nil, edits...)
		n.Anchor(seller.Owner, "dacsx:delivery:"+id, nil)
		return refs
	}
	early := func(o object) { o["phaseSummary"] = []any{}; delete(o, "agreementRef") }
	cancelled := deal("cancelled", fake.Ends("aborted-by-other", "aborted-by-self"), early, set("cancellation", object{"claimedPolicy": "pre-commit"}))
	n.Delete(cancelled.Agreement)
	deal("abandoned", fake.Ends("aborted-by-self", "aborted-by-other"), set("finalisedAt", fake.Epoch-1))
	deal("network", fake.Ends("failed-substrate", "failed-substrate"), set("finalisedAt", fake.Epoch-2))
	future := deal("future", set("finalisedAt", 1<<53-1))
	s.Merge(stranger.SignRegistration(stranger.Registration(set("deals", []any{fake.Job{ID: "future", Buyer: buyer, Seller: stranger}.Declared(future.BuyerCopy, "")})), 0))

	unseen, failing := fake.Locator("unseen"), n.Anchor(stranger.Owner, "failing", nil)
	n.Put(unseen, seller.Owner, "unseen", seller.Listing("unseen"))
	n.Fail(failing, 503)
	for _, at := range []string{
		unseen, failing, future.Agreement, future.SellerCopy, n.Anchor(buyer.Owner, job.CopyName("buyer"), job.Copy("buyer", set("agreementRef", fake.Ref("nowhere", object{})))),
		n.AnchorListing(stranger, auction), n.Anchor(seller.Owner, "unnamed", seller.LegacyListing("unnamed")),
	} {
		targets = append(targets, "/api/dacs/verdict?locator="+at)
	}
	return append(targets, "/seller?claim="+seller.Claim, "/seller?claim="+stranger.Claim, "/deal?bundleRef="+cancelled.SellerCopy, "/?q="+unseen, "/?q="+stranger.Claim,
		"/deal?jobId=future&declaredBy="+stranger.Claim+"&bundleRef="+future.BuyerCopy,
		"/service/"+seller.Claim+"/legacy/3", "/api/dacs/inspect-service/band/1?seller="+seller.Claim, "/api/dacs/sellers/"+stranger.Claim,
		"/api/dacs/listings?limit=3&primaryClaim="+seller.Claim)
}

// These leave of an answer its text, links, tones and chosen options, in short lines.
var abridgements = []struct {
	*regexp.Regexp
	to string
}{
	{regexp.MustCompile(`(?s)^.*<main>|</main>.*$|</?bdi[^>]*>`), ""},
	{regexp.MustCompile(`\s+`), " "},
	{regexp.MustCompile(`<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`), "[$2]($1)"},
	{regexp.MustCompile(`<\w+ class="\w+ (good|warn|bad|revoked)">`), " {$1} "},
	{regexp.MustCompile(`<option [^>]*selected>([^<]*)|<option[^>]*>[^<]*|<input [^>]*value="([^"]*)"[^>]*>`), "$1$2"},
	{regexp.MustCompile(`<(h[123])[^>]*>`), "\n"},
	{regexp.MustCompile(`( *<[^>]*>)+ *`), " "},
	{regexp.MustCompile(`([0-9a-f]{6})[0-9a-f]{34,}`), "$1"},
	{regexp.MustCompile(`(\{"(?:listingId|jobId)"|"(?:identity|reputation|indexer|\w+Diagnostics|lastRun)":)`), "\n$1"},
	{regexp.MustCompile(` *\n *`), "\n"},
}

// The transcript was written by the indexer and then read against the manual, so
// it shows any change in what visitors get, whether right or wrong. After one that
// is meant, run this test with -update and read the difference.
func TestTranscript(t *testing.T) {
	s := newSite(t)
	var registrations []dacs.Object
	s.Node, registrations = fake.Demo()
	targets := []string{"/?category=services&priceMax=3&minRating=4", "/sellers", "/sellers/?sellers=2", "/status", "/deal?jobId=job-1001", "/api/dacs", "/api/health",
		"/api/dacs/status?deadLetterLimit=1", "/api/dacs/bundles/job-1004", "/api/dacs/sellers/" + registrations[0]["primaryClaim"].(string)}
	for _, g := range registrations {
		s.Merge(g)
	}
	targets = append(targets, oddities(s)...)
	s.Advance(time.Hour)
	s.Pass()
	s.Advance(time.Minute)
	for _, name := range []string{"Demo Translations", "Demo Data", "Demo Scans"} {
		record := s.Seller(fake.NewAgent(name))
		targets = append(targets, "/seller?claim="+record.Claim)
		for _, l := range record.Listings {
			if strings.Contains("translate proofread ocr interpret", l.ListingID) {
				targets = append(targets, "/listing?at="+l.Anchor.Locator)
			}
		}
		for _, d := range record.Deals {
			if strings.Contains("job-1001 job-1003 job-1008", d.JobID) && name != "Demo Scans" {
				targets = append(targets, "/deal?bundleRef="+d.BuyerBundleRef)
			}
		}
	}

	transcribe := func() (transcript string) {
		for _, target := range targets {
			w := s.Do("GET", target, "")
			text := fmt.Sprintln("GET", target, "=>", w.Code, w.Header().Get("Location"))
			for _, name := range []string{"Content-Type", "X-Content-Type-Options", "Cache-Control", "Referrer-Policy"} {
				text += w.Header().Get(name) + " "
			}
			body := w.Body.String()
			for _, a := range abridgements {
				text, body = a.ReplaceAllString(text, a.to), a.ReplaceAllString(body, a.to)
			}
			transcript += strings.TrimSpace(strings.TrimSpace(text)+"\n"+strings.TrimSpace(html.UnescapeString(body))) + "\n\n"
		}
		return transcript
	}
	const path = "testdata/transcript.txt"
	if *update {
		fatal.If(t, os.WriteFile(path, []byte(transcribe()), 0o644))
	}
	want, err := os.ReadFile(path)
	fatal.If(t, err)
	for _, visit := range []string{"first", "second"} {
		if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r\n", "\n"), transcribe()); diff != "" {
			t.Fatalf("at the %s visit (-want +got):\n%s", visit, diff)
		}
	}

	visited := s.Catalog().Sellers
	s.Restart()
	everything := cmp.Exporter(func(reflect.Type) bool { return true })
	if diff := cmp.Diff(s.Catalog().Sellers, visited, everything); diff != "" {
		t.Errorf("visits changed the catalog that all visitors share (-loaded +visited):\n%s", diff)
	}
}
