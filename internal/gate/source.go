// Package gate decides how much of a server each stranger may use. The relay and
// the indexer both stand behind it.
//
// A request is charged to its [Source]. A [Limiter] bounds how often a source
// may try something, and a [Quota] how much it may hold at once. A [Gate] applies
// a quota to the connections of an HTTP server.
package gate

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A Source is whoever is charged: an IPv4 address, the /64 of an IPv6 address, or
// a name that is no address (RATE-2). Sources can be compared.
type Source struct {
	address netip.Addr
	name    string
}

// SourceOf returns the source of a client, which is an IP address or any other name.
func SourceOf(client string) Source {
	a, err := netip.ParseAddr(client)
	if err != nil {
		return Source{name: client}
	}
	return Source{address: a.Unmap()}.widen(32, 64)
}

// network is the IPv4 /24 or IPv6 /48 around s, which one party can easily own.
func (s Source) network() Source { return s.widen(24, 48) }

func (s Source) widen(bits4, bits6 int) Source {
	bits := bits6
	if s.address.Is4() {
		bits = bits4
	}
	s.address = netip.PrefixFrom(s.address, bits).Masked().Addr()
	return s
}

// Proxies says whose X-Forwarded-For is believed. The zero value believes nobody.
type Proxies struct {
	// Trusted are the addresses of the operator's proxies.
	Trusted []netip.Prefix
	// InFront says that every connection comes from a proxy, whatever its address.
	InFront bool
}

// Client returns the IP address that a request came from (RATE-3). If there is
// none, as on a Unix socket, it returns the connection's own name for its other end.
// That is never empty, since a directory's filter takes an empty source for a peer.
func (p Proxies) Client(req *http.Request) string {
	client := cmp.Or(req.RemoteAddr, "@") // Linux's name for an unnamed socket
	if a, ok := parseAddress(client); ok {
		client = a.String()
	}
	if !p.Include(req.RemoteAddr) {
		return client
	}
	hops := strings.Split(strings.Join(req.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		a, ok := parseAddress(hop)
		if !ok {
			break
		}
		client = a.String()
		if !p.trusts(a) {
			break
		}
	}
	return client
}

// Include reports whether a connection from remoteAddr is a proxy's.
func (p Proxies) Include(remoteAddr string) bool {
	a, ok := parseAddress(remoteAddr)
	return p.InFront || ok && p.trusts(a)
}

func (p Proxies) trusts(a netip.Addr) bool {
	return slices.ContainsFunc(p.Trusted, func(prefix netip.Prefix) bool { return prefix.Contains(a) })
}

// parseAddress takes an address with or without a port, as proxies write both.
func parseAddress(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone(""), true
	}
	a, err := netip.ParseAddr(strings.Trim(text, "[]"))
	return a.Unmap().WithZone(""), err == nil
}
