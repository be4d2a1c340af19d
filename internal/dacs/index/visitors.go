package index

import (
	"cmp"
	"context"
	"errors"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// ReadNamed reads an owner's program by name, once, from where Locate says it
// is. A derived address is only a guess, so a program there with another owner
// or name counts as not found. The error may be ErrDuplicate or ErrNoNode.
func (ix *Indexer) ReadNamed(ctx context.Context, owner, name string) (locator string, data dacs.Object, code node.Code, err error) {
	if locator, err = ix.Locate(ctx, owner, name); err != nil {
		return "", nil, "", err
	}
	if ix.node == nil {
		return locator, nil, "", ErrNoNode
	}
	p, code := ix.node.Read(ctx, locator)
	if code == "" && (p.Owner != dacs.CanonOwner(owner) || p.Name != node.CanonName(name)) {
		return locator, nil, node.NotFound, nil
	}
	return locator, p.Data, code, nil
}

// Read returns a program, unverified.
func (ix *Indexer) Read(ctx context.Context, locator string) (node.Program, node.Code) {
	if ix.node == nil {
		return node.Program{}, node.Unavailable
	}
	return ix.node.Read(ctx, locator)
}

// ErrOutage means that the node did not serve a program, so there is no verdict.
var ErrOutage = errors.New("the node did not serve every program of this deal")

// Recheck verifies a deal's two sides again from the stored bindings, and stores
// nothing. If fresh, it asks the node for every program, which is for the
// operator alone. The error may be ErrOutage or ErrNoNode.
func (ix *Indexer) Recheck(ctx context.Context, d Deal, fresh bool) (Deal, error) {
	if ix.node == nil {
		return Deal{}, ErrNoNode
	}
	v := &visit{ctx: ctx, ix: ix, fresh: fresh}
	r := &reader{source: v}
	var buyer, seller bound
	r.query(func(t *txn) {
		b, s := d.sides()
		buyer, seller = t.bound(b), t.bound(s)
	})
	d = judge(d, r.resolve(buyer, ix.cfg.CopiesPerSide), r.resolve(seller, ix.cfg.CopiesPerSide), ix.cfg.Now().UnixMilli())
	if err := cmp.Or(ctx.Err(), v.err); err != nil {
		return Deal{}, err
	}
	return d, nil
}

// A visit is the source of one Recheck, and belongs to its goroutine.
type visit struct {
	ctx   context.Context
	ix    *Indexer
	fresh bool
	err   error // the first
}

func (v *visit) read(locator string) (node.Program, node.Code) {
	program, code := v.ix.Read(v.ctx, locator)
	if code.Outage() {
		v.err = cmp.Or(v.err, ErrOutage)
	}
	return program, code
}

func (v *visit) query(fn func(*txn)) { v.err = cmp.Or(v.err, view(v.ctx, v.ix.index, fn)) }

func (v *visit) incomplete() bool { return false }
