package index_test

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

var writeFixture = flag.String("write-fixture", "", "write a fixture of the current format to this new folder")

var storeFiles = []string{"index.sqlite", "registrations.sqlite"}

// answers returns what a store holds, as users see it.
func answers(r *dacsrig.Rig) object {
	all := object{}
	paths := []string{"/api/dacs/listings", "/api/dacs/bundles/job", "/api/dacs/deal-owners?jobId=job", "/api/dacs/sellers/" + seller.Claim}
	for _, path := range paths {
		_, all[path] = r.Get(path)
	}
	return all
}

// fixtureChain has one of each thing that a store remembers.
func fixtureChain(r *dacsrig.Rig) (markerAt string) {
	r.Node.AnchorListing(seller, listing)
	r.Node.AnchorListing(seller, seller.LegacyListing("legacy"))
	anchorMany(r, seller, forged, 1)
	// The deal cites nothing, which was enough for format 1.
	bare := func(o object) {
		delete(o, "agreementRef")
		o["listingRef"] = object{"listingId": "service", "version": 1, "contentHash": strings.Repeat("0", 64)}
	}
	r.Node.Anchor(buyer.Owner, job.AgreementName(), job.Agreement(bare))
	r.Node.AnchorCopies(job, job.Copy("buyer", bare), job.Copy("seller", bare))
	anchorMany(r, stranger, junk, 1)
	return anchorMany(r, seller, marker, 1)[0]
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture, when the format changes")
	}
	r := newRig(t)
	fixtureChain(r)
	r.Merge(seller.SignRegistration(seller.Registration(), 0))
	r.Pass()
	err := os.Mkdir(*writeFixture, 0o755)
	if err == nil {
		err = os.WriteFile(filepath.Join(*writeFixture, "answers.json"), fatal.Must(json.Marshal(answers(r))), 0o644)
	}
	fatal.If(t, errors.Join(err, r.Indexer.Close()))
	for _, name := range storeFiles {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fatal.Must(w.Write(fatal.Must(os.ReadFile(filepath.Join(r.Config.Dir, name)))))
		fatal.If(t, errors.Join(w.Close(), os.WriteFile(filepath.Join(*writeFixture, name+".gz"), packed.Bytes(), 0o644)))
	}
}

func unpackFixture(t *testing.T, format int) (dir string) {
	dir = t.TempDir()
	for _, name := range storeFiles {
		packed := fatal.Must(os.ReadFile(fmt.Sprintf("testdata/format%d/%s.gz", format, name)))
		fatal.If(t, os.WriteFile(filepath.Join(dir, name), fatal.Must(io.ReadAll(fatal.Must(gzip.NewReader(bytes.NewReader(packed))))), 0o600))
	}
	return dir
}

// only returns got without the members that want lacks, which later formats added.
func only(want, got any) any {
	maps.DeleteFunc(as[object](got), func(name string, _ any) bool { _, wanted := as[object](want)[name]; return !wanted })
	for name, member := range as[object](got) {
		only(as[object](want)[name], member)
	}
	for i := range min(len(as[[]any](want)), len(as[[]any](got))) {
		only(want.([]any)[i], got.([]any)[i])
	}
	return got
}

func TestFormat1Opens(t *testing.T) {
	var want object
	fatal.If(t, json.Unmarshal(fatal.Must(os.ReadFile("testdata/format1/answers.json")), &want))
	r := dacsrig.New(t, unpackFixture(t, 1))
	equal(t, "answers", only(want, answers(r)), want)
	equal(t, "verdict, and whether it counts", []any{onlyDeal(t, r).RefsVerified, r.Seller(seller).Reputation.Deals}, []any{true, 0})
	equal(t, "queue and retries", []int{len(r.Inspect().Queue), len(r.Inspect().Retries)}, []int{2, 1})

	r.Node.Fail(fixtureChain(r), 404) // so that only the store knows of the revocation
	equal(t, "transactions read again", int64(r.Pass().Txs), r.Node.Tip())
	equal(t, "the deal, judged again", onlyDeal(t, r).FirstFailure().Detail, "agreementRef is missing, and only an abort needs none")
	delete(want["/api/dacs/sellers/"+seller.Claim].(object), "deals")
	equal(t, "answers after a pass", only(want, answers(r)), want)
	equal(t, "ownerRegistered", r.Seller(seller).OwnerRegistered, true)
}

