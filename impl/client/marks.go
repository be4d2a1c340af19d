package client

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

// A mark is enough of a record to rank it among its author's. The zero mark
// loses to every other.
type mark struct {
	timestamp int64
	digest    wire.Digest
}

func markOf(r wire.Record) mark { return mark{r.Timestamp, r.Digest()} }

// compare is negative if m wins (CLI-4).
func (m mark) compare(other mark) int {
	return cmp.Or(cmp.Compare(other.timestamp, m.timestamp), bytes.Compare(m.digest[:], other.digest[:]))
}

// marksKept is how many authors a marks remembers at least, and half of the most.
const marksKept = 1 << 16

// marks has the winning mark of the authors that one relay sent most recently.
// Forgetting an author can show a record twice, and never hides one. Each relay
// has its own, so that a flood from one wipes nothing that another sent.
type marks struct {
	mu           sync.Mutex
	recent, past map[wire.PublicKey]mark
}

// reaches reports whether the author's mark is m, or beats it.
func (t *marks) reaches(author wire.PublicKey, m mark) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.of(author).compare(m) <= 0
}

func (t *marks) of(author wire.PublicKey) mark {
	if m, ok := t.recent[author]; ok {
		return m
	}
	return t.past[author]
}

func (t *marks) raise(author wire.PublicKey, m mark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.of(author); held.compare(m) < 0 {
		m = held
	}
	if t.recent == nil || len(t.recent) >= marksKept {
		t.recent, t.past = map[wire.PublicKey]mark{}, t.recent
	}
	t.recent[author] = m
}
