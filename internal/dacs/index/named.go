package index

import (
	"context"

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
