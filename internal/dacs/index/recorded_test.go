package index_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func reference[T any](t *testing.T, name string) (v T) {
	t.Helper()
	fatal.If(t, json.Unmarshal(fatal.Must(os.ReadFile(need.Shared(t, "dacs/data/"+name))), &v))
	return v
}

// recordedChain returns a rig with the default settings on the recorded chain.
func recordedChain(t *testing.T, changes ...func(*config)) (r *dacsrig.Rig, registration object) {
	t.Helper()
	r, registrations := chainOf(t, "generated/chain.json", changes...)
	return r, registrations[0]
}

func chainOf(t *testing.T, file string, changes ...func(*config)) (r *dacsrig.Rig, registrations []object) {
	t.Helper()
	chain := reference[struct {
		Registrations []object
		Transactions  []json.RawMessage
		Storage       map[string]struct {
			Status int
			Body   json.RawMessage
		}
	}](t, file)
	r = dacsrig.New(t, t.TempDir(), append(changes, func(c *config) { c.FinalityDepth = index.Defaults().FinalityDepth })...)
	r.Advance(time.Hour) // past the dates in the recordings
	for i, tx := range slices.Backward(chain.Transactions) {
		r.Node.AppendRaw(int64(len(chain.Transactions)-i), string(tx))
	}
	for locator, reply := range chain.Storage {
		r.Node.Reply(locator, reply.Status, string(reply.Body))
		if reply.Status == 404 || reply.Status == 403 {
			// These were recorded without the errorCode that a node sends. Upstream
			// takes them for verdicts all the same, and we would not.
			r.Node.Fail(locator, reply.Status)
		}
	}
	return r, chain.Registrations
}

var (
	// volatile members must be present, but may differ from upstream's: clock
	// values and free text.
	volatile = []string{"catalogObservedAt", "verifiedAt", "generatedAt", "cursorAdvancedAt", "secondsSinceCursorAdvanced",
		"firstSeenAt", "lastSeenAt", "started_at", "finished_at", "message", "error", "windowEnd", "computedAt", "limitation", "reason"}
)

// blur removes from an answer what may differ. Deals and dead letters are sets.
func blur(v any) any {
	switch v := v.(type) {
	case object:
		for name, member := range v {
			switch {
			case name == "nextTryAt":
				delete(v, name)
			case slices.Contains(volatile, name):
				v[name] = fmt.Sprintf("%T", member)
			default:
				blur(member)
			}
			if name == "deals" || name == "items" {
				key := func(item any) string { return fmt.Sprint(item.(object)["jobId"], item.(object)["locator"]) }
				slices.SortFunc(member.([]any), func(a, b any) int { return cmp.Compare(key(a), key(b)) })
			}
		}
	case []any:
		for _, item := range v {
			blur(item)
		}
	}
	return v
}

// answersLikeUpstream leaves out the status unless tidyStatus is given.
func answersLikeUpstream(t *testing.T, r *dacsrig.Rig, tidyStatus func(object)) {
	t.Helper()
	answers := reference[map[string]struct {
		Status int
		Body   object
	}](t, "generated/chain-api-responses.json")
	equal(t, "recorded answers", len(answers), 10)
	for path, want := range answers {
		status, body := r.Get(path)
		if path == "/api/dacs/status" {
			if tidyStatus == nil {
				continue
			}
			delete(body, "health")
			delete(body["indexer"].(object), "retryDiagnostics")
			tidyStatus(body)
		}
		equal(t, path, status, want.Status)
		equal(t, path, blur(body), blur(want.Body))
	}
}

func TestRecordedChain(t *testing.T) {
	r, registration := recordedChain(t)
	r.Merge(registration)
	cursor := r.Pass().Cursor
	answersLikeUpstream(t, r, func(object) {})

	artifacts, listings, deals := object{}, object{}, object{}
	pick := func(o object, names ...string) object {
		picked := object{}
		for _, name := range names {
			if v, ok := o[name]; ok {
				picked[name] = v
			}
		}
		return picked
	}
	for _, row := range r.Dump()["artifacts"] {
		artifacts[row["locator"].(string)] = pick(row, "kind", "status", "error_code", "content_hash")
	}
	_, record := r.Get("/api/dacs/sellers/" + registration["primaryClaim"].(string))
	for _, l := range record["listings"].([]any) {
		listings[l.(object)["listingId"].(string)] = pick(l.(object), "contentHash", "status", "revocationBinding")
	}
	for _, d := range record["deals"].([]any) {
		deals[d.(object)["jobId"].(string)] = pick(d.(object), "owners", "buyerBundleRef", "sellerBundleRef", "signatureVerified", "refsVerified")
	}
	equal(t, "index", object{"cursor": float64(cursor), "artifacts": artifacts, "listings": listings, "deals": deals},
		reference[object](t, "expected.json")["generated/chain.json"])
	equal(t, "ownerRegistered", r.Catalog().Sellers[0].OwnerRegistered, true)
}

func TestRecordedListing(t *testing.T) {
	const name = "real/storage-read-reviewbot-listing.json"
	want := reference[object](t, "expected.json")[name].(object)
	locator := want["legacyDerivedAddress"].(string)
	r := newRig(t)
	read := reference[object](t, name)
	equal(t, "derived address", fatal.Must(r.Indexer.Locate(t.Context(), read["owner"].(string), read["programName"].(string))), locator)
	r.Node.Reply(locator, 200, string(reference[json.RawMessage](t, name)))
	r.Node.Mention(locator)
	r.Merge(reference[[]object](t, "real/registrations-reviewbot.json")[0])
	r.Pass()
	s := r.Catalog().Sellers[0]
	equal(t, "kind", r.Dump()["artifacts"][0]["kind"], want["kind"])
	equal(t, "hash", s.Listings[0].ContentHash, want["contentHash"])
	equal(t, "DX-REG-1: deals, which the registration declares without a signature", len(s.Deals), 0)
}
