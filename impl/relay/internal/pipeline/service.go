// Package pipeline is what a relay's protocols share, so that each is only a way
// to spell requests and replies.
//
// A [Service] is the directory behind the relay's limits, and a [Caller] is one
// client's use of it. A [Conn] takes the requests of a WebSocket in order.
package pipeline

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
)

// PaceLimit names the limit of LIM-6.
const PaceLimit = "maxCorePercentPerSource"

// A Service is a directory, and the limits on what clients ask of it.
type Service struct {
	Directory                        *impl.Directory
	Limits                           wire.Limits
	Subscriptions, Requests, Buffers *gate.Quota
	// Paced counts the reads that were refused at PaceLimit.
	Paced atomic.Int64

	lists, gets *gate.Pacer // apart, so that a long list delays no get
	// building admits a few replies at a time to the making, when their size is
	// not yet known. No client can hold a place: it covers no network I/O.
	building chan struct{}

	mu sync.Mutex
	// unread counts the publishes that were refused before they reached the
	// directory, which therefore does not count them.
	unread map[wire.Status]int64
}

// NewService takes limits that are valid.
func NewService(d *impl.Directory, l wire.Limits) *Service {
	return &Service{
		Directory:     d,
		Limits:        l,
		Subscriptions: gate.NewQuota("maxSubscriptions", l.MaxSubscriptions, l.MaxSubscriptionsPerSource),
		Requests:      gate.NewQuota("maxRequests", l.MaxRequests, l.MaxRequestsPerSource),
		Buffers:       gate.NewQuota("maxBufferBytes", l.MaxBufferBytes, l.MaxBufferBytesPerSource),
		lists:         gate.NewPacer(l.MaxCorePercentPerSource),
		gets:          gate.NewPacer(l.MaxCorePercentPerSource),
		building:      make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 16)),
		unread:        map[wire.Status]int64{},
	}
}

// A Caller is one admitted request or connection, whose visit holds what it takes.
type Caller struct {
	*Service
	Visit   *gate.Visit
	Context context.Context
}

// Refusal is the result for err. A disabled directory says that before all else
// (PUB-1, READ-1).
func (s *Service) Refusal(err error) wire.Result {
	if !s.Directory.Settings().Enabled {
		_, err = s.Directory.List(context.Background(), wire.Query{})
	}
	if limit, ok := errors.AsType[gate.Refusal](err); ok {
		return wire.Result{Status: wire.Unavailable, Message: limit.Error(), RetryAfterSeconds: 1}
	}
	return wire.ResultOf(err)
}

// RefusePublish is Refusal for a publish that did not reach the directory.
func (s *Service) RefusePublish(err error) wire.Result {
	result := s.Refusal(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread[result.Status]++
	return result
}

// Stats is the directory's, with the publishes of RefusePublish added.
func (s *Service) Stats() impl.Stats {
	stats := s.Directory.Stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	for status, n := range s.unread {
		stats.Published[status] += n
	}
	return stats
}

// Seconds converts one of the limits.
func Seconds(n int64) time.Duration { return time.Duration(n) * time.Second }
