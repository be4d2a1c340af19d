package index

import (
	"errors"
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// quietFinality is how long the tip must stand still for all to count as final.
const quietFinality = 5 * time.Minute

// The ways in which a walk can show that the node's chain is not the indexed one.
var (
	errOtherChain = errors.New("the node shows another chain than the one that was indexed; if the next pass finds the same, the index starts over")
	errNodeBehind = errors.New("the node is behind the index: its newest transaction is older than the cursor")
	errNoJoin     = errors.New("getTransactions: the node's pages do not join up")
)

// window holds the transactions of one pass.
type window struct {
	txs    []node.Transaction // newest first
	from   int64              // the position at which it was joined on
	to     int64              // the position that it leads to
	tip    int64
	behind bool // final transactions remain beyond it
}

// takeWindow collects the pass's window, and starts over first if the chain is
// another one or has a beginning that was hidden.
func (p *pass) takeWindow() (w window, err error) {
	s := &p.state
	w, err = p.window(s.position())
	var startOver func()
	switch {
	case errors.Is(err, errOtherChain) && s.otherChain:
		startOver = p.reset
	case errors.Is(err, errOtherChain):
		s.otherChain = true
		return window{}, err
	case err == nil && p.startWasHidden():
		startOver = p.replay
	default:
		return w, err
	}
	if w, err = p.window(0); w.usable(err) {
		startOver()
	}
	return w, err
}

// usable reports whether a window that came with this error may be scanned. One
// that the quota cut short may, or a chain too long for the quota never would be.
func (w window) usable(err error) bool {
	return err == nil || errors.Is(err, node.ErrThrottled) && w.to > w.from
}

// replay has the chain read again from its start, while the catalog is served.
func (p *pass) replay() {
	p.t.exec(`DELETE FROM transactions`)
	p.state.replayCursor = new(int64)
}

// reset forgets what was learned from the chain, except revocations: those are
// signed and name a content hash, so they are true on any chain.
func (p *pass) reset() {
	for _, table := range []string{
		"transactions", "owed", "held", "cited", "artifacts", "programs", "revocation_candidates", "bindings", "binding_overflow", "deals",
		"dead_letters", "artifact_failure_history", "listing_rejections", "catalog_listings", "catalog_deals",
	} {
		p.t.exec(`DELETE FROM ` + table)
	}
	p.state = state{scanVersion: scanVersion, generation: p.state.generation, imported: p.state.imported}
	p.result.Reset = true
}

// startWasHidden reports whether the node now shows transactions below the first
// that was scanned. Ids need not start at 1, so no page can prove that none exists.
func (p *pass) startWasHidden() bool {
	first := p.t.firstTransaction()
	if first <= 1 {
		return false
	}
	p.count(Work{NodeCalls: 1})
	page, _ := p.node.Transactions(p.ctx, first-1, 1) // The next pass asks again.
	return len(page) > 0 && 0 < page[0].ID && page[0].ID < first
}

func (t *txn) firstTransaction() (id int64) {
	t.get(into{&id}, `SELECT coalesce(min(id), 0) FROM transactions`)
	return id
}

// window collects the oldest MaxTxs final transactions beyond a position,
// and those within the replay depth. The node pages only backwards, so history is
// taken in ranges of ids from old to new, each walked down until it joins the one
// before. The ranges double, so that a pass which is cut short keeps about half.
func (p *pass) window(position int64) (w window, err error) {
	w.from, w.to = position, position
	k := &walker{pass: p, position: position, first: min(position, p.t.firstTransaction())}
	latest, err := k.page(node.Latest, nil)
	if err != nil {
		return w, err
	}
	if w.tip = latest.highest(); w.tip < w.from {
		if w.tip > 0 && w.tip < k.first {
			return w, errOtherChain
		}
		return w, errNodeBehind
	}
	final := w.tip - p.cfg.FinalityDepth
	if last := p.state.chainTip; last != nil && *last == w.tip && p.now-p.state.tipSince >= min(quietFinality, p.cfg.Interval).Milliseconds() {
		final = w.tip
	}

	// Only the first range that joins reaches down into the replay depth.
	joint, floor, room := node.Transaction{ID: w.from}, max(0, w.from-p.cfg.ReplayDepth), p.cfg.MaxTxs
	for stride := int64(p.cfg.PageSize - 1); ; stride *= 2 {
		top, last := latest, joint.ID+stride >= latest.lowest()
		if !last {
			if top, err = k.page(joint.ID+stride, nil); err != nil {
				return w, err
			}
			if top.highest() <= joint.ID {
				continue // A gap, or a fault. The next range walks through it.
			}
		}
		txs, err := k.walk(top, joint, floor)
		if err != nil {
			return w, err
		}
		var taken []node.Transaction
		for _, tx := range slices.Backward(txs) {
			switch {
			case tx.ID > max(0, final):
				last = true
				continue
			case tx.ID > w.from && room == 0:
				w.behind = true
				continue
			case tx.ID > w.from:
				room, joint = room-1, tx
			}
			taken = append(taken, tx)
		}
		slices.Reverse(taken)
		w.txs, w.to, floor = append(taken, w.txs...), joint.ID, joint.ID
		if last || w.behind {
			return w, nil
		}
		if 2*int64(len(txs)) > stride {
			stride = min(stride, room/2+1) // Ids are dense, so a longer range would only be cut.
		}
	}
}

// advance moves the cursor past a window.
func (p *pass) advance(w window) {
	var passed [][2]int64
	for _, tx := range slices.Backward(w.txs) {
		if tx.ID > w.from {
			passed = append(passed, [2]int64{tx.ID, tx.Fingerprint})
		}
	}
	s := &p.state
	if len(passed) > 0 {
		p.t.exec(`INSERT OR REPLACE INTO transactions SELECT value ->> 0, value ->> 1 FROM json_each(?)`, p.t.marshal(passed))
		s.cursorAdvancedAt = &p.now
	}
	if s.chainTip == nil || *s.chainTip != w.tip || s.tipSince > p.now {
		s.chainTip, s.tipSince = &w.tip, p.now
	}
	if s.replayCursor != nil {
		s.replayCursor = &w.to
	}
	s.cursor, s.behind, s.otherChain = max(s.cursor, w.to), w.behind, false
}
