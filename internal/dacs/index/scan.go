package index

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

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
	failure           node.Code
	owner, name, hash string
	kind, profile     string

	jobID, role       string        // of a bundle
	target, valueHash string        // of a marker
	binding           storedBinding // of a binding
}

// scan reads the due retries and then the window's locators, each once.
func (p *pass) scan(mentioned []string) {
	s := p.startScheduler()
	seen := map[string]bool{}
	locators := slices.DeleteFunc(append(s.due(), mentioned...), func(locator string) bool {
		repeated := seen[locator]
		seen[locator] = true
		return repeated
	})

	var markers []Candidate
	inOrder(p, locators, p.observe, func(locator string, o observation) {
		if o.failure != "" {
			p.result.Failed++
			s.failed(locator, o.failure)
			return
		}
		p.result.Observed++
		s.succeeded(locator)
		p.record(locator, o)
		switch o.kind {
		case "bundle-binding":
			p.t.storeBinding(o.binding, p.cfg.BindingsPerSigner)
		case "listing-revocation":
			markers = append(markers, Candidate{ListingHash: o.target, Locator: locator, Owner: o.owner, ValueHash: o.valueHash})
		}
	})
	for _, c := range slices.Backward(markers) {
		p.enqueue(c)
	}
	s.pruneHistory()
}

// observe reads a locator, three times if the node falters, and classifies it.
func (p *pass) observe(locator string) observation {
	program, code := p.read(locator)
	for _, pause := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond} {
		if code != node.Unavailable && code != node.InvalidResponse || p.ctx.Err() != nil {
			break
		}
		p.cfg.Sleep(pause)
		program, code = p.read(locator)
	}
	if code != "" {
		return observation{failure: code}
	}

	o := observation{owner: program.Owner, name: program.Name, hash: program.Hash, kind: "other", profile: dacs.ProfileLegacy}
	data := program.Data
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
		o.kind, o.target, o.valueHash = "listing-revocation", target, valueHash(program)
	case data["dacsVersion"] == "1" && is[string](data["listingId"]) && is[float64](data["listingVersion"]):
		o.kind, o.profile = "listing", dacs.ProfileCurrent
	case strings.HasPrefix(o.name, "dacs1:listing:") || strings.HasPrefix(o.name, "dacs1-"):
		o.kind = "listing"
	case (data["bundleVersion"] == "1" || data["faultBundleVersion"] == "1") && is[string](data["jobId"]) && is[[]any](data["parties"]):
		o.kind, o.profile, o.jobID, o.role = "bundle", dacs.ProfileCurrent, text(data["jobId"]), "buyer"
		if data["anchoredByRole"] == "seller" {
			o.role = "seller"
		}
	case strings.HasPrefix(o.name, sellerCopyName):
		o.kind, o.jobID, o.role = "bundle", o.name[len(sellerCopyName):], "seller"
	case strings.HasPrefix(o.name, buyerCopyName):
		o.kind, o.jobID, o.role = "bundle", o.name[len(buyerCopyName):], "buyer"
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
		locator, o.kind, o.profile, o.owner, o.name, nullable(o.hash), o.jobID, nullable(o.role), p.state.seen, p.now)
	p.t.recordProgram(o.owner, o.name, locator)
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
