package relay

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// source names whoever a request is charged to (RATE-2, RATE-3).
func (r *Relay) source(req *http.Request) string {
	client, ok := parseAddress(req.RemoteAddr)
	if !ok { // not an IP network, such as a Unix socket
		return req.RemoteAddr
	}
	if !r.trusts(client) {
		return sourceName(client)
	}
	hops := strings.Split(strings.Join(req.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		address, ok := parseAddress(hop)
		if !ok {
			break
		}
		if client = address; !r.trusts(client) {
			break
		}
	}
	return sourceName(client)
}

func (r *Relay) trusts(a netip.Addr) bool {
	return slices.ContainsFunc(r.options.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(a) })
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

func sourceName(a netip.Addr) string {
	if a.Is4() {
		return a.String()
	}
	return netip.PrefixFrom(a, 64).Masked().String()
}
