package gate

import (
	"net/http"
	"net/netip"
	"testing"
)

// RATE-3
func TestClient(t *testing.T) {
	trusted := Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	for _, c := range []struct {
		proxies   Proxies
		remote    string
		forwarded []string
		want      string
	}{
		{Proxies{}, "10.0.0.1:5", []string{"192.0.2.1"}, "10.0.0.1"},
		{trusted, "192.0.2.9:5", []string{"192.0.2.1"}, "192.0.2.9"},
		{trusted, "10.0.0.1:5", []string{"192.0.2.7, 192.0.2.1:80", " 10.0.0.2"}, "192.0.2.1"},
		{trusted, "10.0.0.1:5", []string{"192.0.2.1, unknown, 10.0.0.2"}, "10.0.0.2"},
		{trusted, "[::ffff:10.0.0.1]:5", []string{"[2001:db8::7]"}, "2001:db8::7"},
		{trusted, "10.0.0.1:5", nil, "10.0.0.1"},
		{trusted, "@", []string{"192.0.2.1"}, "@"},
		{trusted, "", nil, "@"},
		{Proxies{InFront: true}, "@", []string{"192.0.2.7, 192.0.2.1"}, "192.0.2.1"},
	} {
		req := &http.Request{RemoteAddr: c.remote, Header: http.Header{"X-Forwarded-For": c.forwarded}}
		if got := c.proxies.Client(req); got != c.want {
			t.Errorf("from %s for %q: %s, want %s", c.remote, c.forwarded, got, c.want)
		}
	}
}

// RATE-2
func TestSourceOf(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{"192.0.2.1", "::ffff:192.0.2.1"}:      true,
		{"192.0.2.1", "192.0.2.2"}:             false,
		{"2001:db8::1", "2001:DB8::ffff:2"}:    true,
		{"2001:db8::1", "2001:db8:0:1::1"}:     false,
		{"fe80::1%eth0", "fe80::2%eth1"}:       true,
		{"alice", "bob"}:                       false,
		{"::ffff:192.0.2.1", "::ffff:1.2.3.4"}: false,
	} {
		if (SourceOf(pair[0]) == SourceOf(pair[1])) != same {
			t.Errorf("%q are one source: want %t", pair, same)
		}
	}
}

// RATE-4: a source's entry does not grow with its attempts.
func TestAttemptsAreCountedByTheSecond(t *testing.T) {
	var a attempts
	for _, now := range []int64{1, 1, 1, 2, 2} {
		a.add(now)
	}
	if len(a.seconds) != 2 || a.forget(1) != 2 {
		t.Errorf("five attempts in two seconds leave %+v", a)
	}
}
