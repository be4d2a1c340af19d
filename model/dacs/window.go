package dacs

import "slices"

// quietFinality is how long the tip must stand still for all to be final, in milliseconds.
const quietFinality = 300_000

func (ix *Indexer) cursor() int { return lastID(ix.passed) }

func lastID(txs []Tx) int {
	if len(txs) == 0 {
		return 0
	}
	return txs[len(txs)-1].ID
}

// window is DX-SCAN-2, DX-SCAN-6 and DX-SCAN-7. It moves the cursor, and returns the
// transactions that it passed and those in the replay depth.
func (p *pass) window() (fresh, replayed []Tx, behind, ok bool) {
	txs, tip := p.chain.Txs, lastID(p.chain.Txs)
	final := tip - p.bounds.Finality
	if tip == p.tip && p.now-p.tipSince >= quietFinality {
		final = tip
	}

	if len(p.passed) > 0 {
		// The two must be the same on the ids that both cover.
		first := p.passed[0].ID
		covered := func(tx Tx) bool {
			return len(txs) > 0 && max(first, txs[0].ID) <= tx.ID && tx.ID <= min(tip, p.cursor())
		}
		shown := keep(txs, covered)
		same := len(shown) > 0 && slices.EqualFunc(shown, keep(p.passed, covered), func(a, b Tx) bool { return a.ID == b.ID && a.Hash == b.Hash })
		switch {
		case len(txs) == 0, same && tip < p.cursor():
			return nil, nil, false, false
		case !same && !p.otherChain:
			p.otherChain = true
			return nil, nil, false, false
		case !same:
			p.learned, p.out.Reset = nothingLearned(), true
		case txs[0].ID < first:
			p.passed, p.replaying = nil, true
		}
	}
	p.otherChain = false
	if tip != p.tip {
		p.tip, p.tipSince = tip, p.now
	}

	cursor := p.cursor()
	replayed = keep(txs, func(tx Tx) bool { return cursor-p.bounds.ReplayDepth < tx.ID && tx.ID <= min(cursor, final) })
	waiting := keep(txs, func(tx Tx) bool { return cursor < tx.ID && tx.ID <= final })
	fresh = first(p.bounds.MaxTxs, waiting)
	p.passed = append(p.passed, fresh...)
	return fresh, replayed, len(fresh) < len(waiting), true
}
