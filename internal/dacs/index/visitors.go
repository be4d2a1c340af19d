package index

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire/dacs"
)

// Visitors together may cause visitorReads requests in any visitorSeconds, which is
// under a tenth of a node's daily quota. An answer is kept for a while, so that many
// who want the same cost one.
const (
	visitorReads   = 60
	visitorSeconds = 300
	visitorMemory  = 30 * time.Second
	visitorTimeout = 5 * time.Second
)

// visitors is their share of the node.
type visitors struct {
	mu      sync.Mutex // guards all below
	share   *gate.Limiter
	answers map[string]answer
}

// An answer is one that has come, or is on its way.
type answer struct {
	asked time.Time
	get   func() reply
}

type reply struct {
	program node.Program // without its Data
	code    node.Code
	tip     int64
}

// ask returns the recent answer to a question, or else asks the node. Only what is
// metered counts against the share, so the other questions must be few.
func (v *visitors) ask(clock func() time.Time, question string, metered bool, ask func(context.Context) reply) reply {
	v.mu.Lock()
	now := clock()
	maps.DeleteFunc(v.answers, func(_ string, a answer) bool { return now.Sub(a.asked).Abs() >= visitorMemory })
	a, ok := v.answers[question]
	if !ok && (!metered || v.share.Attempt(now.Unix(), "") == 0) {
		a, ok = answer{now, sync.OnceValue(func() reply {
			// Others wait for it too, so it does not end with the visitor who asked.
			ctx, cancel := context.WithTimeout(context.Background(), visitorTimeout)
			defer cancel()
			return ask(ctx)
		})}, true
		v.answers[question] = a
	}
	v.mu.Unlock()
	if !ok {
		return reply{code: node.Throttled}
	}
	return a.get()
}

// forget drops the answers, which a pass has made out of date.
func (v *visitors) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.answers)
}

// recall returns the index's word on a program, and takes up any pause that a pass
// in another process has met.
func (ix *Indexer) recall(ctx context.Context, locator string) (p node.Program, code node.Code) {
	if err := view(ctx, ix.index, func(t *txn) {
		p, code = t.held(locator)
		if ix.node != nil {
			ix.node.PauseUntil(time.UnixMilli(t.state().pausedUntil))
		}
	}); err != nil {
		return node.Program{}, node.Unavailable
	}
	return p, code
}

// askNode reads a program out of the visitors' share.
func (ix *Indexer) askNode(locator string) (node.Program, node.Code) {
	switch {
	case !dacs.IsLocator(locator):
		return node.Program{}, node.NotFound
	case ix.node == nil:
		return node.Program{}, node.Unavailable
	}
	r := ix.visitors.ask(ix.cfg.Now, locator, true, func(ctx context.Context) reply {
		program, code := ix.node.Read(ctx, locator)
		program.Data = nil
		return reply{program: program, code: code}
	})
	r.program.Text = bytes.Clone(r.program.Text) // Other visitors get the same answer.
	return r.program, r.code
}

// liveTip returns the node's tip of a moment ago.
func (ix *Indexer) liveTip(s state) (tip int64, ok bool) {
	if ix.node == nil {
		return 0, false
	}
	ix.node.PauseUntil(time.UnixMilli(s.pausedUntil))
	r := ix.visitors.ask(ix.cfg.Now, fmt.Sprint("tip after generation ", s.generation), false, func(ctx context.Context) reply {
		tip, err := ix.node.Tip(ctx)
		if err != nil {
			return reply{code: node.Unavailable}
		}
		return reply{tip: tip}
	})
	return r.tip, r.code == ""
}

// Read returns a program, unverified: as the catalog knows it, or if it does not,
// from the node out of the visitors' share.
func (ix *Indexer) Read(ctx context.Context, locator string) (node.Program, node.Code) {
	program, code := ix.recall(ctx, locator)
	if code.Outage() {
		program, code = ix.askNode(locator)
	}
	return parsed(program), code
}

// Current returns a program with its Text but no Data: from the node, or if that
// fails or the visitors' share is spent, as the catalog knows it.
func (ix *Indexer) Current(ctx context.Context, locator string) (node.Program, node.Code) {
	known, knownCode := ix.recall(ctx, locator)
	if program, code := ix.askNode(locator); !code.Outage() || knownCode.Outage() {
		return program, code
	}
	return known, knownCode
}

// Named reads an owner's program by name with Read or Current, from where Locate
// says it is. A derived address is only a guess, so a program there with another
// owner or name counts as not found. The error may be ErrDuplicate.
func (ix *Indexer) Named(ctx context.Context, owner, name string, read func(context.Context, string) (node.Program, node.Code)) (locator string, p node.Program, code node.Code, err error) {
	if locator, err = ix.Locate(ctx, owner, name); err != nil {
		return "", p, "", err
	}
	p, code = read(ctx, locator)
	if code == "" && (p.Owner != dacs.CanonOwner(owner) || p.Name != node.CanonName(name)) {
		return locator, node.Program{}, node.NotFound, nil
	}
	return locator, p, code, nil
}

// ReadNamed is Named with Read. The error may also be ErrNoNode.
func (ix *Indexer) ReadNamed(ctx context.Context, owner, name string) (locator string, data dacs.Object, code node.Code, err error) {
	locator, p, code, err := ix.Named(ctx, owner, name, ix.Read)
	if code.Outage() && ix.node == nil {
		err = ErrNoNode
	}
	return locator, p.Data, code, err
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
	c, err := ix.Catalog(ctx)
	if err != nil {
		return Deal{}, err
	}
	v := &visit{ctx: ctx, ix: ix, fresh: fresh}
	d = (&reader{source: v}).judgeAgain(d, c, ix.cfg.CopiesPerSide, ix.cfg.Now().UnixMilli())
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
	read := v.ix.Read
	if v.fresh {
		read = v.ix.node.Read
	}
	program, code := read(v.ctx, locator)
	if code.Outage() {
		v.err = cmp.Or(v.err, ErrOutage)
	}
	return program, code
}

func (v *visit) query(fn func(*txn)) { v.err = cmp.Or(v.err, view(v.ctx, v.ix.index, fn)) }

func (v *visit) incomplete() (unread bool) {
	v.query(func(t *txn) { unread = t.unanswered() > 0 })
	return unread
}