// The upgrade reads again what a faulty node may have made the last release skip, and
// serves the old catalog until it has.
func TestUpgradeFindsASkippedMarker(t *testing.T) {
	r := dacsrig.New(t, unpackFixture(t, 1))
	r.Node.AnchorAt(fake.Locator("skipped"), seller.Owner, "skipped", seller.Marker(seller.LegacyListing("legacy")))
	fixtureChain(r)
	r.Fault = dacsrig.Reads(dacsrig.Outages["200 with HTML"])
	failingPass(t, r, "READS_FAILED")
	equal(t, "listings during an outage", statuses(r), map[string]string{"x": "revoked", "legacy": "active"})
	r.Fault = nil
	r.Pass()
	equal(t, "listings", statuses(r), map[string]string{"x": "revoked", "legacy": "revoked"})
}

// DX-CAT-3, DX-DEAL-6. An upgraded index holds no program yet, so it is the last
// catalog that stands in for one which the node fails to serve.
func TestEntriesOutlastAnOutageAfterAnUpgrade(t *testing.T) {
	r := dacsrig.New(t, unpackFixture(t, 1))
	fixtureChain(r)
	was := r.Seller(seller)
	for _, at := range []string{was.Listings[0].Anchor.Locator, was.Listings[1].Anchor.Locator, was.Deals[0].BuyerBundleRef, was.Deals[0].SellerBundleRef} {
		r.Node.Fail(at, 503)
	}
	equal(t, "unanswered", r.Pass().Unanswered, 4)
	equal(t, "listings", statuses(r), map[string]string{"x": "revoked", "legacy": "active"})
	equal(t, "whether both sides still resolve", onlyDeal(t, r).SignatureVerified, true)
}

func TestFormat2Opens(t *testing.T) {
	var want object
	fatal.If(t, json.Unmarshal(fatal.Must(os.ReadFile("testdata/format2/answers.json")), &want))
	r := dacsrig.New(t, unpackFixture(t, 2), func(c *config) { c.ReplayDepth, c.Audits = 0, 0 })
	equal(t, "answers", only(want, answers(r)), want)
	fixtureChain(r)
	result := r.Pass()
	equal(t, "transactions, and programs read", []int{result.Txs, int(result.Work.Reads)}, []int{0, 0})
	equal(t, "answers after a pass", only(want, answers(r)), want)
}

func TestUpgradeGivesTheSchemaOfANewIndex(t *testing.T) {
	schema := func(r *dacsrig.Rig) []dacsrig.Row {
		return r.Query(`SELECT s.type, s.name, s.tbl_name, c.name AS column, c.type AS holds, c."notnull", c.pk,
			iif(s.type = 'table', NULL, s.sql) AS sql FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c ORDER BY s.name, c.cid`)
	}
	equal(t, "schema", schema(dacsrig.New(t, unpackFixture(t, 1))), schema(newRig(t)))
}

func TestForeignFormatsAreRefused(t *testing.T) {
	for pragma, want := range map[string]string{"user_version = 3": "use a later release", "application_id = 0": "not a database of this indexer"} {
		cfg := index.Defaults()
		cfg.Dir = unpackFixture(t, 1)
		db := fatal.Must(sql.Open("sqlite", filepath.Join(cfg.Dir, "index.sqlite")))
		fatal.Must(db.Exec("PRAGMA " + pragma))
		db.Close()
		if _, err := index.Open(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", pragma, err, want)
		}
	}
}
