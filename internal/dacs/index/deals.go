package index

import (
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
		agreement string // its locator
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
		if _, duplicate := p.t.program(d.Owners.Buyer, buyerCopyName+d.JobID); !duplicate {
			all[i].agreement, _ = p.t.program(d.Owners.Buyer, agreementName+d.JobID)
		}
	}

	inOrder(p, all, func(d found) attribution { return p.attribute(d.Deal, d.agreement) }, func(f found, a attribution) {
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
