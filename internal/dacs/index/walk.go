package index

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// A page holds transactions by falling id, and then those that have none.
type page []node.Transaction

func (g page) highest() int64 {
	if len(g) == 0 {
		return 0
	}
	return g[0].ID
}

func (g page) lowest() int64 { return g.bottom().ID }

func (g page) bottom() node.Transaction {
	for _, tx := range slices.Backward(g) {
		if tx.ID != 0 {
			return tx
		}
	}
	return node.Transaction{}
}

// A walker reads pages, and holds each against the transactions that were scanned.
type walker struct {
	*pass
	first, position int64 // the ids of the first and the last of those
}

// page asks up to three times for a page that passes the check, if there is one.
func (k *walker) page(start int64, check func(page) error) (g page, err error) {
	k.persist(func() (again bool) {
		k.count(Work{NodeCalls: 1})
		g, err = k.node.Transactions(k.ctx, start, k.cfg.PageSize)
		slices.SortStableFunc(g, func(a, b node.Transaction) int { return cmp.Compare(b.ID, a.ID) })
		switch {
		case err != nil:
		case len(g) > 0 && g.highest() == 0:
			err = errors.New("getTransactions: no transaction on a page has an id")
		case k.contradicts(g):
			err = errOtherChain
		case check != nil:
			err = check(g)
		}
		return err != nil && !errors.Is(err, node.ErrThrottled)
	})
	return g, err
}

// contradicts reports whether a page and the scanned transactions differ on the
// ids that both cover.
func (k *walker) contradicts(g page) bool {
	low, high := max(g.lowest(), k.first), min(g.highest(), k.position)
	if low > high || high == 0 {
		return false
	}
	scanned, shown := map[int64]int64{}, map[int64]int64{}
	var id, fingerprint int64
	k.t.each(into{&id, &fingerprint}, func() { scanned[id] = fingerprint },
		`SELECT id, fingerprint FROM transactions WHERE id BETWEEN ? AND ? LIMIT ?`, low, high, len(g)+1)
	for _, tx := range g {
		if low <= tx.ID && tx.ID <= high {
			shown[tx.ID] = tx.Fingerprint
		}
	}
	return k.t.ok() && !maps.Equal(scanned, shown)
}

// walk goes down from a page until it has met the joint, which is a transaction
// seen before or else the chain's start. It returns those above floor, and any
// without an id on the same pages.
func (k *walker) walk(g page, joint node.Transaction, floor int64) (txs []node.Transaction, err error) {
	// The scanned transactions were compared as the pages came.
	joined := joint.ID == 0
	for above := int64(math.MaxInt64); ; {
		for _, tx := range g {
			joined = joined || tx.ID == joint.ID && (tx.ID == k.position || tx.Fingerprint == joint.Fingerprint)
			if tx.ID == 0 || floor < tx.ID && tx.ID < above {
				txs = append(txs, tx)
			}
		}
		if above = g.lowest(); joined && above <= max(floor+1, k.first) {
			return txs, nil
		} else if above < joint.ID && !joined {
			return nil, errNoJoin
		}
		if g, err = k.below(g.bottom()); err != nil {
			return nil, err
		}
		switch {
		case len(g) > 0:
		case joined:
			return txs, nil
		case joint.ID == k.position:
			return nil, errOtherChain // It starts above the cursor.
		default:
			return nil, errNoJoin
		}
	}
}

// below returns the page that goes on from a transaction, or none if the chain
// starts there. Ids have gaps, so the page must overlap by that transaction, or
// begin with the very next id.
func (k *walker) below(tx node.Transaction) (page, error) {
	g, err := k.page(tx.ID, func(g page) error {
		if g.highest() != tx.ID || g[0].Fingerprint != tx.Fingerprint {
			return errNoJoin
		}
		return nil
	})
	if err != nil || g.lowest() < tx.ID {
		return g, err
	}
	if len(g) > 1 {
		return nil, nil // Only transactions without an id lie below it.
	}
	return k.page(tx.ID-1, func(g page) error {
		if len(g) > 0 && g.highest() != tx.ID-1 {
			return errNoJoin
		}
		return nil
	})
}
