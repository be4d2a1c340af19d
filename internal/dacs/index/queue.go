package index

import (
	"slices"

	"github.com/signeddir/signeddir/wire/dacs"
)

// A candidate is a program that looks like a marker for the listing with that
// content hash.
type candidate struct{ listingHash, locator, owner, valueHash string }

func (p *pass) nextSeq() int64 {
	p.seq++
	return p.seq
}

// enqueue puts a new candidate at the back. A known one keeps its place and its
// verdict, unless it was rejected and its content has changed.
func (p *pass) enqueue(c candidate) {
	var seq int64
	p.t.get(into{&seq}, `INSERT INTO revocation_candidates VALUES (?1, ?2, ?3, ?4, ?5, 'pending')
		ON CONFLICT DO UPDATE SET owner = ?3, value_hash = ?4,
			seq = iif(state = 'rejected' AND value_hash <> ?4, ?5, seq),
			state = iif(state = 'rejected' AND value_hash <> ?4, 'pending', state)
		RETURNING seq`, c.listingHash, c.locator, c.owner, c.valueHash, p.seq+1)
	p.seq = max(p.seq, seq)
}

// review is one listing's turn at its queue.
type review struct {
	// The content hash leaves out the signature, so an owner can anchor one
	// listing under several signers. A marker by any of them revokes it.
	listings []dacs.Listing
	locators []string
}

type finding struct{ locator, verdict, valueHash, markerHash string }

// examineQueues gives each unrevoked listing its turn.
func (p *pass) examineQueues(listings []dacs.Listing) {
	var reviews []*review
	byHash := map[string]*review{}
	for _, l := range listings {
		r := byHash[l.Hash]
		if r == nil {
			r = &review{locators: p.head(l)}
			byHash[l.Hash] = r
			if len(r.locators) > 0 {
				reviews = append(reviews, r)
			}
		}
		if !slices.Contains(r.listings, l) {
			r.listings = append(r.listings, l)
		}
	}
	inOrder(p, reviews, p.examine, func(r *review, findings []finding) {
		for _, f := range findings {
			p.settle(r.listings[0].Hash, f)
		}
	})
}

// head returns the candidates to examine: the owner's, then the rest. The second
// select may repeat rows of the first, but then still has enough others. Leaving
// the owner's out in SQL would make it skip over any number of rows.
func (p *pass) head(l dacs.Listing) []string {
	if p.t.get(into{new(int)}, `SELECT 1 FROM revocations WHERE listing_hash = ?`, l.Hash) {
		return nil
	}
	limit := p.cfg.MarkersPerListing
	locators := p.t.texts(`SELECT locator FROM revocation_candidates INDEXED BY candidates_pending_by_owner
		WHERE listing_hash = ? AND owner = ? AND state = 'pending' ORDER BY seq LIMIT ?`, l.Hash, dacs.CanonOwner(l.Seller), limit)
	for _, locator := range p.t.texts(`SELECT locator FROM revocation_candidates INDEXED BY candidates_pending
		WHERE listing_hash = ? AND state = 'pending' ORDER BY seq LIMIT ?`, l.Hash, limit) {
		if len(locators) < limit && !slices.Contains(locators, locator) {
			locators = append(locators, locator)
		}
	}
	return locators
}

// examine judges the candidates as they were last read, up to the first valid one (rule RB-4).
func (p *pass) examine(r *review) (findings []finding) {
	for _, locator := range r.locators {
		program, _ := p.read(locator)
		if program.Data == nil {
			findings = append(findings, finding{locator: locator, verdict: "unreadable"})
			continue
		}
		p.count(Work{Markers: 1})
		for _, l := range r.listings {
			if hash, err := dacs.VerifyRevocation(program.Data, l); err == nil {
				return append(findings, finding{locator, "verified", valueHash(program), hash})
			}
		}
		findings = append(findings, finding{locator, "rejected", valueHash(program), ""})
	}
	return findings
}

func (p *pass) settle(listingHash string, f finding) {
	p.t.event(Event{Kind: "marker", ListingHash: listingHash, Locator: f.locator, Verdict: f.verdict})
	if f.verdict == "unreadable" {
		p.t.exec(`UPDATE revocation_candidates SET seq = ? WHERE listing_hash = ? AND locator = ?`, p.nextSeq(), listingHash, f.locator)
		return
	}
	// The verdict is on the value held, which may be newer than the one
	// that was queued. Writing the queued one back then counts as new content.
	p.t.exec(`UPDATE revocation_candidates SET state = ?, value_hash = ? WHERE listing_hash = ? AND locator = ?`, f.verdict, f.valueHash, listingHash, f.locator)
	if f.verdict == "verified" {
		p.t.exec(`INSERT INTO revocations VALUES (?, ?, ?)`, listingHash, f.locator, f.markerHash)
	}
}
