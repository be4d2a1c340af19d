package gate

import (
	"cmp"
	"container/list"
	"fmt"
	"sync"
)

// A Quota bounds something that clients hold, such as connections or bytes, in
// all and for each source (LIM-2). When it is full, the heaviest source yields to
// a much lighter one (LIM-5). Its tables have an entry only for open holders.
type Quota struct {
	name        string
	most, share int64

	mu                sync.Mutex // guards the fields below, and every stake and account
	usage             Usage
	stakes            list.List // of *stake, the oldest first
	sources, networks accounts
}

// Usage is what a Quota has given out, and how often it has said no.
type Usage struct {
	Held    int64
	Refused int64 // claims
	Yielded int64 // holders that were dropped to make room
}

// NewQuota allows most in all, and share to each source. Refusals call the two
// limits name and name+"PerSource".
func NewQuota(name string, most, share int64) *Quota {
	return &Quota{name: name, most: most, share: share, sources: accounts{}, networks: accounts{}}
}

// Name returns the name of the limit.
func (q *Quota) Name() string { return q.name }

// Usage returns the present figures.
func (q *Quota) Usage() Usage {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.usage
}

// A Refusal names the limit that was reached. It is fit to show to the client,
// who should try again in a second or so.
type Refusal string

func (r Refusal) Error() string { return string(r) + "; try again later" }

const errDropped = Refusal("the connection is being closed")

// An account is what a source or a network holds of one quota.
type account struct{ held, stakes int64 }

type accounts map[Source]*account

func (t accounts) open(s Source) *account {
	a := t[s]
	if a == nil {
		a = new(account)
		t[s] = a
	}
	a.stakes++
	return a
}

func (t accounts) close(s Source) {
	t[s].stakes--
	if t[s].stakes == 0 {
		delete(t, s)
	}
}

// A stake is what one holder holds of one quota.
type stake struct {
	quota           *Quota
	holder          *Holder
	source, network *account
	held            int64
	place           *list.Element // nil once the stake is void
}

func (q *Quota) open(h *Holder) *stake {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := &stake{quota: q, holder: h, source: q.sources.open(h.source), network: q.networks.open(h.source.network())}
	s.place = q.stakes.PushBack(s)
	return s
}

// The methods of a stake are called with its quota's lock held.

func (s *stake) add(n int64) {
	s.held += n
	s.source.held += n
	s.network.held += n
	s.quota.usage.Held += n
}

func (s *stake) void() {
	if s.place == nil {
		return
	}
	s.add(-s.held)
	s.quota.stakes.Remove(s.place)
	s.quota.sources.close(s.holder.source)
	s.quota.networks.close(s.holder.source.network())
	s.place = nil
}

// checkShare grants a source's first claim at any size, or it could never be granted.
func (s *stake) checkShare(n int64) error {
	q := s.quota
	switch held := s.source.held; {
	case s.place == nil:
		return errDropped
	case held > 0 && held+n > q.share && s.holder.source != many:
		q.usage.Refused++
		return Refusal(fmt.Sprintf("this source is at the limit %sPerSource (%d)", q.name, q.share))
	}
	return nil
}

// claim adds n to the stake, and returns the holders that must be dropped for it.
// Nobody yields unless that makes enough room.
func (s *stake) claim(n int64) (yielding []*Holder, err error) {
	if err := s.checkShare(n); err != nil {
		return nil, err
	}
	q := s.quota
	var taken []Lease
	for q.usage.Held > 0 && q.usage.Held+n > q.most {
		victim := s.victim(n)
		if victim == nil {
			for _, l := range taken {
				l.stake.add(l.n)
			}
			q.usage.Refused++
			return nil, Refusal(fmt.Sprintf("the server is at its limit %s (%d)", q.name, q.most))
		}
		taken = append(taken, Lease{victim, victim.held})
		victim.add(-victim.held)
	}
	for _, l := range taken {
		l.stake.void()
		q.usage.Yielded++
		yielding = append(yielding, l.stake.holder)
	}
	s.add(n)
	return yielding, nil
}

// victim returns the heaviest stake that would yield to a claim of n, and the
// oldest among equals. Networks weigh first, since a /48 has 65,536 sources.
func (s *stake) victim(n int64) (heaviest *stake) {
	for e := s.quota.stakes.Front(); e != nil; e = e.Next() {
		v := e.Value.(*stake)
		if v.yieldsTo(s, n) && (heaviest == nil || cmp.Or(
			cmp.Compare(v.network.held, heaviest.network.held),
			cmp.Compare(v.source.held, heaviest.source.held),
			cmp.Compare(v.held, heaviest.held)) > 0) {
			heaviest = v
		}
	}
	return heaviest
}

// yieldsTo asks for a wide margin, so that near equals do not drop each other in turn.
func (s *stake) yieldsTo(taker *stake, n int64) bool {
	outweighs := func(a, b *account) bool { return a.held > 2*b.held+n }
	switch {
	case s.held == 0 || s.holder.drop == nil:
		return false
	case taker.holder.drop == nil:
		return true
	}
	return outweighs(s.network, taker.network) || s.network.held >= taker.network.held && outweighs(s.source, taker.source)
}
