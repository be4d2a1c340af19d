package api

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	quota       = 10
	quotaWindow = 10 * time.Minute
	maxClients  = 10_000
)

// client returns the address that the proxy appended, as an IPv4 address or an
// IPv6 /64. Requests without one share the zero address.
func client(r *http.Request) netip.Addr {
	forwarded := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
	last := strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])
	addr, err := netip.ParseAddr(last)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(last)
		addr = withPort.Addr()
	}
	if addr = addr.Unmap(); addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}

// limiter counts attempts in a sliding window. While its table is full, new
// clients share one quota.
type limiter struct {
	mu       sync.Mutex
	attempts map[netip.Addr][]time.Time
	swept    time.Time
}

// take uses up one attempt, or returns how long the client must wait.
func (l *limiter) take(client netip.Addr, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	lapsed := func(t time.Time) bool { return now.Sub(t).Abs() >= quotaWindow }
	if l.attempts == nil {
		l.attempts = map[netip.Addr][]time.Time{}
	}
	if now.Sub(l.swept).Abs() >= time.Minute {
		l.swept = now
		maps.DeleteFunc(l.attempts, func(_ netip.Addr, times []time.Time) bool { return lapsed(times[len(times)-1]) })
	}
	if l.attempts[client] == nil && len(l.attempts) >= maxClients {
		client = netip.Addr{}
	}
	times := slices.DeleteFunc(l.attempts[client], lapsed)
	if len(times) >= quota {
		return times[0].Add(quotaWindow).Sub(now)
	}
	l.attempts[client] = append(times, now)
	return 0
}
