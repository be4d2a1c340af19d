package index

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// detectReset empties the index if the tip is far below the cursor, and was so
// in the last completed pass too. One odd answer from the node is not enough.
func (p *pass) detectReset() {
	s := &p.state
	fallen := func(tip int64) bool { return s.cursor-tip >= p.cfg.ResetThreshold }
	p.count(Work{NodeCalls: 1})
	if tip, err := p.node.Tip(p.ctx); err != nil || !fallen(tip) || s.chainTip != nil && !fallen(*s.chainTip) {
		return
	}
	for _, table := range []string{
		"artifacts", "programs", "revocation_candidates", "revocations", "bindings", "binding_overflow", "deals",
		"dead_letters", "listing_rejections", "catalog_listings", "catalog_deals",
	} {
		p.t.exec(`DELETE FROM ` + table)
	}
	*s = state{scanVersion: scanVersion, generation: s.generation, imported: s.imported}
	p.result.Reset = true
}

// since returns the id above which transactions are in this pass's window.
func (p *pass) since() int64 { return max(0, p.state.position()-p.cfg.ReplayDepth) }

// window holds the transactions of one pass, newest first.
type window struct {
	txs    []node.Transaction
	tip    int64
	behind bool // final transactions remain beyond it
}

func (w window) highest() (id int64) {
	for _, tx := range w.txs {
		id = max(id, tx.ID)
	}
	return id
}

func (w window) locators() (all []string) {
	for _, tx := range w.txs {
		all = append(all, tx.Locators...)
	}
	return all
}

// window collects the oldest MaxTxs final transactions beyond the scan's
// position, and those within the replay depth. The node pages only backwards,
// so history is taken in ranges of ids from old to new, each walked from its
// top. One range is enough unless ids have gaps; further ones double in size.
func (p *pass) window() (w window, err error) {
	latest, err := p.page(node.Latest)
	if err != nil {
		return w, err
	}
	w.tip = window{txs: latest}.highest()
	final, position := w.tip-p.cfg.FinalityDepth, p.state.position()
	floor, room := p.since(), p.cfg.MaxTxs
	for stride := int64(1); ; stride *= 2 {
		top, first := final, latest
		if from := max(floor, position); (final-from)/stride > room {
			top, first = from+room*stride, nil
		}
		txs, err := p.walk(first, floor, top)
		if err != nil {
			return w, err
		}
		for i, tx := range slices.Backward(txs) {
			if tx.ID <= position {
				continue
			}
			if room == 0 {
				txs, w.behind = txs[i+1:], true
				break
			}
			room--
		}
		w.txs, floor = append(txs, w.txs...), top
		if top == final || room == 0 {
			w.behind = w.behind || top < final
			return w, nil
		}
	}
}

// walk returns the transactions with floor < id <= top, and any without an id
// on the same pages. It starts with the given page, if that is not nil.
func (p *pass) walk(page []node.Transaction, floor, top int64) (txs []node.Transaction, err error) {
	for start := top; ; page = nil {
		asked := page == nil
		if asked {
			if start <= floor {
				return txs, nil
			}
			if page, err = p.page(start); err != nil || len(page) == 0 {
				return txs, err
			}
		}
		lowest := int64(math.MaxInt64)
		for _, tx := range page {
			if tx.ID == 0 || floor < tx.ID && tx.ID <= start {
				txs = append(txs, tx)
			}
			if tx.ID != 0 {
				lowest = min(lowest, tx.ID)
			}
		}
		if asked && lowest > start {
			return nil, fmt.Errorf("getTransactions: asked for ids up to %d, the node sent only later ones", start)
		}
		start = min(start, lowest-1)
	}
}

func (p *pass) page(start int64) ([]node.Transaction, error) {
	p.count(Work{NodeCalls: 1})
	page, err := p.node.Transactions(p.ctx, start, p.cfg.PageSize)
	if len(page) > 0 && (window{txs: page}).highest() == 0 {
		return nil, errors.New("getTransactions: no transaction on a page has an id")
	}
	return page, err
}
