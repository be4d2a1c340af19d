package index

import (
	"sync"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// A source is where programs come from: a pass's memory, or the share of the
// node that visitors have. Its methods may be called from any goroutine.
type source interface {
	// read returns the node's last word on a program. The code is an outage only
	// if there has been none.
	read(locator string) (node.Program, node.Code)
	// query runs fn on the index.
	query(fn func(*txn))
	// incomplete reports whether the node has yet to serve some program that the
	// chain mentions, so that what seems to be missing may be there.
	incomplete() bool
}

// reader verifies what its source gives, and counts the work, from any goroutine.
type reader struct {
	source

	mu   sync.Mutex // guards work
	work Work
}

func (r *reader) count(w Work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.work.add(w)
}

func (p *pass) query(fn func(*txn)) {
	p.txnMu.Lock()
	defer p.txnMu.Unlock()
	fn(p.t)
}

func (p *pass) incomplete() bool { return p.unread }
