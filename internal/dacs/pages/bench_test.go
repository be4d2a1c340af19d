package pages_test

import (
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/pages"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

// largeCatalog scans 100 listings and a deal, and copies the listings' rows
// until there are n. Each copy has an id, a word and a price of its own, and
// each 100 have a seller.
func largeCatalog(b *testing.B, n int) (r *dacsrig.Rig, listing, deal string) {
	r = dacsrig.New(b, b.TempDir())
	pages.Mount(r.Handler.(*http.ServeMux), r.Indexer, slog.New(slog.DiscardHandler))
	for i := range 99 {
		listing = r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint("item-", i), fake.Offer("OCR for scanned invoices",
			fmt.Sprintf("Totals, dates and line items from a PDF of kind%dx, as JSON.", i%10), fmt.Sprint("services.kind", i%10), "documents", fmt.Sprint("tag", i%7))))
	}
	deal = r.Node.AnchorDeal(job).BuyerCopy
	r.Pass()
	const copies = `WITH RECURSIVE copy(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM copy WHERE k + 1 < ?) `
	r.Query(copies+`INSERT INTO catalog_sellers SELECT k, printf('did:demos:agent:%064x', k), '', 1, 0 FROM copy`, n/100)
	r.Query(copies+`INSERT INTO catalog_listings SELECT generation, i, claim, printf('stor-%040x', i), signer, not_after, json_set(json,
			'$.seller.primaryClaim', claim, '$.anchor.locator', printf('stor-%040x', i), '$.contentHash', printf('%064x', i),
			'$.listingId', printf('only%dx', i), '$.pricing.priceHint', printf('%d', 1 + i * 7919 % 1000)), identity
		FROM (SELECT *, k * 100 + position AS i, printf('did:demos:agent:%064x', k) AS claim FROM copy, catalog_listings)`, n/100)
	r.Query(`INSERT OR IGNORE INTO artifacts (locator, kind, owner, name, content_hash, observed_at, status)
		SELECT locator, 'listing', record, record, record, 0, 'observed' FROM catalog_listings`)
	return r, listing, deal
}

// BenchmarkLargeCatalog fails if a request costs over 3 times as much with
// 100,000 listings as with 10,000. The two sizes take turns, and each keeps its
// best round. A %d in an address changes with each request, so that no answer
// can be remembered.
func BenchmarkLargeCatalog(b *testing.B) {
	var rigs []*dacsrig.Rig
	var listing, deal string
	for _, n := range []int{10_000, 100_000} {
		var r *dacsrig.Rig
		r, listing, deal = largeCatalog(b, n)
		rigs = append(rigs, r)
		// These are paid once for each catalog, and grow with it.
		for _, first := range [][2]string{{"load", "/sellers"}, {"index the words", "/?q=only500x"}, {"a word that all have", "/?q=invoices"}} {
			start := time.Now()
			r.Do("GET", first[1], "")
			b.Logf("%d listings, first request: %s: %v", n, first[0], time.Since(start).Round(time.Millisecond))
		}
	}
	for _, c := range [][2]string{
		{"api", "/api/dacs/listings"}, {"api-late-page", "/api/dacs/listings?cursor=9%03d"},
		{"api-rare-word", "/api/dacs/listings?q=only1%03dx"}, {"api-common-words", "/api/dacs/listings?q=ocr+invoices"},
		{"api-no-match", "/api/dacs/listings?q=nothing%d"}, {"api-locator", "/api/dacs/listings?q=stor-%040d"},
		{"api-filters", "/api/dacs/listings?q=kind3x&category=services&tag=tag2&priceMax=5%02d"}, {"api-rating", "/api/dacs/listings?minCompletionRate=0.%d"},
		{"api-listing", "/api/dacs/listings/item-7/1"}, {"api-seller", "/api/dacs/sellers/" + seller.Claim},
		{"page", "/"}, {"page-last", "/?listings=9999"}, {"page-search", "/?q=invoices&priceMax=%d5"}, {"page-listing", "/listing?at=" + listing},
		{"page-sellers", "/sellers"}, {"page-seller", "/seller?claim=" + seller.Claim}, {"page-job", "/deal?jobId=" + job.ID},
		{"page-deal", "/deal?bundleRef=" + deal}, {"page-status", "/status"},
	} {
		b.Run(c[0], func(b *testing.B) {
			const requests = 20
			best := []float64{math.Inf(1), math.Inf(1)}
			runtime.GC()
			for b.Loop() {
				for round := range 5 {
					for size, r := range rigs {
						start := time.Now()
						for i := range requests {
							target := c[1]
							if strings.Contains(target, "%") {
								target = fmt.Sprintf(target, round*requests+i)
							}
							if w := r.Do("GET", target, ""); w.Code != http.StatusOK {
								b.Fatalf("%s: status %d", target, w.Code)
							}
						}
						best[size] = min(best[size], time.Since(start).Seconds()*1e6/requests)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(best[0], "µs/10k")
			b.ReportMetric(best[1], "µs/100k")
			b.ReportMetric(best[1]/best[0], "ratio")
			if best[1] > 3*best[0] {
				b.Errorf("it costs %.1f times as much with 100,000 listings", best[1]/best[0])
			}
		})
	}
}
