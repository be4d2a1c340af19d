package index

import "github.com/signeddir/signeddir/wire/dacs"

// storedBinding is a binding that has passed BB-4, with its JSON. No other kind
// enters the table.
type storedBinding struct {
	dacs.Binding
	text string
}

func checkBinding(o dacs.Object) (storedBinding, error) {
	b, err := dacs.VerifyBinding(o)
	if err != nil {
		return storedBinding{}, err
	}
	compact, err := dacs.Compact(o)
	return storedBinding{b, string(compact)}, err
}

// Where a binding came from. One from a registration leaves with it.
const (
	fromChain        = "chain"
	fromRegistration = "registration"
	fromOlderIndex   = "unknown"
)

// storeBinding keeps a signer's lowest bindings for a job and role, and marks
// the signer if there are more. The outcome is the same in any order of arrival.
// Anyone can repeat a binding with padding in its unsigned part, so of equal
// ones the shortest is kept.
func (t *txn) storeBinding(b storedBinding, origin string, ceiling int) {
	changed := t.exec(`INSERT INTO bindings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
		ON CONFLICT DO UPDATE SET json = iif((length(?7), ?7) < (length(json), json), ?7, json), origin = iif(origin = 'chain', origin, ?8)
		WHERE (length(?7), ?7) < (length(json), json) OR origin NOT IN ('chain', ?8)`,
		b.JobID, b.Role, b.Signer, b.BundleHash, b.Locator, b.Hash, b.text, origin)
	// Those of registrations have only the places that the others leave.
	if changed > 0 && t.exec(`DELETE FROM bindings WHERE rowid IN (SELECT rowid FROM bindings WHERE job_id = ? AND role = ? AND signer = ?
		ORDER BY origin = 'registration', bundle_hash, locator, content_hash LIMIT -1 OFFSET ?)`, b.JobID, b.Role, b.Signer, ceiling) > 0 {
		t.markOverflow(side{b.JobID, b.Role, b.Signer}, origin)
	}
}

func (t *txn) markOverflow(s side, origin string) {
	t.exec(`INSERT OR IGNORE INTO binding_overflow VALUES (?, ?, ?, ?)`, s.jobID, s.role, s.party, origin)
}

// dropRegisteredBindings comes before a scan, so that only the chain's own can mark
// a signer for good. Those of the present registrations are stored again after it.
func (t *txn) dropRegisteredBindings() {
	t.exec(`DELETE FROM bindings WHERE origin = 'registration'`)
	t.exec(`DELETE FROM binding_overflow WHERE origin = 'registration'`)
}

// side is one party's half of a deal.
type side struct{ jobID, role, party string }

// bound is all that a party has signed for its side.
type bound struct {
	side
	overflow bool
	bindings []string
}

// bound looks only under the party's key, so other signers cost it nothing.
func (t *txn) bound(s side) bound {
	b := bound{side: s}
	b.overflow = t.get(into{new(int)}, `SELECT 1 FROM binding_overflow WHERE job_id = ? AND role = ? AND signer = ?`, s.jobID, s.role, s.party)
	b.bindings = t.texts(`SELECT json FROM bindings WHERE job_id = ? AND role = ? AND signer = ? ORDER BY bundle_hash, locator, content_hash`,
		s.jobID, s.role, s.party)
	return b
}
