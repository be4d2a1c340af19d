package gate

import "sync"

// A Holder is a connection or a request that takes from quotas on behalf of a
// source. Closing it gives back all that it took, so a lease that is to last as
// long as its holder need not be kept. It is safe for concurrent use.
type Holder struct {
	source Source
	drop   func()

	mu     sync.Mutex // guards the fields below; taken before a quota's lock
	stakes []*stake
	closed bool
}

// many is the source of a proxy's connections. Only a quota's total limits it.
var many = Source{name: "\x00many"}

// NewHolder returns a holder for source. If it must yield, drop is called, from
// any goroutine but never after Close has returned. It must end the connection
// without waiting, and must not use the holder.
//
// A nil drop is for the operator's own: such a holder never yields, and all others
// yield to it.
func NewHolder(source Source, drop func()) *Holder { return &Holder{source: source, drop: drop} }

// Source returns whoever is charged for what h takes.
func (h *Holder) Source() Source { return h.source }

// Take claims n of q, or returns a [Refusal]. It does not wait.
func (h *Holder) Take(q *Quota, n int64) (Lease, error) {
	s := h.stakeIn(q)
	if s == nil {
		return Lease{}, errDropped
	}
	q.mu.Lock()
	yielding, err := s.claim(n)
	q.mu.Unlock()
	if err != nil {
		return Lease{}, err
	}
	for _, other := range yielding {
		other.Drop()
	}
	return Lease{s, n}, nil
}

// adopt moves another holder's lease to h, if the share of h's source allows.
func (h *Holder) adopt(l *Lease) error {
	q := l.stake.quota
	s := h.stakeIn(q)
	q.mu.Lock()
	defer q.mu.Unlock()
	if s == nil || l.stake.place == nil {
		return errDropped
	}
	if err := s.checkShare(l.n); err != nil {
		return err
	}
	l.stake.add(-l.n)
	s.add(l.n)
	l.stake = s
	return nil
}

// stakeIn returns nil once h is closed.
func (h *Holder) stakeIn(q *Quota) *stake {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	for _, s := range h.stakes {
		if s.quota == q {
			return s
		}
	}
	s := q.open(h)
	h.stakes = append(h.stakes, s)
	return s
}

// Close releases every lease of h, and refuses it any more.
func (h *Holder) Close() { h.end(func() {}) }

// Drop is Close that also ends the connection, unless h is closed already.
func (h *Holder) Drop() { h.end(h.drop) }

func (h *Holder) end(last func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	h.closed = true
	last()
	for _, s := range h.stakes {
		s.quota.mu.Lock()
		s.void()
		s.quota.mu.Unlock()
	}
}

// A Lease is an amount taken from a quota. The zero value holds nothing.
type Lease struct {
	stake *stake
	n     int64
}

// Release gives the amount back before its holder closes. Releasing a lease again,
// or after that, does nothing.
func (l *Lease) Release() {
	s := l.stake
	if s == nil {
		return
	}
	l.stake = nil
	s.quota.mu.Lock()
	defer s.quota.mu.Unlock()
	if s.place != nil {
		s.add(-l.n)
	}
}
