package index

import (
	"errors"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// notDuplicate is the condition that the artifact "a" is alone under its name.
const notDuplicate = `NOT EXISTS (SELECT 1 FROM programs p WHERE p.owner = a.owner AND p.name = a.name AND p.locator <> a.locator)`

// scanDeals derives one deal for each owner and jobId that has a buyer's copy.
// Every lookup is under the buyer's key or the attributed seller's, so nobody
// else's writes have a part in it. Each pass derives all of them again, so the
// order in which their artifacts arrived has none either.
func (p *pass) scanDeals() (deals []dacs.Deal) {
	type found struct {
		dacs.Deal
		agreement string // the locator of the buyer's program by that name, if any
		duplicate bool   // one of the buyer's names for the job is
	}
	var all []found
	var owner, jobID, locator string
	p.t.each(into{&owner, &jobID, &locator}, func() {
		if buyer := dacs.OwnerClaim(owner); buyer != "" && jobID != "" {
			all = append(all, found{Deal: dacs.Deal{JobID: jobID, Rail: "unknown", BuyerBundleRef: locator, Owners: dacs.Owners{Buyer: buyer}}})
		}
	}, `SELECT owner, job_id, min(locator) FROM artifacts a INDEXED BY artifacts_copies WHERE role = 'buyer' AND `+notDuplicate+`
		GROUP BY owner, job_id ORDER BY min(seen), owner, job_id`)
	for i, d := range all {
		if _, all[i].duplicate = p.t.program(d.Owners.Buyer, buyerCopyName+d.JobID); !all[i].duplicate {
			all[i].agreement, all[i].duplicate = p.t.program(d.Owners.Buyer, agreementName+d.JobID)
		}
	}

	inOrder(p, all, func(d found) (a attribution) {
		if d.duplicate {
			return a
		}
		if a = p.attribute(d.Deal, d.agreement); a.valid || a.unavailable {
			return a
		}
		return p.attributeByCopy(d.Deal)
	}, func(f found, a attribution) {
		d := f.Deal
		if a.valid {
			d.Owners.Seller, d.Rail = a.Seller, a.Rail
		} else if a.unavailable && p.state.scanVersion >= 9 {
			// Before schema 9 upstream did not tie a deal to its owner, so its
			// attributions are not carried over.
			p.t.get(into{&d.Owners.Seller, &d.Rail}, `SELECT seller, rail FROM deals WHERE job_id = ? AND buyer = ?`, d.JobID, d.Owners.Buyer)
		}
		if d.Owners.Seller != "" {
			p.t.get(into{&d.SellerBundleRef}, `SELECT locator FROM artifacts a INDEXED BY artifacts_copies
				WHERE role = 'seller' AND owner = ? AND job_id = ? AND `+notDuplicate+` ORDER BY locator LIMIT 1`, dacs.CanonOwner(d.Owners.Seller), d.JobID)
		}
		deals = append(deals, d)
	})
	p.t.exec(`DELETE FROM deals`)
	for _, d := range deals {
		p.t.storeDeal(d)
	}
	return deals
}

type attribution struct {
	dacs.Agreement
	valid, unavailable bool
}

// attribute reads the buyer's agreement afresh (rule CA-7).
func (r *reader) attribute(d dacs.Deal, locator string) attribution {
	if locator == "" {
		return attribution{}
	}
	program, code := r.read(locator)
	if program.Data == nil || program.Owner != dacs.CanonOwner(d.Owners.Buyer) || program.Name != node.CanonName(agreementName+d.JobID) {
		return attribution{unavailable: code.Outage()}
	}
	r.count(Work{Agreements: 1})
	a, err := dacs.VerifyAgreement(program.Data)
	return attribution{Agreement: a, valid: err == nil && a.JobID == d.JobID && a.Buyer == d.Owners.Buyer}
}

// attributeByCopy finds the agreement through the buyer's copy, since it may have
// any name, and either party may store it. A deal that was abandoned before it
// had one is attributed by the seller's signature of the copy.
func (r *reader) attributeByCopy(d dacs.Deal) attribution {
	c := r.readCopy(d.BuyerBundleRef)
	if c.err != nil || c.JobID != d.JobID || c.Parties["buyer"] != d.Owners.Buyer {
		return attribution{unavailable: errors.Is(c.err, errOutage)}
	}
	if c.Agreement == (dacs.Reference{}) {
		return attribution{Agreement: dacs.Agreement{Seller: c.Parties["seller"], Rail: "unknown"}, valid: c.SignedByAll && strings.HasPrefix(c.Outcome, "aborted")}
	}
	_, data, err := r.follow(c.Bundle, c.Agreement)
	if err != nil {
		return attribution{unavailable: errors.Is(err, errOutage)}
	}
	r.count(Work{Agreements: 1})
	a, err := dacs.VerifyAgreement(data)
	hash, _ := dacs.ContentHash(data)
	return attribution{Agreement: a, valid: err == nil && hash == c.Agreement.Hash && a.JobID == d.JobID && a.Buyer == d.Owners.Buyer}
}

func (t *txn) storeDeal(d dacs.Deal) {
	t.exec(`INSERT OR REPLACE INTO deals VALUES (?, ?, ?, ?, ?, ?)`, d.JobID, d.Owners.Buyer, d.Owners.Seller, d.Rail, d.BuyerBundleRef, d.SellerBundleRef)
}

// scannedDeals returns the rows of the table that meet a condition.
func (t *txn) scannedDeals(where string, args ...any) (all []dacs.Deal) {
	var d dacs.Deal
	t.each(into{&d.JobID, &d.Owners.Buyer, &d.Owners.Seller, &d.Rail, &d.BuyerBundleRef, &d.SellerBundleRef}, func() { all = append(all, d) },
		`SELECT job_id, buyer, seller, rail, buyer_ref, seller_ref FROM deals WHERE `+where+` ORDER BY job_id, buyer`, args...)
	return all
}
