package relay

import (
	"fmt"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

// A quota bounds something that clients hold, in all and for each source
// (LIM-2). Its table has only the sources that hold some.
type quota struct {
	name           string
	most, mostEach int64

	mu       sync.Mutex
	total    int64
	bySource map[string]int64
	refused  int64
}

// anyone is a source that only the total limits: a proxy, which speaks for many.
const anyone = "*"

func newQuota(name string, most, mostEach int64) *quota {
	return &quota{name: name, most: most, mostEach: mostEach, bySource: map[string]int64{}}
}

// take claims n, to be given back, or returns a refusal that names the limit. A
// lone claim is granted at any size, or it could never be.
func (q *quota) take(source string, n int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var limit string
	switch held := q.bySource[source]; {
	case held > 0 && held+n > q.mostEach && source != anyone:
		limit = fmt.Sprintf("this source is at the limit %sPerSource (%d)", q.name, q.mostEach)
	case q.total > 0 && q.total+n > q.most:
		limit = fmt.Sprintf("the relay is at its limit %s (%d)", q.name, q.most)
	default:
		q.total += n
		q.bySource[source] = held + n
		return nil
	}
	q.refused++
	return wire.Result{Status: wire.Unavailable, Message: limit + "; try again later", RetryAfterSeconds: 1}.Err()
}

func (q *quota) give(source string, n int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total -= n
	if q.bySource[source] -= n; q.bySource[source] == 0 {
		delete(q.bySource, source)
	}
}

func (q *quota) usage() (held, refused int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.total, q.refused
}

// noteRefusal counts one that was made on this quota's behalf.
func (q *quota) noteRefusal() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refused++
}
