package index

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// The names that give a program a meaning, each followed by a jobId.
const (
	agreementName  = "dacs3:agreement:"
	buyerCopyName  = "dacs5:bundle:"
	sellerCopyName = "dacs5:bundle:seller:"
)

// observation is what the scan keeps of one read.
type observation struct {
	node.Program  // without its Data
	failure       node.Code
	kind, profile string
	signed        bool

	jobID, role string        // of a bundle
	target      string        // of a marker
	binding     storedBinding // of a binding
}

// classify says what a program is (DX-SCAN-5).
func (p *pass) classify(program node.Program) observation {
	data := program.Data
	program.Data = nil
	o := observation{Program: program, kind: "other", profile: dacs.ProfileLegacy, signed: data["signature"] != nil || data["signatures"] != nil}
	if data["bindingVersion"] == "1" {
		p.count(Work{Bindings: 1})
		if b, err := dacs.VerifyBinding(data); err == nil {
			o.kind, o.binding = "bundle-binding", storedBinding{b, string(program.Text)}
			return o
		}
	}
	target, isMarker := dacs.MarkerTarget(data)
	switch {
	case isMarker:
		o.kind, o.target = "listing-revocation", target
	case data["dacsVersion"] == "1" && is[string](data["listingId"]) && is[float64](data["listingVersion"]):
		o.kind, o.profile = "listing", dacs.ProfileCurrent
	case strings.HasPrefix(o.Name, "dacs1:listing:") || strings.HasPrefix(o.Name, "dacs1-"):
		o.kind = "listing"
	case (data["bundleVersion"] == "1" || data["faultBundleVersion"] == "1") && is[string](data["jobId"]) && is[[]any](data["parties"]):
		o.kind, o.profile, o.jobID, o.role = "bundle", dacs.ProfileCurrent, text(data["jobId"]), "buyer"
		if data["anchoredByRole"] == "seller" {
			o.role = "seller"
		}
	case strings.HasPrefix(o.Name, sellerCopyName):
		o.kind, o.jobID, o.role = "bundle", o.Name[len(sellerCopyName):], "seller"
	case strings.HasPrefix(o.Name, buyerCopyName):
		o.kind, o.jobID, o.role = "bundle", o.Name[len(buyerCopyName):], "buyer"
	}
	return o
}

// valueHash covers the signature too, which a content hash does not.
func valueHash(p node.Program) string {
	sum := sha256.Sum256(p.Text)
	return hex.EncodeToString(sum[:])
}

func (p *pass) record(locator string, o observation) {
	p.state.seen++
	p.t.exec(`INSERT INTO artifacts (locator, kind, profile, owner, name, content_hash, job_id, role, seen, observed_at, status)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, 'observed')
		ON CONFLICT DO UPDATE SET kind = ?2, profile = ?3, owner = ?4, name = ?5, content_hash = ?6, job_id = ?7, role = ?8,
			seen = coalesce(seen, ?9), observed_at = ?10, status = 'observed',
			error_code = NULL, retry_count = 0, rejection_count = 0, next_retry_at = NULL, deferred_at = NULL`,
		locator, o.kind, o.profile, o.Owner, o.Name, nullable(o.Hash), o.jobID, nullable(o.role), p.state.seen, p.now)
	p.t.recordProgram(o.Owner, o.Name, locator)
}

// forget takes back what a program was, once the node says that it is gone or
// holds nothing acceptable. The index is then as if it had never been readable.
func (t *txn) forget(locator string) {
	t.exec(`DELETE FROM programs WHERE (owner, name, locator) = (SELECT owner, name, locator FROM artifacts WHERE locator = ?)`, locator)
	t.exec(`UPDATE artifacts SET kind = 'unknown', profile = 'unknown', owner = NULL, name = NULL, content_hash = NULL, job_id = NULL, role = NULL
		WHERE locator = ? AND owner IS NOT NULL`, locator)
}

func (t *txn) recordProgram(owner, name, locator string) {
	t.exec(`INSERT OR IGNORE INTO programs VALUES (?, ?, ?)`, owner, name, locator)
}

// program returns where an owner's program is. The locator is empty if there is
// none, or if the name is a duplicate.
func (t *txn) program(owner, name string) (locator string, duplicate bool) {
	found := t.texts(`SELECT locator FROM programs WHERE owner = ? AND name = ? LIMIT 2`, dacs.CanonOwner(owner), node.CanonName(name))
	if len(found) == 1 && found[0] != "" {
		return found[0], false
	}
	return "", len(found) > 0
}
